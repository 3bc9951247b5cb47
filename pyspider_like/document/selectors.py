"""CSS selectors for libxml2's tree, each compiled once to the quickest search that finds what pyquery finds."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lxml import etree
from pyquery.cssselectpatch import JQueryTranslator

Selector = Callable[[etree._Element], list[Any]]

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
        return _compile(xpath)
    owners = _by_class_or_id(leading[1], leading[2])
    return owners if leading[0] == css else _starting_from(owners, xpath)


@lru_cache(maxsize=2048)
def tests_links(css: str) -> bool:
    """Whether the selector's answer depends on links having been made absolute."""
    return _LINK_TEST.search(to_xpath(css)) is not None


def _compile(xpath: str) -> Callable[..., list[Any]]:
    return etree.XPath(xpath, regexp=False)


def _by_tag(tag: str, attribute: str | None) -> Selector:
    if attribute is None:
        return lambda root: list(root.iter(tag))
    name = attribute.encode()
    return lambda root: [element for element in root.iter(tag) if element.get(name) is not None]


def _by_class_or_id(sign: str, name: str) -> Selector:
    """Stepping to the attributes is twice as quick as testing every element for one."""
    if sign == "#":
        step = f"@id[. = '{name}']"
    else:
        # `string()` is quicker than `.`, which makes a node set first.
        step = (
            f"@class[contains(string(), '{name}')][contains(concat(' ', normalize-space(), ' '), ' {name} ')]"
        )
    search = _compile(f"{SUBTREE}*/{step}")
    # XPath's own step to the parent is quadratic in the number of matches.
    return lambda root: [attribute.getparent() for attribute in search(root)]


def _starting_from(owners: Selector, xpath: str) -> Selector:
    """Evaluate `xpath` only from the elements that can match its first step."""
    whole = _compile(xpath)
    rest = _compile("$candidates/self::" + xpath.removeprefix(SUBTREE))

    def select(root: etree._Element) -> list[Any]:
        if not (candidates := owners(root)):
            return []
        return rest(root, candidates=candidates) if len(candidates) <= _MAX_CANDIDATES else whole(root)

    return select
