"""Deduplicating followed links by where their redirects land.

Each page is held by one task: the one whose own URL it is, or one that was redirected there. A followed link
that lands on a held page is a duplicate. If the holder is out of date, the link takes the page over.
"""

from collections.abc import Sequence

from msgspec import msgpack, structs

from pyspider_like.model.identity import distinct_session, request_id
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.task import Hop, Task, TaskState
from pyspider_like.scheduler.project import Lease, ProjectRuntime
from pyspider_like.scheduler.recrawl import found_nearer, is_stale
from pyspider_like.storage import landings
from pyspider_like.storage.frontier import Frontier, Queued, decode_options
from pyspider_like.storage.landings import NOWHERE, Holder


def contested(frontier: Frontier, runtime: ProjectRuntime, rows: Sequence[Queued]) -> set[str]:
    """The ids of those tasks whose next URL may be another's page. Most crawls need no query for this."""
    found = {row.taskid for row in rows if row.hop or row.landing == NOWHERE}
    if runtime.tally.has_landings and (others := [row.taskid for row in rows if row.taskid not in found]):
        redirected = landings.redirected_to(frontier.connection, runtime.name, others)
        found.update(holder.landing for holder in redirected if holder.landing)
    return found


def claim(frontier: Frontier, runtime: ProjectRuntime, row: Queued, task: Task) -> tuple[Task, str | None]:
    """Decide what a followed task is if its next request brings the page. Returns it so marked, and its landing."""
    page = _page_id(runtime, task, task.next_url) if task.hop else task.taskid
    holders = [
        each for each in landings.holders_of(frontier.connection, runtime.name, page) if each.id != row.id
    ]
    landing: str | None
    if any(_still_holds(runtime, holder, task) for holder in holders):
        task, landing = structs.replace(task, is_duplicate=True), NOWHERE
    else:
        # One that is out now will find out by itself that it has lost the page.
        idle = [holder for holder in holders if holder.taskid not in runtime.leases]
        frontier.forget_validators(holder.id for holder in idle)
        task = structs.replace(task, supersedes=tuple(holder.taskid for holder in idle))
        landing = None if page == task.taskid else page
    _store(frontier, runtime, row.id, row.landing, landing)
    return task, landing


def record(frontier: Frontier, lease: Lease, outcome: Outcome) -> None:
    """Note where a successful attempt has landed. A failed one leaves the stored results, and so their place."""
    runtime, task = lease.runtime, lease.task
    landing = None
    if outcome.is_duplicate:
        landing = NOWHERE
    elif outcome.landed and task.options.fetch.is_plain_get and not task.options.file:
        landing = page if (page := _page_id(runtime, task, outcome.landed)) != task.taskid else None
    _store(frontier, runtime, lease.row_id, lease.landing, landing)
    landings.give_up(frontier.connection, runtime.name, outcome.supersedes, task.lease)


def _store(
    frontier: Frontier, runtime: ProjectRuntime, row_id: int, old: str | None, new: str | None
) -> None:
    if new != old:
        landings.write(frontier.connection, row_id, new)
    if new and not runtime.tally.has_landings:
        runtime.tally.has_landings = runtime.changed = True


def _page_id(runtime: ProjectRuntime, task: Task, url: str) -> str:
    """The id that a followed link to that URL would have."""
    session = distinct_session(task.options.fetch, runtime.project.info.fetch.session)
    return request_id(url.partition("#")[0], None, None, session)


def _still_holds(runtime: ProjectRuntime, holder: Holder, task: Task) -> bool:
    state, theirs = TaskState(holder.state), decode_options(holder.options)
    if state.is_pending:
        if holder.landing is None or not theirs.followed:
            return True
        # Its redirects may lead elsewhere this time, so it counts only once it has come this far again.
        hop = msgpack.decode(holder.hop, type=Hop) if holder.hop else None
        return hop is not None and _page_id(runtime, task, hop.url) == holder.landing
    if state is not TaskState.SUCCEEDED:
        return False
    if theirs.callback != task.options.callback:  # as when a withdrawn product redirects to the home page
        return True
    if found_nearer(task.options, task.depth, holder.depth, state):
        return False
    asked_at = task.enqueued / 1e9  # a lease is the time at which it was drawn
    crawled = holder.lastcrawltime or 0
    schedule = task.options.schedule
    return not (
        is_stale(schedule, theirs.schedule.itag, crawled, asked_at)
        or (schedule.force_update and crawled < asked_at)
    )
