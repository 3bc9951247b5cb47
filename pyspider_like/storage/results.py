"""resultdb: each task's winning attempt, written so that a replay changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from operator import itemgetter

from msgspec import Raw, Struct
from sqlalchemy import func, select

from pyspider_like.model.fields import Fields
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.runs import RunConfig
from pyspider_like.model.urls import mask_result, mask_userinfo
from pyspider_like.storage import archive_writes, result_writes
from pyspider_like.storage.archive import ArchiveStore
from pyspider_like.storage.database import Database
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.paging import Cursor, Listing, RowId, listing
from pyspider_like.storage.result_state import ResultState, Tracking, by_callback
from pyspider_like.storage.tables import (
    archived_bodies,
    archived_pages,
    change_lists,
    rejected,
    result_changes,
    result_counts,
    results,
    runs,
)

_c = results.c
IS_SHOWN = _c.result.is_not(None) & ~_c.hidden
HISTORY_TABLES = (runs, change_lists, result_changes, rejected, archived_pages, archived_bodies)
_ROWS = select(_c.id, _c.taskid, _c.url, _c.result, _c.updatetime, _c.gone).where(IS_SHOWN)


class Result(Struct, frozen=True, gc=False, omit_defaults=True):
    """A result, in the shape that it has wherever it is written as JSON. Its URLs' passwords are masked."""

    taskid: str
    url: str
    result: Raw
    updatetime: float
    gone: bool = False  # its page answers 404 or 410


class ResultStore:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.archive = ArchiveStore(database)

    def write(self, outcomes: Sequence[Outcome]) -> None:
        """Store these outcomes' results in one commit. Writing an outcome again changes nothing."""
        self.prepare(outcomes)()

    def prepare(
        self, outcomes: Sequence[Outcome], attempts: Sequence[Outcome] | None = None
    ) -> Callable[[], None]:
        """`write`, but for its commit, which is returned and must be called. Any thread may do that. `attempts` are
        the outcomes for the archive, if a sink has made others of them."""
        by_project = _by_project(outcomes)
        for_archive = by_project if attempts is None else _by_project(attempts)
        archiving = {name for name, each in for_archive.items() if any(map(_uses_archive, each))}
        with ExitStack() as stack:
            if projects := by_project.keys() | archiving:
                connection = stack.enter_context(self.database.transaction())
                for project in sorted(projects):  # one order of locking, so that writers cannot deadlock
                    state = ResultState.lock(connection, project)
                    result_writes.write(connection, state, by_project[project])
                    if state.tracking.has_archive or project in archiving:
                        archive_writes.write(connection, state, for_archive[project])
                    state.save(connection)
            return stack.pop_all().close

    def declare(self, project: str, config: RunConfig) -> None:
        """Say how a project's results are matched, so that a result worker needs no other database."""
        tracking = self.state(project).tracking
        snapshot = config.snapshot and not config.believes_blank_pages
        if (tracking.key, tracking.snapshot) != (config.result_key, snapshot):
            with self.database.transaction() as connection:
                state = ResultState.lock(connection, project)
                state.tracking.snapshot = snapshot
                if state.tracking.key != config.result_key:
                    result_writes.change_key(connection, state, config.result_key)
                state.save(connection)

    def clear(self, project: str, floor: int) -> None:
        """Delete the runs, the archive, and the results of leases up to `floor`. Any that arrive from those
        later are ignored."""
        left = select(_c.callback, _c.result).where(_c.project == project, IS_SHOWN)
        with self.database.transaction() as connection:
            before = ResultState.lock(connection, project)
            floor = max(floor, before.floor)  # two resets may get here in either order
            connection.execute(results.delete().where(_c.project == project, _c.lease <= floor))
            for table in HISTORY_TABLES:
                connection.execute(table.delete().where(table.c.project == project))
            tracking = Tracking(before.tracking.key, before.tracking.snapshot)
            state, newer = ResultState(project, 0, floor, Fields(), tracking), by_callback()
            for callback, result in connection.execute(left):
                newer[callback].append(result)
                state.results += 1
            state.count(newer, {}, newer)
            state.save(connection)

    def state(self, project: str) -> ResultState:
        with self.database.transaction() as connection:
            return ResultState.read(connection, project)

    def states(self, project: str | None = None) -> dict[str, ResultState]:
        query = select(*result_counts.c["project", "results", "floor", "fields", "tracking"])
        if project is not None:
            query = query.where(result_counts.c.project == project)
        with self.database.transaction() as connection:
            return {row.project: ResultState.decode(*row) for row in connection.execute(query)}

    def counts(self) -> dict[str, int]:
        with self.database.transaction() as connection:
            return dict(connection.execute(select(result_counts.c.project, result_counts.c.results)).all())

    def page(self, project: str, cursor_text: str | None, size: int) -> Listing[Result]:
        """The newest come first."""
        cursor = Cursor.read(cursor_text, tuple[RowId])
        query = _ROWS.where(_c.project == project).order_by(_c.id if cursor.backwards else _c.id.desc())
        if cursor.key is not None:
            query = query.where(_c.id > cursor.key[0] if cursor.backwards else _c.id < cursor.key[0])
        with self.database.transaction() as connection:
            rows = connection.execute(query.limit(size + 1))
            return listing([((row.id,), shown_result(*row[1:])) for row in rows], cursor, size)

    def of_task(self, project: str, taskid: str, most: int) -> list[Result]:
        with self.database.transaction() as connection:
            taskid = unmasked(connection, _c.taskid, project, taskid)
            query = _ROWS.where(_c.project == project, _c.taskid == taskid).order_by(_c.position).limit(most)
            return [shown_result(*row[1:]) for row in connection.execute(query)]

    def last_id(self, project: str) -> int:
        with self.database.transaction() as connection:
            return connection.scalar(select(func.max(_c.id)).where(_c.project == project)) or 0

    def read(
        self,
        project: str,
        after: int = 0,
        succeeded: bool | None = None,
        since: float | None = None,
        up_to: int | None = None,
    ) -> Generator[tuple[int, Result], None, None]:
        """Stream one snapshot of a project's results, oldest first, each with its row id for `after` and `up_to`."""
        query = _ROWS.where(_c.project == project, _c.id > after).order_by(_c.id)
        if succeeded is not None:
            query = query.where(_c.succeeded == succeeded)
        if since is not None:
            query = query.where(_c.updatetime >= since)
        if up_to is not None:
            query = query.where(_c.id <= up_to)
        with self.database.streaming(query) as rows:
            for row_id, taskid, url, result, updatetime, gone in rows:
                yield row_id, shown_result(taskid, url, result, updatetime, gone)

    def snapshot(self, projects: Iterable[str], since: float | None = None) -> Generator[Result, None, None]:
        """Each project's results as they were at one moment, for an export."""
        for project in projects:
            with closing(self.read(project, since=since)) as rows:
                yield from map(itemgetter(1), rows)


def _by_project(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    by_project = defaultdict(list)
    for outcome in outcomes:
        if outcome.results or outcome.retry_in is None or outcome.archived:
            by_project[outcome.project].append(outcome)
    return by_project


def _uses_archive(outcome: Outcome) -> bool:
    return outcome.archived is not None or outcome.is_from_archive


def shown_result(taskid: str, url: str, result: str, updatetime: float, gone: bool) -> Result:
    if not ("@" in result or "@" in url or "@" in taskid):  # most rows need no masking
        return Result(taskid, url, Raw(result), updatetime, bool(gone))
    masked = Raw(mask_result(result, url))
    return Result(mask_userinfo(taskid), mask_userinfo(url), masked, updatetime, bool(gone))
