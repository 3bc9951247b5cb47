"""Loading one fetched page in a tab, and reading back the DOM, cookies and screenshot."""

import asyncio
import math
import time
from base64 import b64encode
from contextlib import suppress

from msgspec import structs
from playwright.async_api import Error

from pyspider_like.http.referrers import referer_for
from pyspider_like.model import cookies
from pyspider_like.model.page import Page, Rendering
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch
from pyspider_like.model.urls import WEB_SCHEMES, normalize, without_credentials
from pyspider_like.renderer import documents, javascript
from pyspider_like.renderer.actions import ActionRunner
from pyspider_like.renderer.cookies import cookies_at, give_cookies, read_cookies
from pyspider_like.renderer.errors import RenderError, first_line
from pyspider_like.renderer.interceptor import Interceptor
from pyspider_like.renderer.load_waiter import LoadWaiter
from pyspider_like.renderer.secret_fields import fields_with_secrets
from pyspider_like.renderer.tab import NavigatedError, Tab
from pyspider_like.renderer.throttling import Throttle, ThrottledError
from pyspider_like.runtime.stop import first_to_end

_PATIENCE_SECONDS = 10.0
_SHARE_FOR_REPEATS = 0.75  # of the timeout, for `scroll` and `until_gone`. The rest is left to read the page
_LAST_LOOK_SECONDS = 3.0
_MOST_WARNINGS = 20
_TALLEST_SCREENSHOT = 16384


class PageRender:
    def __init__(self, tab: Tab, fetched: Page, fetch: Fetch, throttle: Throttle) -> None:
        self._tab = tab
        self._fetched = fetched
        self._fetch = fetch
        self.interceptor = Interceptor(tab, fetched, fetch, throttle)
        self._load_waiter = LoadWaiter(tab, self.interceptor)
        self._started = time.monotonic() - fetched.elapsed
        self._limit = fetch.max_body_size or 2**53
        self._doing = "loading"
        self._is_quiet = True  # when it last settled
        self._address = _address(fetched)
        self._throttle = throttle
        deadline = self._started + (fetch.timeout or math.inf) * _SHARE_FOR_REPEATS
        self._actions = ActionRunner(tab, self.interceptor, fetched.task, self._settle_step, deadline)

    async def render(self) -> Page:
        try:
            async with asyncio.timeout(self._time_left()):
                page: Page = await first_to_end(self._drive(), self._tab.raise_on_failure())
        except TimeoutError:
            doing = "unfinished" if self._actions.step else self._doing
            error = RenderError(f"still {doing} after {self._fetch.timeout:g} s", Reason.TIMEOUT)
            raise await self._explained(error) from None
        except RenderError as error:
            raise await self._explained(error) from None
        finally:
            self.interceptor.stop()
            self._load_waiter.stop()
        return page

    async def _explained(self, error: RenderError) -> RenderError:
        if self._throttle.pause and self._throttle.held_until == math.inf:  # the pause is the real cause
            error = error if isinstance(error, ThrottledError) else ThrottledError(self._throttle.pause)
        error.args = (self._actions.explain(str(error)),)
        if self._tab.is_sound and not isinstance(error, ThrottledError):
            with suppress(TimeoutError, RenderError, Error):
                async with asyncio.timeout(_LAST_LOOK_SECONDS):
                    is_parsed, _ = await self._tab.evaluate(javascript.PROGRESS)
                    error.last_shown = await self._read() if is_parsed else None
        return error

    def _time_left(self) -> float | None:
        return self._started + self._fetch.timeout - time.monotonic() if self._fetch.timeout else None

    async def _drive(self) -> Page:
        before = await give_cookies(self._tab.context, self._fetched, self._fetch)
        await self._load()
        if self._fetch.actions:
            self._load_waiter.overlook_open_requests()
            await self._actions.run(self._fetch.actions)
        script_result = await self._run_script()
        self._doing = "reading the page"
        self.interceptor.note_missing_data(is_gap=not _ends_with_wait_for(self._fetch))
        if not self._is_quiet:
            self.interceptor.warnings.append("The page was still making requests when it was read.")
        page = await self._read()
        screenshot = await self._screenshot()
        after = await read_cookies(self._tab.context)
        storage_changes = await self.interceptor.storage.changes()
        warnings = tuple(dict.fromkeys(map(self._actions.without_texts, self.interceptor.warnings)))
        assert page.rendering is not None
        rendering = structs.replace(
            page.rendering,
            script_result=script_result,
            screenshot=screenshot,
            warnings=warnings[-_MOST_WARNINGS:],
            gaps=tuple(sorted(self.interceptor.gaps)),
        )
        return structs.replace(
            page,
            cookies=cookies_at(after, page.url),
            # At time 0, deletions are kept.
            cookie_changes=cookies.changed(self._fetched.cookie_changes, cookies.changes(before, after), 0),
            links_public_only=self.interceptor.public_only,
            rendering=rendering,
            storage_changes=storage_changes,
        )

    async def _load(self) -> None:
        page, fetch = self._tab.page, self._fetch
        await self.interceptor.storage.give(self._fetched.url, is_first=True)
        await self.interceptor.start()
        # The referrer has been cut down already.
        navigation = {"url": self._address, "referrer": self._referrer(), "referrerPolicy": "unsafeUrl"}
        reply = await self._tab.session.send("Page.navigate", navigation)
        if reply.get("errorText"):
            raise RenderError(f"the browser will not show the page ({reply['errorText']})")
        if fetch.wait_for:
            self._doing = f"waiting for {fetch.wait_for!r}"
            try:
                await page.locator(fetch.wait_for).first.wait_for(state="attached")
            except Error as error:
                raise RenderError(f"wait_for failed: {first_line(error)}") from error
        await self._settle()

    def _referrer(self) -> str:
        """The Referer that the page was fetched with."""
        task = self._fetched.task
        own = next((value for name, value in self._fetch.headers if name.lower() == "referer"), None)
        referrer = task.referrer if task.hop is None or task.hop.referrer is None else task.hop.referrer
        if own is not None or not (referrer and self._address.startswith(WEB_SCHEMES)):
            return own or ""
        return referer_for(referrer, self._fetched.url)

    async def _settle_step(self) -> bool:
        """A request that stays open delays one step, and not each."""
        if not (is_quiet := await self._settle()):
            self._load_waiter.overlook_open_requests()
        return is_quiet

    async def _settle(self) -> bool:
        self._doing = "waiting for the page's scripts"
        left = self._time_left()
        self._is_quiet = await self._load_waiter.wait(
            _PATIENCE_SECONDS if left is None else min(_PATIENCE_SECONDS, left / 2)
        )
        return self._is_quiet

    async def _run_script(self) -> str:
        if not (script := self._fetch.js_script):
            return "null"
        self._doing = "running js_script"
        early = self._fetch.js_run_at == "document-start"
        # The branch that is never taken shows a syntax error, which at the document's start went unseen.
        promise = javascript.call(script)
        promise = f"(true ? {javascript.EARLY_RESULT} : {promise})" if early else promise
        try:
            result = await self._tab.evaluate(javascript.as_json(promise, self._limit))
        except NavigatedError:
            result = "null"
        except RenderError as error:
            raise RenderError(f"js_script threw {error}") from None
        encoded = self._within_limit(result, "js_script's result")
        await self._settle()
        return encoded.decode()

    async def _read(self) -> Page:
        """The document as it stands."""
        while True:
            try:
                address, encoding, markup, composed = await self._tab.evaluate(
                    javascript.read_document(self._limit)
                )
                break
            except NavigatedError:
                await self._settle()
        url = normalize(address)
        if address == self._address or url == normalize(self._address):
            url = self._fetched.url
        elif not url.startswith(WEB_SCHEMES):  # the browser's own error page, for one
            raise RenderError(f"the page went on to {address[:200]}, which is not a web page")
        body = self._within_limit(markup, "the rendered page")
        whole = self._within_limit(composed, "the page with its frames and shadow roots")
        document = self.interceptor.document
        return structs.replace(
            self._fetched,
            url=url,
            status_code=document.status_code,
            head=documents.rendered_head(document),
            body=body,
            elapsed=time.monotonic() - self._started,
            links_public_only=self.interceptor.public_only,
            rendering=Rendering(
                json_responses=tuple(self.interceptor.json_responses),
                encoding=encoding if isinstance(encoding, str) and encoding.isascii() else "UTF-8",
                composed=whole or None,
            ),
        )

    async def _screenshot(self) -> bytes | None:
        if not self._fetch.screenshot:
            return None
        self._doing = "taking the screenshot"
        page = self._tab.page
        assert page.viewport_size is not None
        height = max(await self._tab.evaluate(javascript.HEIGHT), page.viewport_size["height"])
        width, height = page.viewport_size["width"], min(height, _TALLEST_SCREENSHOT)
        image = await page.screenshot(
            full_page=True,
            clip={"x": 0, "y": 0, "width": width, "height": height},
            mask=await fields_with_secrets(page, self._fetched.task),
        )
        return self._within_limit(image, "the screenshot")

    def _within_limit(self, content: str | bytes | None, what: str) -> bytes:
        content = content.encode(errors="replace") if isinstance(content, str) else content
        if content is None or len(content) > self._limit:
            raise RenderError(f"{what} is over max_body_size ({self._limit:,} bytes)", Reason.BODY_TOO_LARGE)
        return content


def _ends_with_wait_for(fetch: Fetch) -> bool:
    """Only a last wait shows that the content has come. An earlier one says nothing of what later steps load."""
    if not fetch.actions:
        return bool(fetch.wait_for)
    last = fetch.actions[-1]
    return last.kind == "wait_for" and not last.optional


def _address(fetched: Page) -> str:
    if fetched.url.startswith("data:"):  # written anew, with the charset that the transport settled on
        kind = documents.content_type(fetched).replace(" ", "")
        return f"data:{kind};base64,{b64encode(fetched.body).decode()}"
    # A browser refuses a page's relative requests if its address holds a password.
    return without_credentials(fetched.url)
