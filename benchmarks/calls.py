"""Calls to the REST API, XML-RPC and the debugger, while `all` is idle and while it crawls at full speed."""

import itertools
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from xmlrpc.client import ServerProxy

from msgspec import json, msgpack

from benchmarks.contenders import SCRIPTS, program
from benchmarks.errors import BenchmarkError
from benchmarks.running_all import ENDLESS_SITE, Ui, running_all, start_endless_crawl
from benchmarks.servers import HOST, announcing, free_port, nginx
from benchmarks.sites import Site, shop, varied
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings

Call = Callable[[], object]  # true if the answer was right

_MOST_CALLS = 200
_SECONDS_EACH = 2.0
_PAGES = {
    "20 kB": Site("calls", shop.write, 100, "h1"),
    "2 MB": Site("calls-large", varied.write_large, 1, "h1"),
}
_PROJECT = "/api/projects/calls"
_THINKING_SECONDS = 1.0  # a person's pause between two calls


def time_calls(work: Path, scale: float, seed: int, timeout: float) -> str:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work)))
        ui = stack.enter_context(running_all(folder, timeout))
        port = free_port()
        command = [*program(folder), "fetcher", "--xmlrpc", "--xmlrpc-port", str(port)]
        stack.enter_context(announcing(command, folder / "fetcher.log", f":{port}", timeout))
        fetcher, scheduler = (
            stack.enter_context(
                ServerProxy(f"http://{HOST}:{each}/", allow_none=True, use_builtin_types=True)
            )
            for each in (port, ui.scheduler_port)
        )
        endless = stack.enter_context(nginx(folder / "endless", folder, extra=[ENDLESS_SITE])).url
        source, args = (SCRIPTS / "follow.py").read_text(), {"url": endless, "field": "h1"}
        ui.call("/api/projects", {"name": "calls", "source": source, "args": args}, 201)
        calls = _commands(ui, scheduler, endless)
        paused = {"REST: add a task after a pause": calls["REST: add a task"]}
        for size, site in _PAGES.items():
            root = site.build(work / "sites", 1, seed + 3000)
            url = stack.enter_context(nginx(folder / site.name, root)).url + "/index.html"
            on_page = _on_page(ui, fetcher, url, (root / "index.html").read_bytes())
            calls |= {f"{name}, {size}": call for name, call in on_page.items()}
            paused[f"Debugger: run after a pause, {size}"] = on_page["Debugger: run"]

        def time_each() -> dict[str, float]:
            times = {name: _time(name, call, scale) for name, call in calls.items()}
            return times | {
                name: _time(name, call, scale, _THINKING_SECONDS) for name, call in paused.items()
            }

        idle = time_each()
        control = stack.enter_context(open_control(Settings(data_path=str(folder / "data"))))
        start_endless_crawl(control, endless)
        time.sleep(1)
        started, before = time.perf_counter(), control.results.counts().get("crawl", 0)
        busy = time_each()
        speed = (control.results.counts().get("crawl", 0) - before) / (time.perf_counter() - started)
    lines = ["| Call | Idle (ms) | During a crawl (ms) |", "|---|--:|--:|"]
    lines += [f"| {name} | {idle[name] * 1000:,.1f} | {busy[name] * 1000:,.1f} |" for name in sorted(idle)]
    return "\n".join([*lines, "", f"The crawl made {speed:,.0f} pages/s meanwhile.", ""])


def _commands(ui: Ui, scheduler: ServerProxy, site: str) -> dict[str, Call]:
    numbers = itertools.count()

    def task() -> dict[str, Any]:
        return {"project": "calls", "url": f"{site}/{next(numbers)}", "process": {"callback": "page"}}

    def thousand() -> list[Any]:
        return [task() for _ in range(1000)]

    return {
        "REST: add a task": lambda: ui.call(f"{_PROJECT}/tasks", task(), 204) == b"",
        "REST: add 1,000 tasks": lambda: ui.call(f"{_PROJECT}/tasks", thousand(), 204) == b"",
        "REST: a project's status": lambda: json.decode(ui.call(_PROJECT))["status"],
        "REST: list 50 tasks": lambda: json.decode(ui.call(f"{_PROJECT}/tasks"))["items"],
        "XML-RPC: `newtask`": lambda: scheduler.newtask(task()),
        "XML-RPC: `newtask` with 1,000": lambda: scheduler.newtask(thousand()),
        "XML-RPC: `counter`": lambda: scheduler.counter("5m", "sum"),
    }


def _on_page(ui: Ui, fetcher: Any, url: str, body: bytes) -> dict[str, Call]:
    def run() -> Any:
        answer = json.decode(ui.call(f"{_PROJECT}/debug", {"step": {"url": url, "callback": "page"}}))
        return answer["results"] and answer["page"]["id"]

    def select(**request: object) -> object:
        return json.decode(ui.call(f"/api/pages/{page}/selection", request))["elements"]

    page = run()
    links: Any = select(css="a")
    return {
        "XML-RPC: `fetch`": lambda: msgpack.decode(fetcher.fetch({"url": url}))["content"] == body,
        "Debugger: run": run,
        "Debugger: preview": lambda: b"</h1>" in ui.call(f"/preview/{page}/"),
        "Debugger: try a selector": lambda: select(css="a") == links,
        "Debugger: find a selector": lambda: select(elements=links[-1:]) == links[-1:],
    }


def _time(name: str, call: Call, scale: float, pause: float = 0) -> float:
    times: list[float] = []
    deadline = time.monotonic() + _SECONDS_EACH * scale
    while len(times) < 3 or (len(times) < _MOST_CALLS and time.monotonic() < deadline):
        time.sleep(pause)
        started = time.perf_counter()
        if not call():
            raise BenchmarkError(f"{name} gave a wrong answer.")
        times.append(time.perf_counter() - started)
    return median(times)
