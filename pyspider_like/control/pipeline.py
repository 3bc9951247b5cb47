"""The components and queues, seen from outside."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec import Struct

from pyspider_like.model.errors import QueueError
from pyspider_like.model.outcome import Nudge
from pyspider_like.queues import codec, connect
from pyspider_like.queues.protocol import Broker, Depth, Limits, Member, Put, Queue, Role

_READERS = {
    Queue.STATUS: Role.SCHEDULER,
    Queue.RESULT: Role.RESULT_WORKER,
    Queue.PROCESS: Role.PROCESSOR,
    Queue.FETCH: Role.FETCHER,
    Queue.RENDER: Role.RENDERER,
}


class PipelineStatus(Struct, frozen=True):
    components: dict[Role, list[str]]
    queues: dict[Queue, Depth]
    set_aside: int  # messages that could not be read
    bottleneck: Role | None


@asynccontextmanager
async def _visiting(url: str) -> AsyncIterator[Broker]:
    broker = await connect(url, Member.new(Role.CLIENT), Limits())
    try:
        yield broker
    finally:
        await broker.close()


async def nudge_scheduler(url: str) -> None:
    """Only a shortcut: the command is committed, and a scheduler that misses this finds it anyway."""
    with suppress(QueueError):
        async with _visiting(url) as broker:
            if not (await broker.survey()).depths[Queue.NEWTASK].items:
                await broker.send([Put(Queue.NEWTASK, codec.encode([Nudge()]))])


async def pipeline_status(url: str) -> PipelineStatus:
    async with _visiting(url) as broker:
        survey = await broker.survey()
    components = {
        role: sorted(m.name for m in survey.members if m.role is role) for role in _READERS.values()
    }
    absent = [
        role
        for role, names in components.items()
        if not names and (role is not Role.RENDERER or survey.depths[Queue.RENDER].items)
    ]
    # Work piles up before the slowest stage. Of equal piles, the one furthest along causes the others.
    fullest = max(_READERS, key=lambda queue: survey.depths[queue].items)
    bottleneck = absent[0] if absent else _READERS[fullest] if survey.depths[fullest].items else None
    return PipelineStatus(components, survey.depths, survey.rejected, bottleneck)
