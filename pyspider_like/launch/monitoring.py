"""`/metrics` and `/health`, served from a thread of their own so that a long callback cannot block them."""

import asyncio
import logging
import os
import socket
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

import prometheus_client
from prometheus_client.core import Metric
from tornado import web

from pyspider_like.control import metrics
from pyspider_like.control.pipeline import PipelineStatus, pipeline_status
from pyspider_like.launch.folder import queue_url
from pyspider_like.launch.logs import harmless
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import CrawlError
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.listener import listening
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import start_thread

if TYPE_CHECKING:
    from pyspider_like.control.projects import Control

log = logging.getLogger(__name__)


class _Collector:
    """The metrics and the health problems found for one request."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.metrics: list[Metric] = []

    def collect(self) -> Iterable[Metric]:
        yield metrics.gauge("healthy", "1 if /health finds nothing wrong.", [], {(): not self.problems})
        yield from self.metrics
        yield from prometheus_client.PROCESS_COLLECTOR.collect()


def _problems(pipeline: PipelineStatus, roles: Collection[Role], alone: bool) -> Iterator[str]:
    """A component that runs `alone` checks only itself, and `all` checks every stage that it runs."""
    own = f"{socket.gethostname()}:{os.getpid()}:" if alone else ""
    for role in roles:
        names = [name for name in pipeline.components[role] if name.startswith(own)]
        if not names:
            yield f"No {role} has joined the queues."
        yield from (pipeline.troubles[name] for name in names if name in pipeline.troubles)


class _MonitoringHandler(web.RequestHandler):
    def initialize(self, check: Callable[[], _Collector]) -> None:
        self._check = check

    async def get(self, path: str) -> None:
        report = await asyncio.to_thread(self._check)
        if path == "metrics":
            self.set_header("Content-Type", prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)
            self.write(prometheus_client.generate_latest(report))
        else:
            self.set_status(503 if report.problems else 200)
            self.write({"healthy": not report.problems, "problems": list(map(harmless, report.problems))})


@contextmanager
def monitored(
    settings: Settings, roles: Collection[Role], alone: bool, host: str, port: int
) -> Iterator[None]:
    """Projects are reported only beside a scheduler, since a fetcher's node may know of no database."""
    stop, stack = Stop(), ExitStack()
    started: Future[str] = Future()

    @cache
    def control() -> "Control":
        return stack.enter_context(open_control(settings, waking=False))

    def check() -> _Collector:
        report = _Collector()
        try:
            pipeline = loop.run(pipeline_status(queue_url(settings)))
            report.metrics += metrics.pipeline_metrics(pipeline)
            report.problems += _problems(pipeline, roles, alone)
            if Role.SCHEDULER in roles:
                report.metrics += metrics.project_metrics(control().statuses(), control().histories())
        except CrawlError as error:
            report.problems.append(str(error))
        return report

    async def serve() -> None:
        routes = web.Application(
            [("/(metrics|health)", _MonitoringHandler, {"check": check})], log_function=lambda _: None
        )
        try:
            async with listening(routes, host, port, "--metrics-port or --metrics-host") as url:
                started.set_result(url)
                await stop.wait()
        except CrawlError as error:
            started.set_exception(error)

    with stack:
        start_thread("metrics", lambda: loop.run(serve()))
        stack.callback(stop.set)
        log.info("Metrics are at %smetrics, and the health check at /health.", started.result())
        yield
