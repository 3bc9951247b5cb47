"""A renderer on queues of its own, for the other rendering tests."""

import asyncio

from pyspider_like.document.response import Response
from pyspider_like.http.guard import Guard
from pyspider_like.http.options import make_fetch
from pyspider_like.model.outcome import FetchReport
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.queues import codec
from pyspider_like.queues.memory import MemoryBroker, MemoryQueues
from pyspider_like.queues.protocol import Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.renderer.chromium import find_browser
from pyspider_like.renderer.renderer import Renderer
from pyspider_like.renderer.settings import BrowserSettings
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import start_thread
from tests.conftest import require


class Rig:
    """127.0.0.2 counts as public."""

    report: FetchReport  # the latest

    def __init__(self, recycle_pages=1000, recycle_megabytes=10_000):
        require(find_browser(), "chromium")
        queues = MemoryQueues(Limits())
        settings = BrowserSettings(None, 2, recycle_pages, recycle_megabytes)
        renderer = Renderer(settings, Fetch(), Guard(["127.0.0.2/32"]))
        worker_info = renderer.worker_info()
        self._stop = Stop()
        self._broker = MemoryBroker(queues, WorkerInfo.new(Role.CLIENT))
        self._ended = start_thread(
            "renderer",
            lambda: loop.run(renderer.run(MemoryBroker(queues, worker_info), worker_info, self._stop)),
        )

    def render(self, url, jar=(), hop=None, **options):
        """The page, or the hop that went back to the scheduler."""
        url += "/" if url.count("/") == 2 and not url.startswith("data:") else ""
        fetch = make_fetch({"fetch_type": "js", "timeout": 40, **options})
        return asyncio.run(self._exchange(Task("p", url, url, Options(fetch=fetch), jar=jar, hop=hop)))

    def response(self, url, **options):
        page = self.render(url, **options)
        assert page.error is None
        return Response(page)

    async def _exchange(self, task):
        await self._broker.send([Put(Queue.RENDER, codec.encode([task]))])
        self.report = await self._take(Queue.STATUS, codec.REPORTS)
        return self.report.hop or self.report.failure or await self._take(Queue.PROCESS, codec.PAGES)

    async def _take(self, queue, decoder):
        (delivery,) = await self._broker.get([queue], 1, 60)
        await self._broker.send([], [delivery.receipt])
        return codec.decode(decoder, delivery.body)[0]

    def close(self):
        self._stop.set()
        self._ended.result(30)
