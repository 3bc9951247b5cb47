"""A page's requests to its own site for data: repeating those that fail, and knowing which it went without."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass

from pyspider_like.http.retry import FailedAttempt, RetryPolicy
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import status_reason
from pyspider_like.model.task import Task
from pyspider_like.renderer.errors import shown_url
from pyspider_like.renderer.throttling import Throttle

_POLICY = RetryPolicy(1, lambda _: 0.5, repeats_posts=False)
_OVERDUE_SECONDS = 2.0  # a page that polls nearly always has a younger request open


@dataclass
class _Unanswered:
    path: str  # the URL without its query, which may hold a key
    since: float
    failure: str = ""


class DataRequests:
    """A failed request only warns, since one for statistics cannot be told from one for the content."""

    def __init__(self, throttle: Throttle) -> None:
        self._throttle = throttle
        # By what was asked, so that the page's own second try makes up for its first.
        self._unanswered: dict[object, _Unanswered] = {}
        self._failing_paths: set[str] = set()  # where a repeat has not helped

    async def fetch(self, task: Task) -> tuple[Page, bool]:
        """As `Throttle.fetch`."""
        method, path = task.options.fetch.method or "GET", task.url.partition("?")[0]
        key = method, task.url, hash(task.options.fetch.data)
        request = self._unanswered.setdefault(key, _Unanswered(path, time.monotonic()))
        retried, was_held = 0, False
        while True:
            page, is_held = await self._throttle.fetch(task, is_data=True, is_needed=True)
            was_held |= is_held
            if page.reason is None and page.status_code < 500 and page.status_code != 408:
                self._unanswered.pop(key, None)
                return page, was_held
            request.failure = (
                f"failed as {page.reason}" if page.reason else f"was answered {page.status_code}"
            )
            attempt = FailedAttempt(
                page.reason or status_reason(page.status_code), page.status_code, 0, method
            )
            if retried:
                self._failing_paths.add(path)
            if path in self._failing_paths or (delay := _POLICY.delay(attempt, retried)) is None:
                return page, was_held
            await asyncio.sleep(delay)
            retried += 1

    def forget(self) -> None:
        """The tab has gone on to another page."""
        self._unanswered.clear()

    def warnings(self) -> Iterator[str]:
        for request in self._unanswered.values():
            if request.failure or time.monotonic() - request.since > _OVERDUE_SECONDS:
                outcome = request.failure or "had no answer when the page was read"
                yield f"The page may lack data: its request for {shown_url(request.path)} {outcome}."
