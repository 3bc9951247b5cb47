"""A crawl over three network namespaces, with each link in turn cut and restored."""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.chaos.crawl import Crawl, started_crawl
from benchmarks.chaos.network import HUB, HUB_ADDRESS, inside, network, obstacle, set_link
from benchmarks.chaos.site import SHARE, paced_site
from benchmarks.databases import database_options, database_server
from benchmarks.errors import BenchmarkError
from benchmarks.servers import redis_server

# Longer than a heartbeat's silence, a session's silence and the sockets' time-outs.
CUT_SECONDS = 25
_NODES = {"fetch": ("fetcher",), "process": ("processor", "processor", "result_worker")}
_SHARES = 12


def run_namespaces(work: Path) -> str:
    if why := obstacle():
        return f"### Namespaces\n\nNot run. {why}\n"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work)))
        stack.enter_context(network(list(_NODES)))
        stack.enter_context(inside(HUB))
        password = os.urandom(8).hex()  # without one, Redis turns other machines away
        server = stack.enter_context(
            redis_server(folder / "redis", None, "--requirepass", password, host=HUB_ADDRESS)
        )
        queue = server.url.replace("//", f"//:{password}@")
        database = stack.enter_context(database_server("postgresql", host=HUB_ADDRESS)).new_database()
        site = stack.enter_context(paced_site(_SHARES, HUB_ADDRESS))
        crawl = stack.enter_context(started_crawl(folder, site, queue, database))
        crawl.launch(*_command(crawl, "scheduler"))
        for node, roles in _NODES.items():
            with inside(node):
                for role in roles:
                    crawl.launch(*_command(crawl, role))
        crawl.settle_share()
        rows = [_cut_and_restore(crawl, node) for node in _NODES]
        verdict = crawl.finish()
    if verdict.problems:
        raise BenchmarkError(f"The crawl over namespaces differs from an undisturbed one: {verdict}.")
    return (
        "### Namespaces\n\nRedis, PostgreSQL, the scheduler and the site are in one namespace, a fetcher that "
        "is given only Redis in a second, and two processors and a result worker in a third. Each link is cut "
        f"for {CUT_SECONDS} s, while spare workers in the first namespace stand in; they stop before it is "
        f"restored. The times run until the next {SHARE} pages, and all that the node held, are done.\n\n"
        "| Cut off | After the cut | After the restore |\n|---|--:|--:|\n"
        f"{''.join(rows)}\nStored: {verdict}. Fetched again: {verdict.refetched}.\n"
    )


def _command(crawl: Crawl, role: str) -> list[str]:
    databases = [] if role == "fetcher" else database_options(str(crawl.settings.taskdb))
    return [f"--message-queue={crawl.settings.message_queue}", *databases, role]


def _cut_and_restore(crawl: Crawl, node: str) -> str:
    site, roles = crawl.site, list(dict.fromkeys(_NODES[node]))
    crawl.settle_share()
    site.allow()
    crawl.until("the thick of a share", lambda: site.served >= site.allowed - SHARE // 2)
    set_link(node, up=False)
    cut = time.monotonic()
    spares = [crawl.launch(*_command(crawl, role)) for role in roles]
    crawl.settle_share()
    after_cut = time.monotonic() - cut
    for spare in spares:
        spare.terminate()
        spare.wait()
    time.sleep(max(cut + CUT_SECONDS - time.monotonic(), 0))
    set_link(node, up=True)
    restored = time.monotonic()
    crawl.settle_share()
    return f"| {', '.join(roles)} | {after_cut:.1f} s | {time.monotonic() - restored:.1f} s |\n"
