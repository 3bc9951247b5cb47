"""A page made safe to display: its scripts removed, its elements numbered, and its pictures and styles fetched
by us, so that the user's browser never contacts the site."""

import copy
import io
import json
import re
from collections.abc import Callable
from html import escape

import can_ada
from lxml import etree, html
from msgspec import structs

from pyspider_like.document.base import Base
from pyspider_like.document.response import Response
from pyspider_like.model.errors import PageError
from pyspider_like.model.headers import media_type
from pyspider_like.model.page import Page
from pyspider_like.model.task import Hop, Task
from pyspider_like.model.urls import WEB_SCHEMES, normalize, origin_of

NUMBER = "data-pyspider-n"
AssetUrl = Callable[[str], str]

_LONGEST_TEXT = 2**20
_REMOVED = ("script", "iframe", "frame", "frameset", "object", "embed", "base", "meta", "noscript", "source")
_MOST_LINK_TEXT = 16_000_000
_CSS_LINK = re.compile(
    r"""url\(\s*+(["']?)([^"'()]*+)\1\s*+\)|(@import\s++)(["'])([^"']*+)\4""", re.IGNORECASE
)
_ASSET_TYPE = re.compile(r"text/css|(image|font)/[\w.+-]+|application/(x-)?font-\w+")


def tree_of(page: Page) -> html.HtmlElement:
    """With its links absolute, as `response.doc` has them."""
    root: html.HtmlElement = Response(page).doc[0]
    return root


def preview(page: Page, asset_url: AssetUrl) -> str:
    kind, response = media_type(page.head) or "text/html", Response(page)
    if kind.startswith("image/"):
        return f'<img alt="" src="{escape(asset_url(page.url))}">'
    if (text := page.error or _as_text(response, kind)) is not None:
        return f'<pre class="pyspider-text">{escape(text[:_LONGEST_TEXT])}</pre>'
    root = copy.deepcopy(tree_of(page))
    base, asset_url = Base(root, page.url).url, _limited(asset_url)
    for number, element in enumerate(list(root.iter(etree.Element))):
        element.set(NUMBER, str(number))
        try:
            _sanitize(element, base, asset_url)
        except ValueError:  # lxml refuses to set a name or text that XML forbids
            element.tag = "script"
    etree.strip_elements(root, *_REMOVED, etree.Comment, with_tail=False)
    return "" if root.tag in _REMOVED else html.tostring(root, encoding="unicode", with_tail=False)


def _limited(asset_url: AssetUrl) -> AssetUrl:
    """Each link of a style sheet gets a copy of the base, however long that is."""
    room = _MOST_LINK_TEXT

    def counted(url: str) -> str:
        nonlocal room
        if (room := room - len(url)) < 0:
            raise PageError(f"The links to pictures and styles come to over {_MOST_LINK_TEXT:,} characters.")
        return asset_url(url)

    return counted


def _as_text(response: Response, kind: str) -> str | None:
    """None for HTML. Many sites call their JSON that too."""
    if isinstance(response.json, dict | list):
        shown = io.StringIO()
        # No more than is shown: indenting deep JSON multiplies its size.
        for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(response.json):
            if shown.tell() > _LONGEST_TEXT:
                break
            shown.write(piece)
        text = shown.getvalue()
        return text.encode(errors="backslashreplace").decode()  # JSON can hold half of a surrogate pair
    if "html" in kind:
        return None
    is_binary = "\0" in response.text[:1000]
    return f"This is {kind}, not text. Its bytes are in response.content." if is_binary else response.text


def _sanitize(element: html.HtmlElement, base: can_ada.URL | None, asset_url: AssetUrl) -> None:
    attributes, tag = element.attrib, element.tag
    for name in list(attributes):
        if name.startswith("on") or name in ("srcset", "ping", "integrity"):
            del attributes[name]
    if "url(" in attributes.get("style", ""):
        attributes["style"] = _proxied_css(attributes["style"], base, asset_url)
    if tag == "style" and element.text:
        element.text = _proxied_css(element.text, base, asset_url)
    elif tag == "link" and attributes.get("rel", "").lower().strip() == "stylesheet":
        attributes["href"] = _proxied(attributes.get("href", ""), base, asset_url)
    elif tag == "link":
        element.tag = "script"
    elif tag == "img":
        attributes["src"] = _proxied(attributes.get("data-src") or attributes.get("src", ""), base, asset_url)
        attributes["loading"] = "lazy"
    else:
        for name in {"href", "src", "poster", "background", "xlink:href"} & set(attributes):
            if not attributes[name].startswith("#"):
                del attributes[name]
                if tag == "a":
                    attributes["href"] = "#"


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
    """Its type and its bytes, if it is a picture, a font or a style sheet."""
    kind = media_type(fetched.head)
    if fetched.status_code != 200 or not _ASSET_TYPE.fullmatch(kind):
        return None
    if kind != "text/css":
        return kind, fetched.body
    css = _proxied_css(Response(fetched).text, can_ada.parse(fetched.url), _limited(asset_url))
    return "text/css; charset=utf-8", css.encode()
