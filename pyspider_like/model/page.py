"""What a fetch brought back."""

from msgspec import Struct

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task

NO_RESPONSE = 599


class Page(Struct, frozen=True, array_like=True, gc=False):
    task: Task
    url: str  # after redirects
    status_code: int = 200
    head: bytes = b""  # the last answer's status line and header lines, as they arrived
    body: bytes = b""  # after Content-Encoding is undone
    elapsed: float = 0
    cookies: tuple[tuple[str, str], ...] = ()
    reason: Reason | None = None  # set, with `error`, when the status is NO_RESPONSE
    error: str | None = None


def failed_page(task: Task, reason: Reason, error: str, elapsed: float = 0) -> Page:
    url = task.hop.url if task.hop else task.url
    return Page(task, url, NO_RESPONSE, elapsed=elapsed, reason=reason, error=error)
