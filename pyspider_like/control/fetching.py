"""Fetching a task at once, for a caller who waits: no queue, no rate and no robots.txt."""

from pyspider_like.http.transport import Prepare, Transport, unchanged
from pyspider_like.model.page import Page
from pyspider_like.model.task import Task
from pyspider_like.renderer.renderer import Renderer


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
