"""CSS selectors, compiled once, each to the quickest search that finds what pyquery's XPath finds."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lxml import etree
from pyquery.cssselectpatch import JQueryTranslator

from pyspider_like.document.marked import Source, attribute_search

# Given the source only when the element is the root of a page that is still as it was parsed.
Selector = Callable[[etree._Element, Source | None], list[Any]]

TRANSLATOR = JQueryTranslator(xhtml=False)
SUBTREE = "descendant-or-self::"

_LINK_TEST = re.compile(r"@(?:href|src|action)(?!\])")  # more than its mere presence
_NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
_TAG_AND_ATTRIBUTE = re.compile(rf"({_NAME})(?:\[({_NAME})\])?")
_LEADING_CLASS_OR_ID = re.compile(rf"([.#])({_NAME})(?=[ .#>~:\[]|\Z)")

# libxml2 takes quadratic time to build a node set from a list.
_MAX_CANDIDATES = 500


@lru_cache(maxsize=2048)
def to_xpath(css: str, prefix: str = SUBTREE) -> str:
    # pyquery still takes jQuery's old spelling, `[@name]`.
    xpath: str = TRANSLATOR.css_to_xpath(css.replace("[@", "["), prefix)
    return xpath


@lru_cache(maxsize=2048)
def compile_selector(css: str) -> Selector:
    """A function from an element to the matches at or below it, in document order."""
    xpath = to_xpath(css)
    if simple := _TAG_AND_ATTRIBUTE.fullmatch(css.lower() if css.isascii() else css):
        return _by_tag(simple[1], simple[2])
    leading = _LEADING_CLASS_OR_ID.match(css)
    # A position counts within the step that found the element, and a union has more than one first step.
    if leading is None or "position()" in xpath or "|" in xpath:
        whole = _compile(xpath)
        return lambda root, _: whole(root)
    owners = _by_class_or_id(leading[1], leading[2])
    return owners if leading[0] == css else _starting_from(owners, xpath)


@lru_cache(maxsize=2048)
def tests_links(css: str) -> bool:
    """Whether the selector's answer depends on links having been made absolute."""
    return _LINK_TEST.search(to_xpath(css)) is not None


def _compile(xpath: str) -> etree.XPath:
    return etree.XPath(xpath, regexp=False)


def _by_tag(tag: str, attribute: str | None) -> Selector:
    if attribute is None:
        return lambda root, _: list(root.iter(tag))
    name = attribute.encode()
    return lambda root, _: [element for element in root.iter(tag) if element.get(name) is not None]


def _by_class_or_id(sign: str, name: str) -> Selector:
    search = attribute_search(sign, name)

    def select(root: etree._Element, source: Source | None) -> list[Any]:
        found = None if source is None else source.attributes(root, sign, name)
        # XPath's own step to the parent is quadratic in the number of matches.
        return [attribute.getparent() for attribute in (search(root) if found is None else found)]

    return select


def _starting_from(owners: Selector, xpath: str) -> Selector:
    """Evaluate `xpath` only from the elements that can match its first step."""
    whole = _compile(xpath)
    rest = _compile("$candidates/self::" + xpath.removeprefix(SUBTREE))

    def select(root: etree._Element, source: Source | None) -> list[Any]:
        candidates = owners(root, source)
        if not candidates:
            return candidates
        found: list[Any] = (
            rest(root, candidates=candidates) if len(candidates) <= _MAX_CANDIDATES else whole(root)
        )
        return found

    return select
