"""Tasks in, pages out."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Self

import pycurl
from msgspec import structs

from pyspider_like.http.data_urls import read_data_url
from pyspider_like.http.file_syncer import FileSyncer
from pyspider_like.http.guard import Guard
from pyspider_like.http.multi import Multi
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.pauses import Pauses
from pyspider_like.http.proxies import Proxies
from pyspider_like.http.transfer import Transfer
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.model.urls import origin_of

# Given the page, or the next hop of a redirect that the scheduler must judge: one to another origin, which
# has limits and a robots.txt of its own, or any if the task says so.
OnDone = Callable[[Task, Page | Hop], None]

_NO_DEFAULTS = Fetch()


class Transport:
    def __init__(
        self,
        connections: int,
        defaults: Fetch = _NO_DEFAULTS,
        guard: Guard | None = None,
        part_file_for: Callable[[Task], PartFile | None] = lambda _: None,
        unsent: Callable[[], int] = lambda: 0,
    ) -> None:
        """Call it on the loop that it is to run on. A task that gets no part file has its body kept in memory.

        `unsent` gives the bytes of the pages that the caller still holds. Call `wake` when they go down.
        """
        self._part_file_for = part_file_for
        self._file_syncer = FileSyncer()
        self._connections = connections
        self._defaults = defaults
        self._guard = guard or Guard()
        self._proxies = Proxies()
        self._multi = Multi(connections * 2, self._ended)
        self._pauses = Pauses(self._multi, unsent, self._resend)
        self._idle: list[Transfer] = []
        self._busy: dict[pycurl.Curl, tuple[Transfer, OnDone]] = {}
        self._backlog: deque[tuple[Task, OnDone]] = deque()

    @property
    def backlog(self) -> int:
        """Tasks that wait for a connection."""
        return len(self._backlog)

    @property
    def unfinished(self) -> int:
        return len(self._busy) + len(self._backlog) + self._file_syncer.unfinished

    def wake(self) -> None:
        self._pauses.wake()

    def start(self, task: Task, on_done: OnDone) -> None:
        if task.url.startswith("data:"):
            on_done(task, read_data_url(task))
        elif len(self._busy) >= self._connections:
            self._backlog.append((task, on_done))
        else:
            transfer = (
                self._idle.pop() if self._idle else Transfer(self._defaults, self._guard, self._pauses.admit)
            )
            transfer.take(task, self._part_file_for(task))
            if transfer.fetch.proxy:
                transfer.proxy = self._proxies.choose(transfer.fetch.proxy, (), time.monotonic()) or ""
            self._send(transfer, on_done)

    def follow(self, task: Task, on_page: Callable[[Page], None]) -> None:
        """Like `start`, but go wherever the redirects lead."""

        def on_done(latest: Task, answer: Page | Hop) -> None:
            if isinstance(answer, Hop):
                self.start(structs.replace(latest, hop=answer), on_done)
            else:
                on_page(answer)

        self.start(task, on_done)

    async def step(self, task: Task) -> Page | Hop:
        """Like `start`, but wait for it."""
        answer: asyncio.Future[Page | Hop] = asyncio.get_running_loop().create_future()
        self.start(task, lambda _, came: None if answer.done() else answer.set_result(came))
        return await answer

    async def fetch(self, task: Task) -> Page:
        pages: asyncio.Queue[Page] = asyncio.Queue()
        self.follow(task, pages.put_nowait)
        return await pages.get()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pauses.close()
        for curl in (*(transfer.curl for transfer in self._idle), *self._busy):
            curl.close()
        self._multi.close()
        self._file_syncer.close()
        for transfer, _on_done in self._busy.values():
            if transfer.part_file is not None:
                transfer.part_file.leave()

    def _send(self, transfer: Transfer, on_done: OnDone) -> None:
        if (refusal := transfer.prepare()) is not None:
            self._finish(transfer, on_done, refusal)
        else:
            self._busy[transfer.curl] = transfer, on_done
            self._multi.add(transfer.curl)

    def _resend(self, transfer: Transfer) -> None:
        if (refusal := transfer.prepare()) is None:
            self._multi.add(transfer.curl)
        else:
            self._pauses.ended(transfer, 0)
            self._finish(*self._busy.pop(transfer.curl), refusal)

    def _ended(self, curl: pycurl.Curl, number: int, message: str) -> None:
        transfer, on_done = self._busy[curl]
        answer = transfer.conclude(number, message)
        if self._pauses.ended(transfer, number):
            return
        del self._busy[curl]
        if transfer.proxy and self._changes_proxy(transfer, answer):
            self._send(transfer, on_done)
        elif (
            isinstance(answer, Hop)
            and not transfer.task.redirects_return
            and origin_of(answer.url) == origin_of(transfer.url)
        ):
            transfer.hop = answer
            self._send(transfer, on_done)
        else:
            self._finish(transfer, on_done, answer)
        while self._backlog and len(self._busy) < self._connections:
            self.start(*self._backlog.popleft())

    def _changes_proxy(self, transfer: Transfer, answer: Page | Hop) -> bool:
        """A proxy's failure says nothing of the page, so another member of the pool tries at once."""
        if not (isinstance(answer, Page) and answer.reason is Reason.PROXY_ERROR):
            self._proxies.worked(transfer.proxy)
            return False
        now = time.monotonic()
        self._proxies.failed(transfer.proxy, now, transfer.fetch.proxy_rest)
        transfer.failed_proxies.append(transfer.proxy)
        transfer.proxy = self._proxies.choose(transfer.fetch.proxy or (), transfer.failed_proxies, now) or ""
        return bool(transfer.proxy)

    def _finish(self, transfer: Transfer, on_done: OnDone, answer: Page | Hop) -> None:
        self._idle.append(transfer)
        if (part_file := transfer.part_file) is not None:
            if part_file.path and transfer.is_saving and isinstance(answer, Page) and answer.reason is None:
                self._file_syncer.finish(part_file, answer, on_done)
                return
            if isinstance(answer, Page) and answer.reason is Reason.BODY_TOO_LARGE:
                part_file.discard()  # no later attempt would complete it
            part_file.leave()
        on_done(transfer.task, answer)
