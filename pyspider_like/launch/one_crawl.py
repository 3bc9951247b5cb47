"""One crawl, from its start to its end: behind `one`, `bench` and `pyspider_like.run`."""

from __future__ import annotations

import asyncio
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from msgspec import structs

from pyspider_like.control.delivering import compare_with_delivered
from pyspider_like.launch.components import build_processor, run_built
from pyspider_like.launch.folder import hosting_queues, owning
from pyspider_like.launch.logs import prints_and_logs_to_files
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.placement import as_coroutine, as_subprocess, as_thread, spawn
from pyspider_like.launch.settings import Settings
from pyspider_like.launch.spare_fetcher import fetcher_units
from pyspider_like.launch.spare_processors import ForkedProcessors, most_processors
from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.errors import ConfigError, ScriptError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page
from pyspider_like.model.project import Project
from pyspider_like.queues import check_url
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.forking import can_fork
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.supervisor import start_thread, supervise

if TYPE_CHECKING:
    from pyspider_like.control.status import ProjectStatus
    from pyspider_like.processor.processor import Processor
    from pyspider_like.script.loading.loader import LoadedScript


class OneCrawl:
    """The scheduler, the fetcher and the result worker share a loop in a background thread. Callbacks run
    in subprocesses, or else in the thread that calls `work`, so a slow one stalls no fetch."""

    def __init__(self, settings: Settings, keep_state: bool, processors: int = 0) -> None:
        self.settings = settings
        self.stop = Stop()
        self.projects: list[Project] = []
        self.keep_state = keep_state
        self._processors = processors
        self._spares: ForkedProcessors | None = None
        self._loaded: dict[str, LoadedScript] = {}
        self._stack = ExitStack()
        self._queues_ready: Future[Settings] = Future()
        self._ended: Future[None] | None = None

    @property
    def runs_callbacks(self) -> bool:
        """Whether callbacks run in this process."""
        return not self._processors

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # First, so that they start while this process imports SQLAlchemy.
            self._children = [spawn(Role.PROCESSOR) for _ in range(self._processors)]
            for child in self._children:
                stack.callback(child.kill)
            if not self.keep_state:
                folder = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="pyspider-like-", ignore_cleanup_errors=True)
                )
                keeps_results = bool(self.settings.resultdb)
                # Downloads stay in the real data folder, since the temporary one is deleted.
                self.settings = structs.replace(
                    self.settings,
                    data_path=folder,
                    is_temporary=not keeps_results,
                    download_dir=self.settings.downloads,
                )
            if self.settings.message_queue is not None:
                url = _private_queues(self.settings.message_queue, stack)
                self.settings = structs.replace(self.settings, message_queue=url)
            self.control = stack.enter_context(open_control(self.settings, waking=False))
            stack.enter_context(owning(self.settings))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self.stop.set()
            if self._ended is not None:
                self._ended.exception()

    def replay(self, paths: Sequence[Path]) -> list[str]:
        """Before `start`: have these WARC files and folders answer every request. Returns where they are damaged."""
        from pyspider_like.http.warc.index import build_index
        from pyspider_like.script.strip_params import is_tracking

        folder = self._stack.enter_context(
            tempfile.TemporaryDirectory(prefix="pyspider-like-", ignore_cleanup_errors=True)
        )
        notes = build_index(index := Path(folder, "warc-index.sqlite").resolve(), paths, is_tracking)
        self.settings = structs.replace(self.settings, warc_index=str(index))
        return notes

    def start(
        self,
        scripts: Mapping[str, tuple[Project, LoadedScript]],
        rerun: bool = False,
        reprocess: Reprocessing | None = None,
    ) -> Future[None]:
        """Save and start the projects. The future is done when the crawl has ended."""
        from pyspider_like.export import ResultFeed

        if not any(loaded.info.has_on_start for _, loaded in scripts.values()):
            raise ScriptError(
                f"{' and '.join(scripts)} has no on_start method, so there is nothing to crawl."
            )
        is_replay = self.settings.warc_index is not None
        if is_replay and (crawled := sorted(scripts.keys() & self._projects_with_data())):
            raise ConfigError(
                f"The project {crawled[0]} already has tasks or results here, which a replay would overwrite. "
                "Leave --data-path out, or give a new one."
            )
        for name, (project, loaded) in scripts.items():
            self.control.save(project, loaded)
            if not (self.keep_state or is_replay) and (targets := loaded.info.runs.deliver):
                compare_with_delivered(self.control, name, targets, self.settings.secrets)
            if reprocess is None:
                self.control.start(name, retries=0, rerun=rerun)
            else:
                if loaded.info.has_on_start:  # a project without one only receives messages
                    self.control.reprocess(name, reprocess)
                self.control.resume(name)
            self._loaded[name] = loaded
            self.projects.append(self.control.project(name))
        self.feed = ResultFeed(self.control.results, self.projects)
        indexes = self.keep_state and any(project.info.search_fields for project in self.projects)
        settings = structs.replace(self.settings, only=tuple(self.projects), indexes=indexes)
        self._fork_spares()
        self._ended = start_thread("crawl", lambda: loop.run(self._supervise(settings)))
        return self._ended

    def _projects_with_data(self) -> set[str]:
        counts = self.control.results.counts()
        return {
            name for name, count in counts.items() if count
        } | self.control.tasks.overview().progress.keys()

    def _fork_spares(self) -> None:
        """Forking is safe only before there is a second thread. Spares cost next to nothing until they are wanted."""
        is_stateless = not any(project.info.shared_state for project in self.projects)
        may_share = self.runs_callbacks and not self.settings.processor_cls and prints_and_logs_to_files()
        if is_stateless and may_share and can_fork() and (count := most_processors()) > 1:
            self._spares = ForkedProcessors(count, self._loaded)
            self._stack.callback(self._spares.kill)

    async def _supervise(self, settings: Settings) -> None:
        try:
            async with hosting_queues(settings) as settings:
                self._queues_ready.set_result(settings)
                # A user's own result worker may block, and must not stall the fetches.
                place_writer = as_thread if settings.result_cls else as_coroutine
                others = [
                    *(("fetcher", unit) for unit in fetcher_units(settings)),
                    ("renderer", as_coroutine(Role.RENDERER, settings)),
                    ("result worker", place_writer(Role.RESULT_WORKER, settings)),
                ]
                others += [
                    ("processor", as_subprocess(Role.PROCESSOR, settings, child)) for child in self._children
                ]
                others += [
                    ("processor", unit) for unit in (self._spares.units(settings) if self._spares else ())
                ]
                await supervise(("scheduler", as_coroutine(Role.SCHEDULER, settings)), others, self.stop)
        except BaseException as error:
            if not self._queues_ready.done():
                self._queues_ready.set_exception(error)
            raise

    def work(self, inspect: Callable[[LoadedScript, Page, Outcome], None] | None = None) -> None:
        """Block until the crawl ends, running its callbacks here unless subprocesses do."""
        from pyspider_like.script.running import time_limit

        assert self._ended is not None
        if self.runs_callbacks:
            settings, over, here = self._queues_ready.result(), Stop(), threading.get_ident()
            self._ended.add_done_callback(lambda _: over.set())
            self._ended.add_done_callback(lambda _: time_limit.abandon(here))
            try:
                with build_processor(settings, self._loaded) as processor, suppress(KeyboardInterrupt):
                    processor.inspect = inspect
                    loop.run(self._process(processor, settings, over))
            finally:
                self.stop.set()
        self._ended.result()

    async def _process(self, processor: Processor, settings: Settings, over: Stop) -> None:
        if (spares := self._spares) is not None and processor.inspect is None:
            paused = Stop()

            async def pause_when_relieved() -> None:
                await first_to_end(spares.wanted.wait(), over.wait())
                paused.set()

            processor.on_busy = spares.wanted.set
            await asyncio.gather(run_built(processor, settings, paused), pause_when_relieved())
            await first_to_end(spares.all_dead.wait(), over.wait())
        await run_built(processor, settings, over)

    def statuses(self) -> list[ProjectStatus]:
        return [status.as_supervised() for status in self.control.statuses(self.projects)]


def _private_queues(url: str, stack: ExitStack) -> str:
    """A URL with a key prefix of its own, so that this crawl cannot take the tasks of an `all` there."""
    check_url(url)
    from pyspider_like.queues.redis_client import split_prefix
    from pyspider_like.queues.redis_streams import delete_keys

    address, prefix = split_prefix(url)
    url = f"{address}{'&' if '?' in address else '?'}prefix={prefix}one-{os.urandom(6).hex()}"
    stack.callback(delete_keys, url)
    return url
