"""The list downloader beside Scrapy's FilesPipeline, aria2c and curl: many small files, and a large one."""

import filecmp
import os
import random
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.contenders import SCRIPTS, program
from benchmarks.errors import BenchmarkError
from benchmarks.measure import Usage, measure
from benchmarks.peers import install_peers
from benchmarks.servers import nginx

_FILES = 10_000
_FILE_BYTES = 20_000
_LARGE_MEGABYTES = 2_000
_AT_ONCE = "50"
_OURS = "pyspider-like"
_OUT = "out"
_CURL = ["curl", "--disable", "--fail", "--no-progress-meter", "--create-dirs", "--output-dir", _OUT]


@dataclass(frozen=True)
class _Course:
    """Served files. Each command runs in `folder`, and has to save them under their own names in `_OUT`."""

    folder: Path
    root: Path
    urls: list[str]
    timeout: float

    def listing(self, name: str, line: str) -> str:
        lines = (line.format(url=url, name=url.rpartition("/")[2]) for url in self.urls)
        (self.folder / name).write_text("\n".join([*lines, ""]))
        return name

    def ours(self) -> list[str]:
        listing = self.listing("ours.txt", "{url}\t{name}")
        return [*program(self.folder), "download", listing, "--dir", _OUT, "--max", _AT_ONCE]

    def requests(self) -> int:
        return (self.folder / "access.log").read_bytes().count(b"\n")

    def race(self, commands: dict[str, list[str]], repeat: int) -> dict[str, list[Usage]]:
        """They take turns, so that a slow spell of the disk is shared. The last one's files stay."""
        usages: dict[str, list[Usage]] = {label: [] for label in commands}
        for _ in range(repeat):
            for label, command in commands.items():
                shutil.rmtree(self.folder / _OUT, ignore_errors=True)
                os.sync()  # or it would wait for what the one before has left unwritten
                usages[label].append(measure(command, self.folder, self.timeout))
                self._check(label)
        return usages

    def _check(self, label: str) -> None:
        names, out = sorted(os.listdir(self.root)), self.folder / _OUT
        same, _, _ = filecmp.cmpfiles(self.root, out, names, shallow=False)
        if same != names or len(os.listdir(out)) != len(names):
            raise BenchmarkError(
                f"{label} saved {len(same):,} of {len(names):,} files intact, or left others beside them."
            )


def time_download(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    for name, package in ("aria2c", "aria2"), ("curl", "curl"):
        if shutil.which(name) is None:
            raise BenchmarkError(f"{name} is not installed. On Debian or Ubuntu: apt-get install {package}")
    peers_python = install_peers(work / "peers")
    count, megabytes = (max(1, round(size * scale)) for size in (_FILES, _LARGE_MEGABYTES))
    with _course(work, count, 1, _FILE_BYTES, seed, timeout) as course:
        small = _time_small(course, peers_python, repeat)
    with _course(work, 1, megabytes, 10**6, seed, timeout) as course:
        large = _time_large(course, repeat)
    return (
        f"### Downloading {count:,} files of {_FILE_BYTES // 1000} kB, {_AT_ONCE} at once\n\n{small}\n\n"
        f"### Downloading a file of {megabytes:,} MB\n\n{large}\n\n"
        f"Median of {repeat}, with start-up. {_OURS} syncs every file; the others only where it says so.\n"
    )


@contextmanager
def _course(
    work: Path, count: int, blocks: int, block_bytes: int, seed: int, timeout: float
) -> Iterator[_Course]:
    generator, names = random.Random(seed), [f"{number}.bin" for number in range(count)]
    with tempfile.TemporaryDirectory(dir=work) as temporary:
        folder = Path(temporary).resolve()
        (root := folder / "served").mkdir()
        for name in names:
            with (root / name).open("wb") as file:
                file.writelines(generator.randbytes(block_bytes) for _ in range(blocks))
        with nginx(folder / "nginx", root, extra=[f'access_log "{folder / "access.log"}";']) as server:
            yield _Course(folder, root, [f"{server.url}/{name}" for name in names], timeout)


def _time_small(course: _Course, peers_python: Path, repeat: int) -> str:
    urls, config = course.listing("urls.txt", "{url}"), course.listing("curl.txt", "url = {url}")
    aria = ["aria2c", "--no-conf", "--quiet", "--file-allocation=none", "--auto-save-interval=0"]
    curl = [*_CURL, "--parallel", "--parallel-immediate", "--parallel-max", _AT_ONCE, "--remote-name-all"]
    commands = {
        "Scrapy's FilesPipeline": [
            str(peers_python),
            str(SCRIPTS / "download_scrapy.py"),
            urls,
            _OUT,
            _AT_ONCE,
        ],
        "`aria2c`": [*aria, "--max-concurrent-downloads", _AT_ONCE, "--dir", _OUT, "--input-file", urls],
        "`curl --parallel`": [*curl, "--config", config],
        _OURS: course.ours(),
    }
    table = _table(course.race(commands, repeat), "Files/s", len(course.urls))
    before = course.requests()
    again = measure(commands[_OURS], course.folder, course.timeout)
    return f"{table}\n\nA repeat run makes {course.requests() - before:,} requests, in {again.wall_seconds:.2f} s."


def _time_large(course: _Course, repeat: int) -> str:
    [file] = course.root.iterdir()
    curl = [*_CURL, "--remote-name", *course.urls]
    commands = {
        "`curl`": curl,
        "`curl`, then `sync FILE`": ["sh", "-c", f"{shlex.join(curl)} && sync {_OUT}/{file.name}"],
        _OURS: course.ours(),
    }
    return _table(course.race(commands, repeat), "MB/s", file.stat().st_size / 1e6)


def _table(usages: dict[str, list[Usage]], unit: str, amount: float) -> str:
    walls = {label: median(usage.wall_seconds for usage in runs) for label, runs in usages.items()}
    lines = [
        f"| Downloader | Wall (s) | {unit} | CPU (s) | Peak memory (MB) | Our speed to its |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for label, runs in usages.items():
        peak = max(usage.peak_bytes for usage in runs)  # 0 if each ended before the first sample
        cells = [
            label,
            f"{walls[label]:.2f}",
            f"{amount / walls[label]:,.0f}",
            f"{median(usage.cpu_seconds for usage in runs):.1f}",
            f"{peak / 1e6:,.0f}" if peak else "–",
            "–" if label == _OURS else f"{walls[label] / walls[_OURS]:.2f}×",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
