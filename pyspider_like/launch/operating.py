"""The control layer, opened from settings."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspider_like.control.pipeline import nudge_scheduler
from pyspider_like.control.projects import Control
from pyspider_like.launch.folder import queue_url
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import QueueError
from pyspider_like.runtime import loop
from pyspider_like.storage.tables import Part


@contextmanager
def open_control(settings: Settings, nudging: bool = True) -> Iterator[Control]:
    def nudge() -> None:
        if nudging:
            with suppress(QueueError):  # nothing runs, and the command keeps until something does
                loop.run(nudge_scheduler(queue_url(settings)))

    with settings.databases(Part) as databases:
        yield Control(databases, nudge)
