"""A second pass over the shop, where every page answers 304, beside the first."""

import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.contenders import Job, Ours, program
from benchmarks.errors import BenchmarkError
from benchmarks.measure import measure
from benchmarks.results import read_results
from benchmarks.servers import nginx
from benchmarks.sites import SITES

_CRAWLER = Ours("recrawl", "recrawl", "recrawl.py")


def time_recrawl(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    shop = SITES["shop"]
    root, pages = shop.build(work / "sites", scale, seed), shop.size(scale)
    passes = []
    for _ in range(repeat):
        with tempfile.TemporaryDirectory(dir=work) as name, nginx(Path(name, "nginx"), root) as server:
            job = Job(f"{server.url}/index.html", shop.field, Path(name), None)
            urls = (f"{server.url}/{path.relative_to(root).as_posix()}\n" for path in root.rglob("*.html"))
            Path(name, "urls.txt").write_text("".join(urls))
            with _CRAWLER.prepare(job) as launch:
                first = measure(launch.command, job.folder, timeout)
                before = read_results(job.output)
                second = measure(launch.command, job.folder, timeout)
            if read_results(job.output) != before or _not_modified(job.folder) != pages:
                raise BenchmarkError("The second pass changed the results, or not every page answered 304.")
            passes.append((pages / first.wall_seconds, pages / second.wall_seconds))
    full, unchanged = (median(speeds) for speeds in zip(*passes, strict=True))
    return (
        f"### A second pass over the shop: {pages:,} pages\n\n"
        "| First pass (pages/s) | Second pass, all 304 (pages/s) | Ratio |\n|--:|--:|--:|\n"
        f"| {full:,.0f} | {unchanged:,.0f} | {unchanged / full:.2f}× |\n"
    )


def _not_modified(folder: Path) -> int:
    listing = subprocess.run(
        [*program(folder), "project", "tasks", "recrawl", "--json"], capture_output=True, check=True
    )
    return sum(json.loads(line)["track"]["status_code"] == 304 for line in listing.stdout.splitlines())
