"""Waiting for the disk in threads, so that the transfers go on meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from pyspider_like.model.page import Page
from pyspider_like.model.task import Task
from pyspider_like.transport.spool import Spool

_THREADS = 16  # syncs that wait together share a commit of the file system's journal


class Finisher:
    def __init__(self) -> None:
        self.unfinished = 0
        self._threads = ThreadPoolExecutor(_THREADS, "files")
        self._is_closed = False

    def finish(self, spool: Spool, page: Page, on_done: Callable[[Task, Page], None]) -> None:
        loop = asyncio.get_running_loop()

        def report(finished: Page) -> None:
            self.unfinished -= 1
            if not self._is_closed:
                on_done(page.task, finished)

        self.unfinished += 1
        self._threads.submit(lambda: loop.call_soon_threadsafe(report, spool.finish(page)))

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown()
