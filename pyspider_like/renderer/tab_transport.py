"""One tab's connections."""

import asyncio

from pyspider_like.http.guard import Guard
from pyspider_like.http.transport import Prepare, Transport
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Hop, Task

REQUESTS_AT_ONCE = 6


class TabTransport:
    """Each tab has a transport to itself, so that what a page leaves open can be cut off with it."""

    def __init__(self, defaults: Fetch, guard: Guard) -> None:
        self._defaults = defaults
        self._guard = guard
        self._transport: Transport | None = None

    async def fetch(self, task: Task, prepare: Prepare | None = None) -> Page | Hop:
        """As `Transport.start`. The browser needs every cookie that is set, in a session or not."""
        if self._transport is None:
            self._transport = Transport(REQUESTS_AT_ONCE, self._defaults, self._guard, reports_cookies=True)
        answers: asyncio.Queue[Page | Hop] = asyncio.Queue()
        self._transport.start(task, lambda _, answer: answers.put_nowait(answer), prepare)
        return await answers.get()

    def drop_unfinished(self) -> None:
        """After a page. If it left no request open, its connections serve the next."""
        if self._transport is not None and self._transport.unfinished:
            self.close()

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()
        self._transport = None
