"""Setting a libcurl handle up for a request."""

from functools import cache
from typing import NamedTuple

import pycurl

from pyspider_like import __version__
from pyspider_like.fetcher.cookies import script_cookies
from pyspider_like.model.task import Fetch, Hop, Validators

DEFAULTS = Fetch(
    user_agent=f"pyspider-like/{__version__}",
    connect_timeout=20,
    timeout=120,
    allow_redirects=True,
    max_redirects=10,
    validate_cert=True,
    proxy="",  # also keeps libcurl from taking one from the environment
    etag=True,
    last_modified=True,
    use_gzip=True,
    max_body_size=32 * 2**20,
)
_LONGEST_MILLISECONDS = 2**31 - 1
# libcurl knows the body's length and which encodings it can undo; a header copied from a browser does not.
_OURS = frozenset({"content-length", "accept-encoding", "cookie"})
_ORIGIN_ONLY = frozenset({"authorization", "host"})
_OF_THE_BODY = frozenset({"content-type", "content-encoding", "content-language", "content-location"})


class Request(NamedTuple):
    """All but the URL. A handle that last served an equal one needs no setting up."""

    fetch: Fetch
    validators: Validators | None = None
    hop: Hop | None = None


def method_of(fetch: Fetch, hop: Hop | None) -> str:
    if hop is not None and hop.as_get:
        return "GET"
    return fetch.method or ("GET" if fetch.data is None else "POST")


def configure(curl: pycurl.Curl, request: Request) -> None:
    """`request.fetch` must have had its gaps filled."""
    fetch, hop = request.fetch, request.hop
    curl.setopt(pycurl.NOSIGNAL, True)
    curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
    curl.setopt(pycurl.CONNECTTIMEOUT_MS, _milliseconds(fetch.connect_timeout))
    curl.setopt(pycurl.TIMEOUT_MS, _milliseconds(fetch.timeout))
    curl.setopt(pycurl.BUFFERSIZE, 128 * 1024)
    curl.setopt(pycurl.PROXY, (fetch.proxy or "").encode())
    curl.setopt(pycurl.NOPROXY, b"")
    curl.setopt(pycurl.CAINFO, _certificates())
    curl.setopt(pycurl.SSL_VERIFYPEER, bool(fetch.validate_cert))
    curl.setopt(pycurl.SSL_VERIFYHOST, 2 if fetch.validate_cert else 0)
    curl.setopt(pycurl.USERAGENT, (fetch.user_agent or "").encode())
    curl.setopt(pycurl.ACCEPT_ENCODING, b"" if fetch.use_gzip else b"identity")
    curl.setopt(pycurl.HTTPHEADER, _header_lines(request))
    curl.setopt(pycurl.COOKIEFILE, b"")  # turns the cookie engine on
    if cookies := script_cookies(fetch, hop):
        curl.setopt(pycurl.COOKIE, "; ".join(f"{name}={value}" for name, value in cookies.items()).encode())
    method = method_of(fetch, hop)
    body = None if hop is not None and hop.as_get else fetch.data
    if method == "HEAD":
        curl.setopt(pycurl.NOBODY, True)
    elif method != "GET" or body is not None:
        if body is not None or method in ("POST", "PUT", "PATCH"):
            curl.setopt(pycurl.POSTFIELDS, body or b"")
        curl.setopt(pycurl.CUSTOMREQUEST, method)


def _header_lines(request: Request) -> list[bytes]:
    fetch, validators, hop = request
    left_out = _OURS
    if hop is not None:
        left_out = left_out.union(_ORIGIN_ONLY if hop.left_origin else (), _OF_THE_BODY if hop.as_get else ())
    headers = [(name, value) for name, value in fetch.headers if name.lower() not in left_out]
    named = {name.lower() for name, _ in headers}
    # "Name;" is how libcurl is told to send an empty header, and "Name:" to send none.
    lines = [(f"{name}: {value}" if value else f"{name};").encode() for name, value in headers] + [b"Expect:"]
    for name, option, stored in (
        ("If-None-Match", fetch.etag, validators and validators.etag),
        ("If-Modified-Since", fetch.last_modified, validators and validators.last_modified),
    ):
        if name.lower() in named or not option:
            continue
        if isinstance(option, str):
            lines.append(f"{name}: {option}".encode())
        elif stored:
            lines.append(f"{name}: {stored}".encode("latin-1"))
    return lines


def _milliseconds(seconds: float | None) -> int:
    """0 is no limit, so a tiny limit must not round to it."""
    return min(max(int(seconds * 1000), 1), _LONGEST_MILLISECONDS) if seconds else 0


@cache
def _certificates() -> str:
    import ssl

    if system_bundle := ssl.get_default_verify_paths().cafile:
        return system_bundle
    import certifi

    return certifi.where()
