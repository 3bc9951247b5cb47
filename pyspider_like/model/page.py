"""What a fetch brought back."""

from msgspec import Struct

from pyspider_like.model.cookies import Jar
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task

NO_RESPONSE = 599


class JsonResponse(Struct, frozen=True, array_like=True, gc=False):
    url: str
    status_code: int
    text: str


class Rendering(Struct, frozen=True, array_like=True, gc=False):
    """What a browser has to tell, besides the page."""

    script_result: str = "null"  # JSON
    screenshot: bytes | None = None  # PNG
    json_responses: tuple[JsonResponse, ...] = ()

    @property
    def size(self) -> int:
        fetched = sum(len(response.text) for response in self.json_responses)
        return len(self.script_result) + len(self.screenshot or b"") + fetched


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
    cookie_changes: Jar = ()  # for its session
    guards_links: bool = False  # it came from, or by way of, a public address
    rendering: Rendering | None = None

    @property
    def size(self) -> int:
        return len(self.body) + (self.rendering.size if self.rendering else 0)


def failed_page(task: Task, reason: Reason, error: str, elapsed: float = 0) -> Page:
    url = task.hop.url if task.hop else task.url
    return Page(
        task,
        url,
        NO_RESPONSE,
        elapsed=elapsed,
        reason=reason,
        error=error,
        guards_links=bool(task.hop and task.hop.guarded),
    )
