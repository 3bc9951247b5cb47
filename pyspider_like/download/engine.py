"""The transfers, on a loop in a thread of their own: concurrency, intervals and retries."""

import asyncio
import random
import time
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Self

from pyspider_like.download.task import Download
from pyspider_like.http.blocks import as_blocked, block_of
from pyspider_like.http.file_target import FileTarget
from pyspider_like.http.guard import Guard
from pyspider_like.http.health import retry_after
from pyspider_like.http.middleware import Middleware
from pyspider_like.http.no_file import missing_file
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.request import method_of
from pyspider_like.http.retry import FailedAttempt, RetryPolicy
from pyspider_like.http.transport import Transport
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Fetch, Task
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import start_thread

_RETRIES = RetryPolicy(
    retries=3,
    backoff=lambda retried: 0.5 * 2 ** min(retried, 6),
    longest_retry_after=60,
    also_final=(Reason.FILE_ERROR, Reason.SCRIPT_ERROR),  # the disk's fault or a callback's
    repeats_posts=False,
)


@dataclass(slots=True, eq=False)
class PendingDownload:
    download: Download
    task: Task
    target: FileTarget | None
    part_file: PartFile | None = None


@dataclass(frozen=True)
class Pacing:
    most: int  # at once
    interval: tuple[float, float]  # the range of seconds between two starts
    retries: int


def failure_of(page: Page, wants_file: bool) -> tuple[Reason, str] | None:
    if page.reason is not None:
        return page.reason, page.error or ""
    if wants_file and (why := missing_file(page)):
        return Reason.NO_FILE, why
    return (
        None
        if 200 <= page.status_code < 300
        else (status_reason(page.status_code), f"HTTP {page.status_code}")
    )


class Engine:
    """Takes downloads from the caller's thread, and puts each into `ended` with its last page."""

    def __init__(self, pace: Pacing, defaults: Fetch, guard: Guard) -> None:
        self.ended: SimpleQueue[tuple[PendingDownload, Page] | BaseException] = SimpleQueue()
        self.active: dict[str, PendingDownload] = {}
        self._pace = pace
        self._retries = _RETRIES._replace(retries=max(pace.retries, 0))
        self._defaults = defaults
        self._guard = guard
        self.middleware: Middleware | None = None
        self._stop = Stop()
        self._running: set[asyncio.Task[None]] = set()
        self._next_start = 0.0

    def __enter__(self) -> Self:
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = start_thread("downloads", lambda: loop.run(self._serve()))
        self._thread.add_done_callback(self._report_crash)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.result()

    def start(self, jobs: list[PendingDownload]) -> None:
        def start_each() -> None:
            for job in jobs:
                running = asyncio.create_task(self._run(job))
                self._running.add(running)
                running.add_done_callback(self._running.discard)

        self._loop.result().call_soon_threadsafe(start_each)

    def _report_crash(self, thread: Future[None]) -> None:
        if (error := thread.exception()) and not self._loop.done():
            self._loop.set_exception(error)

    async def _serve(self) -> None:
        self._slots = asyncio.Semaphore(self._pace.most)
        with Transport(
            self._pace.most, self._defaults, self._guard, self._part_file_for, middleware=self.middleware
        ) as self._transport:
            self._loop.set_result(asyncio.get_running_loop())
            await self._stop.wait()
            for running in self._running:
                running.cancel()

    def _part_file_for(self, task: Task) -> PartFile | None:
        job = self.active[task.taskid]
        if job.target or job.download.stream_callback:
            path, named_in = job.target or (None, None)
            job.part_file = PartFile(
                path, job.download.convert_to_utf8, job.download.stream_callback, named_in
            )
        return job.part_file

    async def _run(self, job: PendingDownload) -> None:
        failures = furthest = 0
        try:
            while failure := failure_of(page := await self._attempt(job), job.target is not None):
                # An attempt that has brought a file further than any before it costs no retry.
                if job.part_file and job.part_file.can_resume and job.part_file.size > furthest:
                    furthest = job.part_file.size
                else:
                    failures += 1
                method = method_of(job.task.options.fetch)
                failed = FailedAttempt(failure[0], page.status_code, retry_after(page, time.time()), method)
                if (pause := self._retries.delay(failed, max(failures - 1, 0))) is None:
                    break
                await asyncio.sleep(pause)
            self.ended.put((job, page))
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # even a library's panic, or the caller would wait for ever
            self.ended.put(error)

    async def _attempt(self, job: PendingDownload) -> Page:
        async with self._slots:
            if self._pace.interval[1]:
                start = max(now := time.monotonic(), self._next_start)
                self._next_start = start + random.uniform(*self._pace.interval)
                await asyncio.sleep(start - now)
            self.active[job.task.taskid] = job
            try:
                page = await self._transport.fetch(job.task)
            finally:
                del self.active[job.task.taskid]
        return as_blocked(page, why) if page.reason is None and (why := block_of(page)) else page
