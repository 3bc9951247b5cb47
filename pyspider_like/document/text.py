"""An element's text as pyquery lays it out: whitespace squashed, a new line for each block and `<br>`."""

import re

from lxml import etree
from pyquery.text import INLINE_TAGS

# Marks that no text in a tree can hold.
_BLOCK = "\0"
_BREAK = "\ud800"

_INLINE = frozenset(INLINE_TAGS) - {"br"}
_SPACES = re.compile("  +")


def text_of(element: etree._Element) -> str:
    if not len(element):
        text = element.text
        return _squash(text).strip() if text else ""
    lines = _squash(_marked_text(element)).split(_BREAK)
    return "\n".join(map(_join_blocks, lines)).strip()


def _marked_text(root: etree._Element) -> str:
    parts = []
    for event, node in etree.iterwalk(root, events=("start", "end", "comment", "pi")):
        tag = node.tag
        if tag not in _INLINE and isinstance(tag, str):
            if tag != "br":
                parts.append(_BLOCK)
            elif event == "start":
                parts.append(_BREAK)
        if event == "start":
            if isinstance(tag, str) and (text := node.text):
                parts.append(text)
        elif node is not root and (text := node.tail):
            parts.append(text)
    return "".join(parts)


def _squash(text: str) -> str:
    # Several times quicker than one pattern, which would stop at every single space.
    text = (
        text.replace("\n", " ")
        .replace("\t", " ")
        .replace("\r", " ")
        .replace("\f", " ")
        .replace("\u200b", " ")
    )
    return _SPACES.sub(" ", text) if "  " in text else text


def _join_blocks(text: str) -> str:
    """Each run of block marks, with the space around it, becomes one new line."""
    if _BLOCK not in text:
        return text.strip()
    first, *middle, last = map(str.strip, text.split(_BLOCK))
    return "\n".join([first, *filter(None, middle), last])
