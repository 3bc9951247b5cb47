"""The URL that a page's links are relative to, and a cache of the links already joined to it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import can_ada

from pyspider_like.http.encoding import UTF8, encode_query
from pyspider_like.model.errors import PageError
from pyspider_like.model.resolving import MOST_LINK_GROWTH
from pyspider_like.model.urls import MAX_URL_LENGTH, WEB_SCHEMES, escape_path

if TYPE_CHECKING:
    import turbohtml
    from lxml import etree

_MAX_CACHED = 40_000  # about 10 MB of ordinary links
_MAX_CACHED_LENGTH = 300
_ROOTED = ("/", *WEB_SCHEMES)

# Three maps from a link to its URL, by where the link resolves alike: all over a site (`/a`), within one
# folder (`a`), and in the folders that share a parent (`../a`).
CachedLinks = tuple[dict[str, str], dict[str, str], dict[str, str]]


class Base:
    """The page's own URL, or its `<base href>`, and the encoding of its links' queries."""

    __slots__ = ("encoding", "href", "path", "url")

    def __init__(
        self, root: "turbohtml.Document | etree._Element | None", page_url: str, encoding: str = UTF8
    ) -> None:
        self.encoding = encoding
        url = join(None, page_url)
        if (href := _declared_base(root)) is not None:
            if len(href) > MAX_URL_LENGTH and not href.startswith("data:"):
                raise PageError(f"The page's <base href> is over {MAX_URL_LENGTH:,} characters long.")
            declared = join(url, href)
            if declared is not None and declared.protocol not in ("data:", "javascript:"):
                url = declared
        self.url = url
        self.href = "" if url is None else url.href.partition("#")[0]
        self.path = self.href.partition("?")[0]  # with the scheme and host

    def resolve(self, link: str) -> str | None:
        """Where a link leads, as a browser writes it. None if it is no URL."""
        if (joined := join(self.url, encode_query(link, self.encoding))) is None:
            return None
        url = joined.href
        return escape_path(url) if ("|" in url or "^" in url) and url.startswith(WEB_SCHEMES) else url

    def may_grow_too_much(self, links: int) -> bool:
        return len(self.href) * links > MOST_LINK_GROWTH

    def check_growth(self, links: Iterable[str]) -> None:
        """Refuse a page whose links would fill the memory, since each repeats a very long base."""
        room = MOST_LINK_GROWTH
        for link in links:
            if (url := join(self.url, link)) is not None:
                room -= max(len(url.href) - len(link), 0)
            if room < 0:
                raise PageError(
                    f"The page's links would grow by over {MOST_LINK_GROWTH:,} characters when made absolute, "
                    f"since its URL or its <base href> is {len(self.href):,} characters long."
                )


def _declared_base(root: "turbohtml.Document | etree._Element | None") -> str | None:
    if root is None:
        return None
    if hasattr(root, "select_one"):  # asking for its class would import a parser that may not be in use
        element = root.select_one("base[href]")
        return None if element is None else element.attr("href")
    return next((href for each in root.iter("base") if (href := each.get("href")) is not None), None)


def join(base: can_ada.URL | None, link: str) -> can_ada.URL | None:
    try:
        return can_ada.parse(link) if base is None else base + link
    except (ValueError, TypeError):  # TypeError: a lone surrogate
        return None


class LinkCache:
    """Absolute URLs by link, for each site and folder. Neighbouring pages share most of their links.

    Threads need no lock: a race can only lose an entry or miscount.
    """

    def __init__(self) -> None:
        self._by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
        self._size = 0

    def for_page(self, base: Base) -> CachedLinks:
        path = base.path
        if not path.startswith(WEB_SCHEMES) or len(path) > _MAX_CACHED_LENGTH:
            return {}, {}, {}
        if self._size + len(self._by_prefix) > _MAX_CACHED:
            self._by_prefix.clear()
            self._size = 0
        site, folder = path[: path.index("/", len("https://"))], path[: path.rindex("/") + 1]
        parent = folder[: max(folder.rindex("/", 0, -1), len(site))]
        return self._by_prefix[site], self._by_prefix[folder], self._by_prefix[f"{parent}/.."]

    def add(self, cached: CachedLinks, base: Base, link: str, url: str) -> None:
        if len(link) > _MAX_CACHED_LENGTH or "#" in link:
            return
        self._size += 1
        on_site, in_folder, upwards = cached
        if link.startswith(_ROOTED):
            on_site[link] = url
        elif link.startswith("../"):
            upwards[link] = url
        # A link to the page itself, such as `?page=2`, may mean something else on the page next to it.
        elif url.partition("?")[0] != base.path:
            in_folder[link] = url
