"""Fetching a task at once, for a caller who waits: no queue, no rate and no robots.txt."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pyspider_like.http.guard import Guard
from pyspider_like.http.transport import Prepare, Transport, unchanged
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Task
from pyspider_like.renderer.renderer import Renderer
from pyspider_like.renderer.settings import BrowserSettings


class DirectFetcher:
    """Fetches or renders for the debugger, the console and XML-RPC."""

    def __init__(self, transport: Transport, renderer: Renderer) -> None:
        self.unfinished = 0
        self._transport = transport
        self._renderer = renderer

    async def fetch(self, task: Task, prepare: Prepare = unchanged) -> Page:
        self.unfinished += 1
        try:
            fetcher = self._renderer if prepare(task).needs_browser else self._transport
            return await fetcher.fetch(task, prepare)
        finally:
            self.unfinished -= 1


@asynccontextmanager
async def direct_fetcher(
    connections: int, defaults: Fetch, guard: Guard, browser: BrowserSettings
) -> AsyncIterator[DirectFetcher]:
    renderer = Renderer(browser, defaults, guard)
    with Transport(connections, defaults, guard) as transport:
        async with renderer.opened():
            yield DirectFetcher(transport, renderer)
