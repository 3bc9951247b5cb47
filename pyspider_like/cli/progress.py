"""Showing progress on standard error: live in a terminal, and as plain lines in a pipe."""

from __future__ import annotations

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from pyspider_like.cli.formatting import progress_line
from pyspider_like.control.status import ProjectStatus
from pyspider_like.launch.logs import logs_json
from pyspider_like.model.errors import StorageError
from pyspider_like.model.reasons import Reason
from pyspider_like.runtime.supervisor import start_thread

if TYPE_CHECKING:
    from rich.live import Live

log = logging.getLogger(__name__)

_SHORTEST_GAP = 2.0
_USUAL_GAP = 10.0
_MOST_ROWS = 8


def say(text: str) -> None:
    if logs_json():
        log.info("%s", text)
    else:
        sys.stderr.write(text + "\n")


def live_area(redirect_stdout: bool = True) -> Live:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    return Live(console=console, auto_refresh=False, transient=True, redirect_stdout=redirect_stdout)


class PlainDisplay:
    interval = 1.0

    def __init__(self) -> None:
        self._said: dict[str, tuple[float, Reason | None, tuple[int, ...]]] = {}
        self._closed = False

    def show(self, statuses: Sequence[ProjectStatus]) -> None:
        """A line when the reason changes, and now and then while the counts do."""
        now = time.monotonic()
        for status in () if self._closed else statuses:
            counts = (status.succeeded, status.failed, status.pending, status.retries)
            when, reason, before = self._said.setdefault(status.name, (now - _SHORTEST_GAP / 2, None, ()))
            gap = _USUAL_GAP if counts != before else math.inf
            if status.reason is not reason:
                gap = _SHORTEST_GAP
            if now - when >= gap:
                self._said[status.name] = now, status.reason, counts
                say(progress_line(status))

    def aside(self) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        self._closed = True


class LiveDisplay:
    interval = 0.25

    def __init__(self) -> None:
        self._live = live_area(redirect_stdout=False)
        self._live.start()

    def show(self, statuses: Sequence[ProjectStatus]) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        parts: list[Table | Text] = []
        for status in statuses[:_MOST_ROWS]:
            ended = status.succeeded + status.failed
            counts = Text(
                f"{ended:,}/{ended + status.pending:,} pages  {status.results:,} results  {status.speed:,.0f}/s"
            )
            if status.failed:
                counts.append(f"  {status.failed:,} failed", "red")
            row = Table.grid(padding=(0, 2))
            row.add_row(
                Text(status.name, "bold"),
                ProgressBar(max(ended + status.pending, 1), ended, width=16),
                counts,
            )
            why = Table.grid()
            why.add_row(Text(status.why, "dim"))
            parts += [row, why]
        if len(statuses) > _MOST_ROWS:
            parts.append(Text(f"and {len(statuses) - _MOST_ROWS} more: see `project list`", "dim"))
        if self._live.is_started:
            self._live.update(Group(*parts), refresh=True)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Step out of the way of another writer to the terminal, until the next `show`."""
        self._live.update("", refresh=self._live.is_started)
        yield

    def close(self) -> None:
        self._live.stop()


Display = PlainDisplay | LiveDisplay


def is_live() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not logs_json()


@contextmanager
def displaying() -> Iterator[Display]:
    display = LiveDisplay() if is_live() else PlainDisplay()
    try:
        yield display
    finally:
        display.close()


@contextmanager
def repeating(action: Callable[[], None], interval: float, on_error: Callable[[], None]) -> Iterator[None]:
    """Call `action` from a thread of its own, so that a slow terminal or pipe holds no component up."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(interval):
            try:
                action()
            except StorageError:
                continue  # the components report it, and wait for the database
            except BaseException:
                on_error()
                raise

    ended = start_thread("progress", repeat)
    try:
        yield
    finally:
        over.set()
        ended.result()
