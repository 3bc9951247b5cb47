"""One libcurl handle, and the request that it is making."""

import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pycurl

from pyspider_like.http.budget import FREE_BYTES
from pyspider_like.http.client import HttpRequest, HttpResponse, RequestSettings, proxy_sees_request
from pyspider_like.http.curl.configure import configure, header_lines
from pyspider_like.http.curl.failures import failure_reason
from pyspider_like.http.decompression import DecompressionError, Decompressor, decompressor_for
from pyspider_like.model.headers import find_headers
from pyspider_like.model.open_files import SHORTAGE_ERRNOS
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import origin_of, up_to_path

_UNUSED_ADDRESS = "127.0.0.1:1"


class Transfer:
    """A reusable handle. It is configured again only when a request's settings differ from the last one's."""

    request: HttpRequest

    def __init__(self, curl: pycurl.Curl, admit: Callable[["Transfer", int], int | None]) -> None:
        """`admit` is asked before each chunk of a large body. Unless it returns None, libcurl gets its value."""
        self.curl = curl
        self.sent_at = 0.0
        self.repeats = 0
        self._admit = admit
        self._settings: RequestSettings | None = None
        self._shared_headers: list[bytes] = []
        self._referer: str | None = None  # None until the handle has its headers
        self._cookie = b""
        self._header_lines: list[bytes] = []
        self._head = b""
        self._body: list[bytes] = []
        self._room = 0  # bytes left under max_body_size
        self._budgeted_below = 0  # the budget applies once `_room` is under this
        self._forbidden = ""
        self._lacks_files = False
        self._has_target = False
        self._has_body = False
        self._decompressor: Decompressor | None = None
        self._bad_encoding = ""
        self._fed = 0  # how much of a paused chunk the decompressor has had
        self._piece = b""  # its output for which the budget had no room

    @property
    def buffers_while_paused(self) -> bool:
        """libcurl goes on reading a paused HTTP/2 stream into a large buffer."""
        return not self._final_head().startswith(b"HTTP/1")

    def lift_timeout(self) -> None:
        """For this request only."""
        self.curl.setopt(pycurl.TIMEOUT_MS, 0)
        self._settings = None

    def load(self, request: HttpRequest) -> None:
        """Make the handle ready to send. Raises pycurl.error or ValueError if libcurl refuses a value."""
        self.request, curl, settings = request, self.curl, request.settings
        if settings is not self._settings and settings != self._settings:
            self._configure(settings)
        curl.setopt(pycurl.URL, url := request.url)
        # libcurl would respell escapes, and drop an empty query. pycurl cannot unset this option.
        if self._has_target or "%" in url or "?#" in url or url.endswith("?"):
            self._has_target = True
            curl.setopt(pycurl.REQUEST_TARGET, _target(url, settings.proxy))
        if request.referer != self._referer or request.cookie != self._cookie:
            self._set_headers(request.referer, request.cookie)
        self._room, self._forbidden = settings.max_body_size or 2**63, ""
        self._budgeted_below, self._lacks_files = self._room - FREE_BYTES, False
        if request.sink is not None and request.sink.path:
            curl.setopt(pycurl.NOPROGRESS, False)
            curl.setopt(pycurl.XFERINFOFUNCTION, self._note_progress)
            self._budgeted_below = 0
        self.sent_at = time.monotonic()

    def divert(self, connected: socket.socket) -> None:
        """After `load`, for this request only: write it to that socket, without TLS, just as it would be sent."""
        curl, url, proxy = self.curl, self.request.url, self.request.settings.proxy
        self._settings = None
        # No name is looked up, and these addresses are never connected to.
        credentials = proxy.split("://")[-1].rpartition("@")[0]
        unused_proxy = f"http://{credentials}{'@' * bool(credentials)}{_UNUSED_ADDRESS}"
        curl.setopt(pycurl.PROXY, unused_proxy if proxy_sees_request(url, proxy) else "")
        if not proxy_sees_request(url, proxy):
            curl.setopt(pycurl.CONNECT_TO, [f"::{_UNUSED_ADDRESS}"])
        curl.setopt(pycurl.URL, f"http://{url.partition('://')[2]}")
        curl.setopt(pycurl.OPENSOCKETFUNCTION, lambda *_: connected)
        curl.setopt(pycurl.SOCKOPTFUNCTION, lambda *_: pycurl.SOCKOPT_ALREADY_CONNECTED)
        curl.setopt(pycurl.PREREQFUNCTION, lambda *_: pycurl.PREREQFUNC_OK)
        curl.setopt(pycurl.FRESH_CONNECT, True)
        curl.setopt(pycurl.FORBID_REUSE, True)

    def _configure(self, settings: RequestSettings) -> None:
        self._settings, curl = settings, self.curl
        curl.reset()
        configure(curl, settings)
        self._shared_headers, self._referer, self._has_target = header_lines(settings), None, False
        curl.setopt(pycurl.WRITEFUNCTION, self._write)
        curl.setopt(pycurl.HEADERFUNCTION, self._header_lines.append)
        if (forbids := settings.forbids_address) is not None:
            curl.setopt(pycurl.OPENSOCKETFUNCTION, partial(self._open_socket, forbids))
            curl.setopt(pycurl.PREREQFUNCTION, partial(self._check_peer, forbids))

    def _set_headers(self, referer: str, cookie: bytes) -> None:
        """Not by libcurl's own option for Referer, which pycurl cannot unset."""
        self._referer, self._cookie, lines = referer, cookie, self._shared_headers.copy()
        if referer:
            lines.append(b"Referer: " + referer.encode())
        if cookie:
            lines.append(b"Cookie: " + cookie)
        self.curl.setopt(pycurl.HTTPHEADER, lines)

    def _open_socket(
        self, forbids: Callable[[str], bool], _purpose: int, address: Any
    ) -> socket.socket | int:
        """Sees the address after the name is resolved, so DNS rebinding gains nothing."""
        family, kind, protocol, (ip, *_) = address
        if not forbids(ip):
            try:
                return socket.socket(family, kind, protocol)
            except OSError as error:
                self._lacks_files = error.errno in SHORTAGE_ERRNOS
                return pycurl.SOCKET_BAD
        self._forbidden = ip
        return pycurl.SOCKET_BAD

    def _check_peer(self, forbids: Callable[[str], bool], ip: str, *_: object) -> int:
        """An unrestricted request may have opened the connection that this one is about to reuse."""
        self._forbidden = ip if forbids(ip) else ""
        return pycurl.PREREQFUNC_ABORT if self._forbidden else pycurl.PREREQFUNC_OK

    def _write(self, chunk: bytes) -> int | None:
        """0 aborts. After a pause, libcurl brings the same bytes again, perhaps with more."""
        try:
            if not self._has_body:
                self._has_body = True
                if self.request.settings.decompress:
                    self._decompressor = decompressor_for(self._final_head())
            return (
                self._keep(chunk) if self._decompressor is None else self._unpack(self._decompressor, chunk)
            )
        except DecompressionError as error:
            self._bad_encoding = str(error)
            return 0

    def _unpack(self, decompressor: Decompressor, chunk: bytes) -> int | None:
        decompressor.feed(chunk[self._fed :])
        self._fed = max(self._fed, len(chunk))
        while piece := self._piece or decompressor.read():
            if (answer := self._keep(piece)) is not None:
                self._piece = piece
                return answer
            self._piece = b""
        self._fed -= len(chunk)
        return 0 if decompressor.has_padding else None

    def _keep(self, chunk: bytes) -> int | None:
        """Sees the body after decoding, so a small compressed stream cannot outgrow the limit."""
        room = self._room - len(chunk)
        if 0 <= room < self._budgeted_below and (answer := self._admit(self, len(chunk))) is not None:
            return answer
        self._room, sink = room, self.request.sink
        if room < 0 or (sink is not None and not sink.receive(self._final_head(), chunk)):
            return 0
        if sink is None or not sink.path:
            self._body.append(chunk)
        return None

    def _note_progress(self, _expected: int, received: int, *_: int) -> None:
        if self.request.sink is not None:
            self.request.sink.received = received

    def _final_head(self) -> bytes:
        """Without a proxy's response or 103 Early Hints before it."""
        if self._header_lines:
            head = b"".join((self._head, *self._header_lines))
            self._head = head[head.rfind(b"\nHTTP/") + 1 :]
            self._header_lines.clear()
        return self._head

    def take_response(self, number: int, message: str) -> HttpResponse:
        """Given libcurl's error number and message. Leaves the handle clean for the next request."""
        curl, head, body = self.curl, self._final_head(), b"".join(self._body)
        self._head = b""
        self._body.clear()
        if self._decompressor is not None:
            number = self._end_unpacking(self._decompressor, number)
        reason, error = self._failure(number, message, head) if number else (None, "")
        self._has_body, self._bad_encoding = False, ""
        address = self._forbidden or curl.getinfo(pycurl.PRIMARY_IP)
        return HttpResponse(curl.getinfo(pycurl.RESPONSE_CODE), head, body, address, reason, error)

    def _end_unpacking(self, decompressor: Decompressor, number: int) -> int:
        """Returns the error number that now holds."""
        is_read = not number or (decompressor.has_padding and not self._piece)
        is_whole = decompressor.is_complete and not self._piece
        self._decompressor, self._fed, self._piece = None, 0, b""
        if is_read and not is_whole:
            self._bad_encoding = "it ends too soon"
            return pycurl.E_BAD_CONTENT_ENCODING
        return 0 if is_read else number

    def _failure(self, number: int, message: str, head: bytes) -> tuple[Reason | None, str]:
        if self._forbidden:
            return Reason.PRIVATE_ADDRESS, "the address is forbidden"
        if self._lacks_files and number == pycurl.E_COULDNT_CONNECT:
            return Reason.OPEN_FILES, message
        if self._room < 0:
            return Reason.BODY_TOO_LARGE, "the body is too large"
        if self._bad_encoding:
            encoding = find_headers(head, "content-encoding")
            error = f"the body cannot be read as its Content-Encoding, {encoding!r:.60}"
            return Reason.BAD_ENCODING, f"{error} ({self._bad_encoding})"
        proxy = self.request.settings.proxy
        reason = failure_reason(self.curl, number, message, bool(proxy))
        if "@" in proxy and "proxy syntax" in message.lower():
            # libcurl quotes it with its password, and may cut it off before the `@` that masking looks for.
            message = f"the proxy's address, {proxy.rpartition('@')[2]}, is not valid"
        if reason is Reason.BAD_HEADERS:
            message = f"the server answered, but its headers are malformed ({message})"
        return reason, message or f"libcurl error {number}"


def _target(url: str, proxy: str) -> str:
    """What the request line asks for."""
    address = url.partition("#")[0]
    path = address.removeprefix(up_to_path(address)) or "/"
    return origin_of(address) + path if proxy_sees_request(url, proxy) else path
