"""From markup to the tree that `lxml.html` builds, without losing any of the page."""

import re
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from lxml import etree, html
from lxml.html.defs import tags as html_tags

from pyspider_like.document.limits import MOST_ELEMENTS, check_html, too_large

if TYPE_CHECKING:
    import turbohtml

_FORM_CLASSES = {
    "form": html.FormElement,
    "input": html.InputElement,
    "label": html.LabelElement,
    "select": html.SelectElement,
    "textarea": html.TextareaElement,
}
_FIRST_TAG = re.compile(rb"(?:\s|<\?[^>]*>|<![^->][^>]*>|<!--(?:(?!-->).)*-->)*<([^\s/>!?]+)", re.DOTALL)
_LONGEST_PROLOG = 4096
_FEED_ROOTS = (b"rss", b"feed", b"rdf:rdf")
_XML_PIECE = re.compile(
    rb"<!\[CDATA\[(.*?)(?:]]>|\Z)|<!--.*?(?:-->|\Z)|(</?)(?=[A-Za-z_\x80-\xff])", re.DOTALL
)
_TAG_PREFIX = "x-"


def _element_classes() -> etree.ElementClassLookup:
    """The classes of `lxml.html`, whose own lookup calls into Python for every element."""
    lookup = etree.ElementNamespaceClassLookup(
        etree.ElementDefaultClassLookup(
            element=html.HtmlElement,
            comment=html.HtmlComment,
            pi=html.HtmlProcessingInstruction,
            entity=html.HtmlEntity,
        )
    )
    lookup.get_namespace(None).update(_FORM_CLASSES)
    return lookup


class _PerThread(threading.local):
    """Threads that shared a parser would wait for each other, and read each other's errors."""

    def __init__(self) -> None:
        self.parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
        self.parser.set_element_class_lookup(_element_classes())


_thread = _PerThread()


def parse(markup: bytes) -> html.HtmlElement | None:
    """The root of UTF-8 markup, whatever encoding it declares. A page of nothing gives a bare `<html>`.

    None if libxml2 gave up, as it does at 2,048 levels, so that the rest of the page would be lost.
    """
    return _parse_xml(markup) if _is_xml(markup) else _parse_html(markup)


def from_dom(document: "turbohtml.Document") -> html.HtmlElement:
    """The browser's tree as lxml's elements."""
    from turbohtml.etree import ElementView, to_lxml_html

    assert document.root is not None
    return to_lxml_html(ElementView(document.root))


def _is_xml(markup: bytes) -> bool:
    """Judged by the markup, since feeds are often served as HTML, and XHTML is to be read as HTML."""
    first = _FIRST_TAG.match(markup, 0, _LONGEST_PROLOG)
    if first is None:
        return False
    tag = first[1].lower()
    return tag in _FEED_ROOTS or (b"<?xml" in first[0] and tag.decode("latin-1") not in html_tags)


def _parse_xml(markup: bytes) -> html.HtmlElement | None:
    """The HTML parser forgives a feed's stray `&`, and folds names as selectors expect. But it empties
    `<link>`, moves `<body>` and knows no CDATA, so each tag gets a prefix until it is parsed."""
    prefixed, end = bytearray(), 0  # `sub` would hold over 200 bytes for each tag
    for count, piece in enumerate(_XML_PIECE.finditer(markup)):
        if count > 3 * MOST_ELEMENTS:  # a start tag, a CDATA section and an end tag for each
            raise too_large(f"over {MOST_ELEMENTS:,} elements")
        prefixed += markup[end : piece.start()] + _prefixed(piece)
        end = piece.end()
    prefixed += markup[end:]
    if (root := _parse_html(bytes(prefixed))) is None:
        return None
    for element in root.iter(etree.Element):
        with suppress(ValueError):  # a name that lxml will read, but not write
            element.tag = str(element.tag).removeprefix(_TAG_PREFIX)
    return root


def _prefixed(piece: re.Match[bytes]) -> bytes:
    if piece[1] is not None:
        return piece[1].replace(b"&", b"&amp;").replace(b"<", b"&lt;")
    return piece[2] + _TAG_PREFIX.encode() if piece[2] else piece[0]


def _parse_html(markup: bytes) -> html.HtmlElement | None:
    check_html(markup)
    parser = _thread.parser
    try:
        root = html.fromstring(markup, parser=parser)
    except (etree.ParserError, etree.XMLSyntaxError):
        return parser.makeelement("html")
    error = parser.error_log.last_error
    if error is not None and error.level == etree.ErrorLevels.FATAL:
        return None
    top = root.getroottree().getroot()
    if top.getnext() is not None and next(top.itersiblings("html"), None) is not None:
        # A fragment's root was chosen without what follows `</html>`, so start again from the whole document.
        root = top if root is top else html.document_fromstring(markup, parser=parser)
        _move_trailing_content(root)
    return root


def _move_trailing_content(root: html.HtmlElement) -> None:
    """Move what follows `</html>` to the end of the body, as a browser does; libxml2 leaves it outside."""
    body = root.find("body")
    if body is None:
        body = etree.SubElement(root, "body")
    body.extend([*body.itersiblings(), *root.itersiblings("html")])
    etree.strip_tags(body, "html", "head", "body")
