"""The lists `<project>:start_urls`, whose URLs join a crawl."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import DecodeError, Struct, json

from pyspider_like.bridge import lua
from pyspider_like.bridge.attempt import web_url
from pyspider_like.bridge.keys import START_URLS, Keys
from pyspider_like.bridge.presets import DEFAULT, Presets
from pyspider_like.bridge.records import LONGEST_TEXT, Record
from pyspider_like.bridge.settings import BridgeSettings
from pyspider_like.bridge.source import Completion, RequestList
from pyspider_like.model.errors import MissingError, RequestError, StorageError
from pyspider_like.model.urls import mask_password
from pyspider_like.queues.redis_client import async_client
from pyspider_like.runtime.stop import first_to_end

if TYPE_CHECKING:
    from pyspider_like.bridge.projects import Projects

log = logging.getLogger(__name__)

_URLS_PER_COMMIT = 200
_POLL_SECONDS = 0.2
_WAIT_FOR_PROJECT = 1.0


class _StartUrl(Struct):
    """A start URL in the JSON form that scrapy-redis also takes."""

    url: str


class StartUrls:
    """All the lists share one connection. They are polled, because Redis can block on several lists only by
    popping an entry, which would be lost if this bridge then died."""

    def __init__(self, settings: BridgeSettings, keys: Keys, presets: Presets, projects: Projects) -> None:
        self._settings = settings
        self._keys = keys
        self._presets = presets
        self._projects = projects
        self._warned: set[str] = set()

    async def serve(self, server_url: str) -> None:
        lists = [name + START_URLS for name in self._settings.projects]
        keys = [key for name in lists for key in (name, self._keys.about(name, "holders"))]
        feeding: dict[str, asyncio.Task[None]] = {}
        async with async_client(server_url) as pool, pool.client() as client:
            try:
                while True:
                    for position, kind in await client.eval(lua.FIND_WORK, len(keys), *keys):
                        name = self._settings.projects[position]
                        if name not in feeding and self._is_list(name, kind):
                            feeding[name] = asyncio.create_task(self._feed(client, name))
                    await asyncio.sleep(_POLL_SECONDS)
                    for name in [name for name, task in feeding.items() if task.done()]:
                        feeding.pop(name).result()
            finally:
                # The URLs that these tasks hold go back to their lists when we have been silent for long enough.
                for task in feeding.values():
                    task.cancel()
                await asyncio.gather(*feeding.values(), return_exceptions=True)

    def _is_list(self, name: str, kind: bytes) -> bool:
        is_list = kind in (b"list", b"none")
        if not is_list and name not in self._warned:  # scrapy-redis can also be told to use a set
            log.warning("%s is not a list, so it is not read. Add URLs with LPUSH.", name + START_URLS)
            self._warned.add(name)
        return is_list

    async def _feed(self, client: Any, name: str) -> None:
        source = RequestList(client, self._keys, name + START_URLS, self._settings.result_ttl)

        async def drain() -> None:
            while entries := await source.take(_URLS_PER_COMMIT):
                await source.settle(await asyncio.gather(*(self._crawl(name, *each) for each in entries)))

        await first_to_end(drain(), source.stay_alive(client))
        await source.leave()

    async def _crawl(self, name: str, ticket: int, entry: bytes) -> Completion:
        text = entry.decode("utf-8-sig", errors="replace").strip()
        with suppress(DecodeError):
            text = json.decode(text, type=_StartUrl).url
        while True:
            try:
                await self._projects.submit(self._presets.resolve(name, DEFAULT, {}), web_url(text))
                return Completion(ticket)
            except RequestError as error:
                shown = mask_password(text[: LONGEST_TEXT * 4])[:LONGEST_TEXT]
                return Completion(
                    ticket, Record(time.time(), "", name, START_URLS[1:], shown, error=str(error))
                )
            except (MissingError, StorageError):  # wait for the project, or its database
                await asyncio.sleep(_WAIT_FOR_PROJECT)
