"""The rows of the table, and the command that runs each."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.servers import redis_server

CONNECTIONS = 64
CHECKOUT = Path(__file__).resolve().parent.parent
SCRIPTS = CHECKOUT / "benchmarks" / "crawlers"


def program(folder: Path) -> list[str]:
    """Our command line, with its state on disk in `folder`."""
    return [sys.executable, str(CHECKOUT / "run.py"), "--data-path", str(folder / "data")]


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
    server_pids: tuple[int, ...] = ()  # servers whose CPU and memory count as the crawler's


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
                yield Launch([*ours, "--message-queue", redis.url, *crawl], (redis.process.pid,))
        else:
            yield Launch([*ours, *crawl])


Contender = Peer | Ours

_ALL: list[Contender] = [
    Peer("scrapy", "Scrapy"),
    Peer("crawlee", "Crawlee"),
    Peer("scrapling", "Scrapling"),
    Ours("plain", "pyspider-like, plain idiom", "plain.py"),
    Ours("plain-redis", "pyspider-like, plain idiom, Redis", "plain.py", redis=True),
    Ours("follow", "pyspider-like, `self.follow`", "follow.py"),
    Ours("plain-single", "pyspider-like, plain idiom, one process", "plain.py", processors=None),
]
CONTENDERS = {contender.name: contender for contender in _ALL}
