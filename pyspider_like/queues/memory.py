"""The embedded queues: in one process's memory, shared by its threads."""

import asyncio
import itertools
import os
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from pyspider_like.queues.protocol import (
    DIRECT_MESSAGES_PER_READ,
    REJECTED_KEPT,
    Delivery,
    Depth,
    DirectMessage,
    Limits,
    Put,
    Queue,
    QueueSnapshot,
    Receipt,
    WorkerInfo,
)

Waiters = set[asyncio.Future[None]]

_NO_RECEIPT = Receipt(Queue.STATUS, "", 0, 0)


class _Line:
    def __init__(self) -> None:
        self.waiting: deque[Delivery] = deque()
        self.depth = Depth()
        self.readers: Waiters = set()
        self.writers: Waiters = set()


class MemoryQueues:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.lock = threading.Lock()
        self.epoch = os.urandom(8).hex()
        self.lines = {queue: _Line() for queue in Queue}
        self.workers: dict[str, WorkerInfo] = {}
        self.letterboxes: dict[str, _Line] = {}
        self.rejected: deque[bytes] = deque(maxlen=REJECTED_KEPT)
        self.rejected_count = 0
        self.ids = itertools.count()

    def join(self, worker_info: WorkerInfo) -> "MemoryBroker":
        with self.lock:
            self.workers[worker_info.name] = worker_info
            self.letterboxes[worker_info.name] = _Line()
        return MemoryBroker(self, worker_info)


class MemoryBroker:
    def __init__(self, queues: MemoryQueues, worker_info: WorkerInfo) -> None:
        self._queues = queues
        self._worker_info = worker_info
        self._held: dict[str, Delivery] = {}

    async def send(self, puts: Sequence[Put], acks: Sequence[Receipt] = ()) -> None:
        for put in puts:
            while (room := self._put_or_wait(put)) is not None:
                await room
        with self._queues.lock:
            for receipt in acks:
                if self._held.pop(receipt.id, None) is not None:
                    line = self._queues.lines[receipt.queue]
                    line.depth = Depth(line.depth.items - receipt.items, line.depth.size - receipt.size)
                    _wake(line.writers)

    def _put_or_wait(self, put: Put) -> asyncio.Future[None] | None:
        line = self._queues.lines[put.queue]
        with self._queues.lock:
            if not self._queues.limits.admit(line.depth, put):
                room = asyncio.get_running_loop().create_future()
                line.writers.add(room)
                return room
            receipt = Receipt(put.queue, str(next(self._queues.ids)), put.items, len(put.body))
            line.waiting.append(Delivery(receipt, put.body, put.deaths))
            line.depth = Depth(line.depth.items + receipt.items, line.depth.size + receipt.size)
            _wake(line.readers)
        return None

    async def get(self, queues: Sequence[Queue], limit: int, timeout: float) -> list[Delivery]:
        return await self._take([self._queues.lines[queue] for queue in queues], limit, timeout, self._held)

    async def tell(self, direct_messages: Sequence[DirectMessage]) -> None:
        with self._queues.lock:
            for direct_message in direct_messages:
                if box := self._queues.letterboxes.get(direct_message.to):
                    box.waiting.append(Delivery(_NO_RECEIPT, direct_message.body))
                    _wake(box.readers)

    async def listen(self, timeout: float) -> list[bytes]:
        box = self._queues.letterboxes[self._worker_info.name]
        return [
            direct_message.body
            for direct_message in await self._take([box], DIRECT_MESSAGES_PER_READ, timeout, {})
        ]

    async def _take(
        self, lines: list[_Line], limit: int, timeout: float, held: dict[str, Delivery]
    ) -> list[Delivery]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        # As any other back end would, let the other components on this loop run.
        await asyncio.sleep(0)
        while True:
            with self._queues.lock:
                taken = [
                    line.waiting.popleft() for line in lines for _ in range(min(limit, len(line.waiting)))
                ]
                if taken or loop.time() >= deadline:
                    held.update((delivery.receipt.id, delivery) for delivery in taken)
                    return taken
                arrival = loop.create_future()
                for line in lines:
                    line.readers.add(arrival)
            alarm = loop.call_later(max(deadline - loop.time(), 0.001), _resolve, arrival)
            try:
                await arrival
            finally:
                alarm.cancel()
                with self._queues.lock:
                    for line in lines:
                        line.readers.discard(arrival)

    async def describe(self, worker_info: WorkerInfo) -> None:
        with self._queues.lock:
            self._queues.workers[self._worker_info.name] = worker_info

    async def set_aside(self, delivery: Delivery) -> None:
        with self._queues.lock:
            self._queues.rejected.append(delivery.body)
            self._queues.rejected_count += 1
        await self.send((), [delivery.receipt])

    async def snapshot(self) -> QueueSnapshot:
        queues = self._queues
        with queues.lock:
            depths = {queue: line.depth for queue, line in queues.lines.items()}
            return QueueSnapshot(queues.epoch, depths, list(queues.workers.values()), queues.rejected_count)

    async def close(self, died: bool = False) -> None:
        with self._queues.lock:
            self._queues.workers.pop(self._worker_info.name, None)
            self._queues.letterboxes.pop(self._worker_info.name, None)
            while self._held:
                _, delivery = self._held.popitem()
                line = self._queues.lines[delivery.receipt.queue]
                line.waiting.appendleft(structs.replace(delivery, deaths=delivery.deaths + died))
                _wake(line.readers)


def _wake(waiters: Waiters) -> None:
    here = asyncio.get_running_loop()
    while waiters:
        waiter = waiters.pop()
        if waiter.get_loop() is here:
            _resolve(waiter)
        else:
            with suppress(RuntimeError):  # its thread has ended
                waiter.get_loop().call_soon_threadsafe(_resolve, waiter)


def _resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
