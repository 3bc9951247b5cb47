"""A page made safe to display: its scripts removed, its elements numbered, and its pictures and styles fetched
by us, so that the user's browser never contacts the site."""

import io
import json
import re
from collections.abc import Callable
from html import escape

import can_ada
from msgspec import structs
from turbohtml import Element, Text

from pyspider_like.document.response import Response
from pyspider_like.model.errors import PageError
from pyspider_like.model.headers import media_type
from pyspider_like.model.page import Page
from pyspider_like.model.task import Hop, Task
from pyspider_like.model.urls import WEB_SCHEMES, normalize, origin_of

NUMBER = "data-pyspider-n"
AssetUrl = Callable[[str], str]

_LONGEST_TEXT = 2**20
_REMOVED = (
    "script, iframe, frame, frameset, embed, base, meta, noscript, noembed, noframes, template, source, "
    "link:not([rel=stylesheet i])"
)
_REMOVED_ATTRIBUTES = ("srcset", "ping", "integrity")
# What these hold is shown. A rendered page's frames are in <object>s.
_RENAMED = {"object": "span", "xmp": "pre", "plaintext": "pre"}
_OPENS_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_MOST_LINK_TEXT = 16_000_000
_CSS_LINK = re.compile(
    r"""url\(\s*+(["']?)([^"'()]*+)\1\s*+\)|(@import\s++)(["'])([^"']*+)\4""", re.IGNORECASE
)
_ASSET_TYPE = re.compile(r"text/css|(image|font)/[\w.+-]+|application/(x-)?font-\w+")


def response_of(page: Page, encoding: str | None) -> Response:
    """The response as a callback sees it after assigning that encoding."""
    response = Response(page)
    response.encoding = encoding or None
    return response


def preview(page: Page, asset_url: AssetUrl, encoding: str | None = None) -> str:
    kind, response = media_type(page.head) or "text/html", response_of(page, encoding)
    if kind.startswith("image/"):
        return f'<img alt="" src="{escape(asset_url(page.url))}">'
    if (text := page.error or _as_text(response, kind)) is not None:
        return f'<pre class="pyspider-text">{escape(text[:_LONGEST_TEXT])}</pre>'
    document = response._fresh_dom()
    base, asset_url = response.link_base(document).url, _limited(asset_url)
    for number, element in enumerate(document.select("*")):
        element.attrs[NUMBER] = str(number)
    document.remove(_REMOVED)
    for node in list(document.descendants):
        if isinstance(node, Element):
            _sanitize(node, base, asset_url)
        elif not isinstance(node, Text):
            node.extract()
    return document.html


def _limited(asset_url: AssetUrl) -> AssetUrl:
    """Caps the total length of the links, since each gets a copy of the base URL, however long that is."""
    room = _MOST_LINK_TEXT

    def counted(url: str) -> str:
        nonlocal room
        if (room := room - len(url)) < 0:
            raise PageError(f"The links to pictures and styles come to over {_MOST_LINK_TEXT:,} characters.")
        return asset_url(url)

    return counted


def indented(value: object) -> str:
    """As JSON, and little more than is shown: indenting deep JSON multiplies its size."""
    shown = io.StringIO()
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        if shown.tell() > _LONGEST_TEXT:
            break
        shown.write(piece)
    # JSON can hold half of a surrogate pair.
    return shown.getvalue().encode(errors="backslashreplace").decode()


def _as_text(response: Response, kind: str) -> str | None:
    """None for HTML. JSON is tried first, since many sites serve it as HTML."""
    if isinstance(response.json, dict | list):
        return indented(response.json)
    if "html" in kind:
        return None
    is_binary = "\0" in response.text[:1000]
    return f"This is {kind}, not text. Its bytes are in response.content." if is_binary else response.text


def _sanitize(element: Element, base: can_ada.URL | None, asset_url: AssetUrl) -> None:
    attributes, tag = element.attrs, element.tag
    picture = _picture_of(element) if tag == "img" else ""
    for name in list(attributes):
        if name.startswith("on") or name in _REMOVED_ATTRIBUTES or "<" in name:
            del attributes[name]
    if "url(" in (style := element.attr("style") or ""):
        attributes["style"] = _proxied_css(style, base, asset_url)
    if tag == "style":
        # Its text is written out as it is, and must be no markup however the browser reads the page.
        element.text = _OPENS_TAG.sub(r"\\3c ", _proxied_css(element.text, base, asset_url))
    elif tag == "link":
        attributes["href"] = _proxied(element.attr("href") or "", base, asset_url)
    elif tag == "img":
        attributes["src"] = _proxied(picture, base, asset_url)
        attributes["loading"] = "lazy"
    else:
        for name in {"href", "src", "poster", "background", "xlink:href"} & set(attributes):
            if not (element.attr(name) or "").startswith("#"):
                del attributes[name]
                if tag == "a":
                    attributes["href"] = "#"
    if tag in _RENAMED:
        element.tag = _RENAMED[tag]


def _picture_of(image: Element) -> str:
    candidates = (image.attr("srcset") or "").split()
    return image.attr("data-src") or image.attr("src") or (candidates[0].rstrip(",") if candidates else "")


def _proxied_css(css: str, base: can_ada.URL | None, asset_url: AssetUrl) -> str:
    def replace(found: re.Match[str]) -> str:
        link = found[2] or found[5] or ""
        if link.startswith(("data:", "#")):
            return found[0]
        return f'{found[3] or ""}url("{_proxied(link, base, asset_url)}")'

    return _CSS_LINK.sub(replace, css)


def _proxied(link: str, base: can_ada.URL | None, asset_url: AssetUrl) -> str:
    url = normalize(link, base) if link.strip() else ""
    return asset_url(url) if url.startswith(WEB_SCHEMES) else url if url.startswith("data:") else "data:,"


def asset_task(page: Page, url: str) -> Task:
    """With the page's proxy and guard. The script's credentials go to the page's own origin alone."""
    task = page.task
    fetch = structs.replace(
        task.options.fetch, method=None, data=None, fetch_type=None, timeout=15, max_body_size=8 * 2**20
    )
    is_same_origin = task.url.startswith(WEB_SCHEMES) and origin_of(url) == origin_of(task.url)
    hop = Hop(url, as_get=True, left_origin=not is_same_origin, public_only=page.links_public_only)
    return structs.replace(task, url=url, options=structs.replace(task.options, fetch=fetch), hop=hop)


def asset_of(fetched: Page, asset_url: AssetUrl) -> tuple[str, bytes] | None:
    """The media type and the bytes, if the page is a picture, a font or a style sheet."""
    kind = media_type(fetched.head)
    if fetched.status_code != 200 or not _ASSET_TYPE.fullmatch(kind):
        return None
    if kind != "text/css":
        return kind, fetched.body
    css = _proxied_css(Response(fetched).text, can_ada.parse(fetched.url), _limited(asset_url))
    return "text/css; charset=utf-8", css.encode()
