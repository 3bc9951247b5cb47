"""Whether, and when, a failed attempt is made again."""

from collections.abc import Mapping

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task

RetryDelays = Mapping[int | str, float]

DEFAULT_RETRY_DELAYS: RetryDelays = {0: 1, 1: 5, "": 25}
# Asking again would bring the same answer.
_FINAL = frozenset(
    {
        Reason.HTTP_3XX,
        Reason.HTTP_4XX,
        Reason.BODY_TOO_LARGE,
        Reason.TOO_MANY_REDIRECTS,
        Reason.BAD_REDIRECT,
        Reason.HOST_DOWN,
        Reason.NO_BROWSER,
        Reason.HEADERS_TOO_LARGE,
        Reason.PRIVATE_ADDRESS,
        Reason.ROBOTS_TXT,
        Reason.ROBOTS_UNAVAILABLE,
        Reason.INVALID_URL,
        Reason.BAD_RESULT,
        Reason.BAD_PAGE,
    }
)


def is_final(reason: Reason, status_code: int | None) -> bool:
    return reason in _FINAL and status_code not in (408, 429)


def retry_delay(task: Task, reason: Reason, status_code: int, delays: RetryDelays) -> float | None:
    """Seconds until the next attempt, or None when the task has failed for good."""
    schedule = task.options.schedule
    if is_final(reason, status_code):
        return None
    if task.is_last_attempt or 0 <= schedule.retries <= task.failures:
        return None
    for table in (delays, DEFAULT_RETRY_DELAYS):
        delay = table.get(task.failures, table.get(""))
        if delay is not None:
            return delay
    return None
