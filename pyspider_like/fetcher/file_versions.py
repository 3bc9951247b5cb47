"""Asking whether a download has changed since it was saved.

A file's version is kept with the file and not with the task, since each fetcher may have a copy of its own.
"""

from collections.abc import Callable

from msgspec import DecodeError, Struct, json, structs

from pyspider_like.http.transport import OnDone
from pyspider_like.model.headers import find_header
from pyspider_like.model.page import NOT_MODIFIED, Page
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.model.urls import md5string

StartFetch = Callable[[Task, OnDone], None]


class _FileVersion(Struct, frozen=True):
    source: str = ""
    etag: str | None = None
    last_modified: str | None = None


def version_of(page: Page) -> str:
    """Empty if the server cannot be asked about the file."""
    etag, last_modified = (find_header(page.head, name) for name in ("etag", "last-modified"))
    if not (page.task.options.fetch.is_plain_get and (etag or last_modified)):
        return ""
    return json.encode(_FileVersion(_source(page, etag), etag, last_modified)).decode()


def _source(page: Page, etag: str | None) -> str:
    """Which URL a version is of. A redirect's query is often a new signature each time, so with an ETag it is
    left out."""
    is_signed = etag and page.url != page.task.url
    return md5string(page.url.partition("?")[0] if is_signed else page.url)


def is_to_be_checked(task: Task, existing: Page) -> bool:
    """A task that has never run takes the saved file unasked, which is how a new crawl resumes an old one."""
    wanted = task.options.file
    return bool(wanted and existing.file and task.lastcrawltime is not None and not wanted.is_final)


def fetch_if_changed(task: Task, existing: Page, version: str, fetch: StartFetch, on_done: OnDone) -> None:
    """An unchanged file is answered with `existing`, so its callback runs either way."""
    try:
        saved = json.decode(version, type=_FileVersion)
    except DecodeError:
        saved = _FileVersion()
    own = task.options.fetch
    if task.asks_robots or not saved.source or not own.is_plain_get:
        fetch(task, on_done)
        return

    def on_answer(_conditional: Task, answer: Page | Hop) -> None:
        if isinstance(answer, Hop):
            on_done(task, answer)
        elif (page := structs.replace(answer, task=task)).status_code != NOT_MODIFIED:
            on_done(task, page)
        elif _source(page, saved.etag) == saved.source:
            on_done(task, structs.replace(page, status_code=200, head=existing.head, file=existing.file))
        else:  # it now leads to another file, of which the version says nothing
            fetch(task, on_done)

    fetch(structs.replace(task, options=structs.replace(task.options, fetch=_asking(own, saved))), on_answer)


def _asking(own: Fetch, saved: _FileVersion) -> Fetch:
    """A script's own `etag` or `last_modified`, be it a text or False, stands."""
    etag = saved.etag if own.etag in (None, True) else own.etag
    last_modified = saved.last_modified if own.last_modified in (None, True) else own.last_modified
    return structs.replace(own, etag=etag, last_modified=last_modified)
