"""Storing a batch of outcomes in one commit, before the scheduler hears of them.

When `--result-cls` raises, that project is held and the others go on. Its outcomes are put in the queue again, in
messages of their own that count as no items, and so take no other project's room. The worker that reads those
leaves them unacknowledged until they are stored, so they outlive it. Meanwhile the scheduler sends out no more of
the project's tasks.
"""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from msgspec import structs

from pyspider_like.model.outcome import Outcome, Track
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import without_passwords
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Put, Queue, Role, WorkerInfo
from pyspider_like.result.sink import Sink, SinkError
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.worker import Batch, Worker
from pyspider_like.storage.results import ResultStore

log = logging.getLogger(__name__)

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0
_MOST_HELD_BYTES = 8 * 2**20  # a quarter of the queue's
_REFETCH_SECONDS = 2.0  # by when the scheduler knows of the hold


@dataclass(slots=True)
class _Hold:
    """One project's outcomes that wait for the sink."""

    why: str = ""
    pause: float = 0
    until: float = 0
    batches: deque[tuple[Batch[Outcome], int]] = field(default_factory=deque)  # each with its size
    size: int = 0


class ResultWriter(Worker[Outcome]):
    role = Role.RESULT_WORKER
    queue = Queue.RESULT
    decoder = codec.OUTCOMES
    messages_per_read = 64

    def __init__(self, store: ResultStore, sink: Sink | None = None) -> None:
        self._store = store
        self._sink = sink
        self.on_stored: Callable[[], None] = lambda: None
        self._holds: dict[str, _Hold] = {}

    async def run(self, broker: Broker, worker_info: WorkerInfo, stop: Stop) -> None:
        self._holds.clear()  # an earlier run's messages have gone back to the queue
        self._announced: dict[str, str] = {}
        self._has_news = asyncio.Event()
        self._announcing = asyncio.Lock()
        await first_to_end(super().run(broker, worker_info, stop), self._retry_forever())

    async def handle(self, batches: list[Batch[Outcome]], outbox: Outbox) -> None:
        self._outbox = outbox
        taken: list[Outcome] = []
        rows: list[Outcome] = []
        waiting: dict[str, list[Outcome]] = defaultdict(list)
        puts, receipts = [], []
        for batch in batches:
            for outcome in batch.items:
                is_held = outcome.results and outcome.project in self._holds
                if not is_held and self._offer(outcome, rows):
                    taken.append(outcome)
                else:
                    waiting[outcome.project].append(outcome)
            if waiting and not batch.receipt.items:
                ((project, outcomes),) = waiting.items()
                if not self._keep(self._holds[project], Batch(outcomes, batch.receipt, batch.deaths)):
                    receipts.append(batch.receipt)
            else:
                puts += [Put(Queue.RESULT, codec.encode(outcomes), items=0) for outcomes in waiting.values()]
                receipts.append(batch.receipt)
            waiting.clear()
        self._commit(taken, rows)
        if self._holds:
            self._has_news.set()
            await self._announce()  # first, or the scheduler could take these tasks for lost
            await self._broker.send(puts)
        for receipt in receipts:
            outbox.ack(receipt)
        await outbox.room()

    def _offer(self, outcome: Outcome, rows: list[Outcome]) -> bool:
        """Add what resultdb is to get of it to `rows`. False if the sink raised, which holds its project."""
        try:
            rows += self._sink.offer(outcome) if self._sink and outcome.results else (outcome,)
        except SinkError as error:
            hold = self._holds.setdefault(outcome.project, _Hold())
            hold.pause = min(max(hold.pause * 2 * error.is_repeat, _FIRST_PAUSE), _LONGEST_PAUSE)
            hold.why, hold.until = str(error), time.monotonic() + hold.pause
            log.error(
                "%s: on_result failed for %s (%s). The project waits, and tries again in %g s.\n%s",
                *(
                    outcome.project,
                    without_passwords(outcome.url),
                    Reason.RESULT_SINK,
                    hold.pause,
                    error.traceback,
                ),
                extra={"project": outcome.project, "reason": Reason.RESULT_SINK},
            )
            return False
        if outcome.supersedes and outcome.reason is None:
            rows += _superseded(outcome)
        return True

    def _commit(self, outcomes: Iterable[Outcome], rows: list[Outcome]) -> None:
        self._store.write(rows)
        self.on_stored()
        # Only now, with the results on disk, may the scheduler hear that these tasks are done.
        for outcome in outcomes:
            told = outcome.results if outcome.options and outcome.options.waiter else []
            self._outbox.put(Queue.STATUS, structs.replace(outcome, results=told, options=None))

    def _keep(self, hold: _Hold, batch: Batch[Outcome]) -> bool:
        """False if there is no room. Its tasks then go back to the scheduler, to be fetched again."""
        size = len(codec.encode(batch.items))
        if hold.batches and size + sum(each.size for each in self._holds.values()) > _MOST_HELD_BYTES:
            for outcome in batch.items:
                self._outbox.put(Queue.STATUS, _postponed(outcome, hold.why))
            return False
        hold.batches.append((batch, size))
        hold.size += size
        return True

    async def _retry_forever(self) -> None:
        while True:
            self._has_news.clear()
            for project, hold in list(self._holds.items()):
                if hold.until <= time.monotonic():
                    await self._retry(project, hold)
            soonest = min((hold.until - time.monotonic() for hold in self._holds.values()), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(soonest):
                    await self._has_news.wait()

    async def _retry(self, project: str, hold: _Hold) -> None:
        """One message at a time, so that the other projects have their turns."""
        if hold.batches:
            batch, size = hold.batches[0]
            floor = self._store.floor(project)  # a reset gets rid of a result that can never be taken
            rows: list[Outcome] = []
            taken = list(takewhile(lambda each: each.lease <= floor or self._offer(each, rows), batch.items))
            self._commit(taken, rows)
            del batch.items[: len(taken)]
            if not batch.items:
                hold.batches.popleft()
                hold.size -= size
                self._outbox.ack(batch.receipt)
            await self._outbox.sent()
        else:
            del self._holds[project]
        await self._announce()

    async def _announce(self) -> None:
        async with self._announcing:
            if (held := {project: hold.why for project, hold in self._holds.items()}) != self._announced:
                await self._broker.describe(structs.replace(self._worker_info, held=held))
                self._announced = held


def _superseded(outcome: Outcome) -> Iterator[Outcome]:
    """For each task that held its page before, a success with no results."""
    for taskid in outcome.supersedes:
        if taskid != outcome.result_id:
            yield Outcome(outcome.project, outcome.lease, taskid, outcome.url)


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
    )
