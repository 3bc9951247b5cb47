"""Delivering the stored notifications, beside the scheduler's loop and never in its way."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

from pyspider_like.model.concealing import Revealer
from pyspider_like.model.errors import NotifyError, StorageError
from pyspider_like.model.secrets import SecretError
from pyspider_like.model.wording import duration
from pyspider_like.notify import targets
from pyspider_like.storage import notifications
from pyspider_like.storage.database import Database
from pyspider_like.storage.notifications import Notification

log = logging.getLogger(__name__)

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0
_GIVEN_UP_AFTER = 7 * 86400
_LAST_SECONDS = 10.0


class Notifier:
    """A notification is deleted only after it has been accepted, so a crash can repeat one but not lose it."""

    def __init__(
        self, taskdb: Database, clock: Callable[[], float], secrets: Mapping[str, str] | None = None
    ) -> None:
        self._revealer = Revealer(secrets or {}, " for the scheduler")
        self._taskdb, self._clock = taskdb, clock
        self._sending: dict[tuple[str, str], asyncio.Task[None]] = {}  # by project and URL

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._sending.values():
            task.cancel()
        await asyncio.gather(*self._sending.values(), return_exceptions=True)

    def send_waiting(self) -> None:
        with self._taskdb.transaction() as connection:
            waiting = notifications.oldest(connection)
        for each in waiting:
            if (target := (each.project, each.url)) not in self._sending:
                self._sending[target] = asyncio.create_task(self._send(each))

    async def finish(self) -> None:
        """Wait a little for the notifications under way, before a foreground crawl ends."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SECONDS):
                while self._sending:
                    await asyncio.wait(self._sending.values())

    async def _send(self, notification: Notification) -> None:
        pause = _FIRST_PAUSE
        while problem := await self._attempt(notification):
            log.warning(
                "%s: cannot notify %s (%s). Trying again in %s.",
                *(notification.project, targets.shown(notification.url), problem, duration(pause)),
            )
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        del self._sending[notification.project, notification.url]
        with suppress(StorageError):  # the scheduler then starts over, and calls `send_waiting` again
            self.send_waiting()

    async def _attempt(self, notification: Notification) -> str | None:
        """What went wrong, or None once the notification has been delivered or given up."""
        if (problem := await self._deliver(notification)) is not None:
            if self._clock() - notification.created < _GIVEN_UP_AFTER:
                return problem
            project, shown = notification.project, targets.shown(notification.url)
            log.error("%s: giving up a notification to %s after a week (%s).", project, shown, problem)
        try:
            with self._taskdb.transaction() as connection:
                notifications.remove(connection, notification)
        except StorageError as error:
            return str(error)
        return None

    async def _deliver(self, notification: Notification) -> str | None:
        try:
            await targets.deliver(self._revealer.setting(notification.url), notification.payload)
        except (NotifyError, SecretError) as error:
            return str(error)
        except Exception as error:  # from one of Apprise's services, whose text may quote the URL
            return type(error).__name__
        return None
