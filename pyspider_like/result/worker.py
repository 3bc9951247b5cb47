"""Storing a batch of outcomes in one commit, before the scheduler hears of them."""

from collections.abc import Callable

from msgspec import structs

from pyspider_like.model.outcome import Outcome
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Queue, Role
from pyspider_like.result.sink import Sink
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.worker import Parcel, Worker
from pyspider_like.storage.results import ResultStore


class ResultWriter(Worker[Outcome]):
    role = Role.RESULT_WORKER
    queue = Queue.RESULT
    decoder = codec.OUTCOMES
    messages_per_read = 64

    def __init__(self, store: ResultStore, sink: Sink | None = None) -> None:
        self._store = store
        self._sink = sink
        self.on_stored: Callable[[], None] = lambda: None

    async def handle(self, parcels: list[Parcel[Outcome]], outbox: Outbox) -> None:
        outcomes = [outcome for parcel in parcels for outcome in parcel.items]
        self._store.write(await self._sink.offer(outcomes, self.complain) if self._sink else outcomes)
        self.on_stored()
        # Only now, with the results on disk, may the scheduler hear that these tasks are done.
        for outcome in outcomes:
            told = outcome.results if outcome.options and outcome.options.waiter else []
            outbox.put(Queue.STATUS, structs.replace(outcome, results=told, options=None))
        for parcel in parcels:
            outbox.ack(parcel.receipt)
        await outbox.room()
