"""What a fetch brought back."""

import zlib

from msgspec import Struct, msgpack, structs

from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Storage
from pyspider_like.model.proxies import ProxyUse
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task

NOT_MODIFIED = 304
NO_RESPONSE = 599
LARGEST_SAMPLE = 2**20


class JsonResponse(Struct, frozen=True, array_like=True, gc=False):
    url: str
    status_code: int
    text: str


class Rendering(Struct, frozen=True, array_like=True, gc=False):
    """What a rendered page has besides its markup."""

    script_result: str = "null"  # JSON
    screenshot: bytes | None = None  # PNG
    json_responses: tuple[JsonResponse, ...] = ()
    encoding: str = "UTF-8"  # in which the browser read the page, and would send its queries and forms
    composed: bytes | None = None  # the markup with its shadow roots and frames written in, if it has any
    warnings: tuple[str, ...] = ()
    gaps: tuple[Reason, ...] = ()  # why some of its content may be missing

    @property
    def size(self) -> int:
        fetched = sum(len(response.text) for response in self.json_responses)
        return len(self.script_result) + len(self.screenshot or b"") + len(self.composed or b"") + fetched


class SavedFile(Struct, frozen=True, array_like=True, gc=False):
    path: str  # on the fetcher's host
    size: int


class ArchivedPage(Struct, frozen=True, array_like=True, gc=False):
    """A page on its way to the archive or from it. `model/archive.py` packs and unpacks it."""

    callback: str
    fetched: float
    response: bytes  # the page less its task, its body and its rendering, as MessagePack
    digest: str  # of the next two, which are stored once for all the pages that have them
    body: bytes  # compressed, as the rendering is
    rendering: bytes | None
    asked_url: str = ""  # its task's, if the outcome has that with an API key masked

    @property
    def size(self) -> int:
        return len(self.response) + len(self.body) + len(self.rendering or b"")


class Page(Struct, frozen=True, array_like=True, gc=False):
    """A task's response, or its failure to get one, on the way to a processor."""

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
    links_public_only: bool = False  # it came from, or by way of, a public address
    rendering: Rendering | None = None
    file: SavedFile | None = None  # which holds the body
    proxy: ProxyUse | None = None
    storage_changes: Storage = ()  # for its session
    # What the browser showed when rendering failed, less its task. It may be a block, or the login page.
    last_shown: "Page | None" = None
    archived: ArchivedPage | None = None  # what its callback is to run on in its place
    has_posted: bool = False  # its actions have sent something that the site may have acted on

    @property
    def needs_archived(self) -> bool:
        """Whether it must go to a result worker for its archived page before its callback can run."""
        task = self.task
        if self.status_code == NOT_MODIFIED:
            is_wanted = task.validators is not None and task.validators.archived
            return is_wanted and self.archived is None and not (task.is_duplicate or task.is_health_check)
        return task.is_reprocessed and self.archived is None and self.reason is None

    @property
    def size(self) -> int:
        if self.archived:
            return self.archived.size
        size = len(self.body) + (self.rendering.size if self.rendering else 0)
        return size + self.last_shown.size if self.last_shown else size


def failed_page(task: Task, reason: Reason, error: str, elapsed: float = 0) -> Page:
    return Page(
        task,
        task.next_url,
        NO_RESPONSE,
        elapsed=elapsed,
        reason=reason,
        error=error,
        links_public_only=bool(task.hop and task.hop.public_only),
    )


def without_task(page: Page) -> Page:
    return structs.replace(page, task=Task("", "", ""), cookie_changes=(), storage_changes=())


def pack_sample(page: Page) -> bytes | None:
    """A failed page for keeping, less its task. None if it is too large: a part would fail in other ways."""
    if page.size > LARGEST_SAMPLE * 16:
        return None
    packed = zlib.compress(msgpack.encode(without_task(page)), 1)
    return packed if len(packed) <= LARGEST_SAMPLE else None


def unpack_sample(packed: bytes, task: Task) -> Page:
    return structs.replace(msgpack.decode(zlib.decompress(packed), type=Page), task=task)
