"""Removing the results that a snapshot did not find."""

from typing import NamedTuple

from msgspec import structs
from sqlalchemy import Connection, func, or_, select

from pyspider_like.model.runs import Sweep
from pyspider_like.storage import rejections, result_rows
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.result_rows import Tasks
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.searching import new_edition
from pyspider_like.storage.tables import result_counts, results

_c = results.c
_FEW_EMPTY_ROWS = 100


class Spared(NamedTuple):
    """Results that were not found, and are kept."""

    behind_failures: int = 0
    doubtful: int = 0
    behind_not_due: int = 0


def sweep(
    connection: Connection, state: ResultState, since: int, spare: Sweep, keep: str | None, has_doubts: bool
) -> Spared:
    """A result is not found if no attempt from the lease `since` on has touched it, or if it has left its page.
    Those of the callback `keep` stay, uncounted. Without `has_doubts`, dead and blank pages are believed."""
    _forget_removed(connection, state, since)
    unseen = or_(_c.lease < since, _c.dropped)
    query = select(_c.taskid).where(_c.project == state.project, _c.result.is_not(None), unseen)
    behind, failing, doubtful = set(spare.behind_failures), set(spare.failing), set(spare.doubtful)
    kept_behind = kept_doubtful = 0
    for taskids in in_chunks(list(dict.fromkeys(connection.scalars(query)))):
        old = result_rows.load(connection, state.project, taskids)
        new: Tasks = {}
        for taskid, task in old.items():
            is_unseen = task.lease < since
            lost = [row for row in task.rows if is_unseen or row.dropped]
            live = 0 if task.gone else sum(not row.hidden for row in lost)
            if keep is not None and task.callback == keep:
                continue
            if task.callback in (behind if is_unseen else behind | failing) or (
                failing and not task.callback
            ):
                kept_behind += live
            elif has_doubts and (spare.doubts_all or taskid in doubtful if is_unseen else lost == task.rows):
                kept_doubtful += live
            else:
                left = [structs.replace(row) for row in task.rows if not (is_unseen or row.dropped)]
                new[taskid] = structs.replace(task, rows=left)
        result_rows.replace(connection, state, old, new)
    if not (behind or kept_doubtful):
        rejections.forget_before(connection, state, since)
    return Spared(kept_behind, kept_doubtful)


def _forget_removed(connection: Connection, state: ResultState, since: int) -> None:
    """Each page that an earlier snapshot removed has left an empty row, which tells the search index so. They go
    once they outnumber the results. An index that has yet to read them never would, so it is built anew."""
    empty = _c.project == state.project, _c.result.is_(None), _c.lease < since
    if (connection.scalar(select(func.count()).where(*empty)) or 0) > max(state.results, _FEW_EMPTY_ROWS):
        connection.execute(results.delete().where(*empty))
        ours = result_counts.update().where(result_counts.c.project == state.project)
        connection.execute(ours.values(search_edition=new_edition()))
