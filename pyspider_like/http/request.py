"""Setting a libcurl handle up for a request."""

import math
import os
from functools import cache
from typing import NamedTuple

import pycurl

from pyspider_like import __version__
from pyspider_like.model.credentials import public_part
from pyspider_like.model.task import Fetch, Hop, Pairs, Validators

_DEFAULTS = Fetch(
    user_agent=f"pyspider-like/{__version__}",
    connect_timeout=20,
    timeout=120,
    allow_redirects=True,
    max_redirects=10,
    validate_cert=True,
    etag=True,
    last_modified=True,
    use_gzip=True,
    max_body_size=32 * 2**20,
)
_IDLE_SECONDS = 60
# A file may be of any size and take any time. It is asked for uncompressed, or a part could not be resumed.
FILE_DEFAULTS = Fetch(timeout=0, idle_timeout=_IDLE_SECONDS, max_body_size=0, use_gzip=False)
_LONGEST_MILLISECONDS = 2**31 - 1
# libcurl knows the body's length and which encodings it can undo; a header copied from a browser does not.
_OURS = frozenset({"content-length", "accept-encoding", "cookie", "proxy-authorization"})
_OF_THE_BODY = frozenset({"content-type", "content-encoding", "content-language", "content-location"})


class Request(NamedTuple):
    """All but the URL. A handle that last served an equal one needs no setting up."""

    fetch: Fetch
    validators: Validators | None = None
    hop: Hop | None = None
    proxy: str = ""
    cookies: Pairs = ()
    public_only: bool = False
    keeps_gzip: bool = False


def filled(fetch: Fetch, defaults: Fetch) -> Fetch:
    """With every gap filled. Whoever sets a `timeout` may expect a long silence, and gets no idle limit."""
    given = fetch.over(defaults)
    return given.over(Fetch(idle_timeout=_IDLE_SECONDS) if given.timeout is None else Fetch()).over(_DEFAULTS)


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
    if fetch.idle_timeout:
        curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
        curl.setopt(pycurl.LOW_SPEED_TIME, min(math.ceil(fetch.idle_timeout), 2**15))
    if fetch.bind:
        curl.setopt(pycurl.INTERFACE, fetch.bind.encode())
    _configure_proxy(curl, request)
    _configure_tls(curl, fetch)
    curl.setopt(pycurl.USERAGENT, (fetch.user_agent or "").encode())
    curl.setopt(pycurl.ACCEPT_ENCODING, b"" if fetch.use_gzip else b"identity")
    curl.setopt(pycurl.HTTP_CONTENT_DECODING, not request.keeps_gzip)
    curl.setopt(pycurl.HTTPHEADER, _header_lines(request))
    curl.setopt(pycurl.COOKIEFILE, b"")  # turns the cookie engine on
    if request.cookies:
        curl.setopt(pycurl.COOKIE, "; ".join(f"{name}={value}" for name, value in request.cookies).encode())
    method = method_of(fetch, hop)
    body = None if hop is not None and hop.as_get else fetch.data
    if method == "HEAD":
        curl.setopt(pycurl.NOBODY, True)
    elif method != "GET" or body is not None:
        if body is not None or method in ("POST", "PUT", "PATCH"):
            curl.setopt(pycurl.POSTFIELDS, body or b"")
        curl.setopt(pycurl.CUSTOMREQUEST, method)


def _configure_proxy(curl: pycurl.Curl, request: Request) -> None:
    # Set even when empty, or libcurl would take them from the environment.
    curl.setopt(pycurl.PROXY, request.proxy.encode())
    curl.setopt(pycurl.NOPROXY, b"")
    for name, value in request.fetch.headers:
        if name.lower() == "proxy-authorization":  # for the proxy alone, and never through a tunnel
            curl.setopt(pycurl.PROXYHEADER, [f"{name}: {value}".encode()])


def _configure_tls(curl: pycurl.Curl, fetch: Fetch) -> None:
    for authorities, peer, host in (
        (pycurl.CAINFO, pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST),
        (pycurl.PROXY_CAINFO, pycurl.PROXY_SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYHOST),
    ):
        curl.setopt(authorities, os.fsencode(fetch.ca_certs or _certificates()))
        curl.setopt(peer, bool(fetch.validate_cert))
        curl.setopt(host, 2 if fetch.validate_cert else 0)
    for option, path in ((pycurl.SSLCERT, fetch.client_cert), (pycurl.SSLKEY, fetch.client_key)):
        if path:
            curl.setopt(option, os.fsencode(path))
    curl.setopt(pycurl.KEYPASSWD, b"")  # or OpenSSL would ask for an encrypted key's at the terminal


def _header_lines(request: Request) -> list[bytes]:
    fetch, validators, hop, *_ = request
    left_out = _OURS | _OF_THE_BODY if hop is not None and hop.as_get else _OURS
    if hop is not None and hop.withholds_credentials:
        fetch = public_part(fetch)
    if validators and validators.landed != (hop and hop.url):
        validators = None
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
