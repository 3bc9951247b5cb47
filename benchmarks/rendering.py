"""Pages that a script builds from JSON, rendered by us and by Crawlee in the same Chromium."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import median

import psutil

from benchmarks.contenders import SCRIPTS, program
from benchmarks.errors import BenchmarkError
from benchmarks.measure import Usage, measure
from benchmarks.peers import install_peers
from benchmarks.results import Fields, Result, read_results
from benchmarks.servers import nginx
from benchmarks.sites.shop import WORDS
from pyspider_like.renderer.chromium import LEAN_SWITCHES, find_browser

PAGES = 500
TABS = 8
_SAMPLE_SECONDS = 0.5
_OURS, _CRAWLEE = "pyspider-like", "Crawlee"
_PAGE = (
    '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><script defer src="app.js"></script>'
)
_APP = """
fetch(location.pathname.replace(".html", ".json")).then(answer => answer.json()).then(item => {
  const add = (tag, textContent, className = "") =>
    document.body.append(Object.assign(document.createElement(tag), {textContent, className}));
  document.title = `${item.name} - Shop`;
  add("h1", item.name);
  for (const review of item.reviews) add("p", review);
  add("div", item.price, "price");
});
"""


def time_rendering(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    browser = find_browser()
    if browser is None:
        raise BenchmarkError("Chromium is not installed. On Debian: apt-get install chromium")
    peers_python = install_peers(work / "peers")
    pages = max(round(PAGES * scale), 1)
    runs: dict[str, list[tuple[Usage, float, float]]] = {_OURS: [], _CRAWLEE: []}
    with tempfile.TemporaryDirectory(dir=work) as name:
        base = Path(name).resolve()
        written = _write_site(base / "site", pages, seed)
        with nginx(base / "nginx", base / "site") as server:
            expected = [Result(f"{server.url}/{n}.html", fields) for n, fields in enumerate(written)]
            urls = base / "urls.txt"
            urls.write_text("\n".join(result.url for result in expected))
            for crawler in list(runs) * repeat:
                folder = Path(tempfile.mkdtemp(dir=base))
                output = folder / "results.jsonl"
                if crawler == _OURS:
                    command = _our_command(urls, browser, output)
                else:
                    arguments = (SCRIPTS / "render_crawlee.py", urls, browser, TABS, output, *LEAN_SWITCHES)
                    command = [str(peers_python.absolute()), *map(str, arguments)]
                with _sampling_memory() as samples:
                    usage = measure(command, folder, timeout)
                results = read_results(output)
                if wrong := len(set(results) ^ set(expected)) or abs(len(results) - pages):
                    raise BenchmarkError(f"{crawler}'s results differ from the site in {wrong:,} places.")
                runs[crawler].append((usage, _quarter(samples, 0), _quarter(samples, 3)))
    return _table(pages, runs)


def _write_site(root: Path, pages: int, seed: int) -> list[Fields]:
    root.mkdir()
    (root / "app.js").write_text(_APP)
    rng = Random(seed)
    written = []
    for number in range(pages):
        name, price = f"Café {rng.choice(WORDS)} {number}", f"€{rng.randrange(100, 10_000) / 100:.2f}"
        reviews = [" ".join(rng.choices(WORDS, k=30)) for _ in range(50)]
        (root / f"{number}.html").write_text(_PAGE)
        (root / f"{number}.json").write_text(json.dumps({"name": name, "price": price, "reviews": reviews}))
        written.append(Fields(f"{name} - Shop", name, price))
    return written


def _our_command(urls: Path, browser: str, output: Path) -> list[str]:
    config = output.with_name("config.json")
    config.write_text(json.dumps({"renderer": {"tabs": TABS, "browser": browser}}))
    crawl = ["one", str(SCRIPTS / "render_ours.py"), "-a", f"urls={urls}", "--rate", "inf", "-o", str(output)]
    return [*program(output.parent), "-c", str(config), *crawl]


@contextmanager
def _sampling_memory() -> Iterator[list[int]]:
    """Of the processes started meanwhile, less what they share: a browser's many share most of their size."""
    samples: list[int] = []
    over = threading.Event()
    others = set(psutil.Process().children(recursive=True))

    def sample() -> None:
        while not over.wait(_SAMPLE_SECONDS):
            samples.append(0)
            for process in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.Error):
                    memory = process.memory_info()
                    samples[-1] += memory.rss - getattr(memory, "shared", 0)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        over.set()
        sampler.join()


def _quarter(samples: list[int], number: int) -> float:
    start = len(samples) * number // 4
    return median(samples[start : start + len(samples) // 4 + 1] or [0])


def _table(pages: int, runs: dict[str, list[tuple[Usage, float, float]]]) -> str:
    speeds = {crawler: median(pages / usage.wall_seconds for usage, *_ in runs[crawler]) for crawler in runs}
    lines = [
        f"### Rendering: {pages:,} pages, {TABS} tabs\n",
        "| Crawler | Pages/s | CPU (s) | Memory, first quarter (MB) | Last quarter (MB) | To Crawlee |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for crawler, measured in runs.items():
        usages, early, late = zip(*measured, strict=True)
        lines.append(
            f"| {crawler} | {speeds[crawler]:.1f} | {median(usage.cpu_seconds for usage in usages):.0f} "
            f"| {median(early) / 1e6:,.0f} | {median(late) / 1e6:,.0f} | {speeds[crawler] / speeds[_CRAWLEE]:.2f}× |"
        )
    return "\n".join(lines) + "\n"
