"""Making a tree's links absolute.

A link is spelled as pyquery spells it (`urljoin`: nothing is escaped), since scripts match on that. Where
that spelling would lead somewhere else than a browser goes, the browser's URL is written instead.
"""

import re
from collections.abc import Iterator
from urllib.parse import urljoin

from lxml import etree

from pyspider_like.document.base import Base, LinkCache, join
from pyspider_like.document.limits import MOST_ELEMENTS

LINK_ATTRIBUTES: dict[object, str] = {
    "a": "href",
    "link": "href",
    "script": "src",
    "img": "src",
    "iframe": "src",
    "form": "action",
}
_TAGS = tuple(map(str, LINK_ATTRIBUTES))
_LEFT_ALONE = ("tel:", "callto:", "sms:")
_REFUSED_BY_LXML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_set = etree._Element.set  # HtmlElement wraps it in Python
_cache = LinkCache()


class Tree:
    """A parsed page whose links are to read as absolute.

    Rewriting them all is a sixth of the cost of a typical page, and most scripts only read a few. So the
    rewrite is pending until the script gets hold of an element, and `link` resolves one link at a time.
    Whatever could expose an element or a link in another way must call `make_absolute` first.
    """

    __slots__ = ("_base", "_cached", "_root", "rewrite_pending")

    def __init__(self, root: etree._Element, base: Base, markup_size: int) -> None:
        """`markup_size` bounds the number of links. It is 0 if the script may have changed the tree."""
        if base.may_grow_too_much(markup_size // len("<a href>") if markup_size else MOST_ELEMENTS):
            base.check_growth(_written_links(root))
        self._root = root
        self._base = base
        self._cached = _cache.for_page(base)
        self.rewrite_pending = base.url is not None

    def link(self, written: str) -> str:
        on_site, in_folder = self._cached
        if url := on_site.get(written) or in_folder.get(written):
            return url
        base = self._base
        target, mark, fragment = written.partition("#")
        if mark:
            if not fragment or " " in written or not written.isprintable():
                # It may need trimming, by rules that vary with the scheme.
                return _join(written, base) or written
            # Links that differ only in their fragments share one join.
            if url := (on_site.get(target) or in_folder.get(target)) if target else base.href:
                return f"{url}#{fragment}"
        if (url := _join(target, base)) is None:
            return written
        _cache.add(self._cached, base, target, url)
        return f"{url}#{fragment}" if mark else url

    def make_absolute(self) -> None:
        if self.rewrite_pending:
            self.rewrite_pending = False
            for element in self._root.iter(_TAGS):
                name = LINK_ATTRIBUTES[element.tag]
                written = element.get(name)
                if written is not None and (url := self.link(written)) != written:
                    _set(element, name, url)


def _written_links(root: etree._Element) -> Iterator[str]:
    for element in root.iter(_TAGS):
        if (written := element.get(LINK_ATTRIBUTES[element.tag])) is not None:
            yield written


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
