"""Telling when a page has finished building itself."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import Request

from pyspider_like.renderer import javascript
from pyspider_like.renderer.interceptor import Interceptor
from pyspider_like.renderer.tab import NavigatedError, Tab

_POLL_SECONDS = 0.05
_PROMPT_SECONDS = 1  # a page that stays for longer before it refreshes is there to be read
_LEAVING_SECONDS = 2  # for a navigation to become a request, which one to `mailto:` never does
_POLLS_FOR_TIMERS = 22  # a little over a second, and longer on a machine that is too busy to run them


class LoadWaiter:
    def __init__(self, tab: Tab, interceptor: Interceptor) -> None:
        self._tab = tab
        self._interceptor = interceptor
        # The page's own view of its requests, which on a busy machine differs from the interceptor's.
        self._awaited: set[Request] = set()
        self._listeners: dict[Any, Callable[[Any], None]] = {
            "request": lambda request: self._awaited.add(request),
            "response": lambda response: self._awaited.discard(response.request),
            "requestfailed": lambda request: self._awaited.discard(request),
        }
        for event, listener in self._listeners.items():
            tab.page.on(event, listener)
        self._leaves_by = 0.0
        self._session_listeners = {
            "Page.frameRequestedNavigation": self._on_leaving,
            "Page.frameScheduledNavigation": self._on_refresh,
            "Fetch.requestPaused": self._on_request,
        }
        for event, listener in self._session_listeners.items():
            tab.session.on(event, listener)

    def stop(self) -> None:
        for event, listener in self._listeners.items():
            self._tab.page.remove_listener(event, listener)
        for event, listener in self._session_listeners.items():
            self._tab.session.remove_listener(event, listener)

    def _on_leaving(self, event: dict[str, Any]) -> None:
        if event["frameId"] == self._tab.frame_id:
            self._leaves_by = time.monotonic() + event.get("delay", 0) + _LEAVING_SECONDS

    def _on_refresh(self, event: dict[str, Any]) -> None:
        is_prompt = event["reason"].endswith("Refresh") and event["delay"] <= _PROMPT_SECONDS
        if is_prompt and event["url"].partition("#")[0] != self._tab.page.url.partition("#")[0]:
            self._on_leaving(event)

    def _on_request(self, event: dict[str, Any]) -> None:
        if event["resourceType"] == "Document" and event["frameId"] == self._tab.frame_id:
            self._leaves_by = 0

    def overlook_open_requests(self) -> None:
        self._awaited.clear()
        self._interceptor.overlook_open_requests()

    async def wait(self, patience: float) -> bool:
        """Until two polls in a row find nothing going on, and no request came between them.

        Some pages poll or hold a request open for good, so after `patience` a parsed document is enough,
        and it returns False. The time that requests are held back for their host does not count.
        """
        give_up = time.monotonic() + patience
        polls_left = _POLLS_FOR_TIMERS
        calm_at = None
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._interceptor.idle.wait(), give_up - time.monotonic())
            try:
                parsed, expecting = await self._tab.evaluate(javascript.PROGRESS)
            except NavigatedError:
                parsed, expecting = False, True
            give_up = max(give_up, min(self._interceptor.held_until, time.monotonic()) + patience)
            if parsed and time.monotonic() > give_up:
                return False
            if not (parsed and self._interceptor.idle.is_set()) or time.monotonic() < self._leaves_by:
                calm_at = None
            elif (expecting or self._awaited) and polls_left:
                calm_at, polls_left = None, polls_left - 1
            elif calm_at == self._interceptor.requests:
                return True
            else:
                calm_at = self._interceptor.requests
            await asyncio.sleep(_POLL_SECONDS)
