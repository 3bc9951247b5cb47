"""A reprocess in taskdb. Its tasks wait in a queue of their own, and keep the record of their last real attempt."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.outcome import GONE_STATUSES
from pyspider_like.model.project import Project
from pyspider_like.model.reasons import CALLBACK_FAILURES
from pyspider_like.model.task import ARCHIVE_QUEUE, Kind, TaskState
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.frontier import QueuedRow, decode_options, decode_track
from pyspider_like.storage.landings import NOWHERE
from pyspider_like.storage.statements import Lookup, UpdateById
from pyspider_like.storage.tables import tasks

HELD = 0  # `enqueued`, for a link that a reprocess has found and left to the next crawl


class EndedRow(NamedTuple):
    """What says whether a task can be reprocessed."""

    id: int
    state: int
    host: str
    parent: str | None
    options: bytes
    reason: str | None
    track: bytes | None
    landing: str | None


class LastAttempt(NamedTuple):
    """What a task's row says of the attempt before its reprocess."""

    url: str
    reason: str | None
    validators: bytes | None
    lastcrawltime: float | None


_c = tasks.c
_QUEUE = UpdateById(tasks, "state", "host", "due", "enqueued")
_QUEUE_WITH_OPTIONS = UpdateById(tasks, "state", "host", "due", "enqueued", "options")
_RESTORE = UpdateById(tasks, "state", "host", "due")
_QUEUED = TaskState.QUEUED.value, ARCHIVE_QUEUE, None
_ENDED = [TaskState.SUCCEEDED.value, TaskState.FAILED.value]
_ROWS = select(*_c[EndedRow._fields])
_BY_ID = Lookup(_ROWS.where(_c.id.in_(bindparam("ids", expanding=True))), "ids")
_REASONS = Lookup(
    select(_c.id, _c.reason).where(_c.id.in_(bindparam("ids", expanding=True)), _c.reason.is_not(None)), "ids"
)


def queue(connection: Connection, project: Project, limits: Reprocessing, enqueued: int) -> int:
    """Queue the pages within those limits, and return how many there are."""
    ours = _c.project == project.name, _c.kind == Kind.PAGE.value
    if not limits.is_limited:  # held links are found again, unless the script no longer asks for them
        connection.execute(
            tasks.delete().where(*ours, _c.state == TaskState.CAPPED.value, _c.enqueued == HELD)
        )
    query = _ROWS.where(*ours, _c.state.in_(_ENDED) | (_c.host == ARCHIVE_QUEUE))
    if limits.failed:
        query = query.where(_c.reason.in_([reason.value for reason in CALLBACK_FAILURES]))
    with connection.execute(query.execution_options(yield_per=1000)) as rows:
        ids = [
            row.id
            for row in map(EndedRow._make, rows)
            if is_reprocessable(row, project)
            and limits.callback in (None, decode_options(row.options).callback)
        ]
    for some in in_chunks(ids):
        _QUEUE.run(connection, [(*_QUEUED, enqueued, row_id) for row_id in some])
    return len(ids)


def is_reprocessable(row: EndedRow, project: Project) -> bool:
    """Not a download, a login's form, a duplicate of another task, or a page that is gone."""
    options = decode_options(row.options)
    if options.file or options.callback in project.info.login_callbacks or row.landing == NOWHERE:
        return False
    if row.state not in _ENDED and row.host != ARCHIVE_QUEUE:
        return False
    status = decode_track(row.track).status_code or 0
    has_read_error_page = status >= 400 and (row.reason is None or row.reason in CALLBACK_FAILURES)
    return not (status in GONE_STATUSES or has_read_error_page)


def last_attempts(connection: Connection, rows: Sequence[QueuedRow]) -> list[LastAttempt]:
    chunks = in_chunks([row.id for row in rows])
    reasons = {row_id: reason for ids in chunks for row_id, reason in _REASONS.rows(connection, among=ids)}
    return [LastAttempt(row.url, reasons.get(row.id), row.validators, row.lastcrawltime) for row in rows]


def rows_by_id(connection: Connection, ids: Sequence[int]) -> dict[int, EndedRow]:
    return {
        row[0]: EndedRow._make(row) for some in in_chunks(ids) for row in _BY_ID.rows(connection, among=some)
    }


def queue_with_options(connection: Connection, changes: Iterable[tuple[int, bytes]], enqueued: int) -> None:
    """Each is a row's id and its new options."""
    _QUEUE_WITH_OPTIONS.run(
        connection, [(*_QUEUED, enqueued, options, row_id) for row_id, options in changes]
    )


def restore(connection: Connection, rows: Sequence[tuple[int, str, float | None, int]]) -> None:
    """End tasks as they stood before. Each is a state, a host, when it is due, and a row's id."""
    _RESTORE.run(connection, rows)
