"""The loop that the fetcher, the processor and the result worker share."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Generic

from pyspider_like.model.reasons import Reason
from pyspider_like.queues import codec
from pyspider_like.queues.codec import Item
from pyspider_like.queues.protocol import URGENT, Broker, Queue, Receipt, Role, WorkerInfo
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.stop import Stop, first_to_end

log = logging.getLogger(__name__)

_BLOCK_SECONDS = 5.0
_LAST_SEND_SECONDS = 1.0


@dataclass(slots=True)
class Batch(Generic[Item]):
    """One message's items."""

    items: list[Item]
    receipt: Receipt
    deaths: int


class Worker(ABC, Generic[Item]):
    role: Role
    queue: Queue
    decoder: "codec.Decoder[Item]"
    capacity = 1
    messages_per_read = 1
    has_left = False  # `handle` sets it to end the loop

    @abstractmethod
    async def handle(self, batches: list[Batch[Item]], outbox: Outbox) -> None:
        """Return when ready for more. Acknowledge each batch once all its output is in the outbox."""

    def resources(self) -> AbstractContextManager[object]:
        """Whatever must stay open while the loop runs."""
        return nullcontext()

    def worker_info(self) -> WorkerInfo:
        return WorkerInfo.new(self.role, self.capacity)

    async def run(self, broker: Broker, worker_info: WorkerInfo, stop: Stop) -> None:
        self._broker, self._worker_info = broker, worker_info
        outbox, self._urgent_outbox = Outbox(broker), Outbox(broker, is_urgent=True)
        outboxes = outbox, self._urgent_outbox

        async def work_until_stopped() -> None:
            await first_to_end(self.work(outbox), stop.wait())
            with suppress(TimeoutError):  # what is not handed on is delivered again
                async with asyncio.timeout(_LAST_SEND_SECONDS):
                    for each in outboxes:
                        await each.sent()

        with self.resources():
            await first_to_end(work_until_stopped(), *(each.deliver_forever() for each in outboxes))

    async def work(self, outbox: Outbox) -> None:
        """Handle messages, the urgent ones first."""
        queues = [self.queue, URGENT[self.queue]] if self.queue in URGENT else [self.queue]
        while not self.has_left:
            batches = await self._read(queues)
            usual = [batch for batch in batches if batch.receipt.queue is self.queue]
            if urgent := [batch for batch in batches if batch.receipt.queue is not self.queue]:
                usual = await self._keep_waiting(usual, outbox)
                await self.handle(urgent, self._urgent_outbox)
                await self._urgent_outbox.sent()
            if usual:
                await self.handle(usual, outbox)

    async def _read(self, queues: Sequence[Queue]) -> list[Batch[Item]]:
        return await read(self._broker, queues, self.decoder, self.messages_per_read, _BLOCK_SECONDS)

    async def _keep_waiting(self, batches: list[Batch[Item]], outbox: Outbox) -> list[Batch[Item]]:
        """Returns the batches that this worker may go on holding while it handles urgent ones."""
        return batches


async def read(
    broker: Broker, queues: Sequence[Queue], decoder: "codec.Decoder[Item]", limit: int, timeout: float
) -> list[Batch[Item]]:
    batches = []
    for delivery in await broker.get(queues, limit, timeout):
        items = codec.decode(decoder, delivery.body)
        if items is None:
            log.warning("Set aside a message in %s (%s).", delivery.receipt.queue, Reason.BAD_MESSAGE)
            await broker.set_aside(delivery)
        else:
            batches.append(Batch(items, delivery.receipt, delivery.deaths))
    return batches
