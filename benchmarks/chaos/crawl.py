"""One crawl of the paced site: its processes, its progress, and the check of what it stored."""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.chaos.site import PacedSite, results_of
from benchmarks.contenders import SCRIPTS, program
from benchmarks.errors import BenchmarkError, log_tail
from pyspider_like.control.projects import Control
from pyspider_like.control.status import ProjectStatus
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Script

Value = TypeVar("Value")
Row = tuple[str, str, str]  # task id, URL and result

_PROJECT = "chaos"
_SCRIPT = SCRIPTS / "chaos.py"
_RATE = 60
_CALLBACK_SECONDS = 0.01
_PATIENCE = 90  # far short of a lease's expiry, so that a crawl which needs that backstop counts as stalled


@dataclass(frozen=True)
class Verdict:
    pages: int
    results: int
    refetched: int
    problems: list[str]

    def __str__(self) -> str:
        if self.problems:
            return "; ".join(self.problems)
        return f"all {self.results:,} results of {self.pages:,} pages, once each"


class Crawl:
    def __init__(self, folder: Path, site: PacedSite, settings: Settings, control: Control) -> None:
        self.folder, self.site, self.settings = folder, site, settings
        self._control = control
        self._log = folder / "components.log"
        self._witness = folder / "on_finished.txt"
        self._launched: list[psutil.Popen] = []
        self._log.touch()
        arguments = {
            "url": site.url,
            "pause": str(_CALLBACK_SECONDS),
            "witness": str(self._witness),
            "data": settings.data_path,
            "resultdb": settings.resultdb or "",
        }
        project = control.draft(_PROJECT, Script(_SCRIPT.read_text()), rate=_RATE, args=arguments)
        control.save(project, control.load(project))
        control.start(_PROJECT)

    def launch(self, *arguments: str, env: Mapping[str, str] | None = None) -> psutil.Popen:
        with self._log.open("ab") as log:
            process = psutil.Popen(
                [*program(self.folder), *arguments],
                cwd=self.folder,
                env={**os.environ, "PYSPIDER_LIKE_SCHEDULER_XMLRPC": "no", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._launched.append(process)
        return process

    def log_tail(self) -> str:
        return log_tail(self._log, 40)

    def status(self) -> ProjectStatus:
        return self._control.status(_PROJECT)

    def until(self, what: str, condition: Callable[[], Value | None]) -> Value:
        deadline = time.monotonic() + _PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise BenchmarkError(f"Waited {_PATIENCE} s for {what}. {self.status()}\n{self.log_tail()}")
            time.sleep(0.03)
        return value

    def settle_share(self) -> None:
        """Let one more share through, and wait until every page so far is done."""
        self.site.allow()
        self.until("a share of pages to be done", lambda: self.status().succeeded >= self.site.allowed)

    def finish(self) -> Verdict:
        self.site.allow(self.site.size)
        self.until("the crawl to finish", lambda: self.status().finished)
        refetched = self.site.requests - self.site.served
        stored = Counter(
            (result.taskid, result.url, json.loads(bytes(result.result)))
            for _, result in self._control.results.read(_PROJECT)
        )
        problems = list(self._problems(stored, self._undisturbed()))
        return Verdict(self.site.size, stored.total(), refetched, problems)

    def _problems(self, stored: Counter[Row], expected: Counter[Row]) -> Iterator[str]:
        status, total = self.status(), expected.total()
        if missing := expected - stored:
            yield f"{missing.total()} results are missing, such as {min(missing)}"
        if extra := stored - expected:
            yield f"{extra.total()} results are repeated or wrong, such as {min(extra)}"
        if status.failures:
            yield f"tasks failed: {json.dumps(status.failures)}"
        if (status.succeeded, status.results) != (self.site.size, stored.total()):
            yield f"the status counts {status.succeeded} pages and {status.results} results"
        seen = [int(line) for line in self._witness.read_text().split()] if self._witness.exists() else []
        if not seen:
            yield "on_finished never fired"
        elif min(seen) < total:
            yield f"on_finished fired with {min(seen)} of {total} results stored"

    def _undisturbed(self) -> Counter[Row]:
        command = [*program(self.folder / "undisturbed"), "one", str(_SCRIPT), "-a", f"url={self.site.url}"]
        done = subprocess.run([*command, "--rate", "inf"], capture_output=True, text=True, timeout=600)
        records = map(json.loads, done.stdout.splitlines())
        rows = Counter((record["taskid"], record["url"], record["result"]) for record in records)
        offered = [result for page in range(self.site.size) for result in results_of(page)]
        if sorted(result for _, _, result in rows.elements()) != sorted(offered):
            raise BenchmarkError(f"Even the undisturbed crawl's results are not the site's:\n{done.stderr}")
        return rows

    def close(self) -> None:
        for process in self._launched:
            kill_tree(process)


def kill_tree(process: psutil.Popen) -> None:
    if process.poll() is None:
        process.suspend()  # or a supervisor might start a child that is not on the list
        kill(*process.children(recursive=True), process)
        process.wait()


def kill(*processes: psutil.Process) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def started_crawl(folder: Path, site: PacedSite, queue: str | None, database: str | None) -> Iterator[Crawl]:
    """With no components yet. Those that it launches end with it."""
    settings = Settings(
        data_path=str(folder / "data"),
        message_queue=queue,
        taskdb=database,
        projectdb=database,
        resultdb=database,
    )
    with open_control(settings, waking=False) as control:
        crawl = Crawl(folder, site, settings, control)
        try:
            yield crawl
        finally:
            crawl.close()
