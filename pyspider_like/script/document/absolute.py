"""Making a tree's links absolute.

A link is spelled as pyquery spells it (`urljoin`: nothing is escaped), since scripts match on that. Where
that spelling would lead somewhere else than a browser goes, the browser's URL is written instead.
"""

import re
from urllib.parse import urljoin

from lxml import etree

from pyspider_like.script.document.base import Base, LinkMemory, join

_ATTRIBUTES: dict[object, bytes] = {
    "a": b"href",
    "link": b"href",
    "script": b"src",
    "img": b"src",
    "iframe": b"src",
    "form": b"action",
}
_TAGS = tuple(map(str, _ATTRIBUTES))
_LEFT_ALONE = ("tel:", "callto:", "sms:")
_REFUSED_BY_LXML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

_set = etree._Element.set  # HtmlElement wraps it in Python
_memory = LinkMemory()


def make_absolute(root: etree._Element, base: Base) -> list[etree._Element]:
    """Returns the elements it saw. While they are held, lxml need not wrap them again for a selector."""
    elements = list(root.iter(_TAGS))
    if base.url is None:
        return elements
    known = _memory.near(base)
    for element in elements:
        name = _ATTRIBUTES[element.tag]
        link = element.get(name)
        if link is None:
            continue
        url = known.get(link) or _resolve(link, base, known)
        if url is not None:
            _set(element, name, url)
    return elements


def _resolve(link: str, base: Base, known: dict[str, str]) -> str | None:
    target, mark, fragment = link.partition("#")
    if mark:
        if not fragment or " " in link or not link.isprintable():
            return _join(link, base)  # it may need trimming, by rules that vary with the scheme
        # Links that differ only in their fragments share one join.
        url = known.get(target) if target else base.href
        if url is not None:
            return f"{url}#{fragment}"
    url = _join(target, base)
    if url is None:
        return None
    _memory.keep(known, base, target, url)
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
