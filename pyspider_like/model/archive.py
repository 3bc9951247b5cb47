"""A page as the archive keeps it, and the request for one."""

import sys
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from operator import methodcaller
from typing import Any

from msgspec import Struct, msgpack, structs

from pyspider_like.model.concealing import map_fields
from pyspider_like.model.masking import keep_out_of_logs
from pyspider_like.model.page import ArchivedPage, Page, Rendering, without_task
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.model.urls import passwords_in, up_to_path
from pyspider_like.model.warc import has_password, request_body_digest

# MariaDB's default limit on a statement is 16 MiB, and its driver may double a body's size.
LARGEST_ARCHIVED = 7 * 2**20
# The prefix of the digest of a page that is kept only for a WARC, and that no callback is to run on again.
EXPORT_ONLY = "x"
_LEVEL = 2  # on HTML, up to a fifth quicker than the default of 3, and 3% larger
_NO_TASK = Task("", "", "")
_LOGIN_STEP = Task("", "", "", Options(is_login_step=True))
_decode_page = msgpack.Decoder(Page).decode
_decode_rendering = msgpack.Decoder(Rendering).decode


class ArchiveRequest(Struct, frozen=True, array_like=True, tag=6, gc=False):
    """Asks a result worker to send a page back with its task's archived one, so a processor needs no resultdb."""

    page: Page  # a 304, or the empty page of a task that is reprocessed


class ArchivedRequest(Struct, frozen=True, gc=False):
    """What the archive knows of the request for a page."""

    method: str
    body_digest: str | None  # None for a GET, and for a login, whose password could be guessed from it
    may_log_in: bool


class Reprocessing(Struct, frozen=True):
    """Which tasks a reprocess is limited to."""

    callback: str | None = None
    failed: bool = False

    @property
    def is_limited(self) -> bool:
        return self.failed or self.callback is not None


@cache
def zstd_library() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@cache
def _compressor() -> Callable[[bytes], bytes]:
    """All pages share one compressor, since each new one allocates and clears its tables."""
    compressor = zstd_library().ZstdCompressor(_LEVEL)
    return partial(compressor.compress, mode=compressor.FLUSH_FRAME)


def pack_page(page: Page, fetched: float, is_export_only: bool = False) -> ArchivedPage:
    if "@" in page.task.url:
        page = _without_password(page)
    compress, digest, rendering = _compressor(), sha256(page.body), None
    if page.rendering is not None:
        packed = msgpack.encode(page.rendering)
        digest, rendering = sha256(digest.digest() + packed), compress(packed)
    rest = structs.replace(
        without_task(page),
        task=_request_note(page.task),
        body=b"",
        rendering=None,
        proxy=None,
        last_shown=None,
    )
    # The mark keeps a plain body from ever having the id of a rendered one.
    content_id = digest.hexdigest() if rendering is None else f"r{digest.hexdigest()[1:]}"
    if is_export_only:
        content_id = EXPORT_ONLY + content_id[:-1]
    callback = page.task.options.callback
    return ArchivedPage(callback, fetched, msgpack.encode(rest), content_id, compress(page.body), rendering)


def _without_password(page: Page) -> Page:
    """Masks the password of the task's URL. `unpack_page` puts it back from that URL."""
    for login, masked in passwords_in(up_to_path(page.task.url)).items():
        page = map_fields(page, methodcaller("replace", login, masked), "task")
    return page


def _request_note(task: Task) -> Task:
    """What is kept in the task's place: enough to tell its request from others to the same URL."""
    fetch, login, body = task.options.fetch, task.login, task.options.fetch.data or b""
    if fetch.is_plain_get:
        return _LOGIN_STEP if task.options.is_login_step else _NO_TASK
    if task.secrets:
        keep_out_of_logs(task.secrets.values)  # which the digest leaves out too
    is_login_page = login is not None and task.url in login.pages
    is_login = task.options.is_login_step or task.options.sends_password or is_login_page
    noted = Fetch(fetch.method or "POST", None if is_login else request_body_digest(body).encode())
    return Task("", "", "", Options(fetch=noted, is_login_step=is_login or has_password(body)))


def request_of(archived: ArchivedPage) -> ArchivedRequest:
    options = unpack_response(archived).task.options
    digest = options.fetch.data.decode() if options.fetch.data else None
    return ArchivedRequest(options.fetch.method or "GET", digest, options.is_login_step)


def unpack_response(archived: ArchivedPage) -> Page:
    """The page without its task and its body."""
    return _decode_page(archived.response)


def unpack_page(archived: ArchivedPage, task: Task) -> Page:
    decompress = zstd_library().decompress
    rendering = _decode_rendering(decompress(archived.rendering)) if archived.rendering else None
    page = structs.replace(
        unpack_response(archived), task=task, body=decompress(archived.body), rendering=rendering
    )
    for login, masked in passwords_in(up_to_path(task.url)).items():
        page = map_fields(page, methodcaller("replace", masked, login), "task")
    return page
