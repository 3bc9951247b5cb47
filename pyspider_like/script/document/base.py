"""The URL that a page's links are relative to, and a memory of the links already joined to it."""

import can_ada
from lxml import etree

from pyspider_like.model.urls import WEB_SCHEMES

_MAX_REMEMBERED = 40_000  # about 10 MB of ordinary links
_MAX_REMEMBERED_LENGTH = 300


class Base:
    """The page's own URL, or its `<base href>`."""

    __slots__ = ("href", "path", "url")

    def __init__(self, root: etree._Element, page_url: str) -> None:
        url = join(None, page_url)
        for element in root.iter("base"):
            if (href := element.get("href")) is not None:
                declared = join(url, href)
                if declared is not None and declared.protocol not in ("data:", "javascript:"):
                    url = declared
                break
        self.url = url
        self.href = "" if url is None else url.href.partition("#")[0]
        self.path = self.href.partition("?")[0]  # with the scheme and host


def join(base: can_ada.URL | None, link: str) -> can_ada.URL | None:
    try:
        return can_ada.parse(link) if base is None else base + link
    except (ValueError, TypeError):  # TypeError: a lone surrogate
        return None


class LinkMemory:
    """What links came to, by the folder of the page they were on. Neighbouring pages share most of theirs.

    Threads need no lock: a race can only lose an entry or miscount.
    """

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, str]] = {}
        self._size = 0

    def near(self, base: Base) -> dict[str, str]:
        if not base.path.startswith(WEB_SCHEMES) or len(base.path) > _MAX_REMEMBERED_LENGTH:
            return {}
        if self._size > _MAX_REMEMBERED:
            self._folders = {}
            self._size = 0
        folder = base.path.rpartition("/")[0]
        known = self._folders.get(folder)
        if known is None:
            known = self._folders[folder] = {}
            self._size += 1
        return known

    def keep(self, known: dict[str, str], base: Base, link: str, url: str) -> None:
        # A link to the page itself, such as `?page=2`, may mean something else on the page next to it.
        if len(link) <= _MAX_REMEMBERED_LENGTH and url.partition("?")[0] != base.path:
            known[link] = url
            self._size += 1
