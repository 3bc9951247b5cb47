"""Following a redirect as a browser does."""

from urllib.parse import quote_from_bytes

import can_ada

from pyspider_like.http.request import method_of
from pyspider_like.model.cookies import Jar
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop
from pyspider_like.model.urls import WEB_SCHEMES, normalize

REDIRECTS = frozenset({301, 302, 303, 307, 308})
_PRINTABLE_ASCII = bytes(range(0x20, 0x7F))


def next_hop(
    fetch: Fetch, last: Hop, status_code: int, location: str, jar: Jar, public_only: bool
) -> Hop | Reason:
    """`location` holds one character for each byte of the header."""
    if last.count >= (fetch.max_redirects or 0):
        return Reason.TOO_MANY_REDIRECTS
    base = can_ada.parse(last.url)
    url = normalize(quote_from_bytes(location.encode("latin-1"), _PRINTABLE_ASCII), base)
    if not url.startswith(WEB_SCHEMES):
        return Reason.BAD_REDIRECT
    method = method_of(fetch, last)
    becomes_get = method != "HEAD" if status_code == 303 else status_code in (301, 302) and method == "POST"
    target = can_ada.parse(url)
    left_origin = last.left_origin or target.origin != base.origin
    if base.username and not target.username and not left_origin:
        # A relative Location keeps the URL's credentials, and a browser sends them for an absolute one too.
        url = url.replace("://", f"://{base.username}:{base.password}@", 1)
    vetted = last.vetted and target.origin == base.origin
    return Hop(url, last.count + 1, last.as_get or becomes_get, left_origin, jar, public_only, vetted)
