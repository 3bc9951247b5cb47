"""The caller's side: starting a service, sending it requests and checking its replies."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import json

from benchmarks.errors import BenchmarkError, log_tail

HTTP = "Net::HTTP"
_REPLIES = "replies"
_BATCH = 500
_POLL_SECONDS = 0.005


class Page(NamedTuple):
    url: str
    text: str


def pages_of(root: Path, url: str) -> list[Page]:
    paths = sorted(root.rglob("*.html"))
    return [Page(f"{url}/{path.relative_to(root)}", path.read_text(encoding="utf-8")) for path in paths]


@dataclass(frozen=True)
class Client:
    name: str  # of the service
    redis: Any
    key: str
    log: Path
    process: subprocess.Popen[bytes]
    timeout: float

    def ask(self, parser: str, preset: str, url: str) -> tuple[float, dict[str, Any]]:
        """The seconds from LPUSH to the end of BLPOP, and the reply."""
        query_id = os.urandom(8).hex()
        request = json.encode([query_id, parser, preset, url, {}, {}])
        started = time.perf_counter()
        self.redis.lpush(self.key, request)
        while not (popped := self.redis.blpop(f"{self.key}:{query_id}", 1)):
            self._check_alive(started)
        seconds, reply = time.perf_counter() - started, json.decode(popped[1])
        self.expect(url, reply, {"success": 1})
        return seconds, reply

    def flood(self, pages: Sequence[Page]) -> float:
        """Replies a second. They are read after the clock stops, to leave the cores to the service."""
        requests = [
            json.encode([number, HTTP, "default", page.url, {}, {"output_queue": _REPLIES}])
            for number, page in enumerate(pages)
        ]
        started = time.perf_counter()
        self.redis.lpush(self.key, *requests)
        while self.redis.llen(_REPLIES) < len(pages):
            self._check_alive(started)
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        unanswered = dict(enumerate(pages))
        while batch := self.redis.lpop(_REPLIES, _BATCH):
            for reply in map(json.decode, batch):
                if (page := unanswered.pop(reply["queryId"], None)) is None:
                    raise BenchmarkError(f"{self.name} gave one reply too many, to {reply['queryId']!r}.")
                self.check_page(page, reply["results"])
        return len(pages) / seconds

    def check_page(self, page: Page, reply: dict[str, Any]) -> None:
        wanted = {
            "success": 1,
            "code": 200,
            "reason": "OK",
            "data": page.text,
            "response": {"URI": page.url, "Redirects": []},
            "query": dict.fromkeys(("orig", "first", "query"), page.url),
            "info": {"success": 1, "retries": 0},
        }
        self.expect(page.url, reply, wanted)
        if "content-type: text/html" not in reply.get("headers", "").lower():
            raise BenchmarkError(f"{self.name} gave no Content-Type for {page.url}.")

    def expect(self, url: str, reply: dict[str, Any], wanted: dict[str, Any]) -> None:
        for field, value in wanted.items():
            if reply.get(field) != value:
                raise BenchmarkError(
                    f"{self.name} gave {field} = {reply.get(field)!r:.200} for {url}, not {value!r:.200}. "
                    f"{reply.get('error', '')}\n{log_tail(self.log)}"
                )

    def _check_alive(self, started: float) -> None:
        if (status := self.process.poll()) is not None:
            raise BenchmarkError(f"{self.name} exited with status {status}:\n{log_tail(self.log)}")
        if time.perf_counter() - started > self.timeout:
            raise BenchmarkError(
                f"{self.name} took over {self.timeout:g} s (see --timeout):\n{log_tail(self.log)}"
            )


@contextmanager
def service(
    name: str, command: list[str], redis: Any, key: str, folder: Path, timeout: float
) -> Iterator[Client]:
    """Run a command that serves `key`. Requests wait in Redis while it starts."""
    log = folder / f"{key}.log"
    # A proxy would take the requests off loopback.
    environment = {each: value for each, value in os.environ.items() if not each.lower().endswith("_proxy")}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            yield Client(name, redis, key, log, process, timeout)
        finally:
            process.terminate()
