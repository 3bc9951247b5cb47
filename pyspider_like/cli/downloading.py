"""Running `download` in the foreground: its progress, its summary and its list of failures."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyspider_like.cli.progress import is_live, live_area, say
from pyspider_like.download.downloader import Downloader
from pyspider_like.download.lists import Line, read_list
from pyspider_like.download.task import Download
from pyspider_like.launch.logs import harmless
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.paths import confined, names_folder
from pyspider_like.model.urls import mask_password

FAILURES = "failed-downloads.txt"
_MOST_BARS = 6
_LINE_SECONDS = 10.0
_BAR_SECONDS = 0.2


def download_list(
    downloader: Downloader,
    content: bytes,
    folder: Path,
    overwrite: bool,
    to_utf8: bool,
    max_body_size: int | None,
) -> int:
    """Returns the exit status."""
    lines, title = read_list(content)
    if title is not None:
        say(f"Taking {title!r:.80} for a title.")
    if not lines:
        raise ConfigError("The list has no URLs.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    failures: list[Line] = []

    def fail(line: Line) -> None:
        failures.append(line)
        say(harmless(f"Line {line.number}: {line.problem}."))

    def on_failure(download: Download, problem: str) -> None:
        line = download.custom_data
        fail(line._replace(problem=f"{mask_password(line.url[:200])} failed ({problem})"))

    for line in lines:
        if line.problem:
            fail(line._replace(url=""))
    bad_lines, wanted, started, status = len(failures), _distinct(lines), time.monotonic(), 0
    downloader.on_failure = on_failure
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _progress(downloader, len(wanted)) as downloader.on_tick:
            downloader.run(
                Download(
                    line.url,
                    line.path,
                    custom_data=line,
                    overwrite_exist=overwrite,
                    convert_to_utf8=to_utf8,
                    max_body_size=max_body_size,
                )
                for line in wanted
            )
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from here.")
        status = 130
    say(f"{_counts(downloader, bad_lines)} in {time.monotonic() - started:.1f} s.")
    tried = set() if status else {line.url for line in wanted}
    _note_failures(sorted(failures), folder / FAILURES, tried)
    return status or int(bool(failures))


def _distinct(lines: list[Line]) -> list[Line]:
    firsts: dict[tuple[str, str], Line] = {}
    for line in lines:
        if not line.problem:
            firsts.setdefault((confined(line.path), line.url), line)
    return list(firsts.values())


def _counts(downloader: Downloader, bad_lines: int = 0) -> str:
    saved, skipped, failed = downloader.counts
    return f"{saved:,} saved ({downloader.size / 1e6:,.1f} MB), {skipped:,} skipped, {failed + bad_lines:,} failed"


def _note_failures(failures: list[Line], path: Path, tried: set[str]) -> None:
    """An earlier run's stay listed, unless this one has tried them."""
    with suppress(OSError, ConfigError):
        earlier = read_list(path.read_bytes()).lines
        tried = tried | {line.url for line in failures}
        failures = failures + [line for line in earlier if not line.problem and line.url not in tried]
    rows = []
    for line in failures:
        rows += [" ".join(f"# Line {line.number}: {line.problem}".split())] if line.problem else []
        place = confined(line.path)
        place += "/" if place and names_folder(line.path) else ""
        rows += [f"{''.join(line.url.splitlines())}\t{place}".rstrip()] if line.url else []
    draft = path.with_name(f".{path.name}.{os.getpid()}")  # the old list may be the one being worked through
    try:
        if rows:
            draft.write_text("\n".join(["url\tlocal_path", *rows, ""]), encoding="utf-8")
            draft.replace(path)
            say(f"The failures are listed in {path}, which `download` takes as a list.")
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        say(f"Cannot write {path}: {error.strerror}. The same command tries the failures again.")


@contextmanager
def _progress(downloader: Downloader, total: int) -> Iterator[Callable[[], None]]:
    if not is_live():
        yield _every(_LINE_SECONDS, lambda: say(f"{_counts(downloader)} of {total:,}"))
        return
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def draw() -> None:
        table = Table.grid(padding=(0, 2))
        table.add_row(
            ProgressBar(total, sum(downloader.counts), width=24), f"{_counts(downloader)} of {total:,}"
        )
        spools = [
            job.part_file
            for job in list(downloader.engine.active.values())
            if job.part_file and job.part_file.size
        ]
        for part_file in spools[:_MOST_BARS]:
            of = f" of {part_file.expected / 1e6:,.1f}" if part_file.expected else ""
            name = harmless(os.path.basename(part_file.path or ""))[:40]
            table.add_row(
                ProgressBar(part_file.expected, part_file.size, width=24),
                f"{name}  {part_file.size / 1e6:,.1f}{of} MB",
            )
        live.update(table, refresh=True)

    with live_area() as live:
        yield _every(_BAR_SECONDS, draw)


def _every(seconds: float, action: Callable[[], None]) -> Callable[[], None]:
    last = time.monotonic()

    def tick() -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            action()

    return tick
