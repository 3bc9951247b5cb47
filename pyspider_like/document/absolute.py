"""Making a page's links absolute.

A link is spelled as pyquery spells it (`urljoin`: nothing is escaped), since scripts match on that. Where
that spelling would lead somewhere else than a browser goes, the browser's URL is written instead.
"""

import re
from urllib.parse import urljoin

from pyspider_like.document.base import Base, LinkCache, join
from pyspider_like.http.encoding import UTF8, encode_query

LINK_ATTRIBUTES: dict[object, str] = {
    "a": "href",
    "link": "href",
    "script": "src",
    "img": "src",
    "frame": "src",
    "iframe": "src",
    "form": "action",
}
_LEFT_ALONE = ("tel:", "callto:", "sms:")
_REFUSED_BY_LXML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_cache = LinkCache()


class AbsoluteLinks:
    """The links of one page."""

    __slots__ = ("_base", "_cached", "_is_utf8")

    def __init__(self, base: Base) -> None:
        self._base = base
        self._cached = _cache.for_page(base)
        self._is_utf8 = base.encoding == UTF8

    def link(self, written: str) -> str:
        if not (self._is_utf8 or written.isascii()):  # before the cache, which all encodings share
            written = encode_query(written.strip(), self._base.encoding)
        on_site, in_folder, upwards = self._cached
        if url := on_site.get(written) or upwards.get(written) or in_folder.get(written):
            return url
        base = self._base
        target, mark, fragment = written.partition("#")
        if mark:
            if not fragment or " " in written or not written.isprintable():
                # Such a link may need trimming, by rules that vary with the scheme.
                return _join(written, base) or written
            # Links that differ only in their fragments share one join.
            if (
                url := (on_site.get(target) or upwards.get(target) or in_folder.get(target))
                if target
                else base.href
            ):
                return f"{url}#{fragment}"
        if (url := _join(target, base)) is None:
            return written
        _cache.add(self._cached, base, target, url)
        return f"{url}#{fragment}" if mark else url


def _join(link: str, base: Base) -> str | None:
    """None for a link that is to stay as it is."""
    if link.startswith(_LEFT_ALONE):
        return None
    link = link.strip()
    joined = join(base.url, link)
    if joined is None:
        return None
    url = joined.href
    if url.endswith(link if link.startswith("//") else link.lstrip("./")) and url[-1] != "#":
        return url  # nothing was respelled, so the far slower `urljoin` has nothing to add
    try:
        spelled = urljoin(base.href, link)
    except ValueError:
        return url
    followed = None if _REFUSED_BY_LXML.search(spelled) else join(None, spelled)
    return spelled if followed is not None and followed.href in (url, url.removesuffix("#")) else url
