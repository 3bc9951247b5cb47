"""resultdb: each task's winning attempt, written so that a replay changes nothing."""

import time
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from operator import itemgetter
from typing import NamedTuple

from msgspec import Raw, Struct, msgpack
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.fields import Fields
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.urls import mask_result, mask_userinfo
from pyspider_like.storage.database import Database, in_chunks
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.paging import Cursor, Listing, RowId, listing
from pyspider_like.storage.statements import Bulk, Change, Lookup, claim_row
from pyspider_like.storage.tables import result_counts, results

_c = results.c
_of_project = result_counts.c.project == bindparam("name")
_counted = result_counts.update().where(_of_project)
_LOCK = Change(_counted.values(results=result_counts.c.results), "name")
_ADD_COUNT = Change(
    _counted.values(results=result_counts.c.results + bindparam("added"), fields=bindparam("fields")),
    *("added", "fields", "name"),
)
_FLOOR = Lookup(select(result_counts.c.floor, result_counts.c.fields).where(_of_project), "name")
_STORED = Lookup(
    select(_c.taskid, _c.lease, _c.succeeded, _c.result)
    .where(_c.project == bindparam("name"), _c.taskid.in_(bindparam("ids", expanding=True)))
    .order_by(_c.taskid, _c.position),
    *("name", "ids"),
)
_ROWS = select(_c.id, _c.taskid, _c.url, _c.result, _c.updatetime).where(_c.result.is_not(None))
_decode_fields = msgpack.Decoder(Fields).decode
_of_task = (_c.project == bindparam("name"), _c.taskid == bindparam("task"))
_INSERT = Bulk.insert(
    results, "project", "taskid", "position", "url", "result", "lease", "succeeded", "updatetime"
)
_DELETE = Bulk(results.delete().where(*_of_task), "name", "task")
_RENEW = Bulk(
    results.update().where(*_of_task).values(lease=bindparam("lease"), updatetime=bindparam("updatetime")),
    *("name", "task", "lease", "updatetime"),
)
_REFRESH = Bulk(
    results.update()
    .where(*_of_task, _c.succeeded, _c.lease < bindparam("newer"))
    .values(lease=bindparam("lease"), updatetime=bindparam("updatetime")),
    *("name", "task", "newer", "lease", "updatetime"),
)


class Result(Struct, frozen=True, gc=False):
    """A result, in the shape that it has wherever it is written as JSON. Its URLs' passwords are masked."""

    taskid: str
    url: str
    result: Raw
    updatetime: float


class _AttemptRows(NamedTuple):
    lease: int
    succeeded: bool
    results: list[str]

    def replaces(self, stored: "_AttemptRows") -> bool:
        if self.succeeded != stored.succeeded:
            return self.succeeded
        return self.lease > stored.lease


class ResultStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def write(self, outcomes: Sequence[Outcome]) -> None:
        """Store these outcomes' results in one commit. Writing an outcome again changes nothing."""
        by_project = defaultdict(list)
        for outcome in outcomes:
            if outcome.results or outcome.reason is None:
                by_project[outcome.project].append(outcome)
        if by_project:
            with self._database.transaction() as connection:
                for project in sorted(by_project):  # one order of locking, so that writers cannot deadlock
                    _write_project(connection, project, by_project[project])

    def clear(self, project: str, floor: int) -> None:
        """Delete the results of leases up to `floor`, and ignore any that arrive from them later."""
        left = select(_c.result).where(_c.project == project, _c.result.is_not(None))
        with self._database.transaction() as connection:
            floor = max(floor, lock_counts(connection, project)[0])  # two resets may get here in either order
            connection.execute(results.delete().where(_c.project == project, _c.lease <= floor))
            newer, fields = connection.scalars(left).all(), Fields()
            fields.count(newer, 1, arrived=True)
            counts = {
                "name": project,
                "results": len(newer),
                "floor": floor,
                "fields": msgpack.encode(fields),
            }
            connection.execute(_counted, counts)

    def floor(self, project: str) -> int:
        """Leases up to this are from before a reset."""
        with self._database.transaction() as connection:
            rows = _FLOOR.rows(connection, project)
        return int(rows[0][0]) if rows else -1

    def counts(self) -> dict[str, int]:
        with self._database.transaction() as connection:
            return {row.project: row.results for row in connection.execute(select(result_counts))}

    def fields(self, project: str | None = None) -> dict[str, Fields]:
        query = select(result_counts.c.project, result_counts.c.fields)
        with self._database.transaction() as connection:
            rows = connection.execute(
                query if project is None else query.where(_of_project), {"name": project}
            )
            return {name: _shown_fields(fields) for name, fields in rows if fields}

    def page(self, project: str, cursor_text: str | None, size: int) -> Listing[Result]:
        """The newest come first."""
        cursor = Cursor.read(cursor_text, tuple[RowId])
        query = _ROWS.where(_c.project == project).order_by(_c.id if cursor.backwards else _c.id.desc())
        if cursor.key is not None:
            query = query.where(_c.id > cursor.key[0] if cursor.backwards else _c.id < cursor.key[0])
        with self._database.transaction() as connection:
            rows = connection.execute(query.limit(size + 1))
            return listing([((row.id,), _result(*row[1:])) for row in rows], cursor, size)

    def of_task(self, project: str, taskid: str, most: int) -> list[Result]:
        with self._database.transaction() as connection:
            taskid = unmasked(connection, _c.taskid, project, taskid)
            query = _ROWS.where(_c.project == project, _c.taskid == taskid).order_by(_c.position).limit(most)
            return [_result(*row[1:]) for row in connection.execute(query)]

    def read(
        self, project: str, after: int = 0, succeeded: bool | None = None, since: float | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Stream one snapshot of a project's results, oldest first, each with its row id for `after`."""
        query = _ROWS.where(_c.project == project, _c.id > after).order_by(_c.id)
        if succeeded is not None:
            query = query.where(_c.succeeded == succeeded)
        if since is not None:
            query = query.where(_c.updatetime >= since)
        with self._database.streaming(query) as rows:
            for row_id, taskid, url, result, updatetime in rows:
                if "@" in result or "@" in url or "@" in taskid:  # most rows need no masking
                    yield row_id, _result(taskid, url, result, updatetime)
                else:
                    yield row_id, Result(taskid, url, Raw(result), updatetime)

    def snapshot(self, projects: Iterable[str], since: float | None = None) -> Generator[Result, None, None]:
        """Each project's results as they were at one moment, for an export."""
        for project in projects:
            with closing(self.read(project, since=since)) as rows:
                yield from map(itemgetter(1), rows)


def _result(taskid: str, url: str, result: str, updatetime: float) -> Result:
    return Result(mask_userinfo(taskid), mask_userinfo(url), Raw(mask_result(result, url)), updatetime)


def _shown_fields(packed: bytes) -> Fields:
    fields = _decode_fields(packed)
    if b"://" in packed:  # a result may have URLs for keys
        fields.by_name = {mask_userinfo(name): field for name, field in fields.by_name.items()}
    return fields


def lock_counts(connection: Connection, project: str) -> tuple[int, Fields]:
    """Become the project's only writer, and return its floor and its fields."""
    if not _LOCK.run(connection, project):
        claim_row(connection, result_counts, {"project": project, "results": 0, "floor": -1})
    floor, fields = _FLOOR.rows(connection, project)[0]
    return floor, _decode_fields(fields) if fields else Fields()


def add_counts(connection: Connection, project: str, added: int, fields: Fields) -> None:
    _ADD_COUNT.run(connection, added, msgpack.encode(fields), project)


def _stored_attempts(connection: Connection, project: str, taskids: Sequence[str]) -> dict[str, _AttemptRows]:
    attempts: dict[str, _AttemptRows] = {}
    for ids in in_chunks(taskids):
        for taskid, lease, succeeded, result in _STORED.rows(connection, project, among=ids):
            attempt = attempts.setdefault(taskid, _AttemptRows(lease, bool(succeeded), []))
            if result is not None:
                attempt.results.append(result)
    return attempts


def _write_project(connection: Connection, project: str, outcomes: Sequence[Outcome]) -> None:
    floor, fields = lock_counts(connection, project)
    now = time.time()
    # After a 304 the rows keep their ids, so neither the search index nor a feed reads them again.
    unchanged = [
        (project, outcome.result_id, outcome.lease, outcome.lease, now)
        for outcome in outcomes
        if outcome.keeps_results and outcome.lease > floor
    ]
    _REFRESH.run(connection, unchanged)
    taskids = {outcome.result_id for outcome in outcomes if not outcome.keeps_results}
    stored = _stored_attempts(connection, project, list(taskids))
    winners: dict[str, _AttemptRows] = {}
    urls = {}
    for outcome in outcomes:
        attempt = _AttemptRows(outcome.lease, outcome.reason is None, outcome.results)
        current = winners.get(outcome.result_id) or stored.get(outcome.result_id)
        if outcome.keeps_results:
            if outcome.result_id in winners and current and current.succeeded:  # not yet written
                winners[outcome.result_id] = current._replace(lease=max(current.lease, attempt.lease))
        elif attempt.lease > floor and (current is None or attempt.replaces(current)):
            winners[outcome.result_id] = attempt
            urls[outcome.result_id] = outcome.url

    renewed, deleted, inserted = [], [], []
    added = 0
    for taskid, attempt in winners.items():
        if old := stored.get(taskid):
            if (old.succeeded, old.results) == (attempt.succeeded, attempt.results):
                # The rows keep their ids, so a reader who follows them does not get them twice.
                renewed.append((project, taskid, attempt.lease, now))
                fields.count(attempt.results, 0, arrived=True)
                continue
            fields.count(old.results, -1, arrived=False)
            deleted.append((project, taskid))
            added -= len(old.results)
        added += len(attempt.results)
        fields.count(attempt.results, 1, arrived=True)
        rows: Sequence[str | None] = attempt.results or [None]
        for position, result in enumerate(rows):
            inserted.append(
                (project, taskid, position, urls[taskid], result, attempt.lease, attempt.succeeded, now)
            )
    _RENEW.run(connection, renewed)
    _DELETE.run(connection, deleted)
    _INSERT.run(connection, inserted)
    add_counts(connection, project, added, fields)
