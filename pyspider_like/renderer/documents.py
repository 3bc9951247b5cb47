"""A response's headers, on the way into the browser and out of it."""

import codecs
import re

import msgspec
from w3lib.encoding import http_content_type_encoding

from pyspider_like.model.headers import find_header, media_type
from pyspider_like.model.page import Page

_WEB_PAGES = ("text/html", "application/xhtml+xml")
# These headers describe the bytes on the wire, which the transport has decoded.
_OF_THE_WIRE = (b"content-length", b"content-encoding", b"transfer-encoding")
_FIELD = re.compile(rb"^([!#-'*+.0-9A-Z^-z|~-]+):[ \t]*([^\r\n\0]*)", re.MULTILINE)
_PHRASE = re.compile(rb"\S+ \d+ ([!-~][ -~]*)")
_DECLARES_CHARSET = re.compile(rb"<meta[^>]{0,200}charset|<\?xml", re.IGNORECASE)
_OPENS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_SNIFFED_BYTES = 4096


def is_web_page(page: Page) -> bool:
    """Error pages count: their scripts may lead on to the real one."""
    if page.reason is not None or not page.body or page.status_code == 205 or 300 <= page.status_code < 400:
        return False
    kind = media_type(page.head)
    return kind in _WEB_PAGES if kind else b"<" in page.body[:_SNIFFED_BYTES]


def json_text(page: Page) -> str | None:
    """Many servers label their JSON as text or HTML, so an object or an array counts under any type."""
    labelled = media_type(page.head).endswith(("/json", "+json"))
    if not (labelled or _OPENS_JSON.match(page.body)):
        return None
    charset = http_content_type_encoding(find_header(page.head, "content-type"))
    try:
        text = page.body.decode(charset or "utf-8", errors="replace")
    except (LookupError, ValueError):  # a codec that is not for text
        text = page.body.decode(errors="replace")
    text = text.removeprefix("\ufeff").encode(errors="replace").decode()
    if not labelled:
        try:
            msgspec.json.decode(text, type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return None
    return text


def status_phrase(page: Page) -> str:
    """HTTP/2 has no phrase, and the browser insists on one for a status that it does not know."""
    found = _PHRASE.match(page.head)
    return found[1].decode() if found else "-"


def header_lines(page: Page, *left_out: bytes) -> list[bytes]:
    return [
        b"%s: %s" % (name, value)
        for name, value in _FIELD.findall(page.head)
        if name.lower() not in (*_OF_THE_WIRE, *left_out)
    ]


def document_lines(page: Page, *left_out: bytes) -> list[bytes]:
    """Headers that make the browser show a web page, and not save it."""
    others = header_lines(page, b"content-type", b"content-disposition", *left_out)
    return [*others, b"Content-Type: " + content_type(page).encode("latin-1")]


def content_type(page: Page) -> str:
    """Chromium never guesses UTF-8, which is how a page that names no charset is read without it."""
    given = find_header(page.head, "content-type") or "text/html"
    if "charset" in given.lower() or _DECLARES_CHARSET.search(page.body, 0, _SNIFFED_BYTES):
        return given
    try:
        codecs.getincrementaldecoder("utf-8")().decode(page.body[: 2**20])
    except UnicodeDecodeError:
        return given
    return f"{given}; charset=utf-8"


def rendered_head(page: Page) -> bytes:
    """A charset in the header overrules the one that the markup may still declare."""
    status_line = page.head.partition(b"\n")[0].rstrip()
    lines = header_lines(page, b"content-type")
    return b"\r\n".join([status_line, *lines, b"Content-Type: text/html; charset=utf-8", b""])
