"""The scheduler's loop."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import structs

from pyspider_like.model.archive import ArchiveRequest
from pyspider_like.model.concealing import Revealer
from pyspider_like.model.errors import ConfigError, QueueError, StorageError
from pyspider_like.model.outcome import TaskRequest
from pyspider_like.notify.notifier import Notifier
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Put, Queue, QueueSnapshot, Role, WorkerInfo
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.worker import read
from pyspider_like.scheduler.active import ActiveScheduler, SchedulerConfig
from pyspider_like.scheduler.deliverer import Deliverer, MakeExport
from pyspider_like.scheduler.dispatch import Dispatcher
from pyspider_like.scheduler.reports import Messages
from pyspider_like.scheduler.revealing import reveal
from pyspider_like.storage import lock

log = logging.getLogger(__name__)

_QUEUES = Queue.STATUS, Queue.NEWTASK
_SNAPSHOT_SECONDS = 1.0
_DRAIN_SECONDS = 3.0
_MESSAGES_PER_STEP = 64
_TASKS_PER_MESSAGE = 64
_CALLS_PER_MESSAGE = 16


@dataclass
class Scheduler(SchedulerConfig):
    """Waits for the lock, then passes messages between the queues and an `ActiveScheduler`."""

    export: MakeExport | None = field(init=False, default=None, repr=False)
    _installation: str = field(init=False, default="")
    _held_as: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        with self.taskdb.transaction() as connection:
            self._installation = (lock.read(connection) or lock.lock_row(connection)).installation

    def worker_info(self) -> WorkerInfo:
        return WorkerInfo.new(Role.SCHEDULER, installation=self._installation)

    async def run(self, broker: Broker, worker: WorkerInfo, stop: Stop) -> None:
        active = ActiveScheduler(worker.name, self)
        self._check_installation(await broker.snapshot())
        if rival := active.take_lock(self._held_as):
            if self.only is not None:
                raise ConfigError(
                    f"Another scheduler ({rival}) is using this task database. Use `project add` instead."
                )
            log.info("Standing by: scheduler %s is active.", rival)
            await broker.describe(structs.replace(worker, standing_by=True))
            while active.take_lock(self._held_as):
                if await stop.wait(_SNAPSHOT_SECONDS):
                    return
            await broker.describe(worker)
            log.info("Taking over as the active scheduler.")
        self._held_as = worker.name
        try:
            await _discard_old_leases(broker)
            async with (
                Notifier(self.taskdb, self.clock, self.secrets) as notifier,
                Deliverer(self, worker.name, notifier, self.export) as deliverer,
            ):
                await self._run_active(active, broker, stop, notifier, deliverer)
                if self.only is not None:
                    await first_to_end(deliverer.finish(), stop.wait())
                    await first_to_end(notifier.finish(), stop.wait())
        finally:
            with suppress(StorageError):
                active.release_lock()

    async def _run_active(
        self, active: ActiveScheduler, broker: Broker, stop: Stop, notifier: Notifier, deliverer: Deliverer
    ) -> None:
        epoch = (await broker.snapshot()).epoch
        next_snapshot, revealer = 0.0, Revealer(self.secrets, " for the scheduler")

        async def step(messages: Messages, snapshot: QueueSnapshot | None, is_urgent: bool = False) -> None:
            dispatcher, receipts = active.step(messages, snapshot, not stop.is_set(), is_urgent)
            reveal(dispatcher, revealer)
            await broker.send(_messages(dispatcher), receipts)
            if direct_messages := active.take_direct_messages():
                await broker.tell(direct_messages)
            if active.take_has_notifications():
                notifier.send_waiting()
            if active.take_has_deliveries():
                deliverer.deliver_owed(active.projects)

        while not self._may_end(active, stop):
            snapshot = None
            if time.monotonic() >= next_snapshot:
                snapshot = await broker.snapshot()
                if snapshot.epoch != epoch:
                    raise QueueError("Redis has lost its data. The tasks that were under way are sent again.")
                next_snapshot = time.monotonic() + _snapshot_interval(snapshot)
            timeout = 0 if snapshot else min(active.wake_at - self.clock(), next_snapshot - time.monotonic())
            batches = await read(broker, _QUEUES, codec.REPORTS, _MESSAGES_PER_STEP, timeout)
            messages = [(each.receipt, each.items) for each in batches if each.receipt.queue is Queue.STATUS]
            urgent = [(each.receipt, each.items) for each in batches if each.receipt.queue is Queue.NEWTASK]
            if any(isinstance(report, TaskRequest) for _, reports in urgent for report in reports):
                await step(urgent, None, is_urgent=True)
            else:
                messages += urgent
            is_due = snapshot or active.wake_at <= self.clock()
            if messages and not is_due and active.free_slots(messages):
                await broker.send((), [receipt for receipt, _ in messages])
            elif messages or is_due:
                await step(messages, snapshot)
            if self.only is not None and active.finished:
                return

    def _may_end(self, active: ActiveScheduler, stop: Stop) -> bool:
        """When asked to stop, wait a moment for what is under way, so that it need not be fetched again."""
        return stop.is_set() and (not active.in_flight or stop.age() > _DRAIN_SECONDS)

    def _check_installation(self, snapshot: QueueSnapshot) -> None:
        for worker in snapshot.workers:
            if worker.role is Role.SCHEDULER and worker.installation != self._installation:
                raise ConfigError(
                    f"These queues are in use by a scheduler ({worker.name}) with another task database. Give this "
                    "one its own: another Redis database number, or ?prefix=NAME at the end of --message-queue."
                )


def _snapshot_interval(snapshot: QueueSnapshot) -> float:
    """Look again soon while workers are still starting up."""
    present = {worker.role for worker in snapshot.workers}
    complete = {Role.FETCHER, Role.PROCESSOR, Role.RESULT_WORKER} <= present
    return _SNAPSHOT_SECONDS if complete else _SNAPSHOT_SECONDS / 4


async def _discard_old_leases(broker: Broker) -> None:
    """The last scheduler's leases are all revoked, so fetching its queued tasks would be wasted."""
    queues = Queue.FETCH, Queue.RENDER, Queue.PROCESS, Queue.URGENT_FETCH, Queue.URGENT_PROCESS
    while old := await broker.get(queues, _MESSAGES_PER_STEP, 0):
        await broker.send((), [delivery.receipt for delivery in old])


def _messages(dispatcher: Dispatcher) -> list[Put]:
    """No put waits for room: the window bounds them, and a blocked scheduler would stall the whole cycle."""
    puts, tasks = [], dispatcher.to_fetch
    pages = [page for page in dispatcher.to_process if not page.needs_archived]
    requests = [ArchiveRequest(page) for page in dispatcher.to_process if page.needs_archived]
    for queue, items, most in (
        (Queue.URGENT_FETCH, [task for task in tasks if task.options.waiter], _TASKS_PER_MESSAGE),
        (Queue.URGENT_PROCESS, [page for page in pages if page.task.options.waiter], _CALLS_PER_MESSAGE),
        (Queue.FETCH, [task for task in tasks if not task.options.waiter], _TASKS_PER_MESSAGE),
        (Queue.RENDER, dispatcher.to_render, 1),  # each takes long, so they are shared out singly
        (Queue.PROCESS, [page for page in pages if not page.task.options.waiter], _CALLS_PER_MESSAGE),
        (Queue.RESULT, requests, dispatcher.window.pages_per_message(len(requests))),
        (Queue.RESULT, dispatcher.to_judge, 1),
    ):
        for start in range(0, len(items), most):
            batch = items[start : start + most]
            puts.append(Put(queue, codec.encode(batch), len(batch)))
    return puts
