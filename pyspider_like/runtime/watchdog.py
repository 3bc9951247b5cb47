"""Ending this process after Ctrl-C or SIGTERM, even while its main thread is stuck in C code.

Python runs a signal's handler only between two instructions of the main thread, and C code may hold the
interpreter's lock all the while. faulthandler's handler is in C: it writes to a pipe, and at the other end
this file runs as a program of its own. It must therefore import nothing of ours.
"""

import faulthandler
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_GRACE_SECONDS = 10.0  # longer than an orderly stop may take
_SECOND_GRACE_SECONDS = 0.5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ONE_SIGNAL = b"Stack (most recent call first)"


@contextmanager
def watchdog() -> Iterator[Callable[[], None]]:
    """Enter it in the main thread, after the signals' own handlers are set. It yields a function that disarms it."""
    if sys.platform == "win32":
        yield lambda: None
        return
    import subprocess

    command = [sys.executable, "-I", "-S", __file__, str(os.getpid())]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        assert process.stdin is not None
        try:
            for number in _SIGNALS:
                faulthandler.register(number, process.stdin, all_threads=False, chain=True)
            os.register_at_fork(after_in_child=_unregister)  # a signal to a script's own child is not for us
            yield _unregister
        finally:
            _unregister()
            process.kill()


def _unregister() -> None:
    for number in _SIGNALS:
        # That puts back the handler of the time when it was registered, which may since have been changed.
        if faulthandler.unregister(number):  # type: ignore[func-returns-value]  # it says whether it was
            signal.signal(number, signal.getsignal(number) or signal.SIG_DFL)


def _watch(parent: int) -> None:
    received, deadline = b"", None
    while select.select([0], [], [], None if deadline is None else max(deadline - time.monotonic(), 0))[0]:
        if not (more := os.read(0, 65536)):
            return
        received += more
        if signals := received.count(_ONE_SIGNAL):
            due = time.monotonic() + (_GRACE_SECONDS if signals == 1 else _SECOND_GRACE_SECONDS)
            deadline = min(deadline or due, due)
    if os.getppid() == parent:
        with suppress(OSError):
            os.write(2, b"A callback cannot be interrupted, as in C code, so the crawl is being killed.\n")
        os.kill(parent, signal.SIGKILL)


if __name__ == "__main__":
    _watch(int(sys.argv[1]))
