"""The scheduler's loop."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import structs

from pyspider_like.model.errors import ConfigError, QueueError, StorageError
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Member, Put, Queue, Role, Survey
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.worker import read
from pyspider_like.scheduler.dispatch import Sortie
from pyspider_like.scheduler.term import Term
from pyspider_like.storage import lock
from pyspider_like.storage.database import Database
from pyspider_like.storage.projects import ProjectStore

log = logging.getLogger(__name__)

_SURVEY_SECONDS = 1.0
_DRAIN_SECONDS = 3.0
_MESSAGES_PER_STEP = 64
_TASKS_PER_MESSAGE = 64
_CALLS_PER_MESSAGE = 16


@dataclass
class Scheduler:
    taskdb: Database
    projectdb: Database
    queue_maxsize: int
    host_patience: float
    only: Sequence[str] | None = None  # crawl just these projects, without their timers, and end with them
    _installation: str = field(init=False, default="")
    _held_as: str | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        with self.taskdb.transaction() as connection:
            self._installation = (lock.read(connection) or lock.take_turn(connection)).installation

    def member(self) -> Member:
        return Member.new(Role.SCHEDULER, installation=self._installation)

    async def run(self, broker: Broker, member: Member, stop: Stop) -> None:
        projects = ProjectStore(self.projectdb)
        term = Term(member.name, self.taskdb, projects, self.queue_maxsize, self.host_patience, self.only)
        self._refuse_strangers(await broker.survey())
        if rival := term.take_lock(self._held_as):
            if self.only is not None:
                raise ConfigError(
                    f"Another scheduler ({rival}) is using this task database. Use `project add` instead."
                )
            log.info("Standing by: scheduler %s is active.", rival)
            await broker.describe(structs.replace(member, standing_by=True))
            while term.take_lock(self._held_as):
                if await stop.wait(_SURVEY_SECONDS):
                    return
            await broker.describe(member)
            log.info("Taking over as the active scheduler.")
        self._held_as = member.name
        try:
            await _discard_old_leases(broker)
            await self._lead(term, broker, stop)
        finally:
            with suppress(StorageError):
                term.release_lock()

    async def _lead(self, term: Term, broker: Broker, stop: Stop) -> None:
        epoch = (await broker.survey()).epoch
        next_survey = 0.0
        while not self._may_end(term, stop):
            survey = None
            if time.monotonic() >= next_survey:
                survey = await broker.survey()
                if survey.epoch != epoch:
                    raise QueueError("Redis has lost its data. The tasks that were under way are sent again.")
                next_survey = time.monotonic() + _survey_interval(survey)
            patience = 0 if survey else min(term.wake_at - time.time(), next_survey - time.monotonic())
            reading = read(broker, (Queue.STATUS, Queue.NEWTASK), codec.NEWS, _MESSAGES_PER_STEP, patience)
            messages = [(parcel.receipt, parcel.items) for parcel in await reading]
            is_due = survey or term.wake_at <= time.time()
            if messages and not is_due and term.free_slots([item for _, items in messages for item in items]):
                await broker.send((), [receipt for receipt, _ in messages])
            elif messages or is_due:
                sortie, receipts = term.step(messages, survey, dispatching=not stop.is_set())
                await broker.send(_messages(sortie), receipts)
                if letters := term.take_letters():
                    await broker.tell(letters)
            if self.only is not None and term.finished:
                return

    def _may_end(self, term: Term, stop: Stop) -> bool:
        """When asked to stop, wait a moment for what is under way, so that it need not be fetched again."""
        return stop.is_set() and (not term.in_flight or stop.age() > _DRAIN_SECONDS)

    def _refuse_strangers(self, survey: Survey) -> None:
        for member in survey.members:
            if member.role is Role.SCHEDULER and member.installation != self._installation:
                raise ConfigError(
                    f"These queues are in use by a scheduler ({member.name}) with another task database. Give this "
                    "one its own: another Redis database number, or ?prefix=NAME at the end of --message-queue."
                )


def _survey_interval(survey: Survey) -> float:
    """Look again soon while workers are still starting up."""
    present = {member.role for member in survey.members}
    complete = {Role.FETCHER, Role.PROCESSOR, Role.RESULT_WORKER} <= present
    return _SURVEY_SECONDS if complete else _SURVEY_SECONDS / 4


async def _discard_old_leases(broker: Broker) -> None:
    """The last scheduler's leases are all revoked, so fetching its queued tasks would be wasted."""
    while old := await broker.get((Queue.FETCH, Queue.RENDER, Queue.PROCESS), _MESSAGES_PER_STEP, 0):
        await broker.send((), [delivery.receipt for delivery in old])


def _messages(sortie: Sortie) -> list[Put]:
    """None waits for room: the window bounds them, and a blocked scheduler would stall the whole cycle."""
    puts = []
    for queue, items, most in (
        (Queue.FETCH, sortie.to_fetch, _TASKS_PER_MESSAGE),
        (Queue.RENDER, sortie.to_render, 1),  # each takes long, so they are shared out singly
        (Queue.PROCESS, sortie.to_process, _CALLS_PER_MESSAGE),
    ):
        for start in range(0, len(items), most):
            batch = items[start : start + most]
            puts.append(Put(queue, codec.encode(batch), len(batch)))
    return puts
