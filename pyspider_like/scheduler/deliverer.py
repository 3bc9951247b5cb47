"""Making the deliveries that are owed, beside the scheduler's loop and never in its way."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Self

from msgspec import Struct, structs
from sqlalchemy import Connection

from pyspider_like.model.deliveries import DeliveryReceipt, DeliveryRecord, DeliveryState, DeliveryTarget
from pyspider_like.model.errors import CrawlError, StorageError
from pyspider_like.model.project import Project
from pyspider_like.model.runs import Event
from pyspider_like.model.wording import duration
from pyspider_like.notify.messages import add_notifications
from pyspider_like.notify.notifier import Notifier
from pyspider_like.scheduler.active import SchedulerConfig
from pyspider_like.storage import deliveries, lock
from pyspider_like.storage.deliveries import OwedDelivery

log = logging.getLogger(__name__)

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0
_GIVEN_UP_AFTER = 7 * 86400
_REPORTED_AGAIN_AFTER = 12 * 3600
_LAST_ATTEMPTS = 3
_AT_ONCE = 4

_Entry = tuple[str, str]  # a project, and a target's digest


class DeliveryOrder(Struct, frozen=True):
    owed: OwedDelivery
    target: DeliveryTarget  # with its names filled in, and marks for its secrets
    holder: str  # of the scheduler's lock


# Makes one delivery, and raises a CrawlError if that fails. Once cancelled, it writes no more.
MakeExport = Callable[[DeliveryOrder], Awaitable[DeliveryReceipt]]


class Deliverer:
    """A delivery is marked only after it is made, so a crash can repeat one but not lose it. One destination has
    one attempt at a time, so an older run never overwrites a newer."""

    def __init__(
        self, config: SchedulerConfig, holder: str, notifier: Notifier, export: MakeExport | None
    ) -> None:
        self._taskdb, self._clock, self._only = config.taskdb, config.clock, config.only
        self._holder, self._notifier, self._export = holder, notifier, export
        self._projects: dict[str, Project] = {}
        self._attempts: dict[_Entry, tuple[OwedDelivery, asyncio.Task[None]]] = {}
        self._failures: Counter[_Entry] = Counter()  # in a row
        self._timer: asyncio.TimerHandle | None = None
        self._idle = asyncio.Event()
        self._is_finishing = self._is_closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closed = True
        tasks = [task for _, task in self._attempts.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def deliver_owed(self, projects: Mapping[str, Project]) -> None:
        """Called when a run has ended, and after a command."""
        self._projects = {
            name: project
            for name, project in projects.items()
            if project.info.runs.deliver and (self._only is None or name in self._only)
        }
        self._start_due()

    async def finish(self) -> None:
        """Before a foreground crawl ends: wait until each is made, or has failed a few more times."""
        self._is_finishing = True
        self._failures.clear()
        self._start_due()
        await self._idle.wait()

    def _start_due(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._is_closed:
            return
        try:
            pauses = self._start_each() if self._projects and self._export else []
        except StorageError:  # which the scheduler meets too, and reports
            pauses = [_FIRST_PAUSE]
        if pauses:
            self._timer = asyncio.get_running_loop().call_later(min(pauses), self._start_due)
        elif self._is_finishing and not self._attempts:
            self._idle.set()

    def _start_each(self) -> list[float]:
        """Returns the seconds until each of the others is due."""
        with self._taskdb.transaction() as connection:
            firsts = [
                (owed, project, target)
                for project in self._projects.values()
                for target in project.info.runs.deliver
                if (owed := deliveries.first_owed(connection, project.name, target.digest))
            ]
        pauses = []
        for owed, project, target in sorted(firsts, key=lambda first: (first[0].due, first[0].id)):
            entry = project.name, owed.target
            is_busy = any(each.destination == owed.destination for each, _ in self._attempts.values())
            is_given_up = self._is_finishing and self._failures[entry] >= _LAST_ATTEMPTS
            if is_busy or is_given_up or entry in self._attempts:
                continue
            # A scheduler that has just started tries at once: its secrets or its machine may have been mended.
            if self._failures[entry] and (pause := owed.due - self._clock()) > 0:
                pauses.append(pause)
            elif len(self._attempts) < _AT_ONCE:
                self._attempts[entry] = owed, asyncio.create_task(self._attempt(owed, project, target))
        return pauses

    async def _attempt(self, owed: OwedDelivery, project: Project, target: DeliveryTarget) -> None:
        assert self._export is not None
        error, receipt = "", None
        try:
            receipt = await self._export(
                DeliveryOrder(owed, target.filled(owed.run.run, owed.date), self._holder)
            )
        except CrawlError as failure:
            error = str(failure)
        try:
            with self._taskdb.transaction() as connection:
                if lock.lock_row(connection).holder != self._holder:
                    self._is_closed = True
                    self._idle.set()
                elif deliveries.is_wanted(connection, owed):
                    project = self._projects.get(project.name, project)
                    if receipt is None:
                        self._note_failure(connection, owed, project, error)
                    else:
                        self._note_success(connection, owed, project, receipt)
            self._notifier.send_waiting()
        except StorageError:  # so it is made again
            await asyncio.sleep(_FIRST_PAUSE)
        del self._attempts[owed.project, owed.target]
        self._start_due()

    def _note_success(
        self, connection: Connection, owed: OwedDelivery, project: Project, receipt: DeliveryReceipt
    ) -> None:
        self._failures.pop((owed.project, owed.target), None)
        deliveries.note_delivered(connection, owed, receipt.to)
        delivery = DeliveryRecord(owed.run.run, receipt.to, DeliveryState.DELIVERED, owed.failures)
        if self._only is None:  # `one` says so in its summary
            log.info("%s: %s", project.name, delivery.sentence)
        for note in receipt.notes:
            log.info("%s: %s: %s", project.name, receipt.to, note)
        if owed.reported is not None:
            self._notify(connection, owed, project, Event.DELIVERY_RECOVERED, delivery)

    def _note_failure(self, connection: Connection, owed: OwedDelivery, project: Project, error: str) -> None:
        entry, now = (owed.project, owed.target), self._clock()
        pause = min(_FIRST_PAUSE * 2 ** min(self._failures[entry], 20), _LONGEST_PAUSE)
        self._failures[entry] += 1
        due = None if owed.failures and now - owed.created > _GIVEN_UP_AFTER else now + pause
        state = DeliveryState.ABANDONED if due is None else DeliveryState.FAILED
        deliveries.note_failure(connection, owed, error, due)
        delivery = DeliveryRecord(owed.run.run, owed.shown, state, owed.failures + 1, error, due)
        is_last = due is None or (self._is_finishing and self._failures[entry] >= _LAST_ATTEMPTS)
        again = "" if is_last else f" Trying again in {duration(pause)}."
        log.warning("%s: %s%s", project.name, delivery.sentence, again)
        if owed.reported is None or now - owed.reported > _REPORTED_AGAIN_AFTER:
            deliveries.note_reported(connection, owed, now)
            self._notify(connection, owed, project, Event.DELIVERY_FAILED, delivery)

    def _notify(
        self,
        connection: Connection,
        owed: OwedDelivery,
        project: Project,
        event: Event,
        delivery: DeliveryRecord,
    ) -> None:
        run = structs.replace(owed.run, why=delivery.sentence, advice="")
        add_notifications(connection, project, [event], run, self._clock(), delivery=delivery)
