"""A project's row in resultdb: its counts, and where its history stands. Every writer locks it first."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct, field, msgpack
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.fields import Fields, Fill, shapes_of
from pyspider_like.model.measures import FEW, Measures, lost_fields
from pyspider_like.storage.statements import Lookup, Update, claim_row
from pyspider_like.storage.tables import result_counts

_c = result_counts.c
_own_row = _c.project == bindparam("name")
_SAVED = ("results", "floor", "fields", "tracking")
_LOCK = Update(result_counts.update().where(_own_row).values(results=_c.results), "name")
_SAVE = Update(
    result_counts.update().where(_own_row).values({name: bindparam(name) for name in _SAVED}), *_SAVED, "name"
)
_READ = Lookup(select(*_c[_SAVED]).where(_own_row), "name")

# Results by the callback that gave them, which is None for those from before there were runs.
ByCallback = dict[str | None, list[str]]


class Tracking(Struct, omit_defaults=True):
    key: tuple[str, ...] = ()  # `result_key`, as the stored rows have it
    snapshot: bool = False  # a record that leaves its page stays until the run ends
    step: int = 1  # the open one. A step is a run, or a change of `result_key`
    base: int = 0  # the step that the open one's changes are counted from
    logs_changes: bool = False  # not until a run has left results: all of the first ones are new
    runs: int = 0  # that have ended
    pruned: int = 0  # the latest run whose history is deleted
    good_run: int = 0
    good: Measures | None = None  # that run's
    latest: Measures | None = None  # the latest run's, if there is something in it to accept
    is_accepted: bool = False  # so the next snapshot removes what is doubtful
    newly_forbidden: int = 0  # in the open run
    gone: int = 0
    has_rejected: bool = False
    has_archive: bool = False
    pages_put_back: int = 0  # in the archive, since the last crawl
    has_restored: bool = False  # some records are kept by `moved_records`
    went_blank: int = 0  # the latest lease in which a page with several keyed records gave none
    stored: dict[str, Fill] = field(default_factory=dict)  # by callback
    arrived: dict[str, Fill] = field(default_factory=dict)  # by callback, until a run ends with FEW or more
    recent: dict[str, Fill] = field(default_factory=dict)  # by callback, the last of those that reached FEW


_decode_fields = msgpack.Decoder(Fields).decode
_decode_tracking = msgpack.Decoder(Tracking).decode


def by_callback() -> ByCallback:
    return defaultdict(list)


@dataclass(slots=True)
class ResultState:
    project: str
    results: int  # as many as an export has
    floor: int  # leases up to this are from before a reset
    fields: Fields
    tracking: Tracking

    @classmethod
    def decode(
        cls, project: str, results: int, floor: int, fields: bytes | None, tracking: bytes | None
    ) -> "ResultState":
        state = cls(project, results, floor, _decode_fields(fields) if fields else Fields(), Tracking())
        if tracking is not None:
            state.tracking = _decode_tracking(tracking)
        elif results:  # from format 0001, and taken to be good
            state.tracking = Tracking(logs_changes=True, good=state.measures())
        return state

    @classmethod
    def read(cls, connection: Connection, project: str) -> "ResultState":
        rows = _READ.rows(connection, project)
        return cls.decode(project, *(rows[0] if rows else (0, -1, None, None)))

    @classmethod
    def lock(cls, connection: Connection, project: str) -> "ResultState":
        """Become the project's only writer."""
        if not _LOCK.run(connection, project):
            claim_row(connection, result_counts, {"project": project, "results": 0, "floor": -1})
        return cls.read(connection, project)

    def save(self, connection: Connection) -> None:
        packed = msgpack.encode(self.fields), msgpack.encode(self.tracking)
        _SAVE.run(connection, self.results, self.floor, *packed, self.project)

    def count(self, added: ByCallback, removed: ByCallback, arrived: ByCallback) -> None:
        """Count the fields of results that are now stored, that no longer are, and that callbacks have given."""
        tracking = self.tracking
        shapes = {callback: shapes_of(texts) for callback, texts in added.items()}
        gone = ((callback, shapes_of(texts)) for callback, texts in removed.items())
        for change, groups in ((1, shapes.items()), (-1, gone)):
            for callback, each in groups:
                self.fields.count_stored(each, change)
                if callback is not None:
                    tracking.stored.setdefault(callback, Fill()).count(each, change)
        for callback, texts in arrived.items():
            each = shapes[callback] if texts == added.get(callback) else shapes_of(texts)
            self.fields.count_arrived(each)
            if callback is not None:
                tracking.arrived.setdefault(callback, Fill()).count(each, 1)

    def measures(self, script_digest: str = "") -> Measures:
        tracking = self.tracking
        enough = {callback: fill for callback, fill in tracking.arrived.items() if fill.records >= FEW}
        live = self.results - tracking.gone
        absent = [name for name, each in self.fields.by_name.items() if each.stored <= 0]
        return Measures(
            live, self.fields.fill(), tracking.stored, tracking.recent | enough, absent, script_digest
        )

    def gone_empty(self, excepted: Iterable[str] = ()) -> list[str]:
        good = self.tracking.good
        lost = (
            [each.name for each in lost_fields(self.measures(), good)]
            if good
            else self.fields.empty_in_a_row()
        )
        return [name for name in lost if name not in excepted]
