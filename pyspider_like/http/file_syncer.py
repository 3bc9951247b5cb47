"""Waiting for the disk in a thread, so that the transfers go on meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pyspider_like.http.part_file import PartFile
from pyspider_like.model.page import Page
from pyspider_like.model.task import Task


class _Whole(NamedTuple):
    part_file: PartFile
    page: Page
    on_done: Callable[[Task, Page], None]


class FileSyncer:
    """Files that end while it is busy make up its next batch."""

    def __init__(self) -> None:
        self.unfinished = 0
        self._thread = ThreadPoolExecutor(1, "files")
        self._waiting: list[_Whole] = []
        self._is_closed = False

    def finish(self, part_file: PartFile, page: Page, on_done: Callable[[Task, Page], None]) -> None:
        self._waiting.append(_Whole(part_file, page, on_done))
        self.unfinished += 1
        if self.unfinished == 1:
            self._start_batch()

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown()
        _finish(self._waiting)

    def _start_batch(self) -> None:
        batch, self._waiting = self._waiting, []

        def report(pages: asyncio.Future[list[Page]]) -> None:
            if self._is_closed:
                return
            self.unfinished -= len(batch)
            if self._waiting:
                self._start_batch()
            for whole, page in zip(batch, pages.result(), strict=True):
                whole.on_done(page.task, page)

        asyncio.wrap_future(self._thread.submit(_finish, batch)).add_done_callback(report)


def _finish(batch: list[_Whole]) -> list[Page]:
    # All are under way before the first is waited for, so that they share a commit of the file system's journal.
    for whole in batch:
        whole.part_file.start_writing_back()
    pages = [whole.part_file.sync(whole.page) for whole in batch]
    return [
        page if page.reason else whole.part_file.publish(page)
        for whole, page in zip(batch, pages, strict=True)
    ]
