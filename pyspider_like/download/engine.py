"""The transfers, on a loop in a thread of their own: the window, the pauses and the retries."""

import asyncio
import random
import time
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Self

from pyspider_like.download.task import Download
from pyspider_like.http.guard import Guard
from pyspider_like.http.health import retry_after
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.request import method_of
from pyspider_like.http.retry import is_final
from pyspider_like.http.transport import Transport
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Fetch, Task
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import start_thread

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 60.0
_NEVER_SENT = (Reason.DNS_ERROR, Reason.CONNECT_ERROR, Reason.PROXY_ERROR)
_REPEATABLE = ("GET", "HEAD", "PUT", "DELETE", "OPTIONS")


@dataclass(slots=True, eq=False)
class Job:
    download: Download
    task: Task
    path: str | None
    part_file: PartFile | None = None


@dataclass(frozen=True)
class Pace:
    most: int
    interval: tuple[float, float]
    retries: int


class Engine:
    def __init__(self, pace: Pace, defaults: Fetch, guard: Guard) -> None:
        self.ended: SimpleQueue[tuple[Job, Page] | BaseException] = SimpleQueue()
        self.active: dict[str, Job] = {}
        self._pace = pace
        self._defaults = defaults
        self._guard = guard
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

    def start(self, jobs: list[Job]) -> None:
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
        self._window = asyncio.Semaphore(self._pace.most)
        with Transport(self._pace.most, self._defaults, self._guard, self._part_file_for) as self._transport:
            self._loop.set_result(asyncio.get_running_loop())
            await self._stop.wait()
            for running in self._running:
                running.cancel()

    def _part_file_for(self, task: Task) -> PartFile | None:
        job = self.active[task.taskid]
        if job.path or job.download.stream_callback:
            job.part_file = PartFile(job.path, job.download.convert_to_utf8, job.download.stream_callback)
        return job.part_file

    async def _run(self, job: Job) -> None:
        failures = furthest = 0
        try:
            while _may_pass(page := await self._attempt(job)):
                # An attempt that has brought a file further than any before it costs no retry.
                if job.part_file and job.part_file.can_resume and job.part_file.size > furthest:
                    furthest = job.part_file.size
                else:
                    failures += 1
                pause = retry_after(page, time.time()) or _FIRST_PAUSE * 2 ** min(failures - 1, 6)
                if failures > self._pace.retries or not self._pace.retries or pause > _LONGEST_PAUSE:
                    break
                await asyncio.sleep(pause)
            self.ended.put((job, page))
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # even a library's panic, or the caller would wait for ever
            self.ended.put(error)

    async def _attempt(self, job: Job) -> Page:
        async with self._window:
            if self._pace.interval[1]:
                start = max(now := time.monotonic(), self._next_start)
                self._next_start = start + random.uniform(*self._pace.interval)
                await asyncio.sleep(start - now)
            self.active[job.task.taskid] = job
            try:
                return await self._transport.fetch(job.task)
            finally:
                del self.active[job.task.taskid]


def _may_pass(page: Page) -> bool:
    """Whether it failed in a way that another attempt may mend, and can safely be made again."""
    if page.reason in (Reason.FILE_ERROR, Reason.SCRIPT_ERROR, Reason.TLS_ERROR) or page.status_code < 300:
        return False
    is_safe = method_of(page.task.options.fetch, None) in _REPEATABLE or page.reason in _NEVER_SENT
    reason = page.reason or status_reason(page.status_code)
    return (is_safe or page.status_code == 429) and not is_final(reason, page.status_code)
