"""The scheduler's view of taskdb, within one transaction."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, func, select

from pyspider_like.model.outcome import Links, Track
from pyspider_like.model.referrer import Referrer
from pyspider_like.model.task import Kind, Options, TaskState
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.statements import Bulk, Lookup, UpdateById
from pyspider_like.storage.tables import host_queues, inbox, tasks

encode = msgpack.Encoder().encode
_decode_options = msgpack.Decoder(Options).decode
_decode_referrer = lru_cache(maxsize=64)(msgpack.Decoder(tuple[str, bool]).decode)
_decode_track = msgpack.Decoder(Track).decode
_decode_shared_options = lru_cache(maxsize=1024)(_decode_options)


def decode_options(blob: bytes) -> Options:
    # Most tasks share a few small sets of options. A large one holds a request body, and is not kept.
    return _decode_shared_options(blob) if len(blob) < 1024 else _decode_options(blob)


def decode_track(blob: bytes | None) -> Track:
    return _decode_track(blob) if blob else Track()


def encode_referrer(referrer: Referrer | None, parent: str | None) -> bytes | None:
    """Its URL is left out if the row has that already, as its parent. It nearly always does."""
    if referrer is None:
        return None
    return encode(("" if referrer.url == parent else referrer.url, referrer.same_origin_only))


def decode_referrer(blob: bytes | None, parent: str | None) -> Referrer | None:
    if blob is None:
        return None
    url, same_origin_only = _decode_referrer(blob)
    return Referrer(url or parent or "", same_origin_only)


class KnownRow(NamedTuple):
    """A stored task that a link names again."""

    id: int
    taskid: str
    url: str
    kind: int
    state: int
    options: bytes
    depth: int
    reason: str | None
    validators: bytes | None
    lastcrawltime: float | None
    enqueued: int
    parent: str | None


class QueuedRow(NamedTuple):
    id: int
    taskid: str
    url: str
    rank: float
    options: bytes
    depth: int
    enqueued: int
    failures: int
    lease: int | None
    hop: bytes | None
    validators: bytes | None
    lastcrawltime: float | None
    landing: str | None
    parent: str | None
    referrer: bytes | None


class DueRow(NamedTuple):
    id: int
    project: str
    host: str
    rank: float
    kind: int
    state: int
    reason: str | None
    enqueued: int
    failures: int


class NewRow(NamedTuple):
    """A task as a link describes it."""

    project: str
    taskid: str
    url: str
    host: str
    kind: int
    state: int
    rank: float
    options: bytes
    depth: int
    parent: str | None
    enqueued: int
    due: float | None
    updatetime: float
    referrer: bytes | None = None
    parent_id: str | None = None


class SettledRow(NamedTuple):
    """A task after an attempt."""

    state: int
    host: str
    hop: bytes | None
    failures: int
    due: float | None
    validators: bytes | None
    reason: str | None
    cause: str | None
    track: bytes
    lastcrawltime: float | None
    updatetime: float
    id: int


_c = tasks.c
# The concatenation keeps any index from serving this condition. PostgreSQL takes a project that is newer than its
# statistics to be empty, and would read all of it by any index that starts with the project.
OF_PROJECT = _c.project.concat("") == bindparam("name")
_KNOWN = Lookup(
    select(*_c[KnownRow._fields]).where(OF_PROJECT, _c.taskid.in_(bindparam("ids", expanding=True))),
    *("name", "ids"),
)
_of_host = (
    select(*_c[QueuedRow._fields])
    .where(_c.project == bindparam("project"), _c.state == bindparam("state"), _c.host == bindparam("host"))
    .limit(bindparam("most"))
)
_FIRST = Lookup(_of_host.order_by(_c.rank, _c.enqueued, _c.id), "project", "state", "host", "most")
_LAST = Lookup(
    _of_host.order_by(_c.rank.desc(), _c.enqueued.desc(), _c.id.desc()), "project", "state", "host", "most"
)
# PostgreSQL keeps a plan that it made while the table was small, so scans and sorts are ruled out. That makes
# those which cannot be avoided look costly enough to compile.
_INDEXES_ONLY = select(
    *(func.set_config(name, "off", True) for name in ("enable_seqscan", "enable_sort", "jit"))
)
_DUE = select(*_c[DueRow._fields]).where(_c.due <= bindparam("now")).order_by(_c.due).limit(bindparam("most"))
_INSERT = Bulk.insert(tasks, *NewRow._fields)
_RESTART = UpdateById(tasks, *NewRow._fields[2:], "validators", "failures", "hop", "reason", "cause")
_LEASE = UpdateById(tasks, "state", "lease")
_SETTLE = UpdateById(tasks, *SettledRow._fields[:-1])
_REROUTE = UpdateById(tasks, "state", "host", "hop")
_FORGET_VALIDATORS = UpdateById(tasks, "validators")
_PUT_OFF = UpdateById(tasks, "due")
_MARK_ASKED = UpdateById(tasks, "lease")
_PROMOTE = UpdateById(tasks, "state", "due", "enqueued", "failures")
_DELETE_HOST_QUEUE = Bulk(
    host_queues.delete().where(
        host_queues.c.project == bindparam("project"), host_queues.c.host == bindparam("host")
    ),
    "project",
    "host",
)
_INSERT_HOST_QUEUE = Bulk.insert(host_queues, "project", "host", "rank")
_QUEUED_STATE, _LEASED_STATE = TaskState.QUEUED.value, TaskState.LEASED.value


class Frontier:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        if connection.dialect.name == "postgresql":
            connection.execute(_INDEXES_ONLY)

    def known(self, project: str, taskids: Sequence[str]) -> dict[str, KnownRow]:
        found = self._rows(project, taskids)
        for taskid, row in found.items():
            # A cancelled call only points, by its parent, to an imported or upgraded task that kept its old id.
            if row.kind == Kind.CALL and row.state == TaskState.CANCELLED:
                kept = row.parent or ""
                found[taskid] = self._rows(project, [kept]).get(kept, row)
        return found

    def _rows(self, project: str, taskids: Sequence[str]) -> dict[str, KnownRow]:
        return {
            row[1]: KnownRow._make(row)
            for ids in in_chunks(taskids)
            for row in _KNOWN.rows(self.connection, project, among=ids)
        }

    def insert(self, new: Sequence[NewRow]) -> None:
        _INSERT.run(self.connection, new)

    def restart(self, again: Iterable[tuple[int, NewRow, bytes | None]]) -> None:
        """Each is a row's id, what the task becomes, and the validators that it keeps."""
        rows = [(*task[2:], validators, 0, None, None, None, row_id) for row_id, task, validators in again]
        _RESTART.run(self.connection, rows)

    def queued(self, project: str, host: str, most: int) -> list[QueuedRow]:
        """The head of one host's queue, best first. Of equal rank, the one that has waited longest is best."""
        return list(map(QueuedRow._make, _FIRST.rows(self.connection, project, _QUEUED_STATE, host, most)))

    def last(self, project: str, host: str, state: TaskState, most: int) -> list[QueuedRow]:
        """One host's tasks in that state, from the other end of the same order."""
        return list(map(QueuedRow._make, _LAST.rows(self.connection, project, state.value, host, most)))

    def lease(self, leases: Iterable[tuple[int, int]]) -> None:
        """Each is a row's id and its new lease."""
        _LEASE.run(self.connection, [(_LEASED_STATE, lease, row_id) for row_id, lease in leases])

    def settle(self, settled: Sequence[SettledRow]) -> None:
        _SETTLE.run(self.connection, settled)

    def requeue(self, moves: Iterable[tuple[int, str, bytes | None]]) -> None:
        """Each is a row's id, the host that it now waits for, and its hop."""
        _REROUTE.run(self.connection, [(_QUEUED_STATE, host, hop, row_id) for row_id, host, hop in moves])

    def forget_validators(self, ids: Iterable[int]) -> None:
        """For tasks whose stored results may no longer be those that the validators describe."""
        _FORGET_VALIDATORS.run(self.connection, [(None, row_id) for row_id in ids])

    def mark_asked(self, ids: Iterable[int], lease: int) -> None:
        """For failed tasks that a run has asked for without trying them again, so that it counts them."""
        _MARK_ASKED.run(self.connection, [(lease, row_id) for row_id in ids])

    def admit_capped(self, project: str, since: int, most: int) -> list[tuple[str, float]]:
        """Queue some of the links that `max_pages` has held back, and return each one's host and rank."""
        capped = _c.project == project, _c.state == TaskState.CAPPED.value, _c.enqueued >= since
        query = select(_c.id, _c.enqueued, _c.host, _c.rank).where(*capped)
        rows = self.connection.execute(query.order_by(_c.host, _c.rank, _c.enqueued, _c.id).limit(most)).all()
        self.promote((row.id, row.enqueued, 0) for row in rows)
        return [(row.host, row.rank) for row in rows]

    def revoke_leases(self, project: str) -> list[tuple[str, float]]:
        """Queue again all that was leased, and return each task's host and rank."""
        leased = (_c.project == project, _c.state == _LEASED_STATE)
        places = [
            (host, rank) for host, rank in self.connection.execute(select(_c.host, _c.rank).where(*leased))
        ]
        if places:
            # The lost attempts may have stored results that are newer than the validators.
            self.connection.execute(
                tasks.update().where(*leased).values(state=_QUEUED_STATE, validators=None)
            )
        return places

    def due(self, now: float, most: int) -> list[DueRow]:
        return list(map(DueRow._make, self.connection.execute(_DUE, {"now": now, "most": most}).all()))

    def promote(self, ready: Iterable[tuple[int, int, int]]) -> None:
        """Each is a row's id, when it was enqueued, and its failures so far."""
        _PROMOTE.run(
            self.connection,
            [(_QUEUED_STATE, None, enqueued, failures, id) for id, enqueued, failures in ready],
        )

    def put_off(self, ids: Iterable[int], due: float) -> None:
        _PUT_OFF.run(self.connection, [(due, row_id) for row_id in ids])

    def next_due(self) -> float | None:
        due: float | None = self.connection.scalar(select(func.min(_c.due)).where(_c.due.is_not(None)))
        return due

    def host_queues(self, project: str) -> dict[str, float]:
        query = select(host_queues.c.host, host_queues.c.rank).where(host_queues.c.project == project)
        return {host_queue.host: host_queue.rank for host_queue in self.connection.execute(query)}

    def save_host_queues(self, project: str, changes: dict[str, float | None]) -> None:
        """A rank of None removes the host queue."""
        _DELETE_HOST_QUEUE.run(self.connection, [(project, host) for host in changes])
        _INSERT_HOST_QUEUE.run(
            self.connection,
            [(project, *host_queue) for host_queue in changes.items() if host_queue[1] is not None],
        )

    def take_inbox(self, most: int) -> list[tuple[str, Links]]:
        rows = self.connection.execute(select(inbox).order_by(inbox.c.id).limit(most)).all()
        if rows:
            self.connection.execute(inbox.delete().where(inbox.c.id <= rows[-1].id))
        return [(row.project, msgpack.decode(row.links, type=Links)) for row in rows]
