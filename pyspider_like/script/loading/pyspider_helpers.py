"""The small functions that scripts import from pyspider's `libs`. Scripts may pass their arguments by name."""

from base64 import b64decode, b64encode
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

from pyspider_like.http.forms import add_query, encode_form
from pyspider_like.model import urls

_ASCII = bytes(range(128))


def utf8(string: object) -> bytes:
    return string if isinstance(string, bytes) else str(string).encode()


def md5string(x: object) -> str:
    return urls.md5string(utf8(x))


def text(string: object, encoding: str = "utf8") -> str:
    return string.decode(encoding) if isinstance(string, bytes) else str(string)


def pretty_unicode(string: object) -> str:
    """Bytes that are not UTF-8 come out as escapes."""
    try:
        return text(string)
    except UnicodeDecodeError:
        return text(string, "latin-1").encode("unicode_escape").decode()


def getitem(obj: Any, key: Any = 0, default: Any = None) -> Any:
    try:
        return obj[key]
    except (LookupError, TypeError):
        return default


def quote_chinese(url: str | bytes, encodeing: str = "utf-8") -> str:  # pyspider's spelling
    """Percent-encodes all that is not ASCII."""
    return quote(url if isinstance(url, bytes) else url.encode(encodeing), safe=_ASCII)


def encode_params(data: Any) -> str:
    return encode_form(data or "", "params").decode()


def build_url(url: str, _params: Any) -> str:
    parts = urlsplit(url)
    url = parts._replace(netloc=parts.netloc.encode("idna").decode(), path=parts.path or "/").geturl()
    return add_query(url, query) if (query := encode_params(_params)) else url


def encode_data_url(
    data: str | bytes, mime_type: str = "", charset: str = "utf-8", base64: bool = True
) -> str:
    if isinstance(data, str):
        data, mime_type = data.encode(charset), f"{mime_type};charset={charset}"
    return (
        f"data:{mime_type};base64,{b64encode(data).decode()}" if base64 else f"data:{mime_type},{quote(data)}"
    )


def decode_data_url(data_url: str) -> str | bytes:
    """Only base64 with no charset gives bytes. Pages break the grammar, as in `;utf8,`, so no parser is asked."""
    header, comma, payload = data_url.partition(",")
    if not comma or "data:" not in header:
        raise ValueError(f"{data_url[:40]!r} is not a data: URL.")
    parts = [part.strip() for part in header.split(";")]
    is_base64 = parts[-1] == "base64"
    data = b64decode(unquote_to_bytes(payload)) if is_base64 else unquote_to_bytes(payload)
    if charsets := [part.removeprefix("charset=") for part in parts if part.startswith("charset=")]:
        return data.decode(charsets[0].strip('"'))
    return data if is_base64 else data.decode(errors="replace")
