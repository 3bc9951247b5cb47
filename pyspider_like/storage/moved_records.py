"""Without a snapshot, keeping the keyed records that may have moved to a page which a run did not read.

A record that leaves its page is removed at once, since pages are also read outside runs, where no end would decide.
The end of a run puts it back from the history, as a dropped row, until those pages have been read. The row's
`step` says since when.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from msgspec import structs
from sqlalchemy import Connection, select

from pyspider_like.model.runs import RunCheck, Stage, Trigger
from pyspider_like.storage import result_rows
from pyspider_like.storage.changes import KEYED
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.result_rows import Row, Tasks, copy_of
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.sweep import Spared
from pyspider_like.storage.tables import result_changes, results

_c = results.c


def settle(
    connection: Connection,
    state: ResultState,
    check: RunCheck,
    has_doubts: bool,
    step_at: Callable[[float], int],
) -> Spared:
    """Put back the removed records that may have moved, and remove those that are no longer in doubt. `step_at` gives
    the step of the latest run that had begun by a time. Without `has_doubts`, a blank page is believed at once."""
    tracking = state.tracking
    is_crawl_ending = check.stage is not Stage.PROGRESS and check.run.trigger is not Trigger.REPROCESS
    if not (tracking.key and is_crawl_ending) or tracking.snapshot:
        return Spared()
    is_blank = has_doubts and tracking.went_blank > check.since
    may_have_moved = is_blank or check.is_cut_short or check.unread or check.not_due
    removed = _removed(connection, state) if may_have_moved else {}
    if not (removed or tracking.has_restored):
        return Spared()
    # A record moves among its own callback's pages, or to a list of another's. A page that gives a single record
    # is no such list, or one failed product would hold back every removal.
    lists = _callbacks_with_lists(connection, state.project)
    missed: set[str | None] = set(check.unread)
    if check.is_cut_short or not lists.isdisjoint(check.unread):
        missed.update(check.callbacks)
    oldest = _oldest_list(state, check, lists)
    in_doubt = missed.union(check.callbacks) if is_blank or oldest is not None else missed
    # A blank page has been read in this step, so only a reading in a later one ends the doubt.
    _restore(connection, state, removed, in_doubt, tracking.step + is_blank)
    if not tracking.has_restored:
        return Spared()
    read_step = tracking.step if oldest is None else step_at(oldest)
    # A run that has read no page of a callback, as another timer's, decides nothing about its records.
    read = {
        callback for callback, pages in check.callbacks.items() if pages.succeeded and not is_blank
    } - missed
    kept = _release(connection, state, read, read_step)
    behind_failures = sum(kept[callback] for callback in missed)
    others = sum(kept[callback] for callback in in_doubt - missed)
    return Spared(behind_failures, others) if is_blank else Spared(behind_failures, behind_not_due=others)


def _callbacks_with_lists(connection: Connection, project: str) -> set[str]:
    several = _c.project == project, _c.position > 0, _c.result_key.is_not(None), ~_c.dropped
    return set(connection.scalars(select(_c.callback).distinct().where(*several)))


def _oldest_list(state: ResultState, check: RunCheck, lists: set[str]) -> float | None:
    """The earliest last reading among the pages that were not due, and that list records or only lead to lists."""
    with_results = {callback for callback, fill in state.tracking.stored.items() if fill.records > 0}
    times = [
        each.oldest
        for each in check.not_due
        if each.callback in lists or (each.callback not in with_results and not lists.isdisjoint(each.behind))
    ]
    return min(times, default=None)


def _removed(connection: Connection, state: ResultState) -> dict[str, list[Any]]:
    """The keys and records that the open step has removed, by the task that had them."""
    c, tracking = result_changes.c, state.tracking
    query = select(c.old_taskid, c.subject, c.old_result).where(
        c.project == state.project,
        c.step == tracking.step,
        c.position == KEYED,
        c.result.is_(None),
        c.old_result.is_not(None),
        ~c.old_gone,
    )
    removed: dict[str, list[Any]] = defaultdict(list)
    for taskid, *record in connection.execute(query):
        removed[taskid].append(record)
    return removed


def _restore(
    connection: Connection,
    state: ResultState,
    removed: dict[str, list[Any]],
    in_doubt: set[str | None],
    step: int,
) -> None:
    for taskids in in_chunks(list(removed)):
        old = result_rows.load(connection, state.project, taskids)
        new = {
            taskid: copy_of(task)
            for taskid, task in old.items()
            if task.callback in in_doubt and not task.gone
        }
        for taskid, task in new.items():
            start = task.rows[-1].position + 1 if task.rows else 0
            task.rows += [
                Row(position, result, key, step, dropped=True)
                for position, (key, result) in enumerate(removed[taskid], start)
            ]
        result_rows.replace(connection, state, old, new)
        state.tracking.has_restored |= bool(new)


def _release(
    connection: Connection, state: ResultState, read: set[str], read_step: int
) -> Counter[str | None]:
    """Remove those callbacks' records that have been in doubt since that step or before. Returns how many results
    each callback keeps."""
    query = select(_c.taskid).distinct().where(_c.project == state.project, _c.dropped)
    kept: Counter[str | None] = Counter()
    state.tracking.has_restored = False
    for taskids in in_chunks(connection.scalars(query).all()):
        old = result_rows.load(connection, state.project, taskids)
        new: Tasks = {}
        for taskid, task in old.items():
            is_read = task.callback in read
            left = [row for row in task.rows if not (row.dropped and is_read and row.step <= read_step)]
            if len(left) < len(task.rows):
                new[taskid] = structs.replace(task, rows=[structs.replace(row) for row in left])
            kept[task.callback] += sum(row.dropped and not (row.hidden or task.gone) for row in left)
            state.tracking.has_restored |= any(row.dropped for row in left)
        result_rows.replace(connection, state, old, new)
    return kept
