"""A child that is a copy of this process, and so starts at once, with its libraries and scripts loaded."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, NoReturn


def can_fork() -> bool:
    """Another thread may hold a lock, which the copy would wait on for ever."""
    return sys.platform == "linux" and threading.active_count() == 1


class Forked:
    """What `Child` uses of a `subprocess.Popen`. Make them all before any `Child`, which starts a thread."""

    stdin: IO[bytes]
    stdout: IO[bytes]

    def __init__(self, main: Callable[[], None], siblings: Sequence["Forked"]) -> None:
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.returncode: int | None = None
        self._waiting = threading.Lock()
        sys.stdout.flush()  # or the child would write its copy of the buffer
        self._pid = os.fork()
        if not self._pid:
            # A copy of a pipe's far end would hide from a child that its supervisor has gone.
            others = [pipe.fileno() for sibling in siblings for pipe in (sibling.stdin, sibling.stdout)]
            _run_in_child(main, its_input, its_output, [to_it, from_it, *others])
        os.close(its_input)
        os.close(its_output)
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")

    def wait(self) -> int:
        with self._waiting:
            if self.returncode is None:
                try:
                    self.returncode = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
                except ChildProcessError:  # the program that we are a library in has reaped it
                    self.returncode = 0
        return self.returncode

    def kill(self) -> None:
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)


def _run_in_child(main: Callable[[], None], stdin: int, output: int, unwanted: list[int]) -> NoReturn:
    """Never returns, since what is on the stack is the parent's to clean up."""
    try:
        gc.freeze()  # a collection would copy every page of memory, and might close the parent's files
        os.setsid()  # Ctrl-C is for the supervisor, which stops its children in order
        os.dup2(stdin, 0)
        os.dup2(output, 2)
        for descriptor in (stdin, output, *unwanted):
            os.close(descriptor)
        sys.stderr = os.fdopen(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace")
        main()
        sys.stdout.flush()
        sys.stderr.flush()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
