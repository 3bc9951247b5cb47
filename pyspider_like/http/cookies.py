"""Which cookies a request gets, and which a response may set, as in browsers (RFC 6265bis)."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import can_ada

from pyspider_like.http.cookie_dates import cookie_date
from pyspider_like.model.cookies import LONG_AGO, Jar, JarEntry, changed, entry_of
from pyspider_like.model.credentials import site_of
from pyspider_like.model.headers import find_header
from pyspider_like.model.urls import origin_of

_SET_COOKIE = re.compile(rb"\nset-cookie:([^\r\n]*)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MAX_AGE = re.compile(r"[-+]?[0-9]+")
_LOOPBACK = re.compile(r"(.+\.)?localhost\.?|127(\.\d+){3}|::1")
_SAME_SITE = {"strict": "Strict", "lax": "Lax"}
_BLANKS = " \t"
_MOST_PER_RESPONSE = 180  # what a browser keeps for a domain
_LONGEST_PAIR = 4096
_LONGEST_ATTRIBUTE = 1024
_LONGEST_LIFE = 400 * 86400
_CLOCK_TOLERANCE = 60


class CookieScope(NamedTuple):
    """The parts of a request's URL that cookies depend on."""

    host: str
    path: str
    is_secure: bool

    @classmethod
    def of(cls, url: str, host_header: str | None = None) -> Self:
        """A Host header names the site, when the URL gives only the address to reach it at."""
        parsed = can_ada.parse(url)
        named = f"http://{host_header}"
        host = (can_ada.parse(named) if host_header and can_ada.can_parse(named) else parsed).hostname
        host = host.strip("[]")
        return cls(host, parsed.pathname, parsed.protocol == "https:" or bool(_LOOPBACK.fullmatch(host)))


def cookie_header(jar: Jar, scope: CookieScope, given: Mapping[str, str]) -> bytes:
    """The jar's cookies for this request, longest path first and then oldest first, and then the script's."""
    matching = [entry for entry in map(entry_of, jar) if _is_sent(entry, scope)]
    matching.sort(key=lambda entry: -len(entry.path))
    pairs = [_pair(entry.name, entry.value).encode("latin-1") for entry in matching]
    return b"; ".join(pairs + [_pair(name, value).encode() for name, value in given.items()])


def within_same_site(jar: Jar, initiator: str, url: str, method: str) -> Jar:
    """The cookies that SameSite permits. `initiator` is the origin of the page with the link or the form."""
    if (origin := origin_of(url)) == initiator:
        return jar
    barred = ("Strict",) if method in ("GET", "HEAD") else ("Strict", "Lax")
    left = tuple(line for line in jar if entry_of(line).same_site not in barred)
    return jar if left == jar or site_of(origin) == site_of(initiator) else left


def with_set_cookies(jar: Jar, head: bytes, scope: CookieScope, now: float) -> Jar:
    """The jar after a response's Set-Cookie headers."""
    head = head.partition(b"\r\n\r\n")[0]  # trailers set none
    protected = [] if scope.is_secure else [entry for entry in map(entry_of, jar) if entry.secure]
    lines = []
    for header in _SET_COOKIE.findall(head)[-_MOST_PER_RESPONSE:]:
        entry = _parse(header.decode("latin-1"), head, scope, now)
        if entry and _is_allowed(entry, scope) and not any(_shadows(entry, each) for each in protected):
            lines.append(entry.line)
    return changed(jar, lines, now)


def _pair(name: str, value: str) -> str:
    return f"{name}={value}" if name else value


def _is_sent(entry: JarEntry, scope: CookieScope) -> bool:
    return (
        (_is_in_domain(scope.host, entry.domain) if entry.subdomains else scope.host == entry.domain)
        and _is_in_path(scope.path, entry.path)
        and (scope.is_secure or not entry.secure)
    )


def _is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def _is_in_domain(host: str, domain: str) -> bool:
    return host == domain or (host.endswith(f".{domain}") and not _is_address(host))


def _is_in_path(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder if folder.endswith("/") else f"{folder}/")


def _parse(header: str, head: bytes, scope: CookieScope, now: float) -> JarEntry | None:
    pair, *rest = header.split(";")
    name, equals, value = (part.strip(_BLANKS) for part in pair.partition("="))
    if not equals:
        name, value = "", name
    if not 0 < len(name) + len(value) <= _LONGEST_PAIR or _CONTROL.search(header):
        return None
    attributes = {}
    for attribute in rest:
        key, _, text = attribute.partition("=")
        if len(text := text.strip(_BLANKS)) <= _LONGEST_ATTRIBUTE:
            attributes[key.strip(_BLANKS).lower()] = text
    if not (path := attributes.get("path", "").strip('"')).startswith("/"):  # RFC 2109's servers quote it
        path = scope.path.rpartition("/")[0] or "/"
    domain = attributes.get("domain", "").removeprefix(".").lower()
    if "\t" in name + path or (domain and not _may_set_for(domain, scope.host)):
        return None
    if name.lower().startswith("__host-") and (domain or attributes.get("path") != "/"):
        return None
    subdomains = bool(domain) and not _is_address(domain) and not _is_public_suffix(domain)
    secure, http_only = "secure" in attributes, "httponly" in attributes
    expiry = _expiry(attributes, head, now)
    same_site = _SAME_SITE.get(attributes.get("samesite", "").lower(), "")
    return JarEntry(domain or scope.host, subdomains, path, secure, expiry, name, value, http_only, same_site)


def _may_set_for(domain: str, host: str) -> bool:
    """The host itself, or a domain above it that is still within its site."""
    return domain == host or (
        _is_in_domain(host, domain) and _is_in_domain(domain.rstrip("."), site_of(f"http://{host}"))
    )


def _is_public_suffix(domain: str) -> bool:
    below = f"x.{domain.rstrip('.')}"
    return site_of(f"http://{below}") == below


def _expiry(attributes: Mapping[str, str], head: bytes, now: float) -> int:
    if _MAX_AGE.fullmatch(max_age := attributes.get("max-age", "")):
        life = float(max_age)
    elif "expires" in attributes and (expires := cookie_date(attributes["expires"])) is not None:
        # By the server's own clock, if that is wrong.
        server_time = cookie_date(find_header(head, "date") or "") or now
        life = expires - (server_time if abs(server_time - now) > _CLOCK_TOLERANCE else now)
    else:
        return 0
    return round(now + min(life, _LONGEST_LIFE)) if life > 0 else LONG_AGO


def _is_allowed(entry: JarEntry, scope: CookieScope) -> bool:
    """A server trusts a name with one of these prefixes to have been set securely."""
    if (entry.name or entry.value).lower().startswith(("__secure-", "__host-")):
        return bool(entry.name) and entry.secure and scope.is_secure
    return scope.is_secure or not entry.secure


def _shadows(entry: JarEntry, secure: JarEntry) -> bool:
    """Whether a cookie that came over plain HTTP would replace a secure one, or be sent ahead of it."""
    return (
        entry.name == secure.name
        and (_is_in_domain(entry.domain, secure.domain) or _is_in_domain(secure.domain, entry.domain))
        and _is_in_path(entry.path, secure.path)
    )
