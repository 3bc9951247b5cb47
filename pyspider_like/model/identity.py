"""Task ids: when two requests are one task."""

from pyspider_like.model.task import Fetch, Kind, Task
from pyspider_like.model.urls import md5string


def request_id(url: str, method: str | None, data: bytes | None, session: str | None = None) -> str:
    """A plain GET is known by its URL alone. Any other request is known by its method, body and session too."""
    if method in (None, "GET") and data is None:
        plain = md5string(url)
    else:
        plain = md5string(f"{method or 'POST'} {url}\n".encode() + (data or b""))
    return md5string(f"{plain} {session}") if session else plain


def distinct_session(fetch: Fetch, project_session: object) -> str | None:
    """The session as it goes into a task's id. `crawl_config`'s is left out, since every task has it."""
    return None if fetch.session == project_session else fetch.session


def message_id(sender: Task, position: int) -> str:
    """The same on a retry, so that a message is not delivered twice, and new when its sender is crawled again."""
    slot = md5string(f"{sender.project} {lasting_id(sender)} {position}")
    return f"{slot}-{md5string(f'{sender.taskid} {sender.enqueued}')}"


def lasting_id(task: Task) -> str:
    """The part of an id that stays from one crawl to the next."""
    return task.taskid.partition("-")[0] if task.options.kind is Kind.MESSAGE else task.taskid
