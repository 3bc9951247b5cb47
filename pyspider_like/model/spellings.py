"""The ways in which a secret's value is written in URLs, bodies, headers and tracebacks.

Each has a name, such as `form` or `url.json`, so that a stored request can be written again with another value.
"""

import html
import json
import re
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from urllib.parse import quote, quote_plus, unquote

from pyspider_like.model.urls import WEB_SCHEMES, normalize

SHORTEST_SECRET = 6  # a shorter one would be found in ordinary words and numbers
_FORM_CODECS = ("cp1252", "cp1250", "cp1251", "gbk", "big5hkscs", "cp932", "euc_jp", "cp949")


def _in_url(before: str, after: str, value: str) -> str:
    """The value as it reads once a URL that holds it has been normalised."""
    url = normalize(f"{before}{value}{after}")
    return (
        url[len(before) : len(url) - len(after)] if url.startswith(before) and url.endswith(after) else value
    )


def _in_form(codec: str, value: str) -> str:
    return quote_plus(value.encode(codec, "xmlcharrefreplace"), "*").replace("~", "%7E")


def _in_html(double_quote: str, single_quote: str, value: str) -> str:
    return html.escape(value, quote=False).replace('"', double_quote).replace("'", single_quote)


def _within_base64(offset: int, value: str) -> str:
    """The characters that depend on the value alone, where it follows `offset` other bytes."""
    raw = bytes(offset) + value.encode()
    return b64encode(raw).decode()[(0, 2, 3)[offset] : len(raw) * 4 // 3]


def _login(value: str) -> str:
    """The `user:password` of a value that is a whole URL or a proxy's address."""
    found = re.fullmatch(r"(?:\w+://)?([^:/]*):(?!//)(.*)@[\w.:\[\]-]+(?:/.*)?", value)
    return ":".join(quote(unquote(part), "") for part in found.groups()) if found else value


def _userinfo(value: str) -> str:
    url = normalize(value)
    return (url.split("/", 3)[2].rpartition("@")[0] if url.startswith(WEB_SCHEMES) else "") or value


def _path(value: str) -> str:
    url = normalize(value)
    return url.split("/", 3)[3] if url.startswith(WEB_SCHEMES) else value


# Browsers and template engines each escape quotes in a way of their own.
_HTML: dict[str, Callable[[str], str]] = {
    "html": html.escape,
    "text": partial(_in_html, '"', "'"),
    "attribute": partial(_in_html, "&quot;", "'"),
    "bare_attribute": lambda value: value.replace("&", "&amp;").replace('"', "&quot;"),
    "rails": partial(_in_html, "&quot;", "&#39;"),
    "php": partial(_in_html, "&quot;", "&#039;"),
    "jinja": partial(_in_html, "&#34;", "&#39;"),
}
_STEPS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "url": partial(quote, safe=""),
    "form": quote_plus,
    "json": lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    "ascii": lambda value: json.dumps(value)[1:-1],
    **_HTML,
    "repr": lambda value: repr(value)[1:-1],
    "bytes": lambda value: repr(value.encode())[2:-1],
    "quote": quote,
    "query": partial(_in_url, "http://a/?a=", "&a"),
    "segment": partial(_in_url, "http://a/a", "a"),
    "password": partial(_in_url, "http://a:", "@a/"),
    "submit": partial(_in_form, "utf-8"),
    **{codec: partial(_in_form, codec) for codec in _FORM_CODECS},
    "trimmed": str.strip,
    "cookie": lambda value: value.strip().replace(";", "%3B"),
    "login": _login,
    "userinfo": _userinfo,
    "base64": lambda value: b64encode(value.encode()).decode(),
    **{f"base64_{offset}": partial(_within_base64, offset) for offset in range(3)},
    "lower": lambda value: re.sub("%[0-9A-F]{2}", lambda found: found[0].lower(), value),
    "slashes": lambda value: value.replace("/", "\\/"),
    "component": partial(quote, safe="!'()*"),  # JavaScript's encodeURIComponent
    "uri": partial(quote, safe="!#$&'()*+,/:;=?@"),  # and its encodeURI
    "tilde": lambda value: value.replace("~", "%7E"),
    # As JSON is written within a <script>.
    "tags": lambda value: re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", value),
    "path": _path,
}
# A path alone is ordinary text, but for where it follows its own host.
_SEARCHED = (
    *(name for name in _STEPS if name != "path"),
    *(
        f"{first}.{then}"
        for first in ("url", "form", "query", "component", "uri")
        for then in ("url", "component", "query", "lower", "tilde", "json", *_HTML)
    ),
    *(
        f"{first}.{then}"
        for first in ("json", "ascii")
        for then in ("url", "form", "component", "component.query", "submit", "slashes", "tags", *_HTML)
    ),
    *(f"{first}.{then}" for first in _HTML for then in ("json", "repr")),
    *(f"{first}.{then}" for first in ("json", "ascii", "repr", "bytes") for then in ("json", "repr")),
    *(f"{first}.{then}" for first in ("trimmed", "base64") for then in ("url", "form")),
)


def spell(value: str, spelling: str) -> str:
    for step in spelling.split("."):
        value = _STEPS.get(step, str)(value)
    return value


def spellings_of(value: str) -> dict[str, list[str]]:
    """Each distinct text, with the spellings that give it."""
    texts: dict[str, list[str]] = {}
    for spelling in _SEARCHED:
        if len(text := spell(value, spelling)) >= SHORTEST_SECRET:
            texts.setdefault(text, []).append(spelling)
    return texts
