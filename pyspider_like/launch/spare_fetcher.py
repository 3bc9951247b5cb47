"""Under `one`, moving the fetcher to a process of its own once the thread that it shares limits the crawl."""

import time

from msgspec import structs

from pyspider_like.launch.components import build_fetcher, run_built
from pyspider_like.launch.logs import prints_and_logs_to_files
from pyspider_like.launch.placement import as_coroutine, as_subprocess
from pyspider_like.launch.settings import Settings
from pyspider_like.launch.spare_processors import when_wanted
from pyspider_like.model.page import Page
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime.machine import usable_cores
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import Unit

_PAGES_MEASURED = 1000
_BUSY_SHARE = 0.8


def fetcher_units(settings: Settings) -> list[Unit]:
    """The fetcher does not move if it has a user's own classes, since those may keep values."""
    if settings.fetcher_cls or settings.middleware or usable_cores() < 2 or not prints_and_logs_to_files():
        return [as_coroutine(Role.FETCHER, settings)]
    wanted, has_started = Stop(), Stop()

    async def run_here(stop: Stop) -> None:
        load = _ThreadLoad()

        def note(_page: Page) -> None:
            # Pages that come one by one, as in a chain, would only be slower through another process.
            if load.is_high_after_page() and fetcher.unfinished > 1:
                wanted.set()

        with build_fetcher(settings) as fetcher:
            fetcher.on_page, fetcher.relieved = note, has_started
            await run_built(fetcher, settings, stop)
        await stop.wait()

    spare = as_subprocess(Role.FETCHER, structs.replace(settings, rank="spare"), on_notice=has_started.set)
    return [run_here, when_wanted(spare, wanted, others=1)]


class _ThreadLoad:
    """How much of the time this thread works."""

    def __init__(self) -> None:
        self._pages = 0
        self._was_busy = False
        self._since = time.monotonic(), time.thread_time()

    def is_high_after_page(self) -> bool:
        """Two measurements in a row must be high, since one may be a backlog that is soon cleared."""
        self._pages += 1
        if self._pages % _PAGES_MEASURED:
            return False
        (began, used_before), (now, used) = self._since, (time.monotonic(), time.thread_time())
        was_busy, self._was_busy = self._was_busy, used - used_before > _BUSY_SHARE * (now - began)
        self._since = now, used
        return was_busy and self._was_busy
