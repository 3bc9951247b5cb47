"""The control layer, opened from settings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspider_like.control.pipeline import explain_absence, nudge_scheduler
from pyspider_like.control.projects import Control
from pyspider_like.launch.folder import queue_url
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import QueueError
from pyspider_like.model.project import Activity
from pyspider_like.model.reasons import Reason
from pyspider_like.runtime.loop import run_aside
from pyspider_like.storage.tables import Part


@contextmanager
def open_control(settings: Settings, nudging: bool = True) -> Iterator[Control]:
    def nudge() -> None:
        if nudging:
            with suppress(QueueError):  # nothing runs, and the command keeps until something does
                run_aside(nudge_scheduler(queue_url(settings)))

    def absence() -> Activity:
        with suppress(QueueError):
            url = queue_url(settings)
            return run_aside(explain_absence(url))
        return Activity(Reason.NO_SCHEDULER)

    with settings.databases(Part) as databases:
        yield Control(databases, nudge, absence)
