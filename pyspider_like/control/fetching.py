"""Fetching a task at once, for a caller who waits: no queue, no rate and no robots.txt."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import structs

from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.renderer.renderer import Renderer
from pyspider_like.renderer.settings import BrowserSettings
from pyspider_like.transport.guard import Guard
from pyspider_like.transport.transport import Transport


class DirectFetcher:
    def __init__(self, transport: Transport, renderer: Renderer) -> None:
        self.unfinished = 0
        self._transport = transport
        self._renderer = renderer

    async def fetch(self, task: Task) -> Page:
        self.unfinished += 1
        try:
            if not task.needs_browser:
                return await self._transport.fetch(task)
            while isinstance(answer := await self._renderer.fetch(task), Hop):
                task = structs.replace(task, hop=answer)
            return answer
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
