"""An `all` to make requests of, and a crawl that keeps it busy."""

import http.client
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from msgspec import json

from benchmarks.contenders import SCRIPTS, program
from benchmarks.errors import BenchmarkError, log_tail
from benchmarks.servers import HOST, announcing, free_port
from pyspider_like.control.projects import Control
from pyspider_like.model.project import Script

ENDLESS_SITE = """default_type text/html;
    return 200 '<title>$uri</title><h1>A page</h1><p>Text</p><a href="${uri}0">0</a><a href="${uri}1">1</a>';"""


@dataclass(frozen=True)
class Ui:
    port: int
    scheduler_port: int
    folder: Path
    process: psutil.Process

    def call(self, path: str, body: object = None, status: int = 200) -> bytes:
        """With a body, it is a POST."""
        token = (self.folder / "data" / "webui.token").read_text().strip()
        method, content = ("GET", None) if body is None else ("POST", json.encode(body))
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            connection.request(method, path, content, {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            if response.status != status:
                raise BenchmarkError(f"{path} gave {response.status}.\n{log_tail(self.folder / 'all.log')}")
            return response.read()

    def seconds(self, path: str) -> float:
        started = time.perf_counter()
        self.call(path)
        return time.perf_counter() - started


@contextmanager
def running_all(folder: Path, timeout: float, *options: str) -> Iterator[Ui]:
    port, scheduler_port = free_port(), free_port()
    config = folder / "config.json"
    config.write_bytes(json.encode({"webui": {"port": port}, "scheduler": {"xmlrpc_port": scheduler_port}}))
    command = [*program(folder), "-c", str(config), "all", "--webui", "--renderer-num", "0", *options]
    with announcing(command, folder / "all.log", "The web UI is at", timeout) as service:
        yield Ui(port, scheduler_port, folder, psutil.Process(service.pid))


def start_endless_crawl(control: Control, site: str) -> None:
    """As the project `crawl`. `site` serves ENDLESS_SITE."""
    script, args = Script((SCRIPTS / "follow.py").read_text()), {"url": f"{site}/0", "field": "p"}
    project = control.draft("crawl", script, math.inf, math.inf, args)
    control.save(project, control.load(project))
    control.start("crawl")
