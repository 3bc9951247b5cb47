"""Finding the elements of a class or an id with the help of the page's source.

Testing every element's class is the dearest part of most selectors. The source shows cheaply how often the
name can be a class, and in which tags. If just those tags yield that many elements, there are no others.
"""

import html
import re
from functools import lru_cache
from typing import Any

from lxml import etree

_SMALLEST_PAGE = 4096
_MOST_OCCURRENCES = 100
_LOOK_BACK = 32
_NAME_BYTES = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
_REFERENCE = re.compile(rb"&(#\w+;?|lowbar;|UnderBar;|fjlig;)")
_TAG = re.compile(rb"<([A-Za-z][A-Za-z0-9]*)\s")


@lru_cache(maxsize=2048)
def attribute_search(sign: str, name: str, tag: str = "*") -> etree.XPath:
    """Stepping to the attributes is twice as quick as testing every element for one."""
    if sign == "#":
        step = f"@id[. = '{name}']"
    else:
        step = f"@class[contains(., '{name}')][contains(concat(' ', normalize-space(), ' '), ' {name} ')]"
    return etree.XPath(f"descendant-or-self::{tag}/{step}", regexp=False)


class Source:
    """The markup of a tree that has not changed since it was parsed."""

    def __init__(self, markup: bytes) -> None:
        self._markup = markup
        self._usable: bool | None = None

    def attributes(self, root: etree._Element, sign: str, name: str) -> list[Any] | None:
        """What `attribute_search` finds from the page's root, or None if the source cannot prove it."""
        if self._usable is None:
            references = _REFERENCE.findall(self._markup) if len(self._markup) >= _SMALLEST_PAGE else None
            self._usable = references is not None and not any(map(_could_hide_a_name, set(references)))
        mentions = self._mentions(b"id" if sign == "#" else b"class", name.encode()) if self._usable else None
        if mentions is None:
            return None
        if not mentions:
            return []
        tags = set(mentions)
        if len(tags) > 1 or b"" in tags:
            return None
        found: list[Any] = attribute_search(sign, name, tags.pop().decode())(root)
        return found if len(found) == len(mentions) else None

    def _mentions(self, attribute: bytes, name: bytes) -> list[bytes] | None:
        """A guess at the tag for each place where `name` may be a word of that attribute. None is missed."""
        markup, end = self._markup, 0
        mentions: list[bytes] = []
        for _ in range(_MOST_OCCURRENCES):
            start = markup.find(name, end)
            if start < 0:
                return mentions
            end = start + len(name)
            if markup[start - 1] in _NAME_BYTES or (end < len(markup) and markup[end] in _NAME_BYTES):
                continue
            if markup[start - 1] == ord(";"):  # a reference may stand for a space, even in an unquoted value
                return None
            # The value began at the last quote of one kind or the other, or else here.
            if (
                _follows(markup, markup.rfind(b'"', 0, start), attribute)
                or _follows(markup, start, attribute)
                or _follows(markup, markup.rfind(b"'", 0, start), attribute)
            ):
                tag = _TAG.match(markup, max(markup.rfind(b"<", 0, start), 0))
                mentions.append(tag[1].lower() if tag else b"")
        return None


def _follows(markup: bytes, position: int, attribute: bytes) -> bool:
    before = markup[max(position - _LOOK_BACK, 0) : max(position, 0)].rstrip(b"= \t\r\n\f").lower()
    return position > 0 and attribute.endswith(before[-len(attribute) :])


@lru_cache(maxsize=4096)
def _could_hide_a_name(reference: bytes) -> bool:
    """Whether it spells part of a name, or runs into one."""
    text = html.unescape(f"&{reference[:20].decode()}") or "_"  # one that is dropped joins its neighbours
    return (
        not reference.endswith(b";") or len(reference) > 20 or any(ord(char) in _NAME_BYTES for char in text)
    )
