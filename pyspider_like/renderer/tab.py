"""A tab in a context of its own, so that it shares no cookies, storage or cache with any other."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from typing import Any, Self

from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page

from pyspider_like.model.task import Fetch
from pyspider_like.renderer import javascript
from pyspider_like.renderer.errors import RenderError

_WIDTH, _HEIGHT = 1024, 768 * 3  # as in pyspider: tall, so that lazy content loads
_STORAGE = "local_storage,indexeddb,cache_storage,file_systems,storage_buckets"
_EMPTY = {
    "responseCode": 200,
    "responseHeaders": [{"name": "Content-Type", "value": "text/html"}],
    "body": b64encode(b'<link rel=icon href="data:,">').decode(),
}
_NAVIGATED = ("navigated", "context was destroyed", "Cannot find", "Promise was collected", "active page")


class NavigatedError(RenderError):
    """The document was replaced while a script was being evaluated in it."""


class Tab:
    """Playwright dismisses dialogs by itself, as long as nobody listens for them."""

    def __init__(self, page: Page, session: CDPSession, frame_id: str) -> None:
        self.page = page
        self.context = page.context
        self.session = session
        self.frame_id = frame_id
        self._failure: RenderError | None = None
        self._failed = asyncio.Event()
        page.on("crash", lambda _: self.fail(RenderError("the page crashed, or took too much memory")))
        page.on("close", lambda _: self.fail(RenderError("the browser died, or the page closed itself")))
        page.on("popup", _close)

    @classmethod
    async def open(cls, browser: Browser, fetch: Fetch) -> Self:
        headers = {name.lower(): value for name, value in fetch.headers}
        context = await browser.new_context(
            viewport={
                "width": fetch.js_viewport_width or _WIDTH,
                "height": fetch.js_viewport_height or _HEIGHT,
            },
            user_agent=headers.get("user-agent", fetch.user_agent),
            accept_downloads=False,
            service_workers="block",
        )
        context.set_default_timeout(0)  # the task's timeout bounds everything
        tab = await cls._open_in(context)
        await tab.page.add_init_script(javascript.WATCH_TIMERS)
        if fetch.js_script and fetch.js_run_at == "document-start":
            await tab.page.add_init_script(javascript.call_early(fetch.js_script))
        return tab

    async def open_beside(self) -> Self:
        """Another tab, with the same cookies and storage."""
        return await self._open_in(self.context)

    @classmethod
    async def _open_in(cls, context: BrowserContext) -> Self:
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        await session.send("Page.enable")
        tree = await session.send("Page.getFrameTree")
        return cls(page, session, tree["frameTree"]["frame"]["id"])

    @property
    def is_sound(self) -> bool:
        return self._failure is None

    def fail(self, failure: RenderError) -> None:
        self._failure = self._failure or failure
        self._failed.set()

    async def raise_on_failure(self) -> None:
        await self._failed.wait()
        assert self._failure is not None
        raise self._failure

    async def evaluate(self, expression: str) -> Any:
        """Through the DevTools protocol, which is exempt from the page's Content-Security-Policy."""
        try:
            reply = await self.session.send(
                "Runtime.evaluate", {"expression": expression, "awaitPromise": True, "returnByValue": True}
            )
        except Error as error:
            if any(words in error.message for words in _NAVIGATED):
                raise NavigatedError("the page keeps navigating") from error
            raise
        if (details := reply.get("exceptionDetails")) is not None:
            thrown = details.get("exception", {})
            description = str(thrown.get("description") or thrown.get("value") or details["text"])
            raise RenderError(description.partition("\n")[0])
        return reply["result"].get("value")

    async def show_empty(self, origin: str) -> None:
        """Show an empty document of that origin, with no request. Nothing else may be intercepting."""
        # A path of its own, or going on to a `#route` of it would load nothing.
        url = f"{origin}/{javascript.EMPTY_PATH}"

        async def answer(event: dict[str, Any]) -> None:
            with suppress(Error):
                await self.session.send("Fetch.fulfillRequest", {"requestId": event["requestId"], **_EMPTY})

        self.session.on("Fetch.requestPaused", answer)
        try:
            await self.session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
            await self.page.goto(url, wait_until="commit")
        finally:
            self.session.remove_listener("Fetch.requestPaused", answer)

    async def wipe(self, origin: str) -> None:
        """Reset the tab for reuse, after showing documents of `origin` alone."""
        await self.evaluate(javascript.FORGET)
        await self.page.goto("about:blank", wait_until="commit")
        await self.session.send("Fetch.disable")  # requests that are still paused now fail
        await self.session.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": _STORAGE})
        await self.context.clear_cookies()

    async def close(self) -> None:
        await self.context.close()


async def _close(popup: Page) -> None:
    with suppress(Error):
        await popup.close()
