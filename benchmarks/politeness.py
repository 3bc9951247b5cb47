"""What host limits cost: over many hosts, on one, and beside one that is throttled."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.contenders import CONTENDERS, SCRIPTS, Contender, Job, Ours, program
from benchmarks.errors import BenchmarkError
from benchmarks.measure import measure
from benchmarks.peers import install_peers
from benchmarks.results import Comparison, read_results
from benchmarks.servers import nginx
from benchmarks.slow_hosts import slow_hosts
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings

HOSTS, PAGES_A_HOST, BROAD_DELAY, BROAD_LIMIT = 500, 60, 0.2, 2
POLITE_PAGES, POLITE_DELAY, DEFAULT_LIMIT = 800, 0.1, 8
BACKLOG, PAGES_BESIDE_IT = 200_000, 20_000
# Crawlee has no limit for each host.
_BROAD: list[Contender] = [
    CONTENDERS["scrapy"],
    CONTENDERS["scrapling"],
    Ours("broad", "pyspider-like", "broad.py"),
]


def time_broad(work: Path, scale: float, repeat: int, timeout: float) -> str:
    peers_python, pages = install_peers(work / "peers"), max(int(PAGES_A_HOST * scale), 1)
    total = HOSTS * pages + 1
    comparison = Comparison(total)
    speeds: dict[str, list[float]] = {contender.label: [] for contender in _BROAD}
    with slow_hosts(HOSTS, pages, BROAD_DELAY) as server:
        for contender in _BROAD * repeat:
            with tempfile.TemporaryDirectory(dir=work) as folder:
                job = Job(server.index, ".note", Path(folder), peers_python, HOSTS * BROAD_LIMIT, BROAD_LIMIT)
                with contender.prepare(job) as launch:
                    speeds[contender.label].append(
                        total / measure(launch.command, job.folder, timeout).wall_seconds
                    )
                if problems := comparison.problems(contender.name, read_results(job.output)):
                    raise BenchmarkError(f"{contender.label} gave other results: {problems[0]}")
    most = max(seen.most_at_once for seen in server.seen)
    if most > BROAD_LIMIT:
        raise BenchmarkError(f"A host saw {most} requests at once, over the limit of {BROAD_LIMIT}.")
    *peers, _ = medians = [median(each) for each in speeds.values()]
    rows = [
        f"| {label} | {speed:,.0f} | {speed / max(peers):.2f}× |"
        for label, speed in zip(speeds, medians, strict=True)
    ]
    head = f"### Broad crawl: {total:,} pages on {HOSTS} hosts\n\n"
    head += "| Crawler | Pages/s | To the fastest peer |\n|---|--:|--:|"
    return "\n".join([head, *rows, "", f"No host saw more than {most} requests at once.", ""])


def time_polite(work: Path, repeat: int, timeout: float) -> str:
    rates = []
    for _ in range(repeat):
        with (
            tempfile.TemporaryDirectory(dir=work) as folder,
            slow_hosts(1, POLITE_PAGES, POLITE_DELAY) as server,
        ):
            command = [*program(Path(folder)), "one", str(SCRIPTS / "polite.py"), "--rate", "inf"]
            usage = measure([*command, "-a", f"url={server.roots[0]}/0"], Path(folder), timeout)
        if (server.seen[0].pages, server.seen[0].most_at_once) != (POLITE_PAGES, DEFAULT_LIMIT):
            raise BenchmarkError(f"The polite crawl's host saw {server.seen[0]}.")
        rates.append((server.seen[0].rate, POLITE_PAGES / usage.wall_seconds))
    seen, whole = (median(each) for each in zip(*rates, strict=True))
    return (
        f"### Default politeness\n\nOne host that answers after {POLITE_DELAY * 1000:.0f} ms sees {seen:.1f} pages a "
        f"second, of the {DEFAULT_LIMIT / POLITE_DELAY:.0f} that {DEFAULT_LIMIT} connections allow "
        f"({whole:.1f} over the whole process, {POLITE_PAGES} pages).\n"
    )


def time_throttled(work: Path, repeat: int, timeout: float) -> str:
    pairs = [[_rate_beside(backlog, work, timeout) for backlog in (0, BACKLOG)] for _ in range(repeat)]
    alone, beside = (median(each) for each in zip(*pairs, strict=True))
    return (
        f"### Beside a throttled host\n\nA host that answers at once sees {alone:,.0f} pages a second alone, and "
        f"{beside:,.0f} ({beside / alone:.0%}) while another holds {BACKLOG:,} tasks of higher priority.\n"
    )


def _rate_beside(backlog: int, work: Path, timeout: float) -> float:
    with tempfile.TemporaryDirectory(dir=work) as name, slow_hosts(1, PAGES_BESIDE_IT, 0) as server:
        folder = Path(name)
        (folder / "robots.txt").write_text("User-agent: *\nCrawl-delay: 10\n")
        with nginx(folder / "nginx", folder) as throttled:
            command = [
                *program(folder),
                "one",
                str(SCRIPTS / "polite.py"),
                "--rate",
                "inf",
                "-o",
                "out.jsonl",
            ]
            command += [
                "-a",
                f"url={server.roots[0]}/0",
                "-a",
                f"throttled={throttled.url}",
                "-a",
                f"backlog={backlog}",
            ]
            _run_until_crawled(command, folder, timeout)
    return server.seen[0].rate


def _run_until_crawled(command: list[str], folder: Path, timeout: float) -> None:
    """The throttled host would take weeks, so stop when the other is done."""
    deadline = time.monotonic() + timeout
    with (
        open_control(Settings(data_path=str(folder / "data"))) as control,
        subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as crawl,
    ):
        try:
            while control.results.counts().get("polite", 0) < PAGES_BESIDE_IT:
                if crawl.poll() or time.monotonic() > deadline:
                    raise BenchmarkError("The crawl beside a throttled host did not finish.")
                time.sleep(0.5)
        finally:
            crawl.terminate()
