"""Fetching a task at once, for a caller who waits: no queue, no rate and no robots.txt."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec import structs

from pyspider_like.http.guard import Guard
from pyspider_like.http.transport import Transport
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.renderer.renderer import Renderer
from pyspider_like.renderer.settings import BrowserSettings


class DirectFetcher:
    def __init__(self, transport: Transport, renderer: Renderer) -> None:
        self.unfinished = 0
        self._transport = transport
        self._renderer = renderer

    async def fetch(self, task: Task, prepare: Callable[[Task], Task] = lambda task: task) -> Page:
        """`prepare` completes the task for each origin that it is led to."""
        self.unfinished += 1
        try:
            while True:
                request = prepare(task)
                answer = await (self._renderer.fetch if request.needs_browser else self._transport.step)(
                    request
                )
                if not isinstance(answer, Hop):
                    return answer
                task = structs.replace(task, hop=answer)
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
