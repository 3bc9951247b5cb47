"""The links that a selector picks from the browser's tree, as the page has written them."""

import re
from functools import lru_cache
from itertools import product
from typing import Any

from turbohtml import Document, XPath

from pyspider_like.document.absolute import LINK_ATTRIBUTES, AbsoluteLinks
from pyspider_like.document.base import Base
from pyspider_like.document.css import Search, compile_for_elements, outline, split_groups
from pyspider_like.document.links import EVERY_ANCHOR, FOLLOWED_ATTRIBUTES, PAGE_LINKS

_LINK_TEST = re.compile(r"\[\s*@?(?:(?:href|src|action)\s*[~|^$*!]?=|[^\]=]*\\)", re.IGNORECASE)
# `table > tr`, or the like with a class or an id in place of either name.
_ROW_OF_TABLE = re.compile(
    r"(?<![^\s>+~])(?:table(?![\w-])|[.#\[*:])[^\s>+~]*+\s*+>(?=\s*+(?:tr(?![\w-])|[.#\[*:]))", re.IGNORECASE
)
_HAS_ROW = re.compile(r":has\(\s*>(?=\s*tr(?![\w-]))", re.IGNORECASE)
_MOST_TABLES = 4

_anchor_links: Any = XPath("/descendant::a/@href")


def written_links(document: Document, css: str, is_xml: bool) -> list[str]:
    if not is_xml and (css in EVERY_ANCHOR or (css == PAGE_LINKS and document.select_one("frame") is None)):
        return _anchor_links(document)  # type: ignore[no-any-return]
    links: list[str] = []
    for element in _compile(css, is_xml)(document):
        link = element.attr(FOLLOWED_ATTRIBUTES.get(element.tag, "href"))
        if link is None:
            links += [
                inner.attr(FOLLOWED_ATTRIBUTES.get(inner.tag, "href"))
                for inner in element.select("a[href], area[href], frame[src]")
            ]
        else:
            links.append(link)
    return links


@lru_cache(maxsize=2048)
def needs_absolute_links(css: str) -> bool:
    """Whether the selector tests a link's value. `a[href^="http"]` must select the same as it does in `doc`."""
    return _LINK_TEST.search(css) is not None


def make_absolute(document: Document, base: Base) -> None:
    written = [
        (element, name, link)
        for tag, name in LINK_ATTRIBUTES.items()
        for element in document.select(str(tag))
        if (link := element.attr(name)) is not None
    ]
    if base.may_grow_too_much(len(written)):
        base.check_growth(link for _, _, link in written)
    if base.url is not None:
        absolute = AbsoluteLinks(base).link
        for element, name, link in written:
            element.attrs[name] = absolute(link)


@lru_cache(maxsize=2048)
def _compile(css: str, is_xml: bool) -> Search:
    as_written = compile_for_elements(css, is_xml)
    groups = split_groups(css)
    variants = [variant for group in groups for variant in _through_tbody(group)]
    return as_written if is_xml or variants == groups else compile_for_elements(", ".join(variants), is_xml)


def _through_tbody(group: str) -> list[str]:
    """A browser puts a table's rows in a `<tbody>`. Selectors that were written for `doc` do not expect it."""
    shape = outline(group)
    cuts = [found.end() for found in _ROW_OF_TABLE.finditer(shape)]
    # The outline hides what is in brackets, and so tells a `:has` of this selector from one within another.
    cuts += [found.end() for found in _HAS_ROW.finditer(group) if shape[found.start()] == ":"]
    cuts = sorted(cuts)[:_MOST_TABLES]
    first, *parts = (group[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    return [first + "".join(rest) for rest in product(*((part, f" tbody >{part}") for part in parts))]
