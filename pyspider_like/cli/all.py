"""`all`: run every component, and report on the projects."""

from __future__ import annotations

import itertools
import shlex
import sys
import time
from contextlib import AsyncExitStack, closing
from importlib.resources import files
from typing import TYPE_CHECKING

import click

from pyspider_like.cli.options import PORT, count_option, metrics_options, middleware_option
from pyspider_like.cli.progress import Display, repeating, say
from pyspider_like.cli.settings import COMPONENTS, check_listeners, get_settings, monitoring
from pyspider_like.control.pipeline import READERS, pipeline_status
from pyspider_like.control.status import ProjectStatus
from pyspider_like.control.summary import summary
from pyspider_like.launch.folder import owning
from pyspider_like.launch.logs import prints_as_records
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.placement import run_service
from pyspider_like.launch.settings import Settings
from pyspider_like.model.open_files import check_file_limit
from pyspider_like.model.project import Project, Script
from pyspider_like.model.urls import mask_password
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop, on_signals

if TYPE_CHECKING:
    from pyspider_like.control.projects import Control

DEMO = "demo"
_DEMO_BOOKS = 60
_DEMO_LINKS = 5
_SAMPLES = 3


@click.command("all")
@count_option("--fetcher-num", least=0, most=256, default=1, help="Fetchers.")
@count_option("--renderer-num", least=0, most=256, default=1, help="Renderers.")
@count_option(
    "--processor-num",
    least=0,
    most=256,
    help="Processors.  [default: 1, and more if they help]",
)
@count_option("--result-worker-num", least=0, most=256, default=1, help="Result workers.")
@click.option(
    "--run-in",
    type=click.Choice(["subprocess", "thread"]),
    default="subprocess",
    show_default=True,
    help="Where each runs.",
)
@click.option("--webui/--no-webui", default=True, show_default=True, help="Run the web UI too.")
@click.option(
    "--bridge/--no-bridge",
    default=None,
    help="Run the Redis API bridge too.  [default: if the queues are in Redis, or the config has its section]",
)
@click.option(
    "--demo", is_flag=True, help="Serve a small site on loopback, and crawl it as the project `demo`."
)
@click.option("--demo-port", type=PORT, metavar="N", default=5050, show_default=True, help="Its port.")
@middleware_option
@metrics_options
def all_components(
    fetcher_num: int,
    renderer_num: int,
    processor_num: int | None,
    result_worker_num: int,
    run_in: str,
    webui: bool,
    bridge: bool | None,
    demo: bool,
    demo_port: int,
    **_metrics: object,
) -> None:
    """Run every component on this host, until Ctrl-C."""
    settings = get_settings(*COMPONENTS, "webui", "bridge")
    if bridge is None:
        has_section = "bridge" in (click.get_current_context().find_root().default_map or {})
        bridge = has_section or settings.bridge_redis is not None
    if bridge:
        from pyspider_like.launch.bridging import bridge_parts

        bridge_parts(settings)  # check its settings before anything starts
    workers = {
        Role.FETCHER: fetcher_num,
        Role.RENDERER: renderer_num,
        Role.PROCESSOR: processor_num,
        Role.RESULT_WORKER: result_worker_num,
        Role.WEBUI: int(webui),
        Role.BRIDGE: int(bridge),
    }
    stop = Stop()

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            if demo:
                from pyspider_like.demo.site import serving

                site = serving(demo_port, _DEMO_BOOKS, _DEMO_LINKS)
                _add_demo(control, await stack.enter_async_context(site))
            queues = mask_password(settings.message_queue or "embedded")
            say(f"Running, with data in {settings.folder} and queues {queues}. Ctrl-C stops it.")
            if not control.projects.names() and (settings.folder / "project.db").is_file():
                say(
                    f"This folder holds pyspider's projects: `import-pyspider {settings.folder}` copies them."
                )
            elif not control.projects.names():
                command = f"{_program(settings)} project add SCRIPT --start"
                say(f"There are no projects yet. Make one in the web UI, or: {command}")
            await run_service(settings, workers, run_in == "thread", stop)

    check_file_limit()
    check_listeners(settings)
    roles = [
        Role.SCHEDULER,
        *(role for role, count in workers.items() if count != 0 and role in READERS.values()),
    ]
    with on_signals(lambda _: stop.set()), monitoring(settings, roles, alone=False), prints_as_records():
        if settings.message_queue is not None:
            loop.run(pipeline_status(settings.message_queue))
        with open_control(settings, waking=False) as control, owning(settings), closing(Display()) as display:
            with repeating(_ProjectReporter(control, display, settings).report, display.interval, stop.set):
                loop.run(serve())
            say("Stopped. The next start goes on from here.")


def _program(settings: Settings) -> str:
    """This program, as the user would type it."""
    words = [sys.orig_argv[0], sys.argv[0]] if sys.argv[0].endswith(".py") else ["pyspider-like"]
    options = [] if settings.data_path == "./data" else ["--data-path", settings.data_path]
    if config := click.get_current_context().meta.get("config_path"):  # which may name the databases
        options = ["-c", config, *options]
    return shlex.join(words + options)


def _add_demo(control: Control, url: str) -> None:
    say(f"The demo site is at {url}")
    existing = control.projects.get(DEMO)
    if existing is not None and (existing.args.get("url") == url or existing.script.path is not None):
        say(f"The project {DEMO} is already here. {control.status(DEMO).why}")
        return
    source = files("pyspider_like.demo").joinpath("books.py").read_text(encoding="utf-8")
    project = control.draft(DEMO, Script(source), args={"url": url})
    control.save(project, control.load(project))
    control.start(DEMO)


def _counts_of(statuses: list[ProjectStatus]) -> dict[str, tuple[int, int, int]]:
    return {status.name: (status.succeeded, status.failed, status.results) for status in statuses}


class _ProjectReporter:
    """Shows the projects that are crawling, and a summary when one ends."""

    def __init__(self, control: Control, display: Display, settings: Settings) -> None:
        self._control = control
        self._display = display
        self._program = _program(settings)
        self._stamp: object = None
        self._projects: list[Project] = []
        self._since: dict[str, float] = {}
        self._counts = _counts_of(control.statuses())

    def report(self) -> None:
        if (stamp := self._control.projects.stamp()) != self._stamp:
            self._stamp, self._projects = stamp, self._control.projects.all()
        now = time.monotonic()
        statuses = [status for status in self._control.statuses(self._projects) if status.state.crawls]
        busy = [status for status in statuses if not status.finished]
        self._display.show(busy)
        counts = _counts_of(statuses)
        for status in statuses:
            since = self._since.get(status.name)
            # A short crawl can begin and end between two reports.
            moved = counts[status.name] != self._counts.get(status.name, (0, 0, 0))
            if status.finished and (since is not None or moved):
                say(summary(status, None if since is None else now - since))
                if status.results:
                    self._point_to_results(status.name)
        self._since = {status.name: self._since.get(status.name, now) for status in busy}
        self._counts.update(counts)

    def _point_to_results(self, name: str) -> None:
        if name == DEMO:
            for _, result in itertools.islice(self._control.results.read(name), _SAMPLES):
                say(f"  {result.url}  {bytes(result.result).decode()}")
        say(f"  Read the results with: {self._program} export {name}")
