"""Whether, and when, a failed attempt is retried: for the crawl, the downloader and the bridge alike."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from pyspider_like.http.health import health_of
from pyspider_like.http.no_file import ACCEPTED
from pyspider_like.model.outcome import Health
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Task

RetryDelays = Mapping[int | str, float]

DEFAULT_RETRY_DELAYS: RetryDelays = {0: 1, 1: 5, "": 25}
# Asking again would bring the same answer.
_FINAL = frozenset(
    {
        Reason.HTTP_2XX,
        Reason.LOGGED_OUT,
        Reason.HTTP_3XX,
        Reason.HTTP_4XX,
        Reason.BODY_TOO_LARGE,
        Reason.TOO_MANY_REDIRECTS,
        Reason.BAD_REDIRECT,
        Reason.HOST_DOWN,
        Reason.NO_BROWSER,
        Reason.MISSING_SECRET,
        Reason.CANNOT_IMPERSONATE,
        Reason.HEADERS_TOO_LARGE,
        Reason.BAD_HEADERS,
        Reason.PRIVATE_ADDRESS,
        Reason.ROBOTS_TXT,
        Reason.ROBOTS_UNAVAILABLE,
        Reason.INVALID_URL,
        Reason.BAD_RESULT,
        Reason.BAD_PAGE,
    }
)
_NEVER_ACTED_ON = (
    Reason.DNS_ERROR,
    Reason.CONNECT_ERROR,
    Reason.TLS_ERROR,
    Reason.PROXY_ERROR,
    Reason.BLOCKED,
)
_IDEMPOTENT = ("GET", "HEAD", "PUT", "DELETE", "OPTIONS")


class FailedAttempt(NamedTuple):
    reason: Reason | None  # None: a response that the caller rejects, and wants retried whatever its status
    status_code: int | None = None
    retry_after: float = 0
    method: str = "GET"


class RetryPolicy(NamedTuple):
    """Each caller sets the fields. The rules in `delay` hold for all callers."""

    retries: int  # -1 for no limit
    backoff: Callable[[int], float]  # seconds, given the retries so far
    longest_retry_after: float = math.inf  # if a server asks for more, give up
    also_final: Collection[Reason] = ()
    repeats_posts: bool = True  # even those that the server may have acted on
    statuses: Collection[int] = ()  # further ones to retry

    def delay(self, failed: FailedAttempt, retried: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        reason, status_code, retry_after, method = failed
        is_chosen = status_code in self.statuses and reason is status_reason(status_code or 0)
        if (reason in _FINAL and not (status_code in (408, 429) or is_chosen)) or reason in self.also_final:
            return None
        if reason is Reason.NO_FILE and status_code != ACCEPTED:
            return None
        is_harmless = method in _IDEMPOTENT or reason in _NEVER_ACTED_ON or status_code == 429
        if not (self.repeats_posts or is_harmless or is_chosen):
            return None
        if 0 <= self.retries <= retried or retry_after > self.longest_retry_after:
            return None
        return max(retry_after, self.backoff(retried))


def was_turned_away(page: Page) -> bool:
    """Whether the request never reached the site, or the site asked for it to be made later."""
    return page.task.asks_robots or page.reason in _NEVER_ACTED_ON or health_of(page) is Health.THROTTLING


def must_not_repeat(page: Page, reason: Reason) -> bool:
    """Whether another attempt would send again a form that the site may have acted on."""
    task = page.task
    if page.has_posted or not task.options.posts_once:
        return page.has_posted
    if task.hop and task.hop.as_get:
        # The form was answered with a redirect, so a retry begins at its target, unless that is the login page.
        return reason is Reason.LOGGED_OUT
    return not (was_turned_away(page) or reason in (Reason.BLOCKED, Reason.LOGGED_OUT))


def next_attempt_in(page: Page, reason: Reason, delays: RetryDelays) -> float | None:
    """The `retry_delay` of a page's task, or None if its form must not be sent again."""
    return None if must_not_repeat(page, reason) else retry_delay(page.task, reason, page.status_code, delays)


def retry_delay(task: Task, reason: Reason, status_code: int, delays: RetryDelays) -> float | None:
    """The crawl's policy. It leaves Retry-After to the scheduler, which pauses the whole host for that long."""

    def backoff(retried: int) -> float:
        table = delays if retried in delays or "" in delays else DEFAULT_RETRY_DELAYS
        return table[retried if retried in table else ""]

    retries = 0 if task.is_last_attempt else task.options.schedule.retries
    policy = RetryPolicy(retries, backoff, statuses=task.options.fetch.retry_statuses or ())
    return policy.delay(FailedAttempt(reason, status_code), task.failures)
