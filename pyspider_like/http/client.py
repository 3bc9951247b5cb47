"""The interface to an HTTP library: one request in, one response out.

A client follows no redirect, picks no proxy, keeps no cookies, adds no credentials and retries no failure.
`Transport` does all that for every client.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from pyspider_like.model.reasons import Reason


class RequestSettings(Struct, frozen=True, kw_only=True):
    """The part of a request that many share, so that a client can reuse its set-up. A limit of 0 is none."""

    method: str = "GET"
    # Final, but for Content-Length, Cookie, Referer and those that the next fields give.
    headers: tuple[tuple[str, bytes], ...] = ()
    user_agent: str = ""  # unless `headers` has one
    headers_left_out: tuple[str, ...] = ()  # of those that the client would add by itself
    compress: bool = True  # offer every Content-Encoding that the client can decode
    decompress: bool = True
    body: bytes | None = None
    proxy: str = ""  # empty: connect directly, whatever the environment says
    proxy_authorization: str | None = None
    bind: str | None = None
    # For a request that must not be repeated: libcurl sends one again if a kept connection closes with no answer.
    new_connection: bool = False
    impersonate: str = ""  # the browser whose handshake and headers to use
    validate_cert: bool = True
    ca_certs: str | None = None
    # Certificates in PEM that may link the server's to a root, but are not trusted as roots.
    intermediates: bytes = b""
    client_cert: str | None = None
    client_key: str | None = None
    connect_timeout: float = 0
    timeout: float = 0
    idle_timeout: float = 0
    max_body_size: int = 0  # after decoding
    # Must be asked about the very IP address that is used, on a reused connection too. A client that cannot
    # hook its sockets resolves the name itself and pins the address.
    forbids_address: Callable[[str], bool] | None = None


class BodySink(Protocol):
    """Receives a body as it arrives."""

    path: str | None  # if set, the client keeps no copy of the body
    received: int  # the client's running count of the body's bytes before decoding

    def receive(self, head: bytes, chunk: bytes) -> bool:
        """False aborts the request."""


class HttpRequest(Struct, frozen=True, gc=False):
    url: str  # its path and query are sent as they are spelled
    settings: RequestSettings
    # These differ from one request to the next, so setting them must be cheap. Empty: no such header.
    cookie: bytes = b""
    referer: str = ""  # empty if `settings.headers` has one
    sink: BodySink | None = None


def proxy_sees_request(url: str, proxy: str) -> bool:
    """Otherwise there is no proxy, or it only carries bytes: by SOCKS, or through a tunnel."""
    return bool(proxy) and not (url.startswith("https:") or proxy.lower().startswith("socks"))


class HttpResponse(Struct, frozen=True, gc=False):
    """A failure has a `reason` and an `error`, along with whatever had arrived."""

    status_code: int = 0
    head: bytes = b""  # the final status line and header lines
    body: bytes = b""
    address: str = ""  # the IP address that was connected to, or forbidden
    reason: Reason | None = None
    error: str = ""


class HttpClient(Protocol):
    def send(self, request: HttpRequest, on_response: Callable[[HttpResponse], None]) -> None:
        """Calls `on_response` once, from the event loop, and never before returning or after `close`."""

    def wake(self) -> None:
        """The caller holds fewer bytes now, so bodies that wait for memory may go on."""

    def close(self) -> None: ...


# Given the most requests at once, and a function for the bytes of the bodies that the caller still holds.
ClientFactory = Callable[[int, Callable[[], int]], HttpClient]
