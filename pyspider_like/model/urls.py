"""URL identity: when two links are the same task, and which host a task counts against."""

import re
from hashlib import md5

import can_ada

from pyspider_like.model.reasons import Reason

MAX_URL_LENGTH = 32_768
WEB_SCHEMES = ("http://", "https://")
_PASSWORD = re.compile(r"(://[^/:@\s]*):\S*@|([?&]password)=[^&\s]*")


def normalize(url: str, base: can_ada.URL | None = None) -> str | Reason:
    """The URL as a browser would write it, or the reason that it cannot be crawled."""
    try:
        normal = (can_ada.parse(url) if base is None else base + url).href
    except (ValueError, TypeError):  # TypeError: a lone surrogate
        return Reason.INVALID_URL
    if normal.startswith(WEB_SCHEMES):
        return normal if len(normal) <= MAX_URL_LENGTH else Reason.URL_TOO_LONG
    return normal if normal.startswith("data:") else Reason.UNSUPPORTED_SCHEME


def host_of(url: str) -> str:
    """Host and port of a normalised URL; empty for a `data:` URL."""
    if url.startswith("data:"):
        return ""
    return url.split("/", 3)[2].rpartition("@")[2]


def md5string(text: str | bytes) -> str:
    return md5(text.encode() if isinstance(text, str) else text, usedforsecurity=False).hexdigest()


def mask_password(url: str) -> str:
    """The URL of a service, fit for a log."""
    return _PASSWORD.sub(lambda found: f"{found[1]}:***@" if found[1] else f"{found[2]}=***", url)
