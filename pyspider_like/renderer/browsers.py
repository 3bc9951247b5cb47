"""Starting a browser when one is needed, and replacing it when it is worn or dead."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch
from pyspider_like.model.urls import origin_of
from pyspider_like.renderer.chromium import Chromium
from pyspider_like.renderer.errors import RenderError
from pyspider_like.renderer.page_render import PageRender
from pyspider_like.renderer.settings import BrowserSettings
from pyspider_like.renderer.tab import Tab
from pyspider_like.renderer.tab_transport import TabTransport

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 30  # a browser that takes longer to open or close a tab is stuck
_WIPE_SECONDS = 5
_WEIGH_SECONDS = 1
_REFUSAL_SECONDS = 5  # how long a failure to start holds for the tasks that follow
_MEGABYTES_FOR_ANY_PAGE = 1000


class _Kind(NamedTuple):
    """Tasks of one kind may use a tab in turn, since a new context and process cost more than most pages."""

    project: str
    origin: str
    public_only: bool
    fetch: Fetch


class _Shift:
    """One browser's time in service. Once retired it takes no more pages, and ends with its last."""

    def __init__(self) -> None:
        self.chromium = Chromium()
        self.pages = 0
        self.tabs = 0
        self.spares: list[tuple[_Kind, Tab]] = []  # wiped, oldest first
        self.retired = False
        self.changed = asyncio.Event()

    def take_spare(self, kind: _Kind) -> Tab | None:
        for index, (its_kind, tab) in enumerate(self.spares):
            if its_kind == kind and tab.is_sound:
                return self.spares.pop(index)[1]
        return None

    def retire(self, why: str) -> None:
        if not self.retired:
            log.debug("Replacing the browser, which %s.", why)
        self.retired = True
        self.changed.set()


class Browsers:
    def __init__(self, settings: BrowserSettings) -> None:
        self._settings = settings
        self._shift: _Shift | None = None
        self._keepers: dict[_Shift, asyncio.Task[None]] = {}
        self._starting = asyncio.Lock()
        self._refusal: tuple[float, RenderError] | None = None

    async def render(self, fetched: Page, fetch: Fetch, transport: TabTransport) -> Page:
        origin = "" if fetched.url.startswith("data:") else origin_of(fetched.url)
        kind = _Kind(
            fetched.task.project, origin, fetched.links_public_only or fetched.task.options.public_only, fetch
        )
        shift, tab = await self._open_tab(kind)
        try:
            visit = PageRender(tab, fetched, fetch, transport)
            page = await visit.render()
        except Exception:
            await self._close_tab(shift, tab)
            raise
        # Public code that a trusted page left in the tab's cache would get past the guard.
        is_reusable = visit.stayed_home and page.links_public_only == kind.public_only and not shift.retired
        if is_reusable and await _wiped(tab, origin):
            shift.spares.append((kind, tab))
            shift.tabs -= 1
            shift.changed.set()
        else:
            await self._close_tab(shift, tab)  # not when cancelled: the whole browser is about to go
        return page

    async def close(self) -> None:
        for shift in self._keepers:
            shift.tabs = 0
            shift.retire("is no longer needed")
        await asyncio.gather(*self._keepers.values())

    async def _open_tab(self, kind: _Kind, tries: int = 2) -> tuple[_Shift, Tab]:
        shift = await self._book()
        if (spare := shift.take_spare(kind)) is not None:
            return shift, spare
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                if shift.spares and shift.tabs + len(shift.spares) > self._settings.tabs:
                    await shift.spares.pop(0)[1].close()
                return shift, await Tab.open(shift.chromium.browser, kind.fetch)
        except Exception:  # a dead driver raises no error of Playwright's
            shift.tabs -= 1
            shift.retire("cannot open a tab")
            if tries == 1:
                raise
        return await self._open_tab(kind, tries - 1)

    async def _close_tab(self, shift: _Shift, tab: Tab) -> None:
        try:
            await asyncio.wait_for(tab.close(), _ANSWER_SECONDS)
        except Exception:
            shift.retire("cannot close a tab")
        shift.tabs -= 1
        shift.changed.set()

    async def _book(self) -> _Shift:
        async with self._starting:
            if self._shift is None or self._shift.retired:
                self._shift = await self._start()
            shift = self._shift
            shift.tabs += 1
            shift.pages += 1
            if shift.pages >= self._settings.recycle_pages:
                shift.retire("has had its share of pages")
            return shift

    async def _start(self) -> _Shift:
        if self._refusal is not None and time.monotonic() < self._refusal[0]:
            raise RenderError(str(self._refusal[1]), self._refusal[1].reason)
        shift = _Shift()
        try:
            await shift.chromium.start(self._settings.path)
        except BaseException as error:
            await shift.chromium.close()
            if isinstance(error, RenderError):
                self._refusal = time.monotonic() + _REFUSAL_SECONDS, error
            raise
        shift.chromium.browser.on("disconnected", lambda _: shift.retire("has died"))
        self._keepers[shift] = asyncio.create_task(self._keep(shift))
        return shift

    async def _keep(self, shift: _Shift) -> None:
        try:
            while shift.tabs or not shift.retired:
                await self._weigh(shift)
                with suppress(TimeoutError):
                    await asyncio.wait_for(shift.changed.wait(), _WEIGH_SECONDS)
                shift.changed.clear()
        finally:
            await shift.chromium.close()
            del self._keepers[shift]

    async def _weigh(self, shift: _Shift) -> None:
        sizes, limit = await asyncio.to_thread(shift.chromium.megabytes), self._settings.recycle_megabytes
        if sum(sizes.values()) > limit:
            shift.retire("has grown too large")
        for process, size in sizes.items():
            if size > max(limit, _MEGABYTES_FOR_ANY_PAGE):  # it could fill the machine before its timeout
                with suppress(psutil.Error):
                    process.kill()


async def _wiped(tab: Tab, origin: str) -> bool:
    try:
        await asyncio.wait_for(tab.wipe(origin), _WIPE_SECONDS)
    except Exception:
        return False
    return tab.is_sound
