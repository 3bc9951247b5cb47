"""Storing a batch of outcomes in one commit, before the scheduler hears of them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from msgspec import msgpack, structs

from pyspider_like.model.archive import ArchiveRequest
from pyspider_like.model.outcome import Outcome, TaskReply
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import RunCheck
from pyspider_like.model.urls import without_passwords
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, DirectMessage, Put, Queue, Role, WorkerInfo
from pyspider_like.result import restoring
from pyspider_like.result.holds import Holds
from pyspider_like.result.sink import Sink, SinkError
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.worker import Batch, Worker
from pyspider_like.storage import packets
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.runs import RunStore

log = logging.getLogger(__name__)

T = TypeVar("T")

_COMMITTED_IN_THREAD = 16  # outcomes. For fewer, the change of thread would cost more than it saves


class ResultWriter(Worker[Outcome | RunCheck | ArchiveRequest]):
    role = Role.RESULT_WORKER
    queue = Queue.RESULT
    decoder = codec.OUTCOMES
    messages_per_read = 64

    def __init__(self, store: ResultStore, sink: Sink | None = None) -> None:
        self._store, self._runs = store, RunStore(store.database)
        self._sink = sink
        self.on_stored: Callable[[], None] = lambda: None
        self._holds = Holds(self._publish_holds)

    async def run(self, broker: Broker, worker_info: WorkerInfo, stop: Stop) -> None:
        self._holds = Holds(self._publish_holds)  # what was held before has gone back to the queue
        await first_to_end(super().run(broker, worker_info, stop), self._holds.retry_forever(self._retry))

    async def handle(self, batches: list[Batch[Outcome | RunCheck | ArchiveRequest]], outbox: Outbox) -> None:
        self._outbox = outbox
        taken: list[Outcome] = []
        rows: list[Outcome] = []
        waiting: dict[str, list[Outcome]] = defaultdict(list)
        puts, receipts = [], []
        for batch in batches:
            asked = []
            for outcome in batch.items:
                if isinstance(outcome, RunCheck):
                    # It may take seconds, and under `one` this loop also fetches.
                    outbox.put(Queue.STATUS, await _in_thread(partial(self._runs.check, outcome)))
                    continue
                if isinstance(outcome, ArchiveRequest):
                    asked.append(outcome.page)
                    continue
                is_held = outcome.results and outcome.project in self._holds.projects
                if not is_held and (offered := self._offer(outcome, rows)):
                    taken.append(offered)
                else:
                    waiting[outcome.project].append(outcome)
            if asked:  # message by message, since the scheduler has sized them for the processors
                restoring.answer(self._store.archive, asked, outbox)
            if waiting and not batch.receipt.items:  # one held project's message, queued again below
                ((project, outcomes),) = waiting.items()
                if not self._holds.keep(project, Batch(outcomes, batch.receipt, batch.deaths), outbox):
                    receipts.append(batch.receipt)
            else:
                puts += [Put(Queue.RESULT, codec.encode(outcomes), items=0) for outcomes in waiting.values()]
                receipts.append(batch.receipt)
            waiting.clear()
        await self._commit(taken, rows)
        if self._holds.projects:
            self._holds.changed.set()
            await self._holds.publish()  # first, or the scheduler could take these tasks for lost
            await self._broker.send(puts)
        for receipt in receipts:
            outbox.ack(receipt)
        await outbox.room()

    def _offer(self, outcome: Outcome, rows: list[Outcome]) -> Outcome | None:
        """Add to `rows` what is to be stored for the outcome, and return what the scheduler is to hear. None if the
        sink raised, which holds the project."""
        try:
            outcome, saved = (
                self._sink.offer(outcome) if self._sink and outcome.results else (outcome, [outcome])
            )
        except SinkError as error:
            pause, url = self._holds.back_off(outcome.project, error), without_passwords(outcome.url)
            log.error(
                "%s: on_result failed for %s (%s). The project waits, and tries again in %g s.\n%s",
                *(outcome.project, url, Reason.RESULT_SINK, pause, error.traceback),
                extra={"project": outcome.project, "reason": Reason.RESULT_SINK},
            )
            return None
        if packet := self._store.database.largest_packet:
            outcome, saved = _storable(outcome, saved, packet)
        rows += saved
        if outcome.supersedes:
            rows += _superseded(outcome)
        return outcome

    async def _commit(self, outcomes: list[Outcome], rows: list[Outcome]) -> None:
        commit = self._store.prepare(rows, _attempts(outcomes) if self._sink else None)
        if len(rows) < _COMMITTED_IN_THREAD:
            commit()
        else:  # under `one`, the other components then go on while the disk syncs
            await _in_thread(commit)
        self.on_stored()
        # Only now, with the results on disk, may the scheduler hear that these tasks are done.
        for outcome in outcomes:
            waiter = outcome.options.waiter if outcome.options else None
            # Sooner than the scheduler's reply. The urgent queue keeps this outcome ahead of the next request.
            if waiter and not (outcome.reason or outcome.links) and self._outbox is self._urgent_outbox:
                reply = TaskReply(waiter.ticket, outcome.track.status_code, None, None, outcome.results)
                self._outbox.tell(DirectMessage(waiter.worker_name, msgpack.encode(reply)))
            for_waiter = outcome.results if waiter else []
            self._outbox.put(
                Queue.STATUS,
                structs.replace(outcome, results=for_waiter, options=None, rejected=[], archived=None),
            )

    async def _retry(self, project: str, batch: Batch[Outcome]) -> None:
        # A reset gets rid of a result that the sink will never accept.
        floor = self._store.state(project).floor
        rows: list[Outcome] = []
        taken = []
        for outcome in batch.items:
            if not (offered := outcome if outcome.lease <= floor else self._offer(outcome, rows)):
                break
            taken.append(offered)
        await self._commit(taken, rows)
        del batch.items[: len(taken)]
        if not batch.items:
            self._outbox.ack(batch.receipt)
        await self._outbox.sent()

    async def _publish_holds(self, held: dict[str, str]) -> None:
        await self._broker.describe(structs.replace(self._worker_info, held=held))


def _storable(outcome: Outcome, saved: list[Outcome], packet: int) -> tuple[Outcome, list[Outcome]]:
    """The outcome and its rows, less what the database would refuse."""
    if outcome.archived and not packets.fits_as_bytes(outcome.archived.size, packet):
        log.warning(
            "%s: %.300s is not archived, since it is too large for the database's max_allowed_packet.",
            *(outcome.project, without_passwords(outcome.url)),
        )
        outcome = structs.replace(outcome, archived=None, validators=None)
        saved = [structs.replace(each, archived=None) for each in saved]
    if packets.results_fit(saved, packet):
        return outcome, saved
    emptied = structs.replace(
        outcome, results=[], rejected=[], track=structs.replace(outcome.track, results=0)
    )
    outcome = packets.failed(emptied, "A result", packet)
    return outcome, [outcome]


def _attempts(outcomes: list[Outcome]) -> list[Outcome]:
    """What the archive is told, which does not depend on what a sink has saved."""
    return [each for outcome in outcomes for each in (outcome, *_superseded(outcome))]


def _superseded(outcome: Outcome) -> Iterator[Outcome]:
    """An empty success for each task that had this page before, which deletes its results."""
    for taskid in outcome.supersedes:
        if taskid != outcome.result_id and outcome.reason is None:
            yield Outcome(outcome.project, outcome.lease, taskid, outcome.url)


async def _in_thread(commit: Callable[[], T]) -> T:
    try:
        committed = asyncio.get_running_loop().run_in_executor(None, commit)
    except RuntimeError:  # a program that ends in the midst of a crawl has shut its executors down
        return commit()
    return await asyncio.shield(committed)
