"""Finding a page's links in whichever of its two trees suits the script."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from pyspider_like.document.base import Base
from pyspider_like.document.link_source import etree_will_do
from pyspider_like.document.links import PAGE_LINKS, Patterns, extract_links
from pyspider_like.model.reasons import Reason

if TYPE_CHECKING:
    from pyspider_like.document.response import Response


def links_and_drops(
    response: Response,
    css: str = PAGE_LINKS,
    allow: Patterns = None,
    deny: Patterns = None,
    routes: bool | None = None,
) -> tuple[list[str], dict[Reason, list[str]]]:
    """`response.links()`, and the distinct links that were left out for each reason."""
    if not isinstance(css, str):
        from pyspider_like.document.css import check_is_string

        check_is_string(css)
    in_etree = response._is_etree_exposed() or (etree_will_do(css) and not response._binary_kind)
    written, base = _links_in_etree(response, css) if in_etree else _links_in_dom(response, css)
    if response._composed is not None:
        written = _with_inner_links(response, css, written, in_etree)
    keeps_routes = response._page.rendering is not None if routes is None else routes
    return extract_links(written, base, allow, deny, keeps_routes)


def _links_in_dom(response: Response, css: str) -> tuple[list[str], Base]:
    from pyspider_like.document import link_selectors

    if response._binary_kind:
        return [], Base(None, response.url)
    if link_selectors.needs_absolute_links(css):
        document = response._fresh_dom()
        link_selectors.make_absolute(document, base := response.link_base(document))
    else:
        base = response.link_base(document := response._dom)
    return link_selectors.written_links(document, css, response._is_xml), base


def _links_in_etree(response: Response, css: str) -> tuple[list[str], Base]:
    from pyspider_like.document.tree import needs_absolute_links, selected_links

    if (needs_absolute := needs_absolute_links(css)) is None:
        return _links_in_dom(response, css)  # which either knows the selector, or names the mistake
    if needs_absolute:
        _ = response.doc, response.etree  # so that `a[href^="http"]` selects what it does there
    root = response._current_root()
    return selected_links(root, css), response._base_of(root)


def _with_inner_links(response: Response, css: str, written: list[str], in_etree: bool) -> list[str]:
    """The links of a rendered page both with and without its frames and shadow roots written in.

    libxml2's tree lacks those parts. In the browser's they move other elements, which a selector may then miss.
    """
    outer = _links_in_dom(type(response)(structs.replace(response._page, rendering=None)), css)[0]
    if not in_etree:
        return written + outer
    known = set(outer)  # the script may have removed some of those
    return written + [link for link in _links_in_dom(response, css)[0] if link not in known]
