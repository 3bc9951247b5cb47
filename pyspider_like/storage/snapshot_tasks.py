"""The tasks that a snapshot did not find: which of them it must spare, and deleting the others."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, select

from pyspider_like.model.runs import Coverage, RunCheck, Sweep
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.frontier import decode_options, decode_track
from pyspider_like.storage.tables import tasks

_c = tasks.c
_MOST_EXAMINED = 100_000
_MOST_NAMED = 400  # parents in one query
_SETTLED = [state.value for state in TaskState if not state.is_pending]


def plan_sweep(
    connection: Connection, check: RunCheck, coverage: Coverage, leads_to: dict[str, set[str]]
) -> Sweep:
    failing, behind = missed_callbacks(check, coverage, leads_to)
    doubtful = _doubtful(connection, check.project, coverage.since)
    return Sweep(sorted(failing), sorted(behind), doubtful or [], doubts_all=doubtful is None)


def missed_callbacks(
    check: RunCheck, coverage: Coverage, leads_to: dict[str, set[str]], waiting: Iterable[str] = ()
) -> tuple[set[str], set[str]]:
    """The callbacks with a page that was missed or is `waiting`, and those that such a page may have led to.

    Which page links to a product changes from day to day. So a page that was missed may have led to anything
    that its callback has ever asked for, and so on from there."""
    capped = coverage.capped if check.capped else set()
    failing = coverage.unread.union(capped, waiting)
    for callback, pages in check.callbacks.items():
        if pages.failed or pages.failed_before or pages.on_dead_hosts:
            failing.add(callback)
    return failing, led_to(failing, leads_to, capped)


def led_to(callbacks: Iterable[str], leads_to: dict[str, set[str]], known: Iterable[str] = ()) -> set[str]:
    """The callbacks below these, added to those that are `known`."""
    anywhere = set(leads_to).union(*leads_to.values())  # where a callback that has never worked may lead
    behind, unexplored = set(known), list(callbacks)
    while unexplored:
        found = leads_to.get(unexplored.pop(), anywhere) - behind
        behind |= found
        unexplored += found
    return behind


def _not_found(project: str, since: int) -> tuple[Any, ...]:
    return _c.project == project, _c.state.in_(_SETTLED), _c.enqueued < since, _c.kind == Kind.PAGE.value


def _doubtful(connection: Connection, project: str, since: int) -> list[str] | None:
    """The tasks that lie below a page which no longer leads anywhere. None if there are too many to tell."""
    lost = select(_c.parent, _c.taskid, _c.url).where(*_not_found(project, since), _c.parent.is_not(None))
    if len(rows := connection.execute(lost.limit(_MOST_EXAMINED + 1)).all()) > _MOST_EXAMINED:
        return None
    children = defaultdict(list)
    for parent, taskid, url in rows:
        children[parent].append((taskid, url))
    waiting, doubtful = _dead_ends(connection, project, since, children) if children else [], []
    while waiting:
        for taskid, url in children.pop(waiting.pop(), ()):
            doubtful.append(taskid)
            waiting.append(url)
    return doubtful


def _dead_ends(connection: Connection, project: str, since: int, children: dict[str, Any]) -> list[str]:
    """Those of these parents that the snapshot asked for, and that gave no result and led to no page. A block page
    may still link to the home page. A lone child may just have left a page whose other links were found before."""
    asked = select(_c.url, _c.parent, _c.track).where(_c.project == project, _c.enqueued >= since)
    if len(children) <= _MOST_NAMED:  # no index serves this, but the database reads faster than we do
        asked = asked.where(_c.url.in_(list(children)) | _c.parent.in_(list(children)))
    empty, with_children = [], set()
    for url, parent, packed in connection.execute(asked.where(_c.kind == Kind.PAGE.value)):
        if parent in children:
            with_children.add(parent)
        if url in children:
            track = decode_track(packed)
            if not track.results and (not track.links or children[url][1:]):
                empty.append(url)
    return [url for url in empty if url not in with_children]


def delete_not_found(
    connection: Connection, check: RunCheck, sweep: Sweep, keeps_doubtful: bool
) -> Counter[tuple[int, str | None]]:
    """Delete the tasks whose results a snapshot has removed. Returns how many, by state and reason."""
    deleted: Counter[tuple[int, str | None]] = Counter()
    if keeps_doubtful and sweep.doubts_all:
        return deleted
    behind, doubtful, ids = set(sweep.behind_failures), set(sweep.doubtful if keeps_doubtful else ()), []
    columns = _c["id", "taskid", "options", "state", "reason"]
    for row in connection.execute(select(*columns).where(*_not_found(check.project, check.since))):
        if row.taskid not in doubtful and decode_options(row.options).callback not in behind:
            ids.append(row.id)
            deleted[row.state, row.reason] += 1
    for chunk in in_chunks(ids):
        connection.execute(tasks.delete().where(_c.id.in_(chunk)))
    return deleted
