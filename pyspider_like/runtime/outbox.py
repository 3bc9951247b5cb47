"""What a worker has to hand on. It leaves at once when the line is free, and gathers while it is not."""

import asyncio

from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Put, Queue, Receipt

# Small enough to share out among the readers of the next queue. The scheduler reads its queue alone.
_ITEMS_PER_MESSAGE = {Queue.STATUS: 512, Queue.PROCESS: 32, Queue.RESULT: 64}
_BYTES_PER_MESSAGE = 768 * 1024


class Outbox:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._open: dict[Queue, list[object]] = {queue: [] for queue in _ITEMS_PER_MESSAGE}
        self._open_size = dict.fromkeys(_ITEMS_PER_MESSAGE, 0)
        self._puts: list[Put] = []
        self._acks: list[Receipt] = []
        self._has_mail = asyncio.Event()
        self._taken = asyncio.Event()
        self._sent = asyncio.Event()
        self._taken.set()
        self._sent.set()

    def put(self, queue: Queue, item: object, size: int = 0) -> None:
        items = self._open[queue]
        items.append(item)
        self._open_size[queue] += size
        if len(items) >= _ITEMS_PER_MESSAGE[queue] or self._open_size[queue] >= _BYTES_PER_MESSAGE:
            self._seal(queue)
        self._ring()

    def put_back(self, queue: Queue, item: object, deaths: int) -> None:
        """Return an item to the queue it came from, as a message of its own. It had room, so it does not wait."""
        self._puts.append(Put(queue, codec.encode([item]), deaths=deaths))
        self._ring()

    def ack(self, receipt: Receipt) -> None:
        """Acknowledge a message, after everything that has been put so far."""
        self._acks.append(receipt)
        self._ring()

    async def taken(self) -> None:
        """Wait until what has been put is on its way."""
        await self._taken.wait()

    async def sent(self) -> None:
        await self._sent.wait()

    async def deliver_forever(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            for queue in self._open:
                self._seal(queue)
            # News for the scheduler never waits, so it goes ahead of what may.
            puts, self._puts = sorted(self._puts, key=lambda put: put.wait), []
            acks, self._acks = self._acks, []
            self._taken.set()
            await self._broker.send(puts, acks)
            if not self._has_mail.is_set():
                self._sent.set()

    def _ring(self) -> None:
        if not self._has_mail.is_set():
            self._has_mail.set()
            self._taken.clear()
            self._sent.clear()

    def _seal(self, queue: Queue) -> None:
        if items := self._open[queue]:
            self._puts.append(Put(queue, codec.encode(items), len(items), wait=queue is not Queue.STATUS))
            self._open[queue] = []
            self._open_size[queue] = 0
