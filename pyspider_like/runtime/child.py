"""A component in a subprocess: both ends of the pipe that ties it to its supervisor.

The child reads its settings from standard input, so no password shows in a process list, and it stops when
that pipe closes, which also happens when the supervisor is killed.
"""

import asyncio
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from pyspider_like.model.errors import CrawlError
from pyspider_like.runtime.forking import Forked
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.supervisor import GRACE_SECONDS, DiedError, grace_expired, start_thread
from pyspider_like.runtime.watchdog import watch_processor
from pyspider_like.script.running import time_limit

_FATAL_PREFIX = b"\0cannot start: "
_NOTICE = b"\0notice\n"


def start_python(arguments: Sequence[str], stderr: int) -> subprocess.Popen[bytes]:
    """Another interpreter that finds the same modules, with pipes to and from it."""
    return subprocess.Popen(
        [sys.executable, "-u", "-P", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        },
        start_new_session=True,  # Ctrl-C is for the supervisor, which stops its children in order
    )


class Child:
    """Started at once, so that it can load its libraries while the supervisor loads its own."""

    def __init__(self, process: "subprocess.Popen[bytes] | Forked") -> None:
        self.on_notice: Callable[[], None] = lambda: None
        self._process = process
        assert self._process.stdin and self._process.stdout
        self._stdin = self._process.stdin
        self._fatal_error: str | None = None
        self._relay = threading.Thread(target=self._relay_output, args=[self._process.stdout], daemon=True)
        self._relay.start()

    async def run(self, config: bytes, stop: Stop) -> None:
        exited = start_thread("child", self._process.wait)
        try:
            with suppress(OSError):  # it has died already
                self._stdin.write(config.hex().encode() + b"\n")
                self._stdin.flush()
            await first_to_end(asyncio.wrap_future(exited), stop.wait())
            self._close_stdin()
            await first_to_end(asyncio.wrap_future(exited), grace_expired(stop))
        finally:
            self.kill()
        status = self._process.wait()
        if self._fatal_error is not None:
            raise CrawlError(self._fatal_error)
        if not stop.is_set():
            raise DiedError(
                f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            )

    def _close_stdin(self) -> None:
        with suppress(OSError):
            self._stdin.close()

    def kill(self) -> None:
        self._close_stdin()
        self._process.kill()
        self._process.wait()
        self._relay.join(0.2)  # a program that a script started may hold the pipe open for good

    def _relay_output(self, output: IO[bytes]) -> None:
        """Through our own standard error, so that the lines do not tear the live display."""
        with output:
            for line in output:
                if line.startswith(_FATAL_PREFIX):
                    self._fatal_error = line.removeprefix(_FATAL_PREFIX).decode(errors="replace").strip()
                    continue
                if line.endswith(_NOTICE):  # perhaps after a script's unfinished line
                    self.on_notice()
                with suppress(OSError, ValueError):
                    sys.stderr.write(line.removesuffix(_NOTICE).decode(errors="replace"))


def notify_supervisor() -> None:
    """In the child. From a processor it means that spare ones would help, and from a spare fetcher that it is up."""
    os.write(2, _NOTICE)


def report_fatal(error: CrawlError) -> None:
    """In the child: tell the supervisor of an error that a restart would not fix."""
    os.write(2, _FATAL_PREFIX + " ".join(str(error).split()).encode(errors="replace") + b"\n")


def read_settings(stop: Stop) -> bytes:
    """In the child. Empty if the supervisor has gone without sending any."""
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)  # a script must not read the pipe
    with open(pipe, "rb", closefd=False) as lines:
        config = bytes.fromhex(lines.readline().decode())

    def watch() -> None:
        os.read(pipe, 1)
        stop.set()
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    # A processor does without threads where it can: they make glibc lock its heap, and a crawl 3% slower.
    if time_limit.has_hard_kill() and hasattr(os, "memfd_create"):
        time_limit.leave_to_watchdog(watch_processor(pipe, GRACE_SECONDS, stop.set))
    else:
        start_thread("supervisor's pipe", watch)
    return config
