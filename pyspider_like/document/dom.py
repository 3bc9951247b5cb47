"""From a page's text to the tree that a browser builds, within the limits and with nothing lost."""

import random
import re
from functools import cache

import turbohtml
from turbohtml import Document, HTMLParseError, XPath

from pyspider_like.document.limits import MOST_ELEMENTS, UNCHECKED_BYTES, check_html, check_xml, too_large
from pyspider_like.model.errors import PageError

_FIRST_TAG = re.compile(r"(?:\s|<\?[^>]*>|<![^->][^>]*>|]>|<!--(?:(?!-->).)*-->)*+<([^\s/>!?]+)", re.DOTALL)
_LONGEST_PROLOG = 4096
_XML_ROOTS = frozenset(("rss", "feed", "rdf:rdf", "urlset", "sitemapindex"))
_HTML_STARTS = {
    "a", "body", "br", "div", "h1", "head", "html", "link", "meta", "p", "script", "span", "style", "table",
    "title", "ul",
}  # fmt: skip
_XML_TYPE = re.compile(r"\s*\w+/(?!xhtml)([\w.-]+\+)?xml\b", re.IGNORECASE)
_SELF_CLOSED = re.compile(r"<([A-Za-z][\w:-]*+)[^<>]*+(?<=/)>")

_EMPTIED_LEVEL = 512
_DEEPEST_XML = 2048
# The standard has the parser reopen `<b>`, `<a>` and the like, with their attributes, in every later
# paragraph. turbohtml reopens up to 16 at a time, so a small page can have a huge tree.
_REOPENED = "a, b, big, code, em, font, i, nobr, s, small, strike, strong, tt, u"
_ELEMENTS_PER_TAG = 20
_MOST_TAGS = 3 * MOST_ELEMENTS  # which bounds the trial parses of `_parse_within_limits`
_MOST_REPEATED = 256 * 2**20  # characters of attributes
_UNCHECKED_LENGTH = 64 * 1024  # too short for either limit

_count_elements = XPath("count(/descendant::*)")


def is_xml(text: str, content_type: str | None) -> bool:
    """Judged mostly by the markup, since feeds are often served as HTML, and XHTML is read as HTML."""
    first = _FIRST_TAG.match(text, 0, _LONGEST_PROLOG)
    if first is None or (tag := first[1].lower()) == "html":
        return False
    if tag in _XML_ROOTS or _XML_TYPE.match(content_type or ""):
        return True
    return "<?xml" in first[0] and tag not in _HTML_STARTS


def parse_html(text: str, content_type: str | None) -> Document:
    if len(text) > _MOST_TAGS and text.count("<") > _MOST_TAGS:
        raise too_large(f"over {_MOST_TAGS:,} tags")
    if len(text) > UNCHECKED_BYTES:
        check_html(text.encode(errors="replace"))
    if content_type and "xhtml" in content_type.lower():
        text = _SELF_CLOSED.sub(_with_end_tag, text)
    document = _parse_within_limits(text)
    if len(text) > _EMPTIED_LEVEL and _reaches(document, _EMPTIED_LEVEL):
        from pyspider_like.document.nesting import shallower

        document = _parse_within_limits(shallower(text.encode(errors="replace")).decode())
        if _reaches(document, _EMPTIED_LEVEL):
            raise _too_deep(_EMPTIED_LEVEL)
    return document


def parse_xml(text: str) -> Document:
    from pyspider_like.document.xml_mending import rebuilt, with_plain_text

    text = with_plain_text(text)
    check_xml(text.encode(errors="replace"))
    try:
        document = turbohtml.parse_xml(text)
    except HTMLParseError:
        try:
            document = turbohtml.parse_xml(rebuilt(text))
        except HTMLParseError as error:
            raise PageError(
                f"The XML cannot be read ({error.error.code}). "
                "Read response.text instead, or assign mended markup to response.content."
            ) from None
    if _reaches(document, _DEEPEST_XML):
        raise _too_deep(_DEEPEST_XML)
    return document


def _with_end_tag(tag: re.Match[str]) -> str:
    """In XHTML `<script/>` is a whole element. In HTML it would swallow the rest of the page."""
    from pyspider_like.document.nesting import VOID

    return tag[0] if tag[1].lower() in VOID else f"{tag[0][:-2]}></{tag[1]}>"


def _parse(text: str) -> Document:
    # A declarative shadow root would hide its content from selectors, so it stays a <template>.
    return turbohtml.parse(text, positions=False, allow_declarative_shadow_roots=False)


def _parse_within_limits(text: str) -> Document:
    if len(text) <= _UNCHECKED_LENGTH:
        return _parse(text)
    # The parser cannot be stopped midway, so a page of very many tags is tried in ever longer parts.
    end, elements = 0, 0
    while True:
        end = _after_tags(text, end, (3 * MOST_ELEMENTS - elements) // _ELEMENTS_PER_TAG)
        document = _parse(text[:end])
        if (elements := int(_count_elements(document))) > MOST_ELEMENTS:  # type: ignore[arg-type]
            raise too_large(f"over {MOST_ELEMENTS:,} elements")
        if end == len(text):
            break
        del document
    if elements * len(text) > _MOST_REPEATED:
        _check_repeated_attributes(document, len(text))
    return document


def _after_tags(text: str, start: int, most: int) -> int:
    """A position up to which there are no more than that many further tags."""
    shortest_tag = len("<p>")
    while len(text) - start > most * shortest_tag:
        end = start + most * shortest_tag
        most -= text.count("<", start, end)
        if most < 1000:
            return end
        start = end
    return len(text)


def _check_repeated_attributes(document: Document, length: int) -> None:
    """Reopened elements share their attributes in the tree, but whatever reads them would pay for each.

    Only a sample is measured, which is so large that a page with no such copies can never seem over the limit.
    """
    elements = document.select(_REOPENED)
    stands_for = max(_MOST_REPEATED // (8 * length), 1)
    room = max(_MOST_REPEATED // stands_for, 2 * length)
    for element in random.Random(length).sample(elements, len(elements) // stands_for):
        room -= sum(len(name) + len(element.attr(name) or "") + 4 for name in element.attrs)
        if room < 0:
            raise too_large(f"unclosed tags whose attributes repeat to over {_MOST_REPEATED:,} characters")


def _reaches(document: Document, level: int) -> bool:
    # Each step costs a little even when nothing is left, so a short path goes first.
    return bool(_elements_at(40)(document)) and bool(_elements_at(level)(document))


@cache
def _elements_at(level: int) -> XPath:
    return XPath("/*" * level)


def _too_deep(level: int) -> PageError:
    return PageError(
        f"The page's tags are nested to a depth of over {level:,}, so some of its text would be misplaced. "
        "Read response.text instead, or assign mended markup to response.content."
    )
