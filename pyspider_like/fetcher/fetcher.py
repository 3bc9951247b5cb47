"""The fetcher component."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspider_like.fetcher.transport import OnDone, Transport
from pyspider_like.model.health import health_of, retry_after
from pyspider_like.model.outcome import FetchReport, Health
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Queue, Role
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.worker import Parcel, Worker


class Fetcher(Worker[Task]):
    role = Role.FETCHER
    queue = Queue.FETCH
    decoder = codec.TASKS
    messages_per_read = 4

    def __init__(self, poolsize: int, defaults: Fetch) -> None:
        self.capacity = poolsize
        self._defaults = defaults

    @contextmanager
    def equipped(self) -> Iterator[None]:
        self._fetch_ended = asyncio.Event()
        with Transport(self.capacity, self._defaults) as self._transport:
            yield

    async def handle(self, parcels: list[Parcel[Task]], outbox: Outbox) -> None:
        for parcel in parcels:
            if not parcel.items:
                outbox.ack(parcel.receipt)
            hand_on = self._handing_on(parcel, outbox)
            for task in parcel.items:
                self._transport.start(task, hand_on)
        while self._transport.backlog:
            self._fetch_ended.clear()
            await self._fetch_ended.wait()
        await outbox.room()

    def _handing_on(self, parcel: Parcel[Task], outbox: Outbox) -> OnDone:
        unfinished = len(parcel.items)

        def hand_on(task: Task, answer: Page | Hop) -> None:
            nonlocal unfinished
            if isinstance(answer, Hop):
                outbox.put(Queue.STATUS, FetchReport(task.lease, hop=answer))
            else:
                health = health_of(answer)
                pause = retry_after(answer, time.time()) if health is Health.THROTTLING else 0
                outbox.put(Queue.STATUS, FetchReport(task.lease, health, pause))
                outbox.put(Queue.PROCESS, answer, len(answer.body))
            unfinished -= 1
            if not unfinished:
                outbox.ack(parcel.receipt)
            outbox.expect(self._transport.unfinished)
            self._fetch_ended.set()

        return hand_on
