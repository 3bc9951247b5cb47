"""A debug run's log, which is all that its process writes, and the stack that ends it if the run is stopped."""

import asyncio
import codecs
import faulthandler
import logging
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import IO

from pyspider_like.model.masking import Masker
from pyspider_like.script.running.capture import Capture
from pyspider_like.script.running.short_log import ShortLog
from pyspider_like.script.running.tracebacks import is_ours

_STACK_HEADING = " (most recent call first):\n"  # as faulthandler's ends
_LONGEST_LINE = 2**16

# A process answers the first by ending. If it is stuck in C code, it can still answer the second.
STOP_SIGNALS: tuple[int, ...] = () if sys.platform == "win32" else (signal.SIGUSR1, signal.SIGUSR2)


def write_all_to_stderr() -> None:
    """Sets up the subprocess: one stream for all its output, and the signals that stop it."""
    os.dup2(2, 1)
    Capture.passes_through = True
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s")
    for library in ("alembic", "filelock", "asyncio"):
        logging.getLogger(library).setLevel(logging.WARNING)
    log = os.dup(2)  # which `silenced` leaves alone
    faulthandler.enable(log, all_threads=False)
    if sys.platform != "win32":
        signal.signal(STOP_SIGNALS[0], lambda _, frame: _stop(log, frame))
        faulthandler.register(STOP_SIGNALS[1], log, all_threads=False)


def _stop(log: int, frame: FrameType | None) -> None:
    frames = _awaiting_frames() or [each for each, _ in traceback.walk_stack(frame)]
    frames = [each for each in frames if not is_ours(each.f_code.co_filename)]
    while frames and frames[-1].f_globals.get("__name__", "").partition(".")[0] in sys.stdlib_module_names:
        frames.pop()  # what has called the script
    stack = traceback.StackSummary.extract((each, each.f_lineno) for each in frames)
    if stack:
        os.write(log, f"\nStopped at{_STACK_HEADING}{''.join(stack.format())}".encode(errors="replace"))
    os._exit(1)


def _awaiting_frames() -> list[FrameType]:
    """An async callback that waits is on no stack."""
    try:
        tasks = set() if asyncio.current_task() else asyncio.all_tasks()
    except RuntimeError:  # no loop is running
        return []
    frames: list[FrameType] = []
    for task in sorted(tasks, key=lambda each: (len(each.get_name()), each.get_name())):  # oldest first
        awaited: object = task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.insert(0, frame)
            awaited = getattr(awaited, "cr_await", None)
    return frames


@contextmanager
def silenced() -> Iterator[None]:
    log = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        try:
            for stream in (1, 2):
                os.dup2(nowhere.fileno(), stream)
            yield
        finally:
            for stream in (1, 2):
                os.dup2(log, stream)
            os.close(log)


def read_log(pipe: IO[bytes], log: ShortLog, masker: Masker) -> None:
    """Reads until the pipe closes. Whole lines are masked, since a secret may arrive in two parts."""
    decode, rest = codecs.getincrementaldecoder("utf-8")("replace").decode, ""
    while chunk := os.read(pipe.fileno(), _LONGEST_LINE):
        lines, end, rest = (rest + decode(chunk)).rpartition("\n")
        log.add(masker.mask_message(lines + end))
        if len(rest) > 2 * _LONGEST_LINE:
            rest = masker.mask(rest)
            log.add(rest[:-_LONGEST_LINE])
            rest = rest[-_LONGEST_LINE:]
    log.add(masker.mask_message(rest))


def last_line_run(log: str, filename: str) -> int | None:
    """That file's innermost line in the stack that ends the log. faulthandler escapes a name that is not ASCII."""
    _, heading, stack = log.rpartition(_STACK_HEADING)
    names = "|".join(map(re.escape, (filename, filename.encode("ascii", "backslashreplace").decode())))
    found = heading and re.search(rf'^  File "(?:{names})", line (\d+)', stack, re.MULTILINE)
    return int(found[1]) if found else None
