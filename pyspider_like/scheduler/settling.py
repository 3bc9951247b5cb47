"""What a task's row becomes when an attempt ends."""

from pyspider_like.model.causes import cause_of
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import host_of
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.leases import Lease
from pyspider_like.scheduler.recrawl import next_recrawl
from pyspider_like.storage.frontier import SettledRow, encode


def row_after(lease: Lease, outcome: Outcome, now: float) -> SettledRow:
    task = lease.task
    failures = task.failures + (outcome.reason is not None and outcome.charged)
    # The next attempt starts from the task's own URL, wherever this one was redirected to.
    # An on-demand attempt bypassed its host's queue, and the next does not.
    was_on_demand = lease.host == LOCAL and task.options.kind is Kind.PAGE
    host = host_of(task.url) if task.hop or was_on_demand else lease.host
    hop = None
    if task.hop and task.hop.as_get and task.options.posts_once and outcome.retry_in is not None:
        # The site has taken the form, so the retry goes on from the redirect.
        hop, host = encode(task.hop), host_of(task.hop.url)
    due: float | None
    if outcome.retry_in is not None:
        state, due, crawled = TaskState.DELAYED, now + outcome.retry_in, task.lastcrawltime
    else:
        state = TaskState.SUCCEEDED if outcome.reason is None else TaskState.FAILED
        due, crawled = next_recrawl(task.options.schedule, now), now
    validators = encode(outcome.validators) if outcome.validators else None
    reason = outcome.reason and outcome.reason.value
    cause = outcome.reason and cause_of(outcome.reason, outcome.track.status_code, outcome.track.error)
    track = encode(outcome.track)
    return SettledRow(
        int(state), host, hop, failures, due, validators, reason, cause, track, crawled, now, lease.row_id
    )
