"""The loop that the fetcher, the processor and the result worker share."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Generic

from msgspec import structs

from pyspider_like.model.reasons import Reason
from pyspider_like.queues import codec
from pyspider_like.queues.codec import Item
from pyspider_like.queues.protocol import Broker, Member, Queue, Receipt, Role
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.stop import Stop, first_to_end

log = logging.getLogger(__name__)

_BLOCK_SECONDS = 5.0
_LAST_SEND_SECONDS = 1.0


@dataclass(slots=True)
class Parcel(Generic[Item]):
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

    @abstractmethod
    async def handle(self, parcels: list[Parcel[Item]], outbox: Outbox) -> None:
        """Return when ready for more. Acknowledge each parcel once all that it came to is in the outbox."""

    def equipped(self) -> AbstractContextManager[object]:
        """Whatever must last as long as one run of the loop."""
        return nullcontext()

    def member(self) -> Member:
        return Member.new(self.role, self.capacity)

    async def complain(self, trouble: str | None) -> None:
        """Say why it cannot work just now, or with None that it can again."""
        await self._broker.describe(structs.replace(self._member, trouble=trouble))

    async def run(self, broker: Broker, member: Member, stop: Stop) -> None:
        self._broker, self._member = broker, member
        outbox = Outbox(broker)

        async def work() -> None:
            while True:
                parcels = await read(
                    broker, [self.queue], self.decoder, self.messages_per_read, _BLOCK_SECONDS
                )
                if parcels:
                    await self.handle(parcels, outbox)

        async def work_until_stopped() -> None:
            await first_to_end(work(), stop.wait())
            with suppress(TimeoutError):  # what is not handed on is delivered again
                await asyncio.wait_for(outbox.sent(), _LAST_SEND_SECONDS)

        with self.equipped():
            await first_to_end(work_until_stopped(), outbox.deliver_forever())


async def read(
    broker: Broker, queues: Sequence[Queue], decoder: "codec.Decoder[Item]", limit: int, timeout: float
) -> list[Parcel[Item]]:
    parcels = []
    for delivery in await broker.get(queues, limit, timeout):
        items = codec.decode(decoder, delivery.body)
        if items is None:
            log.warning("Set aside a message in %s (%s).", delivery.receipt.queue, Reason.BAD_MESSAGE)
            await broker.set_aside(delivery)
        else:
            parcels.append(Parcel(items, delivery.receipt, delivery.deaths))
    return parcels
