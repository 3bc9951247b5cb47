"""One libcurl handle, and the request that it is making."""

import socket
import time
from collections.abc import Callable
from typing import Any

import pycurl
from msgspec import structs

from pyspider_like.http.budget import FREE_BYTES
from pyspider_like.http.cookies import script_cookies
from pyspider_like.http.failures import failure_reason, proxy_wants_credentials
from pyspider_like.http.guard import Guard
from pyspider_like.http.part_file import PartFile, unsaved
from pyspider_like.http.redirects import REDIRECTS, next_hop
from pyspider_like.http.request import FILE_DEFAULTS, Request, configure, filled, method_of
from pyspider_like.model import cookies
from pyspider_like.model.cookies import Jar
from pyspider_like.model.headers import find_header
from pyspider_like.model.page import NO_RESPONSE, Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.model.urls import mask_password

_LARGEST_REFUSAL = 2**20
_GZIP_FILES = (".gz", ".tgz", ".svgz")
_BODY_ERRORS = (pycurl.E_PARTIAL_FILE, pycurl.E_BAD_CONTENT_ENCODING, pycurl.E_WRITE_ERROR)


class Transfer:
    task: Task

    def __init__(self, defaults: Fetch, guard: Guard, admit: Callable[["Transfer", int], int | None]) -> None:
        """`admit` is asked for room for each chunk of a large body, and may give an answer for libcurl."""
        self.curl = pycurl.Curl()
        self.sent_at = 0.0
        self.repeats = 0
        self._admit = admit
        self.hop: Hop | None = None
        self.fetch = filled(Fetch(), defaults)
        self.proxy = ""
        self.failed_proxies: list[str] = []
        self._defaults = defaults
        self._guard = guard
        self._given = Fetch(), False
        self._is_file = False
        self.part_file: PartFile | None = None
        self.is_saving: bool | None = None  # None until the answer's head has been judged
        self._part_file_error: BaseException | None = None
        self._request: Request | None = None
        self._started = 0.0
        self._head: list[bytes] = []
        self._body: list[bytes] = []
        self._room = 0
        self._budgeted_below = 0  # of the room
        self._jar: Jar = ()
        self._refused: str | None = None

    @property
    def url(self) -> str:
        return (self.hop or self.task).url

    @property
    def is_repeatable(self) -> bool:
        return self.part_file is None and method_of(self.fetch, self.hop) == "GET"

    @property
    def unpacks_while_paused(self) -> bool:
        """libcurl stops its gzip decoder at a pause. The others go on, into a buffer of up to 64 MiB."""
        encoding = find_header(self._last_head(), "content-encoding") or "identity"
        return encoding.lower() not in ("identity", "gzip", "deflate")

    def lift_timeout(self) -> None:
        """For this request only."""
        self.curl.setopt(pycurl.TIMEOUT_MS, 0)
        self._request = None

    def take(self, task: Task, part_file: PartFile | None = None) -> None:
        self.part_file = part_file
        self.task, self.hop, self._started = task, task.hop, time.monotonic()
        self.proxy = ""
        self.failed_proxies.clear()
        self.repeats = 0
        fetch, is_file = given = task.options.fetch, bool(part_file and part_file.path)
        self._is_file = is_file
        if given != self._given:
            self._given = given
            self.fetch = filled(fetch.over(FILE_DEFAULTS) if is_file else fetch, self._defaults)

    def prepare(self) -> Page | None:
        """Make the handle ready to send. Returns a failure if the request must not or cannot be made."""
        task, hop, fetch = self.task, self.hop, self.fetch
        public_only = not fetch.allow_private and (
            task.options.public_only or (hop is not None and hop.public_only)
        )
        if public_only and self.proxy and self._guard.names_private(self.url):
            return self._private("its host")
        jar = cookies.changed(task.jar, hop.jar if hop else (), time.time()) if task.jar or hop else ()
        self._jar = jar
        given = tuple(script_cookies(fetch, hop, jar).items())
        request = Request(fetch, task.validators, hop, self.proxy, given, public_only and not self.proxy)
        self.is_saving = self._part_file_error = None
        if self.part_file is not None and self.part_file.path:
            request = self._for_file(request, self.part_file)
        try:
            if request != self._request:
                self._set_up(request)
            self.curl.setopt(pycurl.URL, self.url)
            if self._is_file:
                self.curl.setopt(pycurl.NOPROGRESS, False)
                self.curl.setopt(pycurl.XFERINFOFUNCTION, self._note_progress)
            for line in jar:
                self.curl.setopt(pycurl.COOKIELIST, line.encode("latin-1"))
        except (pycurl.error, ValueError) as error:
            self._request = None
            return self.failed(Reason.INVALID_URL, f"the request cannot be made: {error}")
        self._room, self._refused = fetch.max_body_size or 2**63, None
        self._budgeted_below = 0 if self._is_file else self._room - FREE_BYTES
        self.sent_at = time.monotonic()
        return None

    def _for_file(self, request: Request, part_file: PartFile) -> Request:
        fetch = request.fetch
        has_range = any(name.lower() == "range" for name, _ in fetch.headers)
        is_plain = method_of(fetch, self.hop) == "GET" and not has_range
        if is_plain and (resuming := part_file.resuming_headers(self.task.url)):
            fetch = structs.replace(fetch, headers=fetch.headers + resuming)
        # Some servers call such a file's own compression its Content-Encoding.
        return request._replace(fetch=fetch, keeps_gzip=str(part_file.path).endswith(_GZIP_FILES))

    def _set_up(self, request: Request) -> None:
        self._request = request
        curl = self.curl
        curl.reset()
        configure(curl, request)
        curl.setopt(pycurl.COOKIELIST, "ALL")
        curl.setopt(pycurl.WRITEFUNCTION, self._write)
        curl.setopt(pycurl.HEADERFUNCTION, self._head.append)
        if request.public_only:
            curl.setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
            curl.setopt(pycurl.PREREQFUNCTION, self._check_peer)

    def _open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        """Sees the address after the name is looked up, so a name that changes its answer gains nothing."""
        family, kind, protocol, (ip, *_) = address
        if self._guard.is_private(ip):
            self._refused = ip
            return pycurl.SOCKET_BAD
        return socket.socket(family, kind, protocol)

    def _check_peer(self, ip: str, *_: object) -> int:
        """A trusted task may have opened the connection that this one is about to use."""
        self._refused = ip if self._guard.is_private(ip) else None
        return pycurl.PREREQFUNC_OK if self._refused is None else pycurl.PREREQFUNC_ABORT

    def _write(self, chunk: bytes) -> int | None:
        """Sees the body after decoding, so a small compressed stream cannot outgrow the limit."""
        room = self._room - len(chunk)
        if 0 <= room < self._budgeted_below and (answer := self._admit(self, len(chunk))) is not None:
            return answer  # after a pause, libcurl brings the same chunk again
        self._room = room
        if room < 0:
            return 0  # libcurl gives up
        if self.part_file is not None:
            return self._part_file(self.part_file, chunk)
        self._body.append(chunk)
        return None

    def _note_progress(self, _expected: int, received: int, *_: int) -> None:
        if self.part_file is not None:
            self.part_file.received = received

    def _part_file(self, part_file: PartFile, chunk: bytes) -> int | None:
        try:
            if self.is_saving is None:
                head = self._last_head()
                part_file.has_own_limit = (
                    self.task.options.fetch.over(self._defaults).max_body_size is not None
                )
                is_file = method_of(self.fetch, self.hop) != "HEAD"
                self.is_saving = is_file and part_file.begin(int(head.split(None, 2)[1]), head)
            if self.is_saving:
                part_file.write(chunk)
        except BaseException as error:  # pycurl would only print it
            self._part_file_error = error
            return 0
        if not (part_file.path and (self.is_saving or sum(map(len, self._body)) > _LARGEST_REFUSAL)):
            self._body.append(chunk)
        return None

    def conclude(self, number: int, message: str) -> Page | Hop:
        """What the request came to, given libcurl's error number. Leaves the handle clean for the next."""
        try:
            jar: Jar = ()
            if lines := self.curl.getinfo_raw(pycurl.INFO_COOKIELIST):
                self.curl.setopt(pycurl.COOKIELIST, "ALL")
                jar = tuple(line.decode("latin-1") for line in lines)
            if self.part_file is not None and self.is_saving is None and not number:
                self._part_file(self.part_file, b"")
            if self.part_file is not None and self._part_file_error is not None:
                return unsaved(self.failed(Reason.FILE_ERROR, ""), self.part_file, self._part_file_error)
            if number and not self._has_enough(number):
                return self._failure(number, message)
            return self._answer(jar)
        except Exception as error:
            # Whatever a server sends, its task must end.
            return self.failed(Reason.NETWORK_ERROR, f"the answer cannot be read: {error!r}")
        finally:
            self._head.clear()
            self._body.clear()

    def _has_enough(self, number: int) -> bool:
        """Whether what arrived before libcurl gave up is all that is needed."""
        if number not in _BODY_ERRORS:
            return False
        head = self._last_head()
        if self.curl.getinfo(pycurl.RESPONSE_CODE) in REDIRECTS and self.fetch.allow_redirects:
            return bool(find_header(head, "location"))  # a browser never reads a redirect's body
        if self._room < 0:
            return self.task.allow_truncated
        # We refused no write, so this is libcurl finding bytes after the end of a whole gzip stream.
        return number == pycurl.E_WRITE_ERROR and find_header(head, "content-encoding") == "gzip"

    def _last_head(self) -> bytes:
        head = b"".join(self._head)
        return head[head.rfind(b"\nHTTP/") + 1 :]  # after a proxy's answer, or 103 Early Hints

    def _answer(self, jar: Jar) -> Page | Hop:
        task, hop, fetch = self.task, self.hop, self.fetch
        status_code = self.curl.getinfo(pycurl.RESPONSE_CODE)
        if self.proxy and proxy_wants_credentials(self.curl, self.proxy):
            return self.failed(Reason.PROXY_ERROR, "the proxy refused its user name and password (HTTP 407)")
        head = self._last_head()
        if self.proxy:
            is_public = not self._guard.names_private(self.url)
        else:
            is_public = not self._guard.is_private(self.curl.getinfo(pycurl.PRIMARY_IP))
        public_only = is_public or (hop is not None and hop.public_only)
        changes = cookies.changes(self._jar, jar)
        if hop is not None:
            # At time 0 a deletion has not expired, and is kept.
            changes = cookies.changed(hop.jar, changes, now=0)
        if status_code in REDIRECTS and fetch.allow_redirects and (location := find_header(head, "location")):
            onward = next_hop(fetch, hop or Hop(task.url), status_code, location, changes, public_only)
            if onward is Reason.TOO_MANY_REDIRECTS:
                return self.failed(Reason.TOO_MANY_REDIRECTS, f"more than {fetch.max_redirects} redirects")
            if isinstance(onward, Reason):
                return self.failed(onward, f"a redirect to {location[:200]!r}, which cannot be fetched")
            return onward
        seen = (
            script_cookies(fetch, hop, jar) | cookies.names_and_values(jar)
            if jar or fetch.headers or fetch.cookies
            else {}
        )
        return Page(
            task,
            self.url,
            status_code,
            head,
            b"".join(self._body),
            time.monotonic() - self._started,
            tuple(seen.items()),
            cookie_changes=changes if fetch.session else (),
            links_public_only=public_only,
        )

    def _failure(self, number: int, message: str) -> Page:
        if self._refused is not None:
            return self._private(self._refused)
        if self._room < 0:
            limit = self.fetch.max_body_size
            return self.failed(Reason.BODY_TOO_LARGE, f"the body is over max_body_size ({limit:,} bytes)")
        if number in (pycurl.E_BAD_CONTENT_ENCODING, pycurl.E_WRITE_ERROR):
            encoding = find_header(self._last_head(), "content-encoding")
            error = f"the body cannot be read as its Content-Encoding, {encoding!r:.60}"
            return self.failed(Reason.BAD_ENCODING, f"{error} ({message})" if message else error)
        reason = failure_reason(self.curl, number, message, bool(self.proxy))
        if "@" in self.proxy and "proxy syntax" in message.lower():
            # libcurl quotes it with its password, and may cut it off before the `@` that masking looks for.
            message = f"the proxy's address, {self.proxy.rpartition('@')[2]}, is not valid"
        return self.failed(reason, mask_password(message) or f"libcurl error {number}")

    def _private(self, address: str) -> Page:
        error = f"a public page led here, and {address} is private; allow_private=True permits that"
        return self.failed(Reason.PRIVATE_ADDRESS, error)

    def failed(self, reason: Reason, error: str) -> Page:
        elapsed = time.monotonic() - self._started
        # An errback sees this page, whose address a stranger may have chosen.
        links_public_only = self.hop is not None and self.hop.public_only
        return Page(
            self.task,
            self.url,
            NO_RESPONSE,
            elapsed=elapsed,
            reason=reason,
            error=error,
            links_public_only=links_public_only,
        )
