"""A page of a run's changes, or of one result's. Each costs the same however many there are."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, structs
from sqlalchemy import BindParameter, Connection, Select, bindparam, select

from pyspider_like.model.errors import MissingError
from pyspider_like.model.runs import Change
from pyspider_like.model.urls import mask_userinfo, md5string
from pyspider_like.storage import change_lists, changes
from pyspider_like.storage.changes import CHANGED, ENTRIES, KEYED, NEW, REMOVED, Identity, StoredChange
from pyspider_like.storage.database import Database
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.paging import Cursor, Listing, listing
from pyspider_like.storage.result_state import ResultState, Tracking
from pyspider_like.storage.results import IS_SHOWN, Result, shown_result
from pyspider_like.storage.runs import RunStore, Span, StoredRun
from pyspider_like.storage.statements import Lookup
from pyspider_like.storage.tables import result_changes, results

KINDS = (CHANGED, NEW, REMOVED)  # in the order in which they are listed

_Place = tuple[Annotated[int, Meta(ge=-1, lt=2**31)]]
_c, _r = result_changes.c, results.c
_IDENTITY = "name", "subject", "position"
_name: BindParameter[str] = bindparam("name")
_subject: BindParameter[str] = bindparam("subject")
_position: BindParameter[int] = bindparam("position")
_OF_RESULT = _c.project == _name, _c.subject == _subject, _c.position == _position
# Adding 0 keeps the database from using the index of steps, by which it would read a whole step.
_STEP = _c.step + 0
_WITHIN = Lookup(
    ENTRIES.where(*_OF_RESULT, _STEP.between(bindparam("first"), bindparam("last"))).order_by(_c.step),
    *(*_IDENTITY, "first", "last"),
)
_BEFORE_NEXT = Lookup(
    select(_c.old_url, _c.old_result).where(*_OF_RESULT, bindparam("at") < _STEP).order_by(_c.step).limit(1),
    *(*_IDENTITY, "at"),
)
_RESULTS = select(_r.taskid, _r.url, _r.result, _r.updatetime, _r.gone).where(IS_SHOWN)
_BY_KEY = Lookup(
    # No index that starts with the project may serve this: see `frontier.OF_PROJECT`.
    _RESULTS.where(_r.project.concat("") == _name, _r.result_key == _subject),
    *_IDENTITY[:2],
)
_BY_TASK = Lookup(
    _RESULTS.where(
        _r.project == _name, _r.taskid == _subject, _r.position == _position, _r.result_key.is_(None)
    ),
    *_IDENTITY,
)


class ListedChange(Change, frozen=True):
    """A change, with the `id` and `position` that ask for its result's history."""

    id: str
    position: int


class Revision(Struct, frozen=True):
    """What one run did to a result."""

    run: Annotated[int | None, Meta(description="null if it has not ended, or if result_key was changed.")]
    ended: float | None
    is_open: Annotated[bool, Meta(description="It is from after the latest run that has ended.")]
    change: Change


class ResultHistory(Struct, frozen=True):
    """A result as it is, and its changes, newest first."""

    key: Annotated[Raw, Meta(description="null for a result that is matched by its task and position.")]
    url: str
    current: Annotated[Result | None, Meta(description="null if it has been removed.")]
    pruned: Annotated[int, Meta(description="The changes of the runs up to this one may be deleted.")]
    revisions: Listing[Revision]


class ChangeSearch:
    def __init__(self, database: Database) -> None:
        self._database, self._runs = database, RunStore(database)

    def page(
        self, project: str, run: StoredRun | Span, kind: str | None, cursor_text: str | None, size: int
    ) -> Listing[ListedChange]:
        """Of a run that is still open, there is only one page: a sample."""
        cursor = Cursor.read(cursor_text, _Place)
        with self._database.transaction() as connection:
            if isinstance(run, Span):
                # As a range in order, for which every dialect takes the steps' index.
                some = select(_c.subject, _c.position).where(_c.project == project, _c.step >= run.step)
                identities = sorted(connection.execute(some.order_by(_c.step).limit(size)).tuples())
                sample = _changes_of(connection, project, run, identities)
                return Listing([each for each in sample if kind in (None, each.change)])
            page = _listed_identities(connection, project, run, [kind] if kind else KINDS, cursor, size)
            return Listing(_changes_of(connection, project, run.span, page.items), page.previous, page.next)

    def identify(self, project: str, taskid: str, digest: str) -> Identity:
        """Find the task's result whose text, as it is shown, has this digest."""
        with self._database.transaction() as connection:
            stored_id = unmasked(connection, _r.taskid, project, taskid)
            query = _RESULTS.add_columns(_r.result_key, _r.position)
            for *row, key, position in connection.execute(
                query.where(_r.project == project, _r.taskid == stored_id)
            ):
                if result_digest(shown_result(*row)) == digest:
                    return (key, KEYED) if key else (taskid, position)
        raise MissingError("That result has just changed or been removed. Go back, and load the page again.")

    def history(self, project: str, identity: Identity, cursor_text: str | None, size: int) -> ResultHistory:
        cursor = Cursor.read(cursor_text, _Place)
        with self._database.transaction() as connection:
            tracking = ResultState.read(connection, project).tracking
            subject, position = identity = _stored_identity(connection, project, *identity)
            current, bound = _current(connection, project, identity), {"name": project, "subject": subject}
            query = ENTRIES.add_columns(_c.step).where(*_OF_RESULT).params(bound, position=position)
            latest = connection.execute(query.order_by(_c.step.desc()).limit(1)).first()
            rows = connection.execute(_from_cursor(query, cursor).limit(size + 1)).all()
        if current:
            now = StoredChange(NEW, subject, position, current[1], current[2], None)
        elif latest:
            now = StoredChange(REMOVED, subject, position, latest.old_url or "", None, latest.old_result)
        else:
            raise MissingError(f"{project} has no such result, and none in the runs that are kept.")
        page = listing([((row.step,), row) for row in rows], cursor, size)
        revisions = [each for row in page.items for each in self._revisions(project, tracking, row)]
        named = changes.shown(now, tracking.key)
        return ResultHistory(
            named.key if position == KEYED else Raw(b"null"),
            named.url,
            shown_result(*current) if current else None,
            tracking.pruned,
            Listing(revisions, page.previous, page.next),
        )

    def _revisions(self, project: str, tracking: Tracking, entry: Any) -> list[Revision]:
        """There is none for an entry that only reorders the fields."""
        other_steps = tracking.step - 1 - tracking.runs  # which changes of `result_key` have taken
        nearby = self._runs.between(project, entry.step - other_steps, entry.step)
        stored = next((each for each in nearby if each.span.step == entry.step), None)
        number, ended = (stored.run.run, stored.run.ended) if stored else (None, None)
        key = stored.span.key if stored else tracking.key
        return [
            Revision(number, ended, entry.step == tracking.step, changes.shown(each, key))
            for each in changes.differences([entry])
        ]


def result_digest(result: Result) -> str:
    return md5string(bytes(result.result))


def listed_counts(run: StoredRun) -> dict[str, int]:
    """How many changes of each kind can be paged through."""
    new = min(run.run.new, change_lists.FIRST_LISTED) if run.span.is_first else run.run.new
    return {CHANGED: run.run.changed, NEW: new, REMOVED: run.run.removed}


def _listed_identities(
    connection: Connection, project: str, run: StoredRun, kinds: Sequence[str], cursor: Cursor, size: int
) -> Listing[Identity]:
    """The kinds' lists are joined end to end, and a cursor holds a place in the whole."""
    counts = listed_counts(run)
    places = range(sum(counts[kind] for kind in kinds))
    if cursor.key:
        places = places[: max(cursor.key[0], 0)] if cursor.backwards else places[cursor.key[0] + 1 :]
    places = places[-size - 1 :] if cursor.backwards else places[: size + 1]
    identities, before = [], 0
    for kind in kinds:
        own = range(max(places.start - before, 0), min(places.stop - before, counts[kind]))
        identities += change_lists.read(connection, project, run.run.run, kind, own)
        before += counts[kind]
    # The list is missing if the run has just been pruned.
    found = [((place,), identity) for place, identity in zip(places, identities, strict=False)]
    return listing(found[::-1] if cursor.backwards else found, cursor, size)


def _changes_of(
    connection: Connection, project: str, span: Span, identities: Sequence[Identity]
) -> list[ListedChange]:
    found: list[StoredChange] = []
    for identity in identities:
        if not span.is_first:
            entries = _WITHIN.rows(connection, project, *identity, span.base + 1, span.step)
            found += changes.differences(entries)
        elif version := _as_step_left(connection, project, identity, span.step):
            found.append(StoredChange(NEW, *identity, *version, None))
    return [
        ListedChange(
            **structs.asdict(changes.shown(each, span.key)),
            id=mask_userinfo(each.subject),
            position=each.position,
        )
        for each in found
    ]


def _as_step_left(
    connection: Connection, project: str, identity: Identity, step: int
) -> tuple[str, str] | None:
    """The result's URL and text. The present is read first, so that a change in between is found in the history."""
    current = _current(connection, project, identity)
    for url, result in _BEFORE_NEXT.rows(connection, project, *identity, step):
        return url, result
    return (current[1], current[2]) if current else None


def _current(connection: Connection, project: str, identity: Identity) -> tuple[Any, ...] | None:
    if identity[1] == KEYED:
        return next(iter(_BY_KEY.rows(connection, project, identity[0])), None)
    return next(iter(_BY_TASK.rows(connection, project, *identity)), None)


def _stored_identity(connection: Connection, project: str, subject: str, position: int) -> Identity:
    """A task's result that has a key is known by that."""
    for column in (_r.taskid, _c.subject):
        if (stored := unmasked(connection, column, project, subject)) != subject:
            break
    place = _r.project == project, _r.taskid == stored, _r.position == position
    key = connection.scalar(select(_r.result_key).where(*place))
    return (key, KEYED) if key else (stored, position)


def _from_cursor(query: Select[*tuple[Any, ...]], cursor: Cursor) -> Select[*tuple[Any, ...]]:
    if cursor.key:
        query = query.where(cursor.key[0] < _STEP if cursor.backwards else cursor.key[0] > _STEP)
    return query.order_by(_c.step if cursor.backwards else _c.step.desc())
