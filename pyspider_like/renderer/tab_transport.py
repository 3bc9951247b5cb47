"""One tab's way to the network."""

from contextlib import ExitStack

from pyspider_like.http.guard import Guard
from pyspider_like.http.transport import Transport
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Hop, Task

REQUESTS_AT_ONCE = 6


class TabTransport:
    """Each tab has a transport to itself, so that what a page leaves open can be cut off with it."""

    def __init__(self, defaults: Fetch, guard: Guard) -> None:
        self._defaults = defaults
        self._guard = guard
        self._transport: Transport | None = None
        self._stack = ExitStack()

    async def ask(self, task: Task) -> Page | Hop:
        if self._transport is None:
            transport = Transport(REQUESTS_AT_ONCE, self._defaults, self._guard)
            self._transport = self._stack.enter_context(transport)
        return await self._transport.step(task)

    def hang_up(self) -> None:
        """After a page. If it left no request open, its connections serve the next."""
        if self._transport is not None and self._transport.unfinished:
            self.close()

    def close(self) -> None:
        self._stack.close()
        self._transport = None
