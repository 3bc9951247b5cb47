"""Interrupting a callback that runs past its time limit."""

import atexit
import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from pyspider_like.script.running.hard_kill import HardKillTimer

_MONITOR_SECONDS = 0.25
# Raising in the midst of their cleanup could leave a lock held.
_SPARED_PACKAGES = sys.stdlib_module_names | {__name__.partition(".")[0]}


class TimeLimitExceeded(BaseException):
    """Not an Exception, so that a script's `except Exception` lets it through."""

    def __init__(self) -> None:
        # Here, because no other code of ours runs in a thread that is interrupted from outside.
        watch = _watches.get(threading.get_ident())
        if watch is not None and watch.running and watch.strikes > 1:
            _raise_again_when_caught(watch, sys._getframe(1))


class AbandonedError(KeyboardInterrupt):
    """The crawl has stopped, and the callback's outcome is not wanted."""


class _Watch:
    def __init__(self, thread: int) -> None:
        self.thread = thread
        self.deadline = math.inf
        self.strikes = 0
        self.running = False
        self.abandoned = False
        self.ticking = False
        self.replaced_handlers: dict[int, Any] = {}  # empty unless signals can reach this thread
        self.replaced_tracers: list[Any] = []


class _Monitor(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="time limits", daemon=True)
        self.needed = threading.Event()
        self.dismissed = threading.Event()

    def run(self) -> None:
        # The pause, or a stream of short callbacks would wake this thread for each.
        while not self.dismissed.wait(_MONITOR_SECONDS / 5) and self.needed.wait():
            self.needed.clear()
            while self._inspect() and not self.dismissed.wait(_MONITOR_SECONDS):
                pass

    def _inspect(self) -> bool:
        """Whether any callback with a limit still runs."""
        with _lock:
            for watch in _watches.values():
                if watch.deadline <= time.monotonic():
                    _interrupt(watch)
            return (
                _soonest_deadline() < math.inf
                if _hard_kill_timer is None
                else _hard_kill_timer.follow(_soonest_deadline)
            )


_watches: dict[int, _Watch] = {}
_lock = threading.RLock()
_monitor = _Monitor()
_hard_kill_timer: HardKillTimer | None = None


def enable_hard_kill() -> None:
    """For a process that will be started again: end it if a callback cannot be interrupted, as in C code."""
    global _hard_kill_timer
    _hard_kill_timer = HardKillTimer()


def lift() -> None:
    """Let this thread's callback take as long as it likes, since a person is at its console."""
    if watch := _watches.get(threading.get_ident()):
        watch.deadline = math.inf


def abandon(thread: int) -> None:
    """End the callback that a thread is running, if any, with AbandonedError: the crawl has stopped."""
    with _lock:
        watch = _watches.get(thread)
        if watch is not None and watch.running:
            watch.deadline, watch.abandoned = 0, True
            _monitor.needed.set()


def run_limited(function: Callable[[], None], seconds: float) -> None:
    """Raise TimeLimitExceeded if `function` takes longer than `seconds`. 0 is no limit."""
    watch = _watches.get(threading.get_ident()) or _start_watching()
    watch.strikes, watch.running, watch.abandoned = 0, True, False
    try:
        watch.deadline = time.monotonic() + seconds if seconds else math.inf
        if not _monitor.needed.is_set():
            _monitor.needed.set()
        if watch.replaced_handlers and not watch.ticking:
            _set_ticking(watch, True)
        if _hard_kill_timer is not None and not _hard_kill_timer.covers(watch.deadline):
            with _lock:  # now, since the patrol may never get to run
                _hard_kill_timer.follow(_soonest_deadline)
        function()
    except TimeLimitExceeded:
        if not watch.abandoned:
            raise
    finally:
        while watch.running:
            try:
                with _lock:  # after this, no interruption can be on its way
                    watch.deadline, watch.running = math.inf, False
            except TimeLimitExceeded:
                continue
        if watch.replaced_tracers:
            sys.settrace(watch.replaced_tracers.pop())
    if watch.strikes:
        raise AbandonedError if watch.abandoned else TimeLimitExceeded


def run_limited_once(function: Callable[[], None], seconds: float) -> None:
    """For a thread that may never run a callback, and so must be left as it was found."""
    watch = _watches.get(threading.get_ident())
    if watch is not None and watch.running:  # within a callback, whose own limit holds
        function()
        return
    try:
        run_limited(function, seconds)
    finally:
        if watch is None:
            stop_watching()


def is_request_to_stop(error: BaseException) -> bool:
    """A KeyboardInterrupt is the script's own, unless Ctrl-C could have raised it here."""
    return isinstance(error, AbandonedError) or (
        isinstance(error, KeyboardInterrupt)
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )


@atexit.register  # or a last tick could kill the process once Python has dropped its handler
def stop_watching() -> None:
    """Undo what running callbacks in this thread has set up, for a program that is not ours."""
    global _monitor
    with _lock:
        watch = _watches.get(threading.get_ident())
        if watch is None or watch.running:
            return
        if watch.replaced_handlers:
            _set_ticking(watch, False)
        for number, handler in watch.replaced_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        del _watches[watch.thread]
        if _watches:
            return
        monitor, _monitor = _monitor, _Monitor()
    monitor.dismissed.set()
    monitor.needed.set()
    monitor.join()


def _start_watching() -> _Watch:
    with _lock:
        watch = _watches[threading.get_ident()] = _Watch(threading.get_ident())
        if watch.thread == threading.main_thread().ident and hasattr(signal, "pthread_kill"):
            for number in (signal.SIGURG, signal.SIGVTALRM):  # SIGALRM is left to scripts and test runners
                watch.replaced_handlers[number] = signal.signal(number, _on_signal)
        if _monitor.ident is None:
            _monitor.start()
    return watch


def _soonest_deadline() -> float:
    return min((watch.deadline for watch in _watches.values()), default=math.inf)


def _set_ticking(watch: _Watch, ticking: bool) -> None:
    """A runaway regular expression never lets the patrol run, but it heeds a signal from the kernel."""
    watch.ticking = ticking
    interval = _MONITOR_SECONDS if ticking else 0
    signal.setitimer(signal.ITIMER_VIRTUAL, interval, interval)


def _interrupt(watch: _Watch) -> None:
    if watch.replaced_handlers:
        signal.pthread_kill(watch.thread, signal.SIGURG)  # also ends a sleep or a blocking read
    else:
        import ctypes

        watch.strikes += 1
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(watch.thread), ctypes.py_object(TimeLimitExceeded)
        )


def _on_signal(_number: int, _frame: FrameType | None) -> None:
    watch = _watches[threading.get_ident()]
    if not watch.running:
        _set_ticking(watch, False)
    elif watch.deadline <= time.monotonic():
        watch.strikes += 1
        raise TimeLimitExceeded


def _raise_again_when_caught(watch: _Watch, frame: FrameType | None) -> None:
    """A bare `except:` in a loop swallowed the last one, so raise from within that clause."""
    if not watch.replaced_tracers:
        watch.replaced_tracers.append(sys.gettrace())
    sys.settrace(lambda *_: None)
    while frame is not None and frame.f_code is not run_limited.__code__:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _SPARED_PACKAGES:
            frame.f_trace = _raise_on_next_line
        frame = frame.f_back


def _raise_on_next_line(_frame: FrameType, event: str, _argument: object) -> Any:
    if event == "line":
        raise TimeLimitExceeded
    return _raise_on_next_line
