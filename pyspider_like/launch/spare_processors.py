"""Processors that nobody asked for, which join in when a stateless script keeps the first one busy."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from pyspider_like.launch.components import build_processor, run_built
from pyspider_like.launch.logs import prints_as_records
from pyspider_like.launch.settings import Settings
from pyspider_like.launch.worker_process import work_for_supervisor
from pyspider_like.model.open_files import file_limit
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.child import Child
from pyspider_like.runtime.forking import Forked
from pyspider_like.runtime.machine import usable_cores, usable_memory
from pyspider_like.runtime.stop import Stop, first_to_end
from pyspider_like.runtime.supervisor import DiedError, Unit

if TYPE_CHECKING:
    from pyspider_like.script.loading.loader import LoadedScript

log = logging.getLogger(__name__)

_MOST = 8  # one scheduler keeps no more of them busy
_FILES_EACH = 64  # a low limit on open files is kept for connections, not for pipes
_BYTES_EACH = 400 * 2**20  # with room for a large page


def most_processors() -> int:
    return min(usable_cores(), _MOST, max(file_limit() // _FILES_EACH, 1))


def when_wanted(unit: Unit, wanted: Stop, others: int) -> Unit:
    """Starts `unit` once `wanted` is set, if there is then memory for it beside that many others."""

    async def run(stop: Stop) -> None:
        await first_to_end(wanted.wait(), stop.wait())
        if not stop.is_set() and (not others or usable_memory() >= (others + 1) * _BYTES_EACH):
            await unit(stop)
        await stop.wait()

    return run


class ForkedProcessors:
    """The spares of `one`. They sleep until they are `wanted`, and then take over from this process, whose callbacks
    share the interpreter's lock with the other components. If they all die, this process takes over again."""

    def __init__(self, count: int, loaded: Mapping[str, LoadedScript]) -> None:
        def work(settings: Settings, stop: Stop) -> None:
            with build_processor(settings, loaded) as processor, prints_as_records():
                loop.run(run_built(processor, settings, stop))

        self.wanted, self.all_dead = Stop(), Stop()
        processes: list[Forked] = []
        for _ in range(count):
            processes.append(Forked(lambda: work_for_supervisor(Role.PROCESSOR, work), processes))
        self._children = [Child(process) for process in processes]
        self._alive = 0

    def units(self, settings: Settings) -> list[Unit]:
        packed = msgspec.msgpack.encode(msgspec.structs.replace(settings, patient=True))
        return [
            when_wanted(self._unit(child, packed), self.wanted, number)
            for number, child in enumerate(self._children)
        ]

    def _unit(self, child: Child, packed: bytes) -> Unit:
        async def run(stop: Stop) -> None:
            self._alive += 1
            try:
                await child.run(packed, stop)
            except DiedError as death:
                log.error("A processor %s; the others go on.", death)
                self._alive -= 1
                if not self._alive:
                    self.all_dead.set()

        return run

    def kill(self) -> None:
        for child in self._children:
            child.kill()
