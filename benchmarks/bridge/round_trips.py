"""One request at a time to `all`, while its project is idle and while it crawls at full speed."""

import math
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from lxml import html
from msgspec import json
from redis import Redis

from benchmarks.bridge.client import HTTP, Client, Page, service
from benchmarks.contenders import CONNECTIONS, SCRIPTS, program
from benchmarks.errors import BenchmarkError
from benchmarks.servers import redis_server
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Script

ROUNDS = 500
_LONGEST_SECONDS = 20  # for each state's rounds
_WARM_UP = 5
_PAGES_BEFORE_FULL_SPEED = 2000
_SELDOM_ROUNDS, _SELDOM_PAUSE = 20, 1.1  # too few requests for the crawl to give way to them
_PROJECT = "bench"
_KEY = "all"
_WAYS = ("Direct fetch", f"`{HTTP}`", "Project as parser")


def time_round_trips(folder: Path, pages: list[Page], endless_url: str, scale: float, timeout: float) -> str:
    rounds = max(1, round(ROUNDS * scale))
    config = folder / "config.json"
    bridge = {"queue_key": _KEY, "allow_private": True, "projects": [_PROJECT]}
    config.write_bytes(
        json.encode({"scheduler": {"xmlrpc": False}, "fetcher": {"poolsize": CONNECTIONS}, "bridge": bridge})
    )
    with (
        redis_server(folder / "redis") as server,
        Redis.from_url(server.url) as redis,
        open_control(Settings(data_path=str(folder / "data"))) as control,
    ):
        script = Script((SCRIPTS / "bridge_project.py").read_text())
        project = control.draft(_PROJECT, script, math.inf, math.inf)
        control.save(project, control.load(project))
        control.start(_PROJECT)
        command = [*program(folder), "-c", str(config), "--message-queue", server.url]
        command += ["all", "--no-webui", "--renderer-num", "0"]

        def stored() -> int:
            return control.results.counts().get(_PROJECT, 0)

        def while_crawling(rounds: int, pause: float) -> tuple[list[tuple[float, float, float]], float]:
            started, before = time.perf_counter(), stored()
            times = _time_rounds(client, pages, rounds, pause)
            return times, (stored() - before) / (time.perf_counter() - started)

        with service("`all`", command, redis, _KEY, folder, timeout) as client:
            _time_rounds(client, pages, _WARM_UP)
            idle = _time_rounds(client, pages, rounds)
            client.ask(_PROJECT, "page", endless_url)
            deadline = time.monotonic() + timeout
            while stored() < len(pages) + _PAGES_BEFORE_FULL_SPEED:
                if time.monotonic() > deadline:
                    raise BenchmarkError(f"After {timeout:g} s, the crawl has only {stored():,} results.")
                time.sleep(0.1)
            seldom, full_speed = while_crawling(min(rounds, _SELDOM_ROUNDS), _SELDOM_PAUSE)
            busy, speed = while_crawling(rounds, 0)
    lines = [
        "| State | Request | Count | Median (ms) | 99th percentile (ms) | Median overhead (ms) |",
        "|---|---|--:|--:|--:|--:|",
        *_rows("Idle", idle),
        *_rows("Crawling", busy),
        *_rows("Crawling, with pauses", seldom),
    ]
    return (
        "Round trips from LPUSH to BLPOP for a shop page, one at a time, to `all` with Redis queues. The overhead "
        "is the time beyond a direct fetch on an open connection. The crawl is of the same project and host, "
        f"and made {speed:,.0f} pages/s meanwhile, or {full_speed:,.0f} with pauses of {_SELDOM_PAUSE} s between "
        "the rounds.\n\n" + "\n".join(lines)
    )


def _time_rounds(
    client: Client, pages: list[Page], rounds: int, pause: float = 0
) -> list[tuple[float, float, float]]:
    """Each round gets one page in each of the three ways."""
    times, deadline = [], time.monotonic() + _LONGEST_SECONDS
    with closing(HTTPConnection(urlsplit(pages[0].url).netloc, timeout=client.timeout)) as connection:
        connection.connect()
        for page in islice(cycle(pages), rounds):
            time.sleep(pause)
            direct = _fetch(connection, page)
            built_in, reply = client.ask(HTTP, "default", page.url)
            client.check_page(page, reply)
            parsed, reply = client.ask(_PROJECT, "product", page.url)
            prices = [price.text_content() for price in html.fromstring(page.text).find_class("price")]
            client.expect(page.url, reply, {"url": page.url, "price": " ".join(prices)})
            times.append((direct, built_in, parsed))
            if time.monotonic() > deadline:
                break
    return times


def _fetch(connection: HTTPConnection, page: Page) -> float:
    path = urlsplit(page.url).path
    started = time.perf_counter()
    connection.request("GET", path)
    body = connection.getresponse().read()
    seconds = time.perf_counter() - started
    if body.decode() != page.text:
        raise BenchmarkError(f"nginx gave the wrong page for {page.url}.")
    return seconds


def _rows(state: str, rounds: list[tuple[float, float, float]]) -> list[str]:
    columns = [sorted(seconds * 1000 for seconds in column) for column in zip(*rounds, strict=True)]
    rows = []
    for way, times in zip(_WAYS, columns, strict=True):
        overhead = "–" if times is columns[0] else f"{median(times) - median(columns[0]):.2f}"
        slow = times[math.ceil(len(times) * 0.99) - 1]
        rows.append(f"| {state} | {way} | {len(times):,} | {median(times):.2f} | {slow:.2f} | {overhead} |")
    return rows
