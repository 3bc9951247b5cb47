"""Holding back a project whose `--result-cls` raises, while the others go on.

Its outcomes are queued again, in messages of their own that count as no items, and so take no other project's
room. The worker that reads those leaves them unacknowledged until they are stored, so they survive its death.
Meanwhile the scheduler dispatches no more of the project's tasks.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from pyspider_like.model.outcome import Outcome, Track
from pyspider_like.model.reasons import Reason
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Queue
from pyspider_like.result.sink import SinkError
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.worker import Batch

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0
_MOST_HELD_BYTES = 8 * 2**20  # a quarter of the queue's limit
_REFETCH_SECONDS = 2.0  # long enough for the scheduler to learn of the hold


@dataclass(slots=True)
class _Hold:
    why: str = ""
    pause: float = 0
    until: float = 0
    batches: deque[tuple[Batch[Outcome], int]] = field(default_factory=deque)  # each with its size
    size: int = 0


class Holds:
    def __init__(self, publish: Callable[[dict[str, str]], Awaitable[None]]) -> None:
        """`publish` tells the scheduler which projects are held, and why."""
        self.projects: dict[str, _Hold] = {}
        self.changed = asyncio.Event()
        self._publish = publish
        self._published: dict[str, str] = {}
        self._publishing = asyncio.Lock()

    def back_off(self, project: str, error: SinkError) -> float:
        """Hold the project. Returns the seconds until the next try, which double while one result keeps failing."""
        hold = self.projects.setdefault(project, _Hold())
        hold.pause = min(max(hold.pause * 2 * error.is_repeat, _FIRST_PAUSE), _LONGEST_PAUSE)
        hold.why, hold.until = str(error), time.monotonic() + hold.pause
        return hold.pause

    def keep(self, project: str, batch: Batch[Outcome], outbox: Outbox) -> bool:
        """False if there is no room for the batch, whose tasks then go back to the scheduler to be fetched again."""
        hold, size = self.projects[project], len(codec.encode(batch.items))
        if hold.batches and size + sum(each.size for each in self.projects.values()) > _MOST_HELD_BYTES:
            for outcome in batch.items:
                outbox.put(Queue.STATUS, _postponed(outcome, hold.why))
            return False
        hold.batches.append((batch, size))
        hold.size += size
        return True

    async def retry_forever(self, retry: Callable[[str, Batch[Outcome]], Awaitable[None]]) -> None:
        """`retry` removes from a batch what it stores. One batch at a time, so that projects take turns."""
        while True:
            self.changed.clear()
            for project, hold in list(self.projects.items()):
                if hold.until > time.monotonic():
                    continue
                if hold.batches:
                    await retry(project, batch := hold.batches[0][0])
                    if not batch.items:
                        hold.size -= hold.batches.popleft()[1]
                else:
                    del self.projects[project]
                await self.publish()
            soonest = min((hold.until - time.monotonic() for hold in self.projects.values()), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(soonest):
                    await self.changed.wait()

    async def publish(self) -> None:
        async with self._publishing:
            if (held := {project: hold.why for project, hold in self.projects.items()}) != self._published:
                await self._publish(held)
                self._published = held


def _postponed(outcome: Outcome, why: str) -> Outcome:
    """With no validators, so that the next fetch cannot end in a 304."""
    return Outcome(
        outcome.project,
        outcome.lease,
        outcome.result_id,
        outcome.url,
        Track(error=why),
        Reason.RESULT_SINK,
        retry_in=_REFETCH_SECONDS,
        charged=False,
        cookie_changes=outcome.cookie_changes,
        storage_changes=outcome.storage_changes,
    )
