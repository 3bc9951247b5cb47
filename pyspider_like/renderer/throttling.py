"""Holding back a page's requests to a host that has asked for a pause."""

import asyncio
import math
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from pyspider_like.http.health import health_of, retry_after
from pyspider_like.http.retry import FailedAttempt, RetryPolicy, was_turned_away
from pyspider_like.http.transport import Transport
from pyspider_like.model.credentials import site_of
from pyspider_like.model.outcome import Health
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import status_reason
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES, host_of, origin_of
from pyspider_like.renderer.errors import RenderError, shown_url

_LONGEST_WAIT = 10.0  # for which a tab is kept. After a longer pause the scheduler sends the task again
_SPACING_SECONDS = 0.2  # between the requests that were held, or they would all be throttled again
# Repeating one request, and not the whole page, gets through a limit that is lower than the page's needs.
_POLICY = RetryPolicy(2, lambda retried: 2.0**retried, _LONGEST_WAIT, repeats_posts=False)


class Pause(NamedTuple):
    until: float = 0
    status_code: int = 0
    url: str = ""  # that was throttled

    @property
    def seconds_left(self) -> float:
        return max(self.until - time.monotonic(), 0)

    def as_page(self, task: Task, url: str) -> Page:
        """As if the page itself had been throttled, so that the scheduler backs off and keeps the task."""
        head = f"HTTP/1.1 {self.status_code} \r\nRetry-After: {math.ceil(self.seconds_left)}\r\n"
        public_only = bool(task.hop and task.hop.public_only)
        return Page(
            task, url, self.status_code, head.encode(), error=self.error, links_public_only=public_only
        )

    @property
    def error(self) -> str:
        return f"HTTP {self.status_code} from {shown_url(self.url.partition('?')[0])} held the page back"


class ThrottledError(RenderError):
    def __init__(self, pause: Pause) -> None:
        super().__init__(pause.error)
        self.pause = pause


class HostPauses:
    """The pauses that hosts have asked for, which all of a renderer's tabs share."""

    def __init__(self) -> None:
        self._by_host: dict[str, Pause] = {}

    def get(self, url: str) -> Pause:
        return self._by_host.get(host_of(url), Pause())

    def add(self, answer: Page, seconds: float) -> Pause:
        self._by_host = {host: pause for host, pause in self._by_host.items() if pause.seconds_left}
        pause = Pause(time.monotonic() + seconds, answer.status_code, answer.url)
        self._by_host[host_of(answer.url)] = longest = max(pause, self.get(answer.url))
        return longest

    async def wait(self, url: str) -> None:
        """Raises ThrottledError if the pause is too long to wait for."""
        while seconds := (pause := self.get(url)).seconds_left:
            if seconds > _LONGEST_WAIT:
                raise ThrottledError(pause)
            await asyncio.sleep(seconds)


class Throttle:
    """Makes one page's requests. `on_pause` is told at once of each pause that they meet, in seconds."""

    def __init__(
        self, page_url: str, transport: Transport, pauses: HostPauses, on_pause: Callable[[float], None]
    ) -> None:
        self.pause: Pause | None = None  # the latest that has held a request
        self.posts = 0  # the requests with `sends_once` that the site may have acted on
        self._page_url = page_url
        self._transport = transport
        self._pauses = pauses
        self._on_pause = on_pause
        self._holding = asyncio.Lock()
        self._released = -math.inf

    @property
    def held_until(self) -> float:
        """When the last request was let go. Infinite while one is held."""
        return math.inf if self._holding.locked() else self._released

    def is_own(self, url: str, is_data: bool) -> bool:
        """The page's host counts, and for data so does one like `api.` on its site. Others mostly throttle adverts."""
        if not self._page_url.startswith(WEB_SCHEMES):
            return False
        if (host := host_of(url)) == (own := host_of(self._page_url)):
            return True
        is_another_name = host.partition(":")[0] != own.partition(":")[0]
        return is_data and is_another_name and site_of(origin_of(url)) == site_of(origin_of(self._page_url))

    async def fetch(self, task: Task, is_data: bool, is_needed: bool) -> tuple[Page, bool]:
        """Returns the response, and whether the request was held. Raises ThrottledError if it cannot get through."""
        if not self.is_own(task.url, is_data):
            return await self._send(task), False
        was_held, tries = False, count()
        while True:
            was_held |= await self._wait_for_turn(task.url)
            page = await self._send(task)
            if health_of(page) is not Health.THROTTLING:
                return page, was_held
            asked, status = retry_after(page, time.time()), page.status_code
            attempt = FailedAttempt(status_reason(status), status, asked, task.options.fetch.method or "GET")
            delay = _POLICY.delay(attempt, next(tries))
            pause = self._pauses.add(page, delay or asked or _POLICY.backoff(0))
            self._on_pause(pause.seconds_left)
            if delay is None or not is_needed:
                raise ThrottledError(pause)

    async def _send(self, task: Task) -> Page:
        self.posts += task.options.sends_once  # beforehand, since the page may end while it is open
        page = await self._transport.fetch(task)
        self.posts -= task.options.sends_once and was_turned_away(page)
        return page

    async def _wait_for_turn(self, url: str) -> bool:
        if (pause := self._pauses.get(url)).seconds_left:
            self.pause = pause
        elif not self._holding.locked():
            return False
        async with self._holding:
            await asyncio.sleep(max(self._released + _SPACING_SECONDS - time.monotonic(), 0))
            await self._pauses.wait(url)
            self._released = time.monotonic()
        return True
