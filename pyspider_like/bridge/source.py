"""One list in Redis, read so that nothing is lost if this bridge dies while holding it."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import json
from redis.exceptions import OutOfMemoryError

from pyspider_like.bridge import lua
from pyspider_like.bridge.keys import Keys
from pyspider_like.bridge.records import RECORDS_KEPT, Record

LARGEST_REQUEST = 2**20
_BEAT_SECONDS = 1.0
_SILENCE_MILLISECONDS = 5000
_BLOCK_SECONDS = 5
_POLL_SECONDS = 0.1


class Completion(NamedTuple):
    """What to do with a finished entry: reply to `key`, reject it (a record and no key), or just remove it."""

    ticket: int
    record: Record | None = None
    key: str = ""
    reply: bytes = b""


class RequestList:
    """Entries move to a hash of this bridge's until they are settled. A dead bridge's go back to the list."""

    def __init__(self, redis: Any, keys: Keys, name: str, result_ttl: int) -> None:
        self._redis = redis
        self._name = name
        self._result_ttl = result_ttl
        held = keys.about(name, f"held:{os.urandom(8).hex()}")
        self._holding_keys = (keys.unused, name, keys.about(name, "holders"), held)
        self._completion_keys = (keys.unused, held, keys.served, keys.log, keys.rejected)
        self._take, self._settle = map(redis.register_script, (lua.TAKE, lua.SETTLE))
        self._next_ticket = 0

    async def take(self, most: int) -> list[tuple[int, bytes]]:
        """The oldest entries, each with its ticket. One that is too large is cut off a byte past the limit."""
        arguments = (_SILENCE_MILLISECONDS, most, self._next_ticket, LARGEST_REQUEST + 1)
        entries = await self._take(self._holding_keys, arguments)
        self._next_ticket += len(entries)
        return list(enumerate(entries, self._next_ticket - len(entries)))

    async def wait_for_entry(self) -> None:
        try:
            # A Lua script cannot block, so this waits by moving the last entry to where it already is.
            await self._redis.blmove(self._name, self._name, _BLOCK_SECONDS, "RIGHT", "RIGHT")
        except OutOfMemoryError:
            await asyncio.sleep(_POLL_SECONDS)

    async def settle(self, completions: Sequence[Completion]) -> bool:
        """Returns whether Redis was full."""
        arguments: list[object] = [self._result_ttl, RECORDS_KEPT]
        for ticket, record, key, reply in completions:
            arguments += ticket, key, reply, json.encode(record) if record else b""
        return bool(await self._settle(self._completion_keys, arguments))

    async def stay_alive(self, redis: Any) -> None:
        while True:
            await self._beat(redis, _SILENCE_MILLISECONDS)
            await asyncio.sleep(_BEAT_SECONDS)

    async def leave(self) -> None:
        await self._beat(self._redis, -1)

    async def _beat(self, redis: Any, silence: int) -> None:
        await redis.eval(lua.BEAT, len(self._holding_keys), *self._holding_keys, silence)
