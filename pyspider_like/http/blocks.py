"""Recognising the pages with which a site refuses a crawler.

A mark in the body counts only as markup, on a page with little to read. An article that quotes it has it as
text, and a page that merely loads the same vendor's script or has a captcha in its form has content of its own.
"""

import re
from typing import NamedTuple

from msgspec import structs

from pyspider_like.model.headers import find_header, media_type
from pyspider_like.model.page import NO_RESPONSE, Page
from pyspider_like.model.reasons import Reason

LARGEST_CHALLENGE = 2**17  # bytes
_LARGEST_AS_SUCCESS = 2**15
_MOST_LINKS = 12
_MOST_TEXT = 2500  # characters
_FORBIDDEN = 403
_HTML = ("text/html", "application/xhtml+xml", "")
_HEADERS = (
    ("Cloudflare", "cf-mitigated", ("challenge",)),
    ("AWS WAF", "x-amzn-waf-action", ("challenge", "captcha")),
    ("Vercel", "x-vercel-mitigated", ("challenge", "deny")),
    ("SiteGround", "sg-captcha", ("challenge",)),
)
_ANY_HEADER = re.compile(rb"-(?:mitigated|waf-action|captcha):").search


class _Mark(NamedTuple):
    vendor: str
    needle: bytes  # spares most pages the parsing
    css: str
    text: str = ""  # a pattern that the element's text must have
    statuses: tuple[int, ...] = ()  # for a mark that the vendor's other pages have too


_MARKS = (
    _Mark("Cloudflare", b"_cf_chl_opt", "script", r"\A\s*(\(function\(\)\s*\{\s*)?window\._cf_chl_opt\s*="),
    _Mark("Cloudflare", b"_cf_chl_opt", "script", "_cf_chl_opt", statuses=(403, 429, 503)),
    _Mark("Cloudflare", b"orchestrate", 'script[src*="/cdn-cgi/challenge-platform/"][src*="/orchestrate/"]'),
    _Mark("Cloudflare", b"cf-error-details", "#cf-error-details", statuses=(403, 429)),
    _Mark(
        "DataDome", b"aptcha", 'script[src*="captcha-delivery.com/"], iframe[src*="captcha-delivery.com/"]'
    ),
    _Mark("HUMAN", b"aptcha", 'body > #px-captcha, #px-captcha-wrapper, script[src*="captcha.px-cdn.net/"]'),
    _Mark("HUMAN", b"aptcha", 'meta[name="description"][content="px-captcha"]'),
    _Mark("HUMAN", b"aptcha", "#px-captcha", statuses=(403, 429)),
    _Mark("Amazon", b"aptcha", 'form[action*="/errors/validateCaptcha"]'),
    _Mark("Google", b"aptcha", "form#captcha-form", statuses=(429, 503)),
    _Mark("Imperva", b"_Incapsula_", 'iframe[src*="/_Incapsula_Resource?"]'),
    _Mark("Anubis", b"anubis_", "script#anubis_challenge"),
    _Mark("Sucuri", b"sucuri_", "script", r"\A[^\"]{0,200}sucuri_cloudproxy_js="),
    _Mark("Akamai", b"sec-if-cpt", "#sec-if-cpt-container"),
    _Mark("Akamai", b"edgesuite", "body", r"errors\.edgesuite\.net", statuses=(403,)),
    _Mark("Kasada", b"KPSDK", "script", "KPSDK", statuses=(429,)),
    _Mark("DDoS-Guard", b"ddos-guard", 'script[src*="/ddos-guard/js-challenge/"]', statuses=(403,)),
)
_NEEDLES = {
    has_failed: tuple(dict.fromkeys(mark.needle for mark in _MARKS if has_failed or not mark.statuses))
    for has_failed in (False, True)
}


def challenge_in(status_code: int, head: bytes, body: bytes) -> str | None:
    """What kind of challenge or block page this is, if it is a known one."""
    lowered = head.lower()
    if _ANY_HEADER(lowered):
        for vendor, name, values in _HEADERS:
            if (find_header(lowered, name) or "") in values:
                return _described(vendor, status_code)
    largest = LARGEST_CHALLENGE if status_code >= 400 else _LARGEST_AS_SUCCESS
    if len(body) > largest or len(body.split(b"</a>", _MOST_LINKS + 1)) > _MOST_LINKS + 1:
        return None
    if lowered.find(b"/json") > 0 and not is_html(head):
        return None
    for needle in _NEEDLES[status_code >= 400]:
        if body.find(needle) >= 0:  # twice as fast as `in`, which first tries its operand as a number
            return _marked(status_code, body) if is_html(head) else None
    return None


def is_html(head: bytes) -> bool:
    return media_type(head) in _HTML


def _marked(status_code: int, body: bytes) -> str | None:
    import turbohtml

    if not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):  # such as JSON that is labelled as HTML
        return None
    document = turbohtml.parse(body.decode(errors="replace"))
    for mark in _MARKS:
        if mark.needle not in body or (mark.statuses and status_code not in mark.statuses):
            continue
        if any(re.search(mark.text, element.text) for element in document.select(mark.css)):
            is_short = len(" ".join(document.to_text().split())) <= _MOST_TEXT
            return _described(mark.vendor, status_code) if is_short else None
    return None


def _described(vendor: str, status_code: int) -> str:
    return f"{vendor}'s challenge or block page (HTTP {status_code})"


def _is_pool_refusal(page: Page) -> bool:
    """With a pool of proxies, a 403 most often means that one of them is banned."""
    return page.status_code == _FORBIDDEN and page.proxy is not None and page.proxy.is_pooled


def is_bare_refusal(page: Page) -> bool:
    """A 403 that is no challenge page. Once no proxy is left to try, it may be the page's true answer."""
    return _is_pool_refusal(page) and not challenge_in(page.status_code, page.head, page.body)


def block_of(page: Page) -> str | None:
    """Why this page counts as a block, if it does."""
    found = challenge_in(page.status_code, page.head, page.body)
    return found or (f"HTTP {_FORBIDDEN}" if _is_pool_refusal(page) else None)


def through_proxy(why: str, page: Page) -> str:
    return f"{why}, through the proxy {page.proxy.name}" if page.proxy else why


def as_blocked(page: Page, why: str) -> Page:
    """The page as a failure, for a caller with no script whose `is_blocked` could be asked."""
    error = through_proxy(why, page)
    return structs.replace(page, status_code=NO_RESPONSE, reason=Reason.BLOCKED, error=error, file=None)
