"""Waiting for the disk in a thread, so that the transfers go on meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pyspider_like.http.part_file import PartFile
from pyspider_like.model.page import Page
from pyspider_like.model.task import Task


class _CompleteFile(NamedTuple):
    part_file: PartFile
    page: Page
    on_done: Callable[[Task, Page], None]


class FileSyncer:
    """Syncs and renames complete files in batches: those that end during one batch make up the next."""

    def __init__(self) -> None:
        self.unfinished = 0
        self._thread = ThreadPoolExecutor(1, "files")
        self._waiting: list[_CompleteFile] = []
        self._is_closed = False

    def finish(self, part_file: PartFile, page: Page, on_done: Callable[[Task, Page], None]) -> None:
        self._waiting.append(_CompleteFile(part_file, page, on_done))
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
            for file, page in zip(batch, pages.result(), strict=True):
                file.on_done(page.task, page)

        asyncio.wrap_future(self._thread.submit(_finish, batch)).add_done_callback(report)


def _finish(batch: list[_CompleteFile]) -> list[Page]:
    # All are under way before the first is waited for, so that they share a commit of the file system's journal.
    for file in batch:
        file.part_file.start_writing_back()
    pages = [file.part_file.sync(file.page) for file in batch]
    return [
        page if page.reason else file.part_file.publish(page) for file, page in zip(batch, pages, strict=True)
    ]
