"""The HTTP transport: tasks in, pages out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Self

import pycurl
from msgspec import structs

from pyspider_like.fetcher.cookies import jar_cookies, script_cookies
from pyspider_like.fetcher.data_urls import read_data_url
from pyspider_like.fetcher.failures import failure_reason
from pyspider_like.fetcher.multi import Multi
from pyspider_like.fetcher.redirects import REDIRECTS, next_hop
from pyspider_like.fetcher.request import DEFAULTS, Request, configure
from pyspider_like.model.headers import find_header
from pyspider_like.model.page import NO_RESPONSE, Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.model.urls import host_of

# Given the page, or the next hop when a redirect leaves the host: that one has limits of its own.
OnDone = Callable[[Task, Page | Hop], None]


class _Slot:
    """A libcurl handle, and the transfer that it is making."""

    task: Task
    on_done: OnDone

    def __init__(self) -> None:
        self.curl = pycurl.Curl()
        self.request: Request | None = None
        self.fetch = DEFAULTS
        self.hop: Hop | None = None
        self.started = 0.0
        self.head: list[bytes] = []
        self.body: list[bytes] = []
        self.room = 0

    def write(self, chunk: bytes) -> int | None:
        """Sees the body after decoding, so a small compressed stream cannot outgrow the limit."""
        self.room -= len(chunk)
        if self.room < 0:
            return 0  # libcurl gives up
        self.body.append(chunk)
        return None


class Transport:
    def __init__(self, connections: int, defaults: Fetch = DEFAULTS) -> None:
        """Call it on the loop that it is to run on."""
        self._connections = connections
        self._defaults = defaults.over(DEFAULTS)
        self._multi = Multi(connections * 2, self._transfer_ended)
        self._idle: list[_Slot] = []
        self._busy: dict[pycurl.Curl, _Slot] = {}
        self._backlog: deque[tuple[Task, OnDone]] = deque()

    @property
    def backlog(self) -> int:
        """Tasks that wait for a connection."""
        return len(self._backlog)

    @property
    def unfinished(self) -> int:
        return len(self._busy) + len(self._backlog)

    def start(self, task: Task, on_done: OnDone) -> None:
        if task.url.startswith("data:"):
            on_done(task, read_data_url(task))
        elif len(self._busy) >= self._connections:
            self._backlog.append((task, on_done))
        else:
            slot = self._idle.pop() if self._idle else _Slot()
            slot.task, slot.on_done, slot.started = task, on_done, time.monotonic()
            self._send(slot, task.hop)

    async def fetch(self, task: Task) -> Page:
        """One page, following its redirects to any host."""
        while True:
            ended: asyncio.Queue[Page | Hop] = asyncio.Queue()
            self.start(task, partial(_deliver, ended))
            answer = await ended.get()
            if isinstance(answer, Page):
                return answer
            task = structs.replace(task, hop=answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for slot in (*self._idle, *self._busy.values()):
            slot.curl.close()
        self._multi.close()

    def _send(self, slot: _Slot, hop: Hop | None) -> None:
        task, curl = slot.task, slot.curl
        request = Request(task.options.fetch, task.validators, hop)
        try:
            if request != slot.request:
                self._set_up(slot, request)
            curl.setopt(pycurl.URL, hop.url if hop else task.url)
        except (pycurl.error, ValueError) as error:
            slot.request = None
            self._finish(slot, failed_page(task, Reason.INVALID_URL, f"the request cannot be made: {error}"))
            return
        for line in hop.jar if hop else ():
            curl.setopt(pycurl.COOKIELIST, line.encode("latin-1"))
        slot.hop, slot.room = hop, slot.fetch.max_body_size or 2**63
        self._busy[curl] = slot
        self._multi.add(curl)

    def _set_up(self, slot: _Slot, request: Request) -> None:
        slot.request = request
        slot.fetch = request.fetch.over(self._defaults)
        slot.curl.reset()
        configure(slot.curl, request._replace(fetch=slot.fetch))
        slot.curl.setopt(pycurl.WRITEFUNCTION, slot.write)
        slot.curl.setopt(pycurl.HEADERFUNCTION, slot.head.append)

    def _transfer_ended(self, curl: pycurl.Curl, number: int, message: str) -> None:
        slot = self._busy.pop(curl)
        jar: tuple[str, ...] = ()
        if lines := curl.getinfo_raw(pycurl.INFO_COOKIELIST):
            jar = tuple(line.decode("latin-1") for line in lines)
            curl.setopt(pycurl.COOKIELIST, "ALL")  # the handle's next task must not inherit them
        answer = _failure(slot, number, message) if number else _answer(slot, jar)
        slot.head.clear()
        slot.body.clear()
        if isinstance(answer, Hop) and host_of(answer.url) == host_of((slot.hop or slot.task).url):
            self._send(slot, answer)
        else:
            self._finish(slot, answer)
        while self._backlog and len(self._busy) < self._connections:
            task, on_done = self._backlog.popleft()
            self.start(task, on_done)

    def _finish(self, slot: _Slot, answer: Page | Hop) -> None:
        self._idle.append(slot)
        slot.on_done(slot.task, answer)


def _deliver(ended: asyncio.Queue[Page | Hop], _task: Task, answer: Page | Hop) -> None:
    ended.put_nowait(answer)


def _answer(slot: _Slot, jar: tuple[str, ...]) -> Page | Hop:
    task, fetch = slot.task, slot.fetch
    status_code = slot.curl.getinfo(pycurl.RESPONSE_CODE)
    head = b"".join(slot.head)
    if (last := head.rfind(b"\nHTTP/")) > 0:  # after a proxy's answer, or 103 Early Hints
        head = head[last + 1 :]
    if status_code in REDIRECTS and fetch.allow_redirects and (location := find_header(head, "location")):
        hop = next_hop(fetch, slot.hop or Hop(task.url), status_code, location, jar)
        if hop is Reason.TOO_MANY_REDIRECTS:
            return _failed(slot, Reason.TOO_MANY_REDIRECTS, f"more than {fetch.max_redirects} redirects")
        if isinstance(hop, Reason):
            return _failed(slot, hop, f"a redirect to {location[:200]!r}, which is not an http or https URL")
        return hop
    cookies: tuple[tuple[str, str], ...] = ()
    if jar or fetch.cookies or fetch.headers:
        cookies = tuple((script_cookies(fetch, slot.hop) | jar_cookies(jar)).items())
    url = (slot.hop or task).url
    return Page(task, url, status_code, head, b"".join(slot.body), time.monotonic() - slot.started, cookies)


def _failure(slot: _Slot, number: int, message: str) -> Page:
    if slot.room < 0:
        return _failed(
            slot,
            Reason.BODY_TOO_LARGE,
            f"the body is over max_body_size ({slot.fetch.max_body_size:,} bytes)",
        )
    reason = failure_reason(number, bool(slot.curl.getinfo(pycurl.REQUEST_SIZE)), bool(slot.fetch.proxy))
    return _failed(slot, reason, message or f"libcurl error {number}")


def _failed(slot: _Slot, reason: Reason, error: str) -> Page:
    elapsed = time.monotonic() - slot.started
    return Page(
        slot.task, (slot.hop or slot.task).url, NO_RESPONSE, elapsed=elapsed, reason=reason, error=error
    )
