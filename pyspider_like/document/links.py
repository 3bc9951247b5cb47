"""The crawlable links of a page, for `response.links()` and `self.follow()`."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from pyspider_like.document.base import Base, LinkCache
from pyspider_like.http.encoding import UTF8, encode_query
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import normalize, without_anchor

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None

FOLLOWED_ATTRIBUTES: dict[object, str] = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(
        ("audio", "embed", "frame", "iframe", "img", "script", "source", "track", "video"), "src"
    ),
    "form": "action",
    "object": "data",
}
EVERY_ANCHOR = ("a[href]", "a")
# A frameset has nothing but its frames. An <iframe> is an addition to a page, and most are players or adverts.
PAGE_LINKS = "a[href], frame[src]"

_cache = LinkCache()


def extract_links(
    written: list[str], base: Base, allow: Patterns, deny: Patterns, keeps_routes: bool
) -> tuple[list[str], dict[Reason, list[str]]]:
    """The URLs in document order, and the distinct links that were left out for each reason."""
    on_site, in_folder, upwards = cached = _cache.for_page(base)
    found: dict[str, None] = {}
    left_out: dict[Reason, list[str]] = {}
    if keeps_routes:
        links = {without_anchor(link.strip(), keeps_route=True): None for link in written}
    else:
        links = {(link.partition("#")[0].lstrip() if "#" in link else link.strip()): None for link in written}
    if base.encoding != UTF8:  # before the cache, which all encodings share
        links = {encode_query(link, base.encoding): None for link in links}
    if base.may_grow_too_much(len(links)):
        base.check_growth(links)
    for link in links:
        url = on_site.get(link) or upwards.get(link) or in_folder.get(link)
        if url is None:
            url = _crawlable(link, base)
            if isinstance(url, Reason):
                left_out.setdefault(url, []).append(link)
                continue
            _cache.add(cached, base, link, url)
        found[url] = None
    urls = list(found)
    if allow and (wanted := _searches(allow, "allow")):
        urls = [url for url in urls if any(search(url) for search in wanted)]
    if deny:
        for search in _searches(deny, "deny"):
            urls = [url for url in urls if not search(url)]
    if len(urls) < len(found):
        kept = set(urls)
        left_out[Reason.FILTERED] = [url for url in found if url not in kept]
    return urls, left_out


def _crawlable(link: str, base: Base) -> str | Reason:
    # A space that stood before the fragment is part of the URL; at the very end it would be trimmed.
    url = normalize(link + "#" if link[-1:].isspace() else link, base.url)
    if isinstance(url, Reason):
        return url
    return Reason.UNSUPPORTED_SCHEME if url.startswith("data:") else url.removesuffix("#")


def _searches(patterns: Any, option: str) -> list[Callable[[str], object]]:
    try:
        listed = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
        return [re.compile(pattern).search for pattern in listed]
    except (re.error, TypeError) as error:
        raise ScriptError(
            f"{option}={patterns!r} cannot be used: {error}. Give a regular expression, or a list of them."
        ) from None
