"""Taking a task's `actions` on its page, with the mouse and the keyboard."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote, quote_plus

from playwright.async_api import Error, FrameLocator, Locator, Page
from playwright.async_api import TimeoutError as WaitedTooLongError

from pyspider_like.model.actions import Action, Actions
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.model.wording import counted
from pyspider_like.renderer import controls, javascript
from pyspider_like.renderer.errors import RenderError, first_line
from pyspider_like.renderer.interceptor import Interceptor
from pyspider_like.renderer.scrolling import Scroller
from pyspider_like.renderer.tab import Tab

_ELEMENT_SECONDS = 10.0
_WAIT_FOR_SECONDS = 30.0
_BRIEF_SECONDS = 2.0  # for what may never come, on a page that has settled
_SLOW_SECONDS = 20.0  # likewise, while a request is still open
_LIMIT = 50
_VISIBLE = "visible=true"
_ENABLED = ':scope:not(:disabled, [aria-disabled="true"])'
_OBSTACLES = {  # from Playwright's log of the call
    "intercepts pointer events": "another element covers it",
    "not enabled": "it is disabled",
    "not editable": "it is read-only",
    "not stable": "it keeps moving",
    "outside of the viewport": "it is off the screen",
}
_QUERY = re.compile(r"(://[^\s?]*)\?\S*?(?=[,:;]?(?:\s|\Z))")
_SHORTEST_MASKED = 4  # a shorter text is part of too many words


class _AbsentError(RenderError):
    """A step's element is missing or hidden. An optional step passes over this."""


class ActionRunner:
    """`settle` waits for the page, and says whether it went quiet. Steps that repeat stop at `deadline`."""

    def __init__(
        self,
        tab: Tab,
        interceptor: Interceptor,
        task: Task,
        settle: Callable[[], Awaitable[bool]],
        deadline: float,
    ) -> None:
        self.step = ""  # the label of the step that is under way
        self._tab = tab
        self._interceptor = interceptor
        self._task = task
        self._settle = settle
        self._deadline = deadline
        self._filled: list[str] = []

    async def run(self, actions: Actions) -> None:
        self._tab.page.on("popup", self._on_popup)
        try:
            for number, action in enumerate(actions, 1):
                self.step = action.label(number)
                self._interceptor.navigations = 0  # `max_redirects` limits each step by itself
                if action.kind in ("click", "press", "scroll"):
                    self._interceptor.is_acting = not (action.kind == "scroll" or action.until_gone)
                if not await self._take(action):
                    break
        finally:
            self._tab.page.remove_listener("popup", self._on_popup)
        self.step = ""

    def explain(self, cause: str) -> str:
        cause = self.without_texts(cause)
        return f"{self.step} failed: {cause}" if self.step else cause

    def without_texts(self, message: str) -> str:
        """Masks the texts that were filled in, which a form may have put in a URL."""
        if self._filled:
            message = _QUERY.sub(r"\1", message)
        for text in self._filled:
            for spelling in (text, quote(text), quote(text, ""), quote_plus(text)):
                message = message.replace(spelling, "***") if len(text) >= _SHORTEST_MASKED else message
        return message

    async def _take(self, action: Action) -> bool:
        """Returns whether to go on to the next step."""
        try:
            await self._perform(action)
        except _AbsentError:
            if action.optional:
                return True
            if (status := self._interceptor.document.status_code) < 400:
                raise
            # The status says more than the missing element, and decides whether to try again.
            self._warn(f"and those after it were not taken, since the page answered {status}")
            return False
        except WaitedTooLongError as error:
            obstacle = max(_OBSTACLES, key=error.message.rfind)
            raise RenderError(
                _OBSTACLES[obstacle] if obstacle in error.message else "the element did not respond in time"
            ) from None
        except Error as error:
            raise RenderError(re.sub(r"\A\w+\.\w+: (Error: )?", "", first_line(error))) from None
        return True

    async def _perform(self, action: Action) -> None:
        page, milliseconds = self._tab.page, 1000 * (action.timeout or _ELEMENT_SECONDS)
        element = await self._find(action) if action.selector else None
        if action.kind == "wait":
            await asyncio.sleep(action.seconds)
        elif action.kind == "scroll":
            await self._scroll(action, element)
        elif element is None:
            await page.keyboard.press(action.text)
        elif action.kind == "press":
            await element.press(action.text, timeout=milliseconds, no_wait_after=True)
        elif action.kind == "click":
            await (self._click_until_gone(action) if action.until_gone else _click(element, milliseconds))
        elif action.kind == "hover":
            await element.hover(timeout=milliseconds)
        elif action.kind == "select":
            await controls.select(element, action.text, milliseconds)
        elif action.kind == "fill":
            self._filled.append(action.text)
            await controls.fill(element, action, self._task, milliseconds)
        await self._settle()

    def _matches(self, action: Action) -> Locator:
        scope: Page | FrameLocator = self._tab.page
        if action.frame:
            scope = scope.locator(action.frame).first.content_frame
        return scope.locator(action.selector)

    async def _find(self, action: Action) -> Locator:
        """The first match that can be seen, since a page often has a hidden copy for another size of screen."""
        matches, is_wait = self._matches(action), action.kind == "wait_for"
        element = (matches if is_wait else matches.locator(_VISIBLE)).first
        is_unlikely = action.optional or self._interceptor.document.status_code >= 400
        usual = _BRIEF_SECONDS if is_unlikely else _WAIT_FOR_SECONDS if is_wait else _ELEMENT_SECONDS
        if await _appears(element, seconds := action.timeout or usual):
            return element
        if action.frame and not await self._tab.page.locator(action.frame).count():
            raise _AbsentError(f"no frame matched {action.frame!r:.150} within {seconds:g} s")
        if await matches.count():
            raise _AbsentError(f"what it matches stayed hidden for {seconds:g} s")
        raise _AbsentError(f"nothing matched within {seconds:g} s")

    async def _click_until_gone(self, action: Action) -> None:
        button = self._matches(action).locator(_VISIBLE).locator(_ENABLED).first
        clicks, is_quiet = 0, True
        while await _appears(button, self._patience(action, is_quiet)):
            if self._stops(action, clicks, "click"):
                return
            try:
                await _click(button, 1000 * (action.timeout or _ELEMENT_SECONDS))
            except WaitedTooLongError:
                if await button.count():  # or else it was on its way out
                    raise
            clicks, is_quiet = clicks + 1, await self._settle()

    async def _scroll(self, action: Action, element: Locator | None) -> None:
        async with Scroller(self._tab.page, element) as scroller:
            loads = 0
            while not self._stops(action, loads, "load"):
                await scroller.scroll_down(self._deadline)
                if not await scroller.finds_more(self._patience(action, await self._settle())):
                    break
                loads += 1
        if scroller.has_lost_rows:
            self._interceptor.gaps.add(Reason.ROWS_REMOVED)
            self._warn("passed rows that the page then removed. Crawl the URLs in json_responses for them")

    def _patience(self, action: Action, is_quiet: bool) -> float:
        """How long to wait for more, before the end is believed."""
        return max(action.timeout or _BRIEF_SECONDS, 0 if is_quiet else _SLOW_SECONDS)

    def _stops(self, action: Action, done: int, noun: str) -> bool:
        if done >= (action.limit or _LIMIT):
            self._warn(f"stopped at its limit of {counted(done, noun)}, and there may be more")
        elif time.monotonic() >= self._deadline:
            self._warn(f"stopped after {counted(done, noun)}, near the task's timeout, and there may be more")
        else:
            return False
        self._interceptor.gaps.add(Reason.ACTION_LIMIT)
        return True

    def _on_popup(self, _: Page) -> None:
        self._warn("opened a pop-up, which was closed")

    def _warn(self, what: str) -> None:
        self._interceptor.warnings.append(f"S{self.step[1:]} {what}.")


async def _appears(element: Locator, seconds: float) -> bool:
    with suppress(WaitedTooLongError):
        await element.wait_for(state="attached", timeout=1000 * seconds)
        return True
    return await element.count() > 0  # a busy browser may not have looked yet


async def _click(element: Locator, milliseconds: float) -> None:
    await element.evaluate(javascript.KEEP_IN_TAB, timeout=milliseconds)
    # A navigation is awaited as the page settles, where the step's own timeout does not apply.
    await element.click(timeout=milliseconds, no_wait_after=True)
