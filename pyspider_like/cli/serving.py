"""Running `all` in the foreground, and reporting on its projects."""

import itertools
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from importlib.resources import files

from pyspider_like.cli.formatting import summary
from pyspider_like.cli.listening import check_listeners, monitoring
from pyspider_like.cli.progress import Display, displaying, repeating, say
from pyspider_like.control.pipeline import READERS, pipeline_status
from pyspider_like.control.projects import Control
from pyspider_like.control.status import ProjectStatus
from pyspider_like.launch.folder import owning
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.service import run_service
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Project, Script
from pyspider_like.model.urls import mask_password
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop, on_signals

DEMO = "demo"
_DEMO_BOOKS = 60
_DEMO_LINKS = 5
_SAMPLES = 3


def serve_all(
    settings: Settings, workers: Mapping[Role, int], in_threads: bool, demo_port: int | None
) -> None:
    stop = Stop()

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            if demo_port is not None:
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
                command = f"{program(settings)} project add SCRIPT --start"
                say(f"There are no projects yet. Make one in the web UI, or: {command}")
            await run_service(settings, workers, in_threads, stop)

    check_listeners(settings)
    roles = [Role.SCHEDULER, *(role for role, count in workers.items() if count and role in READERS.values())]
    with on_signals(lambda _: stop.set()), monitoring(settings, roles, alone=False):
        if settings.message_queue is not None:
            loop.run(pipeline_status(settings.message_queue))
        with open_control(settings, waking=False) as control, owning(settings), displaying() as display:
            with repeating(_Reporter(control, display, settings).report, display.interval, stop.set):
                loop.run(serve())
            say("Stopped. The next start goes on from here.")


def program(settings: Settings) -> str:
    """This program, as the user would type it."""
    words = [sys.orig_argv[0], sys.argv[0]] if sys.argv[0].endswith(".py") else ["pyspider-like"]
    return shlex.join(
        words if settings.data_path == "./data" else [*words, "--data-path", settings.data_path]
    )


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


class _Reporter:
    """Shows the projects that are crawling, and a summary when one ends."""

    def __init__(self, control: Control, display: Display, settings: Settings) -> None:
        self._control = control
        self._display = display
        self._settings = settings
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
            # A short crawl can begin and end between two looks.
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
        say(f"  Read the results with: {program(self._settings)} export {name}")
