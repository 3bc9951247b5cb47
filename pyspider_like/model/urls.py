"""URL identity: when two links are the same task, and which host a task counts against."""

import re
from collections.abc import Callable
from hashlib import md5

import can_ada

from pyspider_like.model.reasons import Reason

MAX_URL_LENGTH = 32_768
MAX_HOST_LENGTH = 260  # the longest name in DNS, and a port
MAX_TASKID_LENGTH = 255
WEB_SCHEMES = ("http://", "https://")
MASK = ":***@"
_IN_QUERY = r"([?&]\w*passw(?:or)?d=)(?!(?:[01]|true|false)(?![^&\s]))[^&\s]*"  # not ?forgot_password=1
# These end a URL's authority, or the URL itself in JSON, HTML or Markdown. A normalised password has none.
_ENDS = r'/?#\s"\\<>\[\]|'
_USERINFO = re.compile(rf"(://[^:{_ENDS}]*):[^{_ENDS}]+@")
_PASSWORD = re.compile(rf"(://[^/:@\s]*:)[^/\s]*(?=@)|{_IN_QUERY}")
_TYPED_PASSWORD = re.compile(rf"(://[^/:@\s]*:)\S*(?=@)|{_IN_QUERY}")
_BEFORE_QUERY = re.compile(r"[^?#]*")
_PATH_PARAM = re.compile(r";([^;=/]*)=[^;/]*")
_SESSION_IN_QUERY = re.compile(r";(jsessionid)=[^;&]*", re.IGNORECASE)


def normalize(url: str, base: can_ada.URL | None = None) -> str | Reason:
    """The URL as a browser would write it, or the reason that it cannot be crawled."""
    try:
        normal = (can_ada.parse(url) if base is None else base + url).href
    except (ValueError, TypeError):  # TypeError: a lone surrogate
        return Reason.INVALID_URL
    if normal.startswith(WEB_SCHEMES):
        if "|" in normal or "^" in normal:
            normal = escape_path(normal)
        return normal if len(normal) <= MAX_URL_LENGTH else Reason.URL_TOO_LONG
    return normal if normal.startswith("data:") else Reason.UNSUPPORTED_SCHEME


def escape_path(url: str) -> str:
    """Chromium escapes `|` and `^` in a path, and our parser does not."""
    return _BEFORE_QUERY.sub(lambda path: path[0].replace("|", "%7C").replace("^", "%5E"), url, count=1)


def without_anchor(url: str, keeps_route: bool) -> str:
    """A fragment such as `#/a` or `#!a` is a route: a page of its own, but only to the page's scripts."""
    address, _, fragment = url.partition("#")
    route = fragment.partition("#")[0].rstrip()
    return (
        f"{address}#{route}"
        if keeps_route and route.startswith(("/", "!")) and route.strip("!/")
        else address
    )


def without_params(url: str, is_unwanted: Callable[[str], bool]) -> str:
    """Less the parameters with such names, in its query or after a `;` in its path. The rest keeps its spelling."""

    def if_wanted(param: re.Match[str]) -> str:
        return "" if is_unwanted(param[1]) else param[0]

    address, hash_mark, fragment = url.partition("#")
    path, mark, query = address.partition("?")
    if ";" in address:
        # Java's servers put their session in the path, and careless templates put it after the query.
        start = len(up_to_path(path)) if path.startswith(WEB_SCHEMES) else 0
        path = path[:start] + _PATH_PARAM.sub(if_wanted, path[start:])
        query = _SESSION_IN_QUERY.sub(if_wanted, query)
    if query:
        params = query.split("&")
        kept = [
            _rest(param, is_unwanted) if is_unwanted(param.partition("=")[0]) else param for param in params
        ]
        if kept != params:
            query = "&".join(filter(None, kept))
            mark = "?" if query else ""
    if fragment.startswith(("/", "!")) and "#" not in fragment:  # a route has a query of its own
        fragment = without_params(fragment, is_unwanted)
    return f"{path}{mark}{query}{hash_mark}{fragment}"


def _rest(param: str, is_unwanted: Callable[[str], bool]) -> str:
    """What is wanted after an unwanted parameter. Some sites write `?PHPSESSID=1;topic=2`."""
    _, *others = param.split(";")
    return ";".join(each for each in others if "=" in each and not is_unwanted(each.partition("=")[0]))


def host_of(url: str) -> str:
    """Host and port of a normalised URL; empty for a `data:` URL."""
    if url.startswith("data:"):
        return ""
    return url.split("/", 3)[2].rpartition("@")[2][-MAX_HOST_LENGTH:]


def origin_of(url: str) -> str:
    """Scheme, host and port of a normalised http or https URL."""
    return f"{url[: url.index(':')]}://{host_of(url)}"


def md5string(text: str | bytes) -> str:
    return md5(text.encode() if isinstance(text, str) else text, usedforsecurity=False).hexdigest()


def fitted_taskid(taskid: str) -> str:
    """An id that is too long for its column is replaced by its digest."""
    return taskid if len(taskid) <= MAX_TASKID_LENGTH else md5string(taskid)


def mask_password(url: str) -> str:
    """For a URL as someone typed it, whose password may hold a slash: it hides all up to the last `@`."""
    return _TYPED_PASSWORD.sub(r"\1\2***", url)


def without_passwords(text: str) -> str:
    """For a text of well-formed URLs, in which `host:8080/@name` holds no password."""
    return _PASSWORD.sub(r"\1\2***", text)


def mask_userinfo(text: str) -> str:
    """For data: only a well-formed `://user:password@` changes, and JSON stays valid."""
    return _USERINFO.sub(rf"\1{MASK}", text) if "@" in text else text


def mask_result(result: str, url: str) -> str:
    """Masks only passwords that may come from the page's own URL. Any others are the site's text, and stay."""
    return mask_userinfo(result) if url.startswith("data:") or passwords_in(up_to_path(url)) else result


def passwords_in(text: str) -> dict[str, str]:
    """Each `://user:password@` in the text, and how that is shown."""
    return {found[0]: found[1] + MASK for found in _USERINFO.finditer(text)}


def up_to_path(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def with_password_of(source: str, url: str) -> str:
    """Undo the masking of `url`, if `source` is a URL of the same user at the same origin."""
    start, masked = up_to_path(source), up_to_path(url)
    return start + url[len(masked) :] if mask_userinfo(start) == masked else url


def without_credentials(url: str) -> str:
    return re.sub(r"\A(\w+://)[^/?#]*@", r"\1", url) if "@" in url else url


def same_site(urls: list[str], page_url: str) -> list[str]:
    """The normalised URLs that are on the page's host and port, by either scheme."""
    host = host_of(page_url)
    prefixes = (f"http://{host}/", f"https://{host}/")
    return [url for url in urls if url.startswith(prefixes) or ("@" in url and host_of(url) == host)]
