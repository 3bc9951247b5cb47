"""Replacing tasks' rows in resultdb, while their keys, the counts and the history are kept in step."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.fields import records_of
from pyspider_like.storage import changes
from pyspider_like.storage.changes import KEYED, Identity, ResultVersion
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.result_state import ByCallback, ResultState, by_callback
from pyspider_like.storage.statements import Bulk, Lookup
from pyspider_like.storage.tables import results


class Row(Struct, gc=False):
    position: int
    result: str
    result_key: str | None = None
    step: int = 0
    dropped: bool = False
    hidden: bool = False


class TaskRows(Struct, gc=False):
    """All that resultdb has of one task."""

    url: str
    lease: int
    succeeded: bool
    updatetime: float
    callback: str | None
    gone: bool
    rows: list[Row]


Tasks = dict[str, TaskRows]
_Rank = tuple[bool, bool, bool, int, int, str, int]

_c = results.c
_TASK_COLUMNS = TaskRows.__struct_fields__[:-1]
_COLUMNS = ("taskid", *_TASK_COLUMNS, *Row.__struct_fields__)
_of_project = _c.project == bindparam("name")
_LOAD = Lookup(
    select(*_c[_COLUMNS])
    .where(_of_project, _c.taskid.in_(bindparam("ids", expanding=True)))
    .order_by(_c.taskid, _c.position),
    *("name", "ids"),
)
_WITH_KEYS = Lookup(
    select(
        _c.result_key, _c.gone, _c.dropped, _c.succeeded, _c.result, _c.step, _c.taskid, _c.position
    ).where(
        # No index that starts with the project may serve this: see `frontier.OF_PROJECT`.
        _c.project.concat("") == bindparam("name"),
        _c.hidden == bindparam("hidden"),
        _c.result_key.in_(bindparam("keys", expanding=True)),
    ),
    *("name", "hidden", "keys"),
)
_INSERT = Bulk.insert(results, "project", *_COLUMNS)
_DELETE = Bulk(results.delete().where(_of_project, _c.taskid == bindparam("task")), "name", "task")
# Stands for an attempt with no results, which an older one must not undo, and tells the search index of it.
_NO_ROWS = [(0, None, None, 0, False, False)]


def load(connection: Connection, project: str, taskids: Sequence[str]) -> Tasks:
    tasks: Tasks = {}
    for ids in in_chunks(taskids):
        for taskid, url, lease, succeeded, when, callback, gone, *row in _LOAD.rows(
            connection, project, among=ids
        ):
            if (task := tasks.get(taskid)) is None:
                task = tasks[taskid] = TaskRows(url, lease, bool(succeeded), when, callback, bool(gone), [])
            position, result, key, step, dropped, hidden = row
            if result is not None:
                task.rows.append(Row(position, result, key, step, bool(dropped), bool(hidden)))
    return tasks


def copy_of(task: TaskRows) -> TaskRows:
    return structs.replace(task, rows=[structs.replace(row) for row in task.rows])


def replace(
    connection: Connection, state: ResultState, old: Tasks, new: Tasks, arrived: ByCallback | None = None
) -> None:
    """`old` has what is stored of the tasks in `new`, and shares no Row with it. A task's rows are always written
    together and get new ids, which is how the search index and a feed learn of them."""
    project = state.project
    old = {taskid: old[taskid] for taskid in new if taskid in old}
    if state.tracking.key:
        new = dict(new)
        _choose_visible(connection, project, old, new)
    _DELETE.run(connection, [(project, taskid) for taskid in old])
    _INSERT.run(
        connection,
        [
            (
                project,
                taskid,
                task.url,
                task.lease,
                task.succeeded,
                task.updatetime,
                task.callback,
                task.gone,
                *row,
            )
            for taskid, task in new.items()
            for row in (map(structs.astuple, task.rows) if task.rows else _NO_ROWS)
        ],
    )
    state.count(_count(state, new, 1), _count(state, old, -1), arrived or {})
    if state.tracking.logs_changes:
        changes.log(connection, project, state.tracking.step, _versions(old), _versions(new))


def _count(state: ResultState, tasks: Tasks, change: int) -> ByCallback:
    """Returns the results whose fields count."""
    live = by_callback()
    for task in tasks.values():
        texts = [row.result for row in task.rows if not row.hidden]
        state.results += change * len(texts)
        if task.gone:
            state.tracking.gone += change * len(texts)
        elif texts:
            live[task.callback] += texts
    return live


def _versions(tasks: Tasks) -> dict[Identity, ResultVersion]:
    return {
        ((row.result_key, KEYED) if row.result_key else (taskid, row.position)): ResultVersion(
            taskid, task.url, row.result, task.updatetime, task.gone
        )
        for taskid, task in tasks.items()
        for row in task.rows
        if not row.hidden
    }


def _rank(
    gone: bool, dropped: bool, succeeded: bool, result: str, step: int, taskid: str, position: int
) -> _Rank:
    """Of the rows with one key, the lowest is the result: the one with the most fields, and then the one that
    changed last. The order in which pages arrive plays no part."""
    return bool(gone), bool(dropped), not succeeded, -len(records_of(result)[0]), -step, taskid, position


def _keyed(tasks: Tasks) -> Iterator[tuple[str, _Rank, Row]]:
    for taskid, task in tasks.items():
        for row in task.rows:
            if row.result_key:
                yield (
                    row.result_key,
                    _rank(task.gone, row.dropped, task.succeeded, row.result, row.step, taskid, row.position),
                    row,
                )


def _choose_visible(connection: Connection, project: str, old: Tasks, new: Tasks) -> None:
    """Hide all rows of each key but one. Other tasks whose rows change by that are added to `old` and `new`."""
    held = {key: rank for key, rank, row in _keyed(old) if not row.hidden}
    best: dict[str, _Rank] = {}
    for key, rank, _ in _keyed(new):
        best[key] = min(rank, best.get(key, rank))
    # A hidden row can win only where the visible one has lost ground. There may be very many, so no others are read.
    weakened = [key for key, rank in held.items() if key not in best or best[key] > rank]
    rivals = _best_of_others(connection, project, [key for key in best if key not in held], False, new)
    successors = _best_of_others(connection, project, weakened, True, new)
    for key, rank in (*rivals.items(), *successors.items()):
        best[key] = min(rank, best.get(key, rank))
    flipped = {rank[-2] for key, rank in rivals.items() if best[key] != rank}
    flipped |= {rank[-2] for key, rank in successors.items() if best[key] == rank}
    others = load(connection, project, sorted(flipped))
    old |= others
    new |= {taskid: copy_of(task) for taskid, task in others.items()}
    for key, rank, row in _keyed(new):
        if key in best:
            row.hidden = rank != best[key]


def _best_of_others(
    connection: Connection, project: str, keys: Sequence[str], hidden: bool, ours: Tasks
) -> dict[str, _Rank]:
    best: dict[str, _Rank] = {}
    for chunk in in_chunks(keys):
        for key, *columns in _WITH_KEYS.rows(connection, project, hidden, among=chunk):
            if (rank := _rank(*columns))[-2] not in ours:
                best[key] = min(rank, best.get(key, rank))
    return best
