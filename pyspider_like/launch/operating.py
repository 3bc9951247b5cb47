"""The control layer, opened from settings."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pyspider_like.control.pipeline import explain_absence, wake_scheduler
from pyspider_like.control.projects import Control
from pyspider_like.launch.folder import queue_url
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import QueueError
from pyspider_like.model.project import Activity
from pyspider_like.model.reasons import Reason
from pyspider_like.runtime.loop import run, run_aside
from pyspider_like.storage.tables import Part

_SECONDS_BETWEEN_NUDGES = 0.05


@contextmanager
def open_control(settings: Settings, waking: bool = True) -> Iterator[Control]:
    def absence() -> Activity:
        with suppress(QueueError):
            url = queue_url(settings)
            return run_aside(explain_absence(url))
        return Activity(Reason.NO_SCHEDULER)

    with settings.databases(Part) as databases, ThreadPoolExecutor(1, "nudge") as thread:
        yield Control(databases, _Waker(settings, thread).ask if waking else lambda: None, absence)


class _Waker:
    """Wakes the scheduler without holding the caller up. Commands in quick succession share one nudge."""

    def __init__(self, settings: Settings, thread: ThreadPoolExecutor) -> None:
        self._settings = settings
        self._thread = thread
        self._is_asked = False
        self._not_before = 0.0

    def ask(self) -> None:
        if not self._is_asked:
            self._is_asked = True
            with suppress(RuntimeError):  # a request that outlasts its server
                self._thread.submit(self._wake)

    def _wake(self) -> None:
        time.sleep(max(0, self._not_before - time.monotonic()))
        self._is_asked = False
        with suppress(QueueError):  # nothing runs, and the command keeps until something does
            run(wake_scheduler(queue_url(self._settings)))
        self._not_before = time.monotonic() + _SECONDS_BETWEEN_NUDGES
