"""Whether a link to a known task makes it run again."""

from typing import TypeGuard

from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import OpenRun, Trigger
from pyspider_like.model.task import Kind, Options, Schedule, TaskState


def is_stale(schedule: Schedule, itag: str | None, crawled: float, now: float) -> bool:
    """Whether a finished task, last crawled with `itag`, is too old for a link with this schedule."""
    return (schedule.itag is not None and schedule.itag != itag) or 0 <= schedule.age <= now - crawled


def runs_again(link: Options, old: Options, state: TaskState, crawled: float | None, now: float) -> bool:
    if link.schedule.force_update:
        return True
    return not state.is_pending and is_stale(link.schedule, old.schedule.itag, crawled or 0, now)


def found_nearer(link: Options, depth: int, old_depth: int, state: TaskState) -> bool:
    """Pages finish in no fixed order, so the first path to a page need not be the shortest. Under
    `max_depth` a shorter one brings more of its links into range."""
    return link.max_depth is not None and depth < old_depth and state is not TaskState.CANCELLED


def found_by_trusted(link: Options, old: Options, state: TaskState, reason: str | None) -> bool:
    """A public page must not be able to keep an intranet's page from being crawled by linking to it first."""
    return old.public_only and not link.public_only and (state.is_pending or reason == Reason.PRIVATE_ADDRESS)


def is_rerun(run: OpenRun | None) -> TypeGuard[OpenRun]:
    return run is not None and run.trigger is Trigger.RERUN


def awaits_its_call(run: OpenRun | None, enqueued: int, state: TaskState) -> bool:
    """A rerun queues tasks with their stored options. The call that made each may then replace those, once."""
    is_queued_by_rerun = is_rerun(run) and enqueued <= run.began
    return is_queued_by_rerun and state not in (TaskState.CANCELLED, TaskState.CAPPED)


def is_edited(link: Options, old: Options, state: TaskState) -> bool:
    """Whether the link's options are to replace the stored ones. A request that may change something on its site
    is not sent a second time in one run."""
    may_be_sent = state is TaskState.QUEUED or (old.fetch.is_plain_get and not old.fetch.actions)
    new, stored = ((each.callback, each.errback, each.save, each.fetch) for each in (link, old))
    return may_be_sent and new != stored and link.kind is Kind.PAGE and not link.waiter


def is_other_request(url: str, link: Options, old_url: str, old: Options) -> bool:
    new, stored = link.fetch, old.fetch
    return (url, new.method, new.data, new.session) != (old_url, stored.method, stored.data, stored.session)


def keeps_validators(link: Options, old: Options) -> bool:
    """A 304 skips the callback, which is right only if the callback and its input are the same as before."""
    is_alike = (link.callback, link.save, link.schedule.itag) == (old.callback, old.save, old.schedule.itag)
    return is_alike and not link.waiter


def next_recrawl(schedule: Schedule, now: float) -> float | None:
    return now + schedule.age if schedule.auto_recrawl and schedule.age >= 0 else None
