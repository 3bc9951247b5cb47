"""Telling a URL that a script has copied from the page from one that it has made itself."""

from typing import TYPE_CHECKING

from pyspider_like.document.base import Base
from pyspider_like.document.links import FOLLOWED_ATTRIBUTES
from pyspider_like.http.encoding import UTF8, encode_query

if TYPE_CHECKING:
    from pyspider_like.document.response import Response


class OwnLinks:
    """The page's links have their queries in its encoding. Other URLs may be for any site, so theirs stay UTF-8."""

    def __init__(self, response: "Response") -> None:
        self._encoding = UTF8
        self._urls: set[str | None] = set()
        try:
            if (encoding := response.link_encoding) == UTF8 or response._is_json:
                return
            self._base = Base(response._dom, response.url)
            links = {
                link
                for tag, name in FOLLOWED_ATTRIBUTES.items()
                for element in response._dom.select(str(tag))
                if "?" in (link := element.attr(name) or "") and not link.isascii()
            }
            self._base.check_growth(links)
        # The body is no page, or the script has spoiled it. The callback may have returned, so nothing may raise.
        except Exception:
            return
        self._encoding, self._urls = encoding, set(map(self._target, links))

    def as_sent(self, url: str) -> str:
        is_own = self._urls and not url.isascii() and self._target(url) in self._urls
        return encode_query(url.strip(), self._encoding) if is_own else url

    def _target(self, link: str) -> str | None:
        return self._base.resolve(link.partition("#")[0].strip())
