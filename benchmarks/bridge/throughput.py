"""Net::HTTP requests a second, from the bridge and from a plain worker in turn."""

import sys
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

from redis import Redis

from benchmarks.bridge.client import Page, service
from benchmarks.contenders import CONNECTIONS, SCRIPTS, program
from benchmarks.servers import redis_server

REQUESTS = 3000
_WARM_UP = 4 * CONNECTIONS


def time_throughput(
    folder: Path, sites: dict[str, list[Page]], scale: float, repeat: int, timeout: float
) -> str:
    count = max(1, round(REQUESTS * scale))
    lines = [
        "| Site | Page (kB) | Bridge (requests/s) | Plain worker (requests/s) | Ratio |",
        "|---|--:|--:|--:|--:|",
    ]
    with redis_server(folder / "redis") as server, Redis.from_url(server.url) as redis:
        ours = [*program(folder), "bridge", "--redis", server.url, "--allow-private"]
        ours += ["--queue-key", "bridge", "--concurrency", str(CONNECTIONS)]
        theirs = [sys.executable, str(SCRIPTS / "bridge_worker.py"), server.url, "plain", str(CONNECTIONS)]
        with (
            service("The bridge", ours, redis, "bridge", folder, timeout) as bridge,
            service("The plain worker", theirs, redis, "plain", folder, timeout) as plain,
        ):
            for name, pages in sites.items():
                for client in (bridge, plain):
                    client.flood(list(islice(cycle(pages), _WARM_UP)))
                wanted = list(islice(cycle(pages), count))
                turns = [(bridge.flood(wanted), plain.flood(wanted)) for _ in range(repeat)]
                speed, plain_speed = map(median, zip(*turns, strict=True))
                size = mean(len(page.text.encode()) for page in pages) / 1000
                lines.append(
                    f"| {name} | {size:.1f} | {speed:,.0f} | {plain_speed:,.0f} | {speed / plain_speed:.2f}× |"
                )
    return (
        f"{count:,} `Net::HTTP` requests pushed at once, {CONNECTIONS} in flight, every reply checked. The plain "
        f"worker is {CONNECTIONS} threads of redis-py and requests. Median of {repeat}, interleaved.\n\n"
        + "\n".join(lines)
    )
