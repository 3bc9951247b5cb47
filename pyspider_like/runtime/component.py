"""Running one component, wherever it is placed."""

import logging
from collections.abc import Callable
from typing import Protocol

from pyspider_like.model.errors import QueueError, StorageError
from pyspider_like.queues import connect
from pyspider_like.queues.protocol import Broker, Limits, Member
from pyspider_like.runtime.stop import Stop

log = logging.getLogger(__name__)

_RECONNECT_SECONDS = 1.0


class Component(Protocol):
    def member(self) -> Member:
        """A new identity, for each time it joins the queues."""

    async def run(self, broker: Broker, member: Member, stop: Stop) -> None: ...


async def serve(component: Component, queue_url: Callable[[], str], limits: Limits, stop: Stop) -> None:
    """Run until told to stop. If the queues or a database go away, start over when they are back: a
    component holds nothing that they do not. Failing to reach them the first time is the user's to mend."""
    joined = False
    complaint = None
    while not stop.is_set():
        try:
            member = component.member()
            broker = await connect(queue_url(), member, limits)
            joined = True
            await _run_once(component, broker, member, stop)
            return
        except (QueueError, StorageError) as error:
            if not joined:
                raise
            if str(error) != complaint and not stop.is_set():
                complaint = str(error)
                log.warning("The %s is waiting, and will try again. %s", member.role.replace("_", " "), error)
        await stop.wait(_RECONNECT_SECONDS)


async def _run_once(component: Component, broker: Broker, member: Member, stop: Stop) -> None:
    died = False
    try:
        await component.run(broker, member, stop)
    except Exception as error:
        died = not isinstance(error, QueueError | StorageError)
        raise
    finally:
        await broker.close(died)
