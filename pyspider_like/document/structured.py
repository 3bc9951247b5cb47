"""`response.structured`: what a page says about itself for machines."""

from __future__ import annotations

import json
import logging
import re
from typing import TYPE_CHECKING, Any

from pyspider_like.document.limits import check_json
from pyspider_like.model.errors import PageError

if TYPE_CHECKING:
    from turbohtml import Document
    from turbohtml.extract import MicrodataItem

    from pyspider_like.document.response import Response

log = logging.getLogger(__name__)

_OPENING = re.compile(r"\A(?:\s|<!--|<!\[CDATA\[|/\*|\*/|//)*")
_OPEN_GRAPH = ("og:", "article:", "book:", "music:", "product:", "profile:", "video:")
_LINKS = re.compile(r"og:(?:url|(?:image|video|audio)(?::url|:secure_url)?)")
_decoder = json.JSONDecoder(strict=False)  # templates leave line breaks in strings


def structured_of(response: Response) -> dict[str, Any]:
    dom = response._dom
    try:
        items = dom.microdata(response.url if response.url.startswith("http") else None)
        microdata = [_plain(item) for item in items]
    except (RecursionError, ValueError) as error:
        raise PageError(f"The page's microdata cannot be read: {error}.") from None
    return {"json_ld": _json_ld(dom), "microdata": microdata, "opengraph": _open_graph(response)}


def _json_ld(dom: Document) -> list[dict[str, Any]]:
    """One flat list, whether the page gives its items singly, in arrays or in a `@graph`."""
    # Old pages wrap a block in a comment or CDATA, or end it with a semicolon.
    blocks = [_OPENING.sub("", each.text) for each in dom.select('script[type^="application/ld+json" i]')]
    check_json(*blocks)
    items = []
    for block in blocks:
        try:
            value = _decoder.raw_decode(block)[0]
        except (ValueError, RecursionError) as error:
            log.debug("A block of JSON-LD is left out: %s", error)
            continue
        for item in _objects(value):
            if "@graph" not in item or "@type" in item:
                items.append(item)
            context = {key: item[key] for key in item.keys() & {"@context"}}
            items += [context | member for member in _objects(item.get("@graph"))]
    return items


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]


def _plain(item: MicrodataItem) -> dict[str, Any]:
    """In JSON-LD's shape, so that one piece of code can read both."""
    plain: dict[str, Any] = {key: value for key, value in (("@type", item.type), ("@id", item.id)) if value}
    for name, found in item.properties.items():
        values = [" ".join(each.split()) if isinstance(each, str) else _plain(each) for each in found]
        plain[name] = values[0] if len(values) == 1 else values
    return plain


def _open_graph(response: Response) -> dict[str, str]:
    """The protocol prefers the first of a repeated property."""
    found: dict[str, str] = {}
    for meta in response._dom.select("meta[content]"):
        name, content = meta.attr("property") or meta.attr("name") or "", meta.attr("content") or ""
        if name.startswith(_OPEN_GRAPH) and name not in found:
            found[name] = response.urljoin(content) if content and _LINKS.fullmatch(name) else content
    return found
