"""The renderer component. It fetches a page as the fetcher does, and only then turns to a browser."""

from __future__ import annotations

import asyncio
import importlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from pyspider_like.http.blocks import block_of
from pyspider_like.http.client import ClientFactory
from pyspider_like.http.guard import Guard
from pyspider_like.http.health import health_of, retry_after
from pyspider_like.http.middleware import Middleware
from pyspider_like.http.request import with_defaults
from pyspider_like.http.routing import RoutingClient
from pyspider_like.http.transport import Prepare, Transport
from pyspider_like.model.errors import INSTALL_A_BROWSER
from pyspider_like.model.outcome import FetchReport, Health
from pyspider_like.model.page import Page, Rendering, failed_page, without_task
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Queue, Role, WorkerInfo
from pyspider_like.renderer.documents import is_web_page
from pyspider_like.renderer.errors import RenderError, first_line, shown_url
from pyspider_like.renderer.settings import REQUESTS_AT_ONCE, BrowserSettings
from pyspider_like.renderer.throttling import HostPauses, Throttle, ThrottledError
from pyspider_like.runtime import loop
from pyspider_like.runtime.handover import forward_fetch
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.worker import Batch, Worker

if TYPE_CHECKING:
    from pyspider_like.renderer.browsers import Browsers


log = logging.getLogger(__name__)


class Renderer(Worker[Task]):
    role = Role.RENDERER
    queue = Queue.RENDER
    decoder = codec.TASKS

    def __init__(self, browser: BrowserSettings, defaults: Fetch, guard: Guard) -> None:
        self.capacity = browser.tabs
        self._settings = browser
        self._defaults = defaults
        self._guard = guard
        self.middleware: Middleware | None = None
        self.replay: ClientFactory | None = None  # makes the client that answers in place of the network
        self.recorded_rendering: Callable[[Page], Rendering | None] = lambda _: None
        self._pauses = HostPauses()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._browsers: Browsers | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        # Each tab has a transport to itself, so that what a page leaves open can be cut off with it.
        self._free: asyncio.LifoQueue[Transport] = asyncio.LifoQueue()
        for _ in range(self.capacity):
            self._free.put_nowait(self._new_transport())
        try:
            yield
        finally:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)
            while not self._free.empty():
                self._free.get_nowait().close()
            if self._browsers is not None:
                await self._browsers.close()

    def _new_transport(self) -> Transport:
        """The browser needs every cookie that is set, in a session or not."""
        return Transport(
            REQUESTS_AT_ONCE,
            self._defaults,
            self._guard,
            reports_cookies=True,
            make_client=self.replay or RoutingClient,
            middleware=self.middleware,
        )

    async def run(self, broker: Broker, worker_info: WorkerInfo, stop: Stop) -> None:
        async with self.opened():
            await super().run(broker, worker_info, stop)

    async def fetch(self, task: Task, prepare: Prepare) -> Page:
        """As `Transport.fetch`, while the renderer is `opened`."""
        page, _ = await self._attempt(task, lambda _: None, prepare)
        assert isinstance(page, Page)
        return page

    async def handle(self, batches: list[Batch[Task]], outbox: Outbox) -> None:
        for batch in batches:
            job = asyncio.create_task(self._work(batch, outbox))
            self._jobs.add(job)
            job.add_done_callback(self._jobs.discard)
        await asyncio.sleep(0)  # each job takes its transport
        # A task that no tab is free for is left to another renderer.
        self._free.put_nowait(await self._free.get())
        await outbox.room()

    async def _work(self, batch: Batch[Task], outbox: Outbox) -> None:
        for task in batch.items:
            answer, fetched = await self._attempt(task, partial(_report_pause, outbox, task))
            forward_fetch(outbox, task, answer, fetched, is_replayed=self.replay is not None)
        outbox.ack(batch.receipt)

    async def _attempt(
        self, task: Task, on_pause: Callable[[float], None], prepare: Prepare | None = None
    ) -> tuple[Page | Hop, Page | None]:
        """Returns the answer, and the response by which the host's back-off is decided. That is the host's own, so
        that a stuck script cannot cause one. If the page's requests were throttled, it is that failure instead."""
        pauses = self._pauses
        if self.replay is not None:  # a recorded Retry-After holds no other page back
            pauses, on_pause = HostPauses(), lambda _: None
        transport, answers = await self._free.get(), asyncio.Queue[Page | Hop]()
        try:
            if not (prepare or task.options.waiter):  # it may have been sent before the scheduler knew
                await pauses.wait(task.next_url)
            transport.start(task, lambda _, answer: answers.put_nowait(answer), prepare)
            if isinstance(fetched := await answers.get(), Hop):
                return fetched, None
            if rendering := self.recorded_rendering(fetched):  # its scripts must not run a second time
                return structs.replace(fetched, rendering=rendering), None
            if health_of(fetched) is Health.THROTTLING and (seconds := retry_after(fetched, time.time())):
                on_pause(pauses.add(fetched, seconds).seconds_left)
            throttle = Throttle(fetched.url, transport, pauses, on_pause)
            page = await self._render(fetched, throttle) if is_web_page(fetched) else fetched
            page = structs.replace(page, has_posted=throttle.posts > 0)
        except ThrottledError as error:
            page = fetched = error.pause.as_page(task, task.next_url)
        finally:
            if transport.unfinished:  # otherwise its connections serve the next page
                transport.close()
                transport = self._new_transport()
            self._free.put_nowait(transport)
        changes = page.cookie_changes if fetched.task.options.fetch.session else ()
        # No callback needs the storage that the task came with.
        page = structs.replace(
            page, task=structs.replace(page.task, storage=()), cookie_changes=changes, proxy=fetched.proxy
        )
        for warning in page.rendering.warnings if page.rendering else ():
            log.warning("%s: %s: %s", task.project, shown_url(task.url), warning)
        return page, page if page.reason is None and page.error else fetched

    async def _render(self, fetched: Page, throttle: Throttle) -> Page:
        task = fetched.task
        try:
            browsers = await self._load_browsers()
            fetch = with_defaults(task.options.fetch, self._defaults)
            return await browsers.render(fetched, fetch, throttle)
        except ThrottledError as error:
            if health_of(fetched) is Health.THROTTLING:  # its own answer says the same, and has a body
                return fetched
            failed = structs.replace(error.pause.as_page(task, fetched.url), error=str(error))
        except RenderError as error:
            shown = error.last_shown
            if shown is None and error.reason is not Reason.NO_BROWSER and block_of(fetched):
                shown = fetched
            failed = failed_page(task, error.reason, str(error))
            failed = structs.replace(failed, last_shown=shown and without_task(shown))
        except Exception as error:  # whatever a page does to the browser, its task must end
            log.debug("Rendering failed.", exc_info=True)
            failure = RenderError(f"the browser failed: {first_line(error)}")
            failed = failed_page(task, failure.reason, str(failure))
        return structs.replace(
            failed,
            elapsed=fetched.elapsed,
            url=fetched.url,
            cookie_changes=fetched.cookie_changes,
            links_public_only=fetched.links_public_only,
        )

    async def _load_browsers(self) -> Browsers:
        if not loop.CAN_START_PROGRAMS:
            raise RenderError(f"Windows cannot render pages: {INSTALL_A_BROWSER}", Reason.NO_BROWSER)
        if self._browsers is None:
            try:
                # Playwright takes long to import, and the scheduler may share this loop.
                module = await asyncio.to_thread(importlib.import_module, "pyspider_like.renderer.browsers")
            except ImportError as error:
                message = f"Playwright is missing: to render pages, {INSTALL_A_BROWSER}"
                raise RenderError(message, Reason.NO_BROWSER) from error
            self._browsers = self._browsers or module.Browsers(self._settings)
        return self._browsers


def _report_pause(outbox: Outbox, task: Task, seconds: float) -> None:
    outbox.put(Queue.STATUS, FetchReport(task.lease, Health.THROTTLING, seconds, is_interim=True))
