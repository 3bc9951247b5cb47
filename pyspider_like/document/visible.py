"""An element's text as a reader sees it, for `css(...).text()`."""

import re
from collections.abc import Iterator
from typing import Any

from turbohtml import Element, Text

# Marks the start of a table's cell. The parser leaves no NUL in text.
_CELL = "\0"

_UNSEEN = {
    "datalist", "head", "iframe", "noembed", "noframes", "noscript", "script", "style", "template", "title",
}  # fmt: skip
_BLOCKS = {
    "address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog", "dir",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hgroup", "hr", "legend", "li", "main", "menu", "nav", "ol", "optgroup", "option", "p",
    "pre", "search", "section", "summary", "table", "tr", "ul",
}  # fmt: skip
_VERBATIM = frozenset(("pre", "script", "style", "textarea"))
_HIDING_STYLE = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE).search
_SPACES = re.compile(r"[ \t\n\r\f]+")


def squash(text: str) -> str:
    return (_SPACES.sub(" ", text) if "  " in text or not text.isprintable() else text).strip()


def visible_text(element: Element, is_xml: bool) -> str:
    """The element itself is read even if it is hidden, since the script has asked for it."""
    if not is_xml and element.tag in _VERBATIM:
        return _verbatim(element).strip()
    if len(element) == 1 and type(element[0]) is Text:
        return squash(element.text)
    if is_xml:
        return squash(element.text)
    lines: list[str] = []
    line: list[str] = []
    for piece in _pieces(element):
        if type(piece) is str:
            line.append(piece)
            continue
        text = _line_of(line)
        if text or piece.tag == "br":
            lines.append(text)
        line.clear()
        if piece.tag == "pre" and (text := _verbatim(piece).strip("\n")):
            lines.append(text)
    return "\n".join([*lines, _line_of(line)]).strip()


def _line_of(pieces: list[str]) -> str:
    text = "".join(pieces)
    return "\t".join(map(squash, text.split(_CELL))).strip() if _CELL in text else squash(text)


def _pieces(root: Element) -> Iterator[Any]:
    """Strings, and the element wherever a line ends."""
    stack: list[tuple[Iterator[Any], Element | None]] = [(iter(root), None)]
    while stack:
        for node in stack[-1][0]:
            if type(node) is Text:
                yield node.data
            elif type(node) is Element and not _is_hidden(node):
                tag = node.tag
                if tag in ("br", "pre"):
                    yield node
                    continue
                if tag in _BLOCKS:
                    yield node
                elif tag in ("td", "th"):
                    yield _CELL
                stack.append((iter(node), node if tag in _BLOCKS else None))
                break
        else:
            if (block := stack.pop()[1]) is not None:
                yield block


def _is_hidden(element: Element) -> bool:
    if element.tag in _UNSEEN or element.attr("hidden") is not None:
        return True
    return (style := element.attr("style")) is not None and _HIDING_STYLE(style) is not None


def _verbatim(element: Element) -> str:
    if element.select_one("br") is None:
        return element.text
    nodes: Iterator[Any] = element.descendants
    return "".join(
        node.data if type(node) is Text else "\n" if type(node) is Element and node.tag == "br" else ""
        for node in nodes
    )
