"""Running one component, wherever it is placed."""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from msgspec import structs

from pyspider_like.model.errors import QueueError, StorageError
from pyspider_like.queues import connect
from pyspider_like.queues.protocol import Broker, Limits, Role, WorkerInfo
from pyspider_like.runtime.stop import Stop, first_to_end

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 1.0
_RECOVERED_SECONDS = 2.0


class Component(Protocol):
    def worker_info(self) -> WorkerInfo:
        """A new identity, for each time it joins the queues."""

    async def run(self, broker: Broker, worker_info: WorkerInfo, stop: Stop) -> None: ...


class Outage:
    """Why a component cannot work. Each cause is logged once, however long it lasts."""

    def __init__(self, role: Role) -> None:
        self.cause: QueueError | StorageError | None = None
        self._who = role.label

    def note(self, error: QueueError | StorageError) -> None:
        if str(error) != str(self.cause):
            log.warning("The %s is waiting, and will try again. %s", self._who, error)
        self.cause = error

    def end(self) -> None:
        if self.cause is not None:
            log.info("The %s is working again.", self._who)
        self.cause = None

    async def pause(self, stop: Stop) -> bool:
        return await stop.wait(_RECONNECT_SECONDS)


async def serve(
    component: Component, queue_url: Callable[[], str], limits: Limits, stop: Stop, patient: bool = False
) -> None:
    """Run until told to stop. If the queues or a database go away, start over when they are back: a
    component keeps no state of its own. Unless `patient`, a failure to connect at first is raised."""
    outage = Outage(component.worker_info().role)
    while not stop.is_set():
        try:
            trouble = str(outage.cause) if isinstance(outage.cause, StorageError) else None
            worker_info = component.worker_info()
            broker = await connect(queue_url(), structs.replace(worker_info, trouble=trouble), limits)
            patient = True
            await _run_once(component, broker, worker_info, outage, stop)
            return
        except (QueueError, StorageError) as error:
            if not patient:
                raise
            if not stop.is_set():
                outage.note(error)
            if isinstance(error, QueueError):
                await outage.pause(stop)


async def _run_once(
    component: Component, broker: Broker, worker_info: WorkerInfo, outage: Outage, stop: Stop
) -> None:
    async def end_outage() -> None:
        if outage.cause is not None:
            await asyncio.sleep(_RECOVERED_SECONDS)
            for listed in (await broker.snapshot()).workers:
                if listed.name == worker_info.name and listed.trouble == str(outage.cause):
                    await broker.describe(structs.replace(listed, trouble=None))
            outage.end()
        await asyncio.Event().wait()

    died = False
    try:
        # It stays connected while it waits for a database, so that `status` can say what it waits for.
        if not (isinstance(outage.cause, StorageError) and await outage.pause(stop)):
            await first_to_end(component.run(broker, worker_info, stop), end_outage())
    except Exception as error:
        died = not isinstance(error, QueueError | StorageError)
        raise
    finally:
        await broker.close(died)
