"""Interrupting a callback that runs past its time limit."""

import faulthandler
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

_PATROL_SECONDS = 0.25
_BEYOND_HOPE_SECONDS = 5.0
_OUR_PACKAGE = __name__.partition(".")[0] + "."


class TimeLimitExceeded(BaseException):
    """Not an Exception, so that a script's `except Exception` lets it through."""


class _Watch:
    def __init__(self, thread: int) -> None:
        self.thread = thread
        self.deadline = math.inf
        self.strikes = 0
        self.running = False
        self.abandoned = False


_watches: dict[int, _Watch] = {}
_lock = threading.RLock()
_busy = threading.Event()
_patrol: threading.Thread | None = None
_may_exit = False


def exit_when_beyond_hope() -> None:
    """For a process that will be started again: end it if a callback cannot be interrupted, as in C code."""
    global _may_exit
    _may_exit = True


def lift() -> None:
    """Let this thread's callback take as long as it likes, since a person is at its console."""
    if watch := _watches.get(threading.get_ident()):
        watch.deadline = math.inf


def abandon(thread: int) -> None:
    """End the callback that a thread is running, if any, with KeyboardInterrupt: the crawl has stopped."""
    with _lock:
        watch = _watches.get(thread)
        if watch is not None and watch.running:
            watch.deadline, watch.abandoned = 0, True
            _busy.set()


def run_limited(function: Callable[[], None], seconds: float) -> None:
    """Raise TimeLimitExceeded if `function` takes longer than `seconds`. 0 is no limit."""
    watch = _watches.get(threading.get_ident()) or _start_watching()
    watch.strikes, watch.running, watch.abandoned = 0, True, False
    try:
        watch.deadline = time.monotonic() + seconds if seconds else math.inf
        if not _busy.is_set():
            _busy.set()
        function()
    except TimeLimitExceeded:
        if watch.abandoned:
            raise KeyboardInterrupt from None
        raise
    finally:
        with _lock:  # after this, no interruption can be on its way
            watch.deadline, watch.running = math.inf, False
    if watch.strikes:
        raise TimeLimitExceeded


def _start_watching() -> _Watch:
    global _patrol
    with _lock:
        watch = _watches[threading.get_ident()] = _Watch(threading.get_ident())
        if _can_signal(watch):
            signal.signal(signal.SIGURG, _on_signal)  # SIGALRM is left to scripts and test runners
        if _patrol is None:
            _patrol = threading.Thread(target=_patrol_forever, name="time limits", daemon=True)
            _patrol.start()
    return watch


def _can_signal(watch: _Watch) -> bool:
    return watch.thread == threading.main_thread().ident and hasattr(signal, "pthread_kill")


def _patrol_forever() -> None:
    while _busy.wait():
        _busy.clear()
        while (soonest := min(watch.deadline for watch in list(_watches.values()))) < math.inf:
            if _may_exit:
                # Its timer runs in C, so it fires even if the callback never lets this thread run again.
                delay = max(soonest + _BEYOND_HOPE_SECONDS - time.monotonic(), 0.01)
                faulthandler.dump_traceback_later(min(delay, 1e6), exit=True, file=2)
            time.sleep(_PATROL_SECONDS)
            with _lock:
                for watch in _watches.values():
                    if watch.deadline <= time.monotonic():
                        _interrupt(watch)
        if _may_exit:
            faulthandler.cancel_dump_traceback_later()
        time.sleep(_PATROL_SECONDS / 5)  # or a stream of short callbacks would wake this thread for each


def _interrupt(watch: _Watch) -> None:
    watch.strikes += 1
    if _can_signal(watch):
        signal.pthread_kill(watch.thread, signal.SIGURG)  # also ends a sleep or a blocking read
    else:
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(watch.thread), ctypes.py_object(TimeLimitExceeded)
        )


def _on_signal(_number: int, frame: FrameType | None) -> None:
    watch = _watches[threading.get_ident()]
    if watch.deadline > time.monotonic():
        return
    if watch.strikes > 1:
        # A bare `except:` in a loop swallowed the last one, so raise again from within that clause.
        sys.settrace(lambda *_: None)
        while frame is not None and frame.f_code is not run_limited.__code__:
            if not frame.f_globals.get("__name__", "").startswith(_OUR_PACKAGE):
                frame.f_trace = _raise_on_next_line
            frame = frame.f_back
    raise TimeLimitExceeded


def _raise_on_next_line(_frame: FrameType, event: str, _argument: object) -> Any:
    if event == "line":
        raise TimeLimitExceeded
    return _raise_on_next_line
