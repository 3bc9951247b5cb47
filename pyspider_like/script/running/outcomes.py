"""What an attempt came to, as the message that goes on to the result worker and the scheduler."""

from msgspec.structs import replace

from pyspider_like.http.retry import next_attempt_in
from pyspider_like.model.headers import find_header
from pyspider_like.model.identity import lasting_id
from pyspider_like.model.outcome import MESSAGE_URL, Outcome, Track
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, Task, Validators
from pyspider_like.model.urls import md5string, without_passwords
from pyspider_like.script.running.callbacks import CallbackRunner
from pyspider_like.script.running.refusals import Failure
from pyspider_like.script.running.secret_outcomes import without_task_secrets

_REJECTIONS_LOGGED = 5


def outcome_of(
    page: Page,
    runner: CallbackRunner,
    reason: Reason | None,
    error: str | None,
    retry_in: float | None,
    charged: bool,
    seconds: float,
    digest: str,
) -> Outcome:
    """`seconds` is the callback's time, and `digest` the script's."""
    task, effects = page.task, runner.effects
    links, rejected = effects.links(), effects.rejected
    for each in rejected[:_REJECTIONS_LOGGED]:
        runner.capture.add(f"Record {each.position + 1} is rejected: {each.why}\n")
    public_only, from_bridge = page.links_public_only or task.options.public_only, task.options.from_bridge
    if public_only or from_bridge:
        links = [
            replace(group, options=replace(group.options, public_only=public_only, from_bridge=from_bridge))
            for group in links
        ]
    track = Track(
        page.status_code if task.options.kind is Kind.PAGE else None,
        page.elapsed,
        seconds,
        len(effects.results),
        sum([len(group.urls) for group in links]),
        error,
        runner.capture.text,
        _proxy_name(page),
    )
    return Outcome(
        task.project,
        task.lease,
        _result_id(task),
        task.url,
        track,
        reason,
        retry_in,
        charged=charged,
        results=effects.results,
        links=links,
        drops={why: count for why, count in effects.drops.items() if count},
        # None for a page with links: a 304 would skip its callback, and so lose them.
        validators=None if reason or links or rejected else validators_of(page, digest),
        options=task.options if effects.results else None,
        cookie_changes=page.cookie_changes,
        storage_changes=page.storage_changes,
        supersedes=[] if reason else list(task.supersedes),
        landed=_redirected_to(page),
        rejected=rejected,
        proxy=page.proxy,
    )


def block_check_outcome(page: Page, failure: Failure | None) -> Outcome:
    """Tells the scheduler only whether the page came through. This outcome is stored nowhere."""
    task, (reason, error) = page.task, failure or (None, None)
    track, retry_in = Track(page.status_code, error=error), None if reason is None else 0
    outcome = Outcome(task.project, task.lease, task.taskid, task.url, track, reason, retry_in)
    return replace(outcome, proxy=page.proxy, is_block_check=True)


def _proxy_name(page: Page) -> str | None:
    return (page.proxy.name or None) if page.proxy else None


def outcome_without_callback(page: Page) -> Outcome:
    """For a page that has not changed, only renews a login, or is a duplicate of another task's."""
    task = page.task
    outcome = Outcome(
        task.project,
        task.lease,
        task.taskid,
        task.url,
        Track(page.status_code, page.elapsed, proxy=_proxy_name(page)),
        cookie_changes=page.cookie_changes,
        storage_changes=page.storage_changes,
        landed=_redirected_to(page),
        proxy=page.proxy,
    )
    if not task.is_duplicate:
        return replace(
            outcome, keeps_results=True, validators=task.validators, supersedes=list(task.supersedes)
        )
    log = f"Another task has the page {without_passwords(page.url)[:300]}, so the callback did not run."
    return replace(
        outcome,
        track=replace(outcome.track, log=log),
        drops={Reason.DUPLICATE: 1},
        is_duplicate=True,
        has_moved=task.has_moved,
    )


def _redirected_to(page: Page) -> str | None:
    return None if page.url == page.task.url else page.url


def outcome_without_script(page: Page, error: str, reason: Reason = Reason.SCRIPT_ERROR) -> Outcome:
    """The outcome of a task whose script cannot be loaded or must not run."""
    task = page.task
    retry_in = next_attempt_in(page, reason, {})
    outcome = Outcome(
        task.project, task.lease, _result_id(task), task.url, Track(error=error), reason, retry_in
    )
    return without_task_secrets(outcome, page)


def _result_id(task: Task) -> str:
    is_named = task.options.kind is Kind.MESSAGE and task.url != MESSAGE_URL
    return md5string(task.url) if is_named else lasting_id(task)


def validators_of(page: Page, digest: str) -> Validators | None:
    fetch = page.task.options.fetch
    if not fetch.is_plain_get or page.status_code >= 300:
        return None
    if page.task.options.file:  # a 304 would not bring back a file that has been deleted
        return None
    if fetch.renders:  # what its scripts fetch may change while the page itself does not
        return None
    etag, last_modified = find_header(page.head, "etag"), find_header(page.head, "last-modified")
    return Validators(digest, etag, last_modified, _redirected_to(page)) if etag or last_modified else None
