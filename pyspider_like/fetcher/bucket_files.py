"""Downloads that go to S3. Each is fetched to a temporary file, and its page is handed on once that is stored."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import structs

from pyspider_like.fetcher.bucket_target import BucketTarget
from pyspider_like.fetcher.file_versions import StartFetch, fetch_if_changed, is_to_be_checked, version_of
from pyspider_like.fetcher.files import Files
from pyspider_like.http.disposition import filename_in
from pyspider_like.http.file_target import page_of_existing
from pyspider_like.http.guard import Guard
from pyspider_like.http.no_file import refuse_web_page
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.transport import OnDone
from pyspider_like.model.errors import ConfigError, CrawlError
from pyspider_like.model.page import Page, SavedFile, failed_page
from pyspider_like.model.paths import confined, is_s3
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Hop, Task, WantedFile
from pyspider_like.model.urls import md5string
from pyspider_like.storage.s3 import S3Error, S3Path


class BucketFiles(Files):
    """A download folder in S3. Making one shows a bad destination before anything is fetched."""

    def __init__(self, url: str, guard: Guard) -> None:
        super().__init__(guard)
        self._prefix = S3Path.parse(url, is_folder=True)
        (self._prefix / ".check").check_writable()
        self._folder = _private_folder()

    @contextmanager
    def running(self) -> Iterator[None]:
        """At its end, uploads under way are aborted, and their tasks stay unanswered."""
        self.unfinished, self._is_closed = 0, False
        # Two pools, or requests whose look-ups waited behind long uploads would all reach their site at once.
        self._look_ups = ThreadPoolExecutor(32, "s3-look-up")
        self._uploads = ThreadPoolExecutor(8, "s3-upload")
        try:
            yield
        finally:
            self._is_closed = True
            self._look_ups.shutdown(cancel_futures=True)
            self._uploads.shutdown()

    def download(self, task: Task, fetch: StartFetch, on_done: OnDone) -> None:
        version = ""

        def look_up() -> Page | None:
            nonlocal version
            page, version = self._existing(task)
            return page

        def on_looked_up(page: Page | None) -> None:
            if page is None:
                fetch(task, on_fetched)
            elif is_to_be_checked(task, page):
                fetch_if_changed(task, page, version, fetch, on_fetched)
            else:
                on_done(task, page)

        def on_fetched(task: Task, answer: Page | Hop) -> None:
            if isinstance(page := answer, Page) and (file := page.file) and not is_s3(file.path):
                self._run(
                    self._uploads, task, lambda: self._store(page, file), lambda end: on_done(task, end)
                )
            else:
                with suppress(OSError):  # unless it has a part to resume
                    os.rmdir(self._work_folder(task))
                on_done(task, answer)

        self._run(self._look_ups, task, look_up, on_looked_up)

    def _part_file(self, task: Task, wanted: WantedFile) -> PartFile:
        return PartFile(os.path.join(self._work_folder(task), "file"), wanted.to_utf8)

    def _run(
        self,
        pool: ThreadPoolExecutor,
        task: Task,
        work: Callable[[], Page | None],
        then: Callable[[Any], None],
    ) -> None:
        def attempt() -> Page | None:
            try:
                return work()
            except BaseException as error:  # even a library's panic, or the task would never end
                cause = str(error) if isinstance(error, CrawlError | OSError) else type(error).__name__
                return failed_page(task, Reason.FILE_ERROR, cause.rstrip("."))

        def report(page: asyncio.Future[Page | None]) -> None:
            if not self._is_closed:
                self.unfinished -= 1
                then(page.result())

        self.unfinished += 1
        asyncio.wrap_future(pool.submit(attempt)).add_done_callback(report)

    def _existing(self, task: Task) -> tuple[Page | None, str]:
        """The page and the version of the object that is stored for the task, if there is one."""
        assert task.options.file is not None
        _private_folder()  # again, since the system may have cleared it away
        if task.options.file.overwrite or (found := self._target(task).find(task.url)) is None:
            return None, ""
        path, facts = found
        return page_of_existing(
            task, SavedFile(str(path), facts.size), facts.filename, self._guard
        ), facts.version

    def _store(self, page: Page, fetched: SavedFile) -> Page | None:
        try:
            if self._is_closed:
                return None
            if refusal := refuse_web_page(page, fetched.path, lambda: self._start_of_saved(page.task)):
                return refusal
            filename = filename_in(page.head) or ""
            path = self._target(page.task).place(page.task.url, filename)
            with open(fetched.path, "rb") as file:
                path.upload(file, filename, lambda: self._is_closed, version_of(page))
        except S3Error as error:
            failed = failed_page(page.task, Reason.FILE_ERROR, str(error).rstrip("."), page.elapsed)
            return structs.replace(failed, cookie_changes=page.cookie_changes, proxy=page.proxy)
        finally:
            shutil.rmtree(os.path.dirname(fetched.path), ignore_errors=True)
        return structs.replace(page, file=SavedFile(str(path), fetched.size))

    def _start_of_saved(self, task: Task) -> bytes:
        found = self._target(task).find(task.url)
        return next(found[0].chunks(), b"") if found else b""

    def _target(self, task: Task) -> BucketTarget:
        wanted = task.options.file
        assert wanted is not None
        named_in = None if wanted.named_in is None else self._path(task, wanted.named_in)
        return BucketTarget(self._path(task, wanted.path), named_in)

    def _path(self, task: Task, path: str) -> S3Path:
        return self._prefix / confined(f"{task.project}/{path}")

    def _work_folder(self, task: Task) -> str:
        """The same in every run, so that a broken transfer can go on."""
        return os.path.join(self._folder, md5string(str(self._target(task).path)))


def _private_folder() -> str:
    """The folder's name can be guessed, so one that another user has made, or can open, is refused."""
    user = None if sys.platform == "win32" else os.getuid()
    folder = os.path.join(tempfile.gettempdir(), f"pyspider-like-uploads-{user}")
    os.makedirs(folder, 0o700, exist_ok=True)
    facts = os.lstat(folder)
    if user is not None and (facts.st_uid != user or facts.st_mode & 0o077):
        raise ConfigError(f"{folder} is not this user's alone. Delete it, or set TMPDIR to another folder.")
    return folder
