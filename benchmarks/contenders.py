"""The rows of the table, and the command that runs each."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.errors import BenchmarkError, log_tail
from benchmarks.servers import redis_server
from pyspider_like.control.pipeline import pipeline_status
from pyspider_like.runtime import loop

CONNECTIONS = 64
_START_SECONDS = 60
CHECKOUT = Path(__file__).resolve().parent.parent
SCRIPTS = CHECKOUT / "benchmarks" / "crawlers"


def program(folder: Path) -> list[str]:
    """Our command line, with its state on disk in `folder`."""
    return [sys.executable, str(CHECKOUT / "run.py"), "--data-path", str(folder / "data")]


def on_free_ports() -> dict[str, str]:
    """An environment in which `all` listens as it does by default, but on ports that nothing else has."""
    return {**os.environ, "PYSPIDER_LIKE_WEBUI_PORT": "0", "PYSPIDER_LIKE_SCHEDULER_XMLRPC_PORT": "0"}


@dataclass(frozen=True)
class Job:
    """One crawl of one site."""

    url: str
    field: str
    folder: Path
    peers_python: Path | None
    connections: int = CONNECTIONS
    per_host: int = 0  # above 0: a crawl of many loopback hosts, with this many connections to each

    @property
    def output(self) -> Path:
        return self.folder / "results.jsonl"


@dataclass(frozen=True)
class Launch:
    command: list[str]
    servers: dict[int, str] = field(default_factory=dict)  # names by pid; they count as part of the crawler


@dataclass(frozen=True)
class Peer:
    name: str  # also its package's name
    label: str

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Launch]:
        script = SCRIPTS / f"peer_{self.name}.py"
        yield Launch(
            [
                str(job.peers_python),
                str(script),
                job.url,
                job.field,
                str(job.connections),
                str(job.output),
                str(job.per_host),
            ]
        )


@dataclass(frozen=True)
class Ours:
    name: str
    label: str
    script: str
    processors: int | None = 2
    redis: bool = False

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Launch]:
        config = job.folder / "config.json"
        config.write_text(json.dumps({"fetcher": {"poolsize": job.connections}}))
        ours = [*program(job.folder), "-c", str(config)]
        crawl = ["one", str(SCRIPTS / self.script), "-a", f"url={job.url}", "-a", f"field={job.field}"]
        crawl += ["--rate", "inf", "-o", str(job.output)]
        if self.processors:
            crawl += ["--processor-num", str(self.processors)]
        if self.redis:
            with redis_server(job.folder / "redis") as redis:
                yield Launch([*ours, "--message-queue", redis.url, *crawl], {redis.process.pid: "redis"})
        else:
            yield Launch([*ours, *crawl])


@dataclass(frozen=True)
class Service:
    """A crawl handed to an `all` that is already running. Each component has a process, and so a cost, of its own."""

    name: str
    label: str
    script: str

    @contextmanager
    def prepare(self, job: Job) -> Iterator[Launch]:
        log = job.folder / "all.log"
        environment = {**on_free_ports(), "PYSPIDER_LIKE_FETCHER_POOLSIZE": str(job.connections)}
        with redis_server(job.folder / "redis") as redis, log.open("wb") as output:
            ours = [*program(job.folder), "--message-queue", redis.url]
            add = [
                "project",
                "add",
                str(SCRIPTS / self.script),
                "--name",
                "bench",
                "--start",
                "--rate",
                "inf",
            ]
            add += ["-a", f"url={job.url}", "-a", f"field={job.field}"]
            steps = add, ["project", "wait", "bench"], ["export", "bench", "-o", str(job.output)]
            command = ["sh", "-c", " && ".join(shlex.join([*ours, *step]) for step in steps)]
            with subprocess.Popen(
                [*ours, "all", "--webui"], env=environment, stdout=output, stderr=output
            ) as service:
                try:
                    _await_components(service, redis.url, log)
                    roles = {
                        child.pid: child.cmdline()[-1] for child in psutil.Process(service.pid).children()
                    }
                    yield Launch(command, {**roles, service.pid: "supervisor", redis.process.pid: "redis"})
                finally:
                    service.terminate()


def _await_components(service: subprocess.Popen[bytes], queues: str, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while service.poll() is None and time.monotonic() < deadline:
        if b"The web UI is at" in log.read_bytes() and all(
            loop.run(pipeline_status(queues)).components.values()
        ):
            return
        time.sleep(0.1)
    raise BenchmarkError(f"`all` did not start:\n{log_tail(log)}")


Contender = Peer | Ours | Service

_ALL: list[Contender] = [
    Peer("scrapy", "Scrapy"),
    Peer("crawlee", "Crawlee"),
    Peer("scrapling", "Scrapling"),
    Ours("plain", "pyspider-like, plain idiom", "plain.py"),
    Ours("plain-redis", "pyspider-like, plain idiom, Redis", "plain.py", redis=True),
    Ours("follow", "pyspider-like, `self.follow`", "follow.py"),
    Ours("plain-single", "pyspider-like, plain idiom, one process", "plain.py", processors=None),
    Service("plain-all", "pyspider-like, plain idiom, a running `all` on Redis", "plain.py"),
]
CONTENDERS = {contender.name: contender for contender in _ALL}
