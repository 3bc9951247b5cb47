"""A worker's outgoing items: sent at once when the worker is idle, and batched while it is busy."""

import asyncio
from collections.abc import Callable, Sequence

from pyspider_like.queues import codec
from pyspider_like.queues.protocol import URGENT, Broker, DirectMessage, Put, Queue, Receipt

# Small enough to share out among the readers of the next queue. The scheduler reads its queue alone.
_ITEMS_PER_MESSAGE = {Queue.STATUS: 1024, Queue.PROCESS: 128, Queue.RESULT: 256}
_BYTES_PER_MESSAGE = 4 * 2**20
# Each message costs the later stages a commit, so a short wait for a larger batch pays.
_WAIT_SECONDS_PER_ITEM = 0.0002
_LONGEST_WAIT = 0.02


class Outbox:
    def __init__(self, broker: Broker, is_urgent: bool = False) -> None:
        """An urgent one uses the urgent queues in place of those that it is told, and never waits for more."""
        self._urgent_queues = URGENT if is_urgent else {}
        self.unsent = 0  # bytes, in full messages that no queue has taken yet
        self.on_sent: Callable[[], None] = lambda: None
        self._broker = broker
        self._open: dict[Queue, list[object]] = {queue: [] for queue in _ITEMS_PER_MESSAGE}
        self._open_size = dict.fromkeys(_ITEMS_PER_MESSAGE, 0)
        self._puts: list[Put] = []
        self._acks: list[Receipt] = []
        self._direct_messages: list[DirectMessage] = []
        self._expected = 0
        self._has_pending = asyncio.Event()
        self._send_now = asyncio.Event()
        self._has_room = asyncio.Event()
        self._sent = asyncio.Event()
        self._has_room.set()
        self._sent.set()

    def put(self, queue: Queue, item: object, size: int = 0) -> None:
        items = self._open[queue]
        items.append(item)
        self._open_size[queue] += size
        if len(items) >= _ITEMS_PER_MESSAGE[queue] or self._open_size[queue] >= _BYTES_PER_MESSAGE:
            self._close_message(queue)
            self._has_room.clear()
            self._send_now.set()
        self._wake_sender()

    def put_back(self, queue: Queue, item: object, deaths: int) -> None:
        """Return an item to its queue, as a message of its own. It had room there, so it does not wait."""
        self._puts.append(Put(self._urgent_queues.get(queue, queue), codec.encode([item]), deaths=deaths))
        self._wake_sender()

    def put_without_waiting(self, queue: Queue, items: Sequence[object]) -> None:
        """For a message that goes against the flow, whose readers may be waiting for this worker."""
        self._puts.append(Put(self._urgent_queues.get(queue, queue), codec.encode(items), len(items)))
        self._wake_sender()

    def ack(self, receipt: Receipt) -> None:
        """Acknowledge a message, after everything that has been put so far."""
        self._acks.append(receipt)
        self._wake_sender()

    def tell(self, message: DirectMessage) -> None:
        """Send it after everything that has been put so far."""
        self._direct_messages.append(message)
        self._wake_sender()

    def expect(self, items: int) -> None:
        """Say how many more items are being worked on, and so are worth a moment's wait."""
        self._expected = items
        if not items:
            self._send_now.set()

    async def room(self) -> None:
        """Wait while full messages are piling up behind a full queue."""
        await self._has_room.wait()

    async def sent(self) -> None:
        await self._sent.wait()

    async def deliver_forever(self) -> None:
        while True:
            await self._has_pending.wait()
            if self._expected and not (self._puts or self._urgent_queues):
                await self._wait_for_more()
            self._has_pending.clear()
            for queue in self._open:
                self._close_message(queue)
            # Reports to the scheduler never block, so they go ahead of the puts that may.
            puts, self._puts = sorted(self._puts, key=lambda put: put.wait), []
            acks, self._acks = self._acks, []
            direct_messages, self._direct_messages = self._direct_messages, []
            self._has_room.set()
            sending = self.unsent
            await self._broker.send(puts, acks)
            if direct_messages:
                await self._broker.tell(direct_messages)
            del puts  # or an idle worker would hold its last bodies
            self.unsent -= sending
            self.on_sent()
            if not self._has_pending.is_set():
                self._sent.set()

    async def _wait_for_more(self) -> None:
        self._send_now.clear()
        seconds = min(self._expected * _WAIT_SECONDS_PER_ITEM, _LONGEST_WAIT)
        timer = asyncio.get_running_loop().call_later(seconds, self._send_now.set)
        await self._send_now.wait()
        timer.cancel()

    def _wake_sender(self) -> None:
        if not self._has_pending.is_set():
            self._has_pending.set()
            self._sent.clear()

    def _close_message(self, queue: Queue) -> None:
        if items := self._open[queue]:
            target = self._urgent_queues.get(queue, queue)
            self._puts.append(Put(target, codec.encode(items), len(items), wait=queue is not Queue.STATUS))
            self.unsent += self._open_size[queue]
            self._open[queue] = []
            self._open_size[queue] = 0
