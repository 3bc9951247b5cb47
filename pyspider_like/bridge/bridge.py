"""The bridge's loops: take what there is room for, and hand back the replies in batches."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from redis.sentinel import MasterNotFoundError

from pyspider_like.bridge import lua
from pyspider_like.bridge.handler import RequestHandler
from pyspider_like.bridge.keys import Keys
from pyspider_like.bridge.records import unreachable
from pyspider_like.bridge.settings import BridgeSettings
from pyspider_like.bridge.source import Completion, RequestList
from pyspider_like.bridge.start_urls import StartUrls
from pyspider_like.bridge.unclaimed import UnclaimedReplies
from pyspider_like.model.errors import ConfigError
from pyspider_like.queues import SENTINEL_SCHEMES
from pyspider_like.queues.protocol import Role
from pyspider_like.queues.redis_client import (
    REDIS_ERRORS,
    async_client,
    find_server,
    has_failed_over,
    url_form,
)
from pyspider_like.runtime.component import Outage
from pyspider_like.runtime.stop import Stop, first_to_end

if TYPE_CHECKING:
    from pyspider_like.bridge.projects import Projects

log = logging.getLogger(__name__)

_FAILOVER_CHECK_SECONDS = 2.0
_LEAVE_SECONDS = 2.0


class Bridge:
    def __init__(
        self, settings: BridgeSettings, keys: Keys, handler: RequestHandler, projects: Projects | None
    ) -> None:
        self._settings = settings
        self._keys = keys
        self._handler = handler
        self._projects = projects

    async def serve(self, stop: Stop, patient: bool) -> None:
        """Unless `patient`, it is an error if Redis cannot be reached at the start."""
        outage = Outage(Role.BRIDGE)
        while not stop.is_set():
            try:
                server_url = await self._register()
                async with async_client(server_url) as client:
                    if not patient or outage.cause is None:
                        log.info("The bridge is serving %s at %s.", self._keys.requests, self._keys.place)
                    patient = True
                    outage.end()
                    await self._work(client, server_url, stop)
            except REDIS_ERRORS as error:
                if not patient:
                    raise unreachable(self._keys, error) from None
                outage.note(unreachable(self._keys, error))
                await outage.pause(stop)

    async def _register(self) -> str:
        """Returns the URL of the server."""
        keys = self._keys
        try:
            server_url = await asyncio.to_thread(find_server, keys.url)
            async with async_client(server_url) as client:
                await client.eval(lua.REGISTER, 2, keys.unused, keys.served, keys.requests)
        except (ValueError, TypeError):
            raise ConfigError(f"The bridge's redis is not valid. Write it as {url_form(keys.url)}.") from None
        return server_url

    async def _work(self, client: Any, server_url: str, stop: Stop) -> None:
        source = RequestList(client, self._keys, self._keys.requests, self._settings.result_ttl)
        loops = [self._answer(source, UnclaimedReplies(client)), self._stay_alive(source, server_url)]
        if self._keys.url.startswith(SENTINEL_SCHEMES):
            loops.append(self._watch_master(server_url))
        if self._projects:
            start_urls = StartUrls(self._settings, self._keys, self._handler.presets, self._projects)
            loops += self._projects.serve(), start_urls.serve(server_url)
        try:
            await first_to_end(stop.wait(), *loops)
        finally:
            # If this fails, what we hold goes back when we have been silent for long enough.
            with suppress(*REDIS_ERRORS):
                await asyncio.wait_for(source.leave(), _LEAVE_SECONDS)

    async def _stay_alive(self, source: RequestList, server_url: str) -> None:
        """The heartbeat keeps to one connection, so that a restart of Redis breaks it and this bridge starts
        afresh. Redis may have loaded a dump in which we still hold requests that we have since answered."""
        async with async_client(server_url) as client, client.client() as connection:
            await source.stay_alive(connection)

    async def _watch_master(self, server_url: str) -> None:
        while not await asyncio.to_thread(has_failed_over, self._keys.url, server_url):
            await asyncio.sleep(_FAILOVER_CHECK_SECONDS)
        raise MasterNotFoundError("it has a new master")

    async def _answer(self, source: RequestList, unclaimed: UnclaimedReplies) -> None:
        running: dict[int, asyncio.Task[None]] = {}  # by ticket, until the reply is settled
        ended, has_room = asyncio.Queue[Completion](), asyncio.Event()

        async def answer(ticket: int, entry: bytes) -> None:
            ended.put_nowait(await self._handler.answer(ticket, entry, self._keys))

        async def take() -> None:
            while True:
                while not (room := self._settings.concurrency - len(running)):
                    has_room.clear()
                    await has_room.wait()
                await unclaimed.wait_for_room()
                if not (entries := await source.take(room)):
                    await source.wait_for_entry()
                for ticket, entry in entries:
                    running[ticket] = asyncio.create_task(answer(ticket, entry))

        async def reply() -> None:
            while True:
                batch = [await ended.get(), *(ended.get_nowait() for _ in range(ended.qsize()))]
                if await source.settle(sorted(batch)):
                    unclaimed.add(batch)
                else:
                    unclaimed.clear()
                for completion in batch:
                    del running[completion.ticket]
                has_room.set()

        try:
            await first_to_end(take(), reply())
        finally:
            for task in running.values():
                task.cancel()
