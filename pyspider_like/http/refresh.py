"""Finding the redirect in a `Refresh` header or a `<meta http-equiv=refresh>`, as the HTML standard reads them."""

import re
from typing import NamedTuple

import can_ada
from msgspec import structs

from pyspider_like.http.encoding import encode_query, request_encoding
from pyspider_like.model.errors import PageError
from pyspider_like.model.headers import find_header, header_text, media_type
from pyspider_like.model.page import Page
from pyspider_like.model.task import RefreshingPage, Task
from pyspider_like.model.urls import WEB_SCHEMES, normalize

# A browser saves files with these endings, and goes on showing the page that refreshes to one.
SAVED_ENDINGS = (
    "7z|apk|bin|bz2|deb|dmg|exe|gz|iso|jar|msi|pkg|rar|rpm|tar|tgz|whl|xz|zip|zst"
    "|docx?|epub|od[pst]|pptx?|xlsx?"
)
_IS_SAVED = re.compile(rf"[^/]*//[^/]*/[^?#]*\.(?:{SAVED_ENDINGS})(?:[?#]|\Z)", re.IGNORECASE).match
_DISPLAYED = re.compile(
    r"|(?:audio|image|video)/.*|text/(?!calendar|(?:x-)?(?:csv|vcard)|rtf|.*separated-values).*"
    r"|application/(?:(?:.*\+)?(?:json|xml)|(?:x-)?javascript|pdf)"
).fullmatch
_SUCCESS = re.compile(rb"HTTP/\S+ +(2\d\d)").match
_NO_CONTENT = (b"204", b"205")
_LARGEST_PAGE = 2**20  # it is stored with its task while the refresh is followed
_PROMPT_SECONDS = 1  # a page that stays for longer is there to be read
_LONGEST_HEAD = 2**16
_INTO_BODY = 512
_LONGEST_TAG = 4096
_WEB_PAGES = ("", "text/html", "application/xhtml+xml")
_HINT = re.compile(rb"""http-equiv\s*+=\s*+["']?refresh""")
_CONTENT = re.compile(
    r"""\s*+(?=[\d.])0*+(?P<seconds>\d{0,9}+)(?:\.[\d.]*+)?(?=[;,\s])\s*+[;,]?\s*+(?:url\s*+=\s*+)?"""
    r"""(?:"(?P<double>[^"]*)|'(?P<single>[^']*)|(?P<bare>.*))""",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)


class Refresh(NamedTuple):
    url: str
    referrer_policy: str = ""  # from the page's own <meta>


def is_download(head: bytes) -> bool:
    """Whether a browser that a refresh has led to this answer goes on showing the page."""
    if (success := _SUCCESS(head)) is None:
        return False
    return success[1] in _NO_CONTENT or _is_attachment(head) or not _DISPLAYED(media_type(head))


class DownloadStopper:
    """A `BodySink` for the request that a refresh leads to, so that a download ends at its first bytes."""

    path: str | None = None
    received = 0
    _has_judged = False

    def receive(self, head: bytes, chunk: bytes) -> bool:
        is_first, self._has_judged = not self._has_judged, True
        return not (is_first and is_download(head))


def page_that_stays(task: Task, kept: RefreshingPage, elapsed: float) -> Page:
    """What the scheduler has said of the download's URL does not hold for the page."""
    task = structs.replace(task, is_duplicate=False, has_moved=False, supersedes=())
    return Page(
        task, kept.url, 200, kept.head, kept.body, elapsed, kept.cookies, links_public_only=kept.public_only
    )


def find_refresh(url: str, head: bytes, lower_head: bytes, body: bytes) -> Refresh | None:
    """Only one that is prompt and leads to another page. To spare ordinary pages, it looks no further than the
    start of `<body>`, and parses nothing that lacks the words. `rfind` is several times as fast as `in`."""
    if len(body) > _LARGEST_PAGE:
        return None
    if lower_head.rfind(b"\nrefresh:") >= 0 and _is_shown(head, (*_WEB_PAGES, "text/plain")):
        content = header_text((find_header(head, "refresh") or "").encode("latin-1"))
        if target := _target(content, url, can_ada.parse(url), "utf-8"):
            return Refresh(target)
    if (end := body.find(b"<body", 0, _LONGEST_HEAD)) < 0:
        if len(body) > _INTO_BODY and media_type(head) not in _WEB_PAGES:
            return None
        end = _LONGEST_HEAD
    start = body[: end + _INTO_BODY].lower()
    if start.rfind(b"refresh") < 0 or not _HINT.search(start):
        return None
    is_markup = media_type(head) or start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    if not (is_markup and _is_shown(head, _WEB_PAGES)):
        return None
    return _from_markup(url, head, body[: len(start) + _LONGEST_TAG])  # with room for the last tag to end


def _is_shown(head: bytes, media_types: tuple[str, ...]) -> bool:
    """Anything else is a file or data, which is what was asked for."""
    return media_type(head) in media_types and not _is_attachment(head)


def _is_attachment(head: bytes) -> bool:
    return (find_header(head, "content-disposition") or "").lower().startswith("attachment")


def _from_markup(url: str, head: bytes, markup: bytes) -> Refresh | None:
    import turbohtml

    from pyspider_like.http.decoding import decode

    try:
        encoding, text = decode(find_header(head, "content-type"), markup, url)
    except PageError:
        return None
    # With scripting, <noscript> holds only text.
    document = turbohtml.parse(text, positions=False, scripting=True, allow_declarative_shadow_roots=False)

    def values(selector: str, attribute: str) -> list[str]:
        return [
            str(each.attrs[attribute]) for each in document.select(f"{selector}[{attribute}]:not(template *)")
        ]

    base = can_ada.parse(url)
    if (bases := values("base", "href")) and (given := normalize(bases[0], base)).startswith(WEB_SCHEMES):
        base = can_ada.parse(given)
    for content in values('meta[http-equiv="refresh" i]', "content"):
        if target := _target(content, url, base, encoding):
            return Refresh(target, ",".join(values('meta[name="referrer" i]', "content")))
    return None


def _target(content: str, url: str, base: can_ada.URL, encoding: str) -> str | None:
    seconds, link = parse_refresh(content)
    if not link or seconds > _PROMPT_SECONDS:
        return None
    target = normalize(encode_query(link, request_encoding(encoding)), base)
    is_elsewhere = target.startswith(WEB_SCHEMES) and target.partition("#")[0] != url.partition("#")[0]
    return target if is_elsewhere and not _IS_SAVED(target) else None


def parse_refresh(content: str) -> tuple[int, str]:
    """The delay in seconds, and the link as it is written. That is empty if there is none."""
    if (found := _CONTENT.match(content)) is None:
        return 0, ""
    return int(found["seconds"] or 0), found["double"] or found["single"] or found["bare"] or ""
