"""The bulk of a reset, in short transactions. `TaskStore.clear` and `ResultStore.clear` then find little left."""

import time
from functools import partial

from pyspider_like.model.project import Tally
from pyspider_like.storage import lock, progress
from pyspider_like.storage.database import Database
from pyspider_like.storage.progress import Progress
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.results import HISTORY_TABLES
from pyspider_like.storage.space import delete_in_steps
from pyspider_like.storage.tables import deliveries, host_queues, results, tasks


def delete_tasks(taskdb: Database, project: str) -> int:
    """Returns a number that none of their leases exceeds."""
    with taskdb.transaction() as connection:
        lease = lock.draw_lease(connection, lock.lock_row(connection, commands=1), time.time())
        for table in (host_queues, deliveries):
            connection.execute(table.delete().where(table.c.project == project))
        progress.write(connection, project, Progress(lease, Tally(is_being_reset=True)))
    delete_in_steps(taskdb, lock.lock_row, tasks, tasks.c.project == project)
    return lease


def delete_results(resultdb: Database, project: str, floor: int) -> None:
    if resultdb.file is None:  # a server locks only this project's rows
        return
    lock_project = partial(ResultState.lock, project=project)
    with resultdb.transaction() as connection:
        state = lock_project(connection)
        state.floor = max(floor, state.floor)
        state.save(connection)
    for table in HISTORY_TABLES:
        delete_in_steps(resultdb, lock_project, table, table.c.project == project)
    delete_in_steps(resultdb, lock_project, results, results.c.project == project, results.c.lease <= floor)


def is_unfinished(taskdb: Database, project: str) -> bool:
    with taskdb.transaction() as connection:
        return progress.of_project(connection, project).tally.is_being_reset
