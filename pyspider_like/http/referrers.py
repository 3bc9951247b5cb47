"""How much of the referring page's URL a request gives away, by the browsers' default policy."""

from enum import Enum

import can_ada

from pyspider_like.model.urls import WEB_SCHEMES, origin_of

_LONGEST = 4096


class ReferrerPolicy(Enum):
    DEFAULT = "default"  # also for those that would tell another site more than the default does
    NO_REFERRER = "no-referrer"
    SAME_ORIGIN = "same-origin"
    ORIGIN = "origin"


POLICIES = {
    "no-referrer": ReferrerPolicy.NO_REFERRER,
    "same-origin": ReferrerPolicy.SAME_ORIGIN,
    **dict.fromkeys(("origin", "strict-origin"), ReferrerPolicy.ORIGIN),
    **dict.fromkeys(("no-referrer-when-downgrade", "unsafe-url"), ReferrerPolicy.DEFAULT),
    **dict.fromkeys(("origin-when-cross-origin", "strict-origin-when-cross-origin"), ReferrerPolicy.DEFAULT),
}
POLICIES_IN_META = {
    **POLICIES,
    **dict.fromkeys(("never", "none"), ReferrerPolicy.NO_REFERRER),
    **dict.fromkeys(("always", "default", "origin-when-crossorigin"), ReferrerPolicy.DEFAULT),
}


def referer_for(referrer: str, url: str) -> str:
    """The Referer header. The referrer's own origin gets its URL less the fragment and credentials, another gets
    only its origin, and a request from https to http gets nothing."""
    start = url[: url.find("/", 8) + 1]
    is_whole = len(referrer) <= _LONGEST
    is_plain = start and "@" not in start and "#" not in referrer and referrer.isprintable()
    if is_whole and is_plain and referrer.startswith(start):
        return referrer  # nearly every link, so it is not parsed
    if not (referrer.startswith(WEB_SCHEMES) and can_ada.can_parse(referrer) and can_ada.can_parse(url)):
        return ""
    source, target = can_ada.parse(referrer), can_ada.parse(url)
    if source.protocol == "https:" and target.protocol != "https:":
        return ""
    if is_whole and source.origin == target.origin:
        source.username = source.password = source.hash = ""
        return source.href
    return f"{source.origin}/"


def referer_under(policies: str, referrer: str, url: str) -> str:
    """As `referer_for`, but no more than the strictest of these comma-separated referrer policies allows."""
    named = {POLICIES_IN_META.get(policy.strip()) for policy in policies.lower().split(",")}
    if not (referer := referer_for(referrer, url)) or ReferrerPolicy.NO_REFERRER in named:
        return ""
    if ReferrerPolicy.SAME_ORIGIN in named and origin_of(referer) != origin_of(url):
        return ""
    return f"{origin_of(referer)}/" if ReferrerPolicy.ORIGIN in named else referer
