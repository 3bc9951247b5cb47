"""Adding another crawler's work to ours. Only what is missing is written, and each batch commits with its
counts, so an import may be cut short or repeated, even beside a running scheduler."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Column, Connection, bindparam, select

from pyspider_like.model.keys import key_digest
from pyspider_like.model.project import Project, Script
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import TaskState
from pyspider_like.storage import lock, progress, result_rows
from pyspider_like.storage.database import Database, in_chunks
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.progress import Progress
from pyspider_like.storage.projects import insert_project, insert_version
from pyspider_like.storage.result_rows import Row, TaskRows
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.statements import Bulk
from pyspider_like.storage.tables import Part, host_queues, projects, results, script_versions, tasks

# Saved scripts count from 1, so this version marks a project as imported, through every later edit.
IMPORTED_VERSION = 0


class ImportedTask(NamedTuple):
    taskid: str
    url: str
    host: str
    kind: int
    state: int
    rank: float
    options: bytes
    parent: str | None
    failures: int
    due: float | None
    reason: str | None
    cause: str | None
    track: bytes | None
    lastcrawltime: float | None
    updatetime: float


class ImportedResult(NamedTuple):
    taskid: str
    url: str
    result: str
    updatetime: float


_INSERT_TASK = Bulk.insert(tasks, *ImportedTask._fields, "project", "depth", "enqueued", "lease")


class ImportStore:
    def __init__(self, databases: Mapping[Part, Database]) -> None:
        self._databases = databases

    def claim(self, project: Project) -> Script | None:
        """Create the project unless its name is taken. Returns the script that the project of this name
        was imported with, or None if it was not imported."""
        history = script_versions.c
        first = select(history.script).where(
            history.project == project.name, history.version == IMPORTED_VERSION
        )
        same_name = projects.update().where(projects.c.name == project.name).values(name=project.name)
        with self._databases[Part.PROJECTDB].transaction() as connection:
            if not connection.execute(same_name).rowcount:
                insert_project(connection, project)
                insert_version(connection, project, IMPORTED_VERSION)
            script = connection.scalar(first)
        return None if script is None else msgspec.json.decode(script, type=Script)

    def add_tasks(self, project: str, batch: Sequence[ImportedTask]) -> list[ImportedTask]:
        """Returns those that were new."""
        with self._databases[Part.TASKDB].transaction() as connection:
            lock.lock_row(connection)
            missing = _missing(connection, tasks.c.taskid, project, [task.taskid for task in batch])
            new = [batch[place] for place in missing]
            if new:
                # As `TaskStore.rewriting` does, but without counting the whole project for every batch.
                edition = lock.draw_lease(connection, lock.lock_row(connection, commands=1), time.time())
                # With a lease, a task is known to have had an attempt, and so perhaps to have results.
                _INSERT_TASK.run(connection, [(*task, project, 0, edition, edition) for task in new])
                _open_host_queues(connection, project, new)
                tally = progress.of_project(connection, project).tally
                for task in new:
                    reason = Reason(task.reason) if task.reason else None
                    tally.count(task.kind, TaskState(task.state), reason, 1)
                progress.write(connection, project, Progress(edition, tally))
        return new

    def add_results(self, project: str, batch: Sequence[ImportedResult]) -> int:
        """Returns how many were new."""
        with self._databases[Part.RESULTDB].transaction() as connection:
            state = ResultState.lock(connection, project)
            missing = _missing(connection, results.c.taskid, project, [result.taskid for result in batch])
            new = {}
            for taskid, url, result, updatetime in (batch[place] for place in missing):
                row = Row(0, result, key_digest(result, state.tracking.key))
                # Every attempt that may still write has a lease above the floor, and the next reset raises it.
                new[taskid] = TaskRows(url, state.floor, True, updatetime, None, False, [row])
            result_rows.replace(
                connection, state, {}, new, {None: [batch[place].result for place in missing]}
            )
            state.save(connection)
        return len(missing)


def _missing(connection: Connection, taskid: Column[str], project: str, ids: Sequence[str]) -> list[int]:
    """The place in `ids` of each id that the column's table lacks."""
    places = {each: place for place, each in enumerate(ids)}
    # Bound late: a statement lives until the next collection, and would hold on to the ids.
    query = select(taskid).where(
        taskid.table.c.project == project, taskid.in_(bindparam("ids", expanding=True))
    )
    for chunk in in_chunks(list(places)):
        for stored in connection.scalars(query, {"ids": chunk}).all():
            places.pop(stored, None)
    return list(places.values())


def _open_host_queues(connection: Connection, project: str, new: Sequence[ImportedTask]) -> None:
    ranks: dict[str, float] = {}
    for task in new:
        if task.state == TaskState.QUEUED:
            ranks[task.host] = min(task.rank, ranks.get(task.host, math.inf))
    for hosts in in_chunks(list(ranks)):
        stored = select(host_queues.c.host, host_queues.c.rank).where(
            host_queues.c.project == project, host_queues.c.host.in_(hosts)
        )
        for host, rank in connection.execute(stored):
            ranks[host] = min(rank, ranks[host])
    Frontier(connection).save_host_queues(project, {**ranks})
