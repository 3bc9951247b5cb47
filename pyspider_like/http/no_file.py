"""Successful answers that bring a download no file."""

import re
from collections.abc import Callable

from pyspider_like.http.blocks import is_html
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason

ACCEPTED = 202
WITHOUT_FILE = {
    ACCEPTED: "the server has accepted the request, but has no file yet",
    204: "the server has no content to send",
    205: "the server has no content to send",
}
_SNIFFED_BYTES = 4096
_HTML_TAG = re.compile(rb"<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE).search
_NOT_REPLACED = (
    "the server sent a web page in place of the file, which is kept; overwrite_exist=True replaces it"
)


def missing_file(page: Page) -> str | None:
    """Why such an answer fails a download. None if it does not, as when a PUT is answered 204."""
    if page.status_code in WITHOUT_FILE and page.task.options.fetch.method in (None, "GET", "POST"):
        return f"HTTP {page.status_code}: {WITHOUT_FILE[page.status_code]}"
    return None


def refuse_web_page(page: Page, fetched: str, start_of_saved: Callable[[], bytes]) -> Page | None:
    """A failure if a download that is due again would replace a saved file of another kind with a web page.
    Sites answer 200 for a withdrawn file, with their home page or a notice. `fetched` is the new body's path."""
    task, wanted = page.task, page.task.options.file
    if wanted is None or wanted.overwrite or task.lastcrawltime is None or not is_html(page.head):
        return None
    if not _HTML_TAG(start_of(fetched)):  # some servers call every file HTML
        return None
    if not (saved := start_of_saved()) or _HTML_TAG(saved, 0, _SNIFFED_BYTES):
        return None
    return failed_page(task, Reason.NO_FILE, _NOT_REPLACED, page.elapsed)


def start_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_SNIFFED_BYTES)
