"""From the URLs that a script passes to normalised ones."""

from collections import Counter
from collections.abc import Iterable, Iterator

import can_ada

from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import WEB_SCHEMES, normalize

# Each relative link gets a copy of its base. This many characters may be added to one page's links in all.
MOST_LINK_GROWTH = 64_000_000
_MEMO_ENTRIES = 50_000
_MEMO_URL_LENGTH = 300
# A site's pages share most of their links. This only saves parsing: every link still goes to the scheduler.
_normal: dict[str, str] = {}


def resolve(url: str, page_url: str | None) -> str | Reason:
    """Without a scheme, a URL is relative to the page; on no page, it is a bare `example.com/a`."""
    if ":" not in url and page_url is not None and page_url.startswith(WEB_SCHEMES):
        return normalize(url, can_ada.parse(page_url))  # without first failing to parse it alone
    normal = normalize(url)
    if type(normal) is str:
        if len(url) <= _MEMO_URL_LENGTH:
            if len(_normal) >= _MEMO_ENTRIES:
                _normal.clear()
            _normal[url] = url if normal == url else normal
        return normal
    if page_url is not None and page_url.startswith(WEB_SCHEMES):
        return normalize(url, can_ada.parse(page_url)) if normal is Reason.INVALID_URL else normal
    host, _, port = url.strip().partition("/")[0].partition(":")
    is_bare = host and (port.isdigit() or ":" not in url.partition("/")[0])
    return normalize("http://" + url.strip()) if is_bare else normal


def resolve_all(urls: Iterable[str], page_url: str | None, drops: Counter[Reason]) -> list[str]:
    """In order and without repeats. Those that cannot be crawled are counted in `drops`."""
    known = _normal.get
    distinct = dict.fromkeys(urls)
    if page_url is not None and len(page_url) * len(distinct) > MOST_LINK_GROWTH:
        resolved = list(_within_limit(distinct, page_url))
    else:
        resolved = [known(url) or resolve(url, page_url) for url in distinct]
    if Reason in map(type, resolved):
        drops.update(url for url in resolved if isinstance(url, Reason))
        resolved = [url for url in resolved if not isinstance(url, Reason)]
    return list(dict.fromkeys(resolved))


def _within_limit(urls: Iterable[str], page_url: str) -> Iterator[str | Reason]:
    room = MOST_LINK_GROWTH
    for url in urls:
        if room < 0 and not url.startswith(WEB_SCHEMES):
            yield Reason.URL_TOO_LONG
        else:
            yield (normal := resolve(url, page_url))
            room -= max(len(normal) - len(url), 0)
