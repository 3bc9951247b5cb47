"""Workers that fetch nothing: each task succeeds at once, and brings one new link on its host."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from benchmarks.scale.backlog import OPTIONS
from pyspider_like import queues
from pyspider_like.model.outcome import FetchReport, Links, Outcome, Track
from pyspider_like.model.task import Task
from pyspider_like.model.urls import origin_of
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Broker, Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.worker import read

CONNECTIONS = 1000  # as of ten fetchers
_TRACK = Track(200, fetch_time=0.1, process_time=0.0001, links=1)


@asynccontextmanager
async def stand_ins(url: str) -> AsyncIterator[Broker]:
    """One of each role joins, since the scheduler sizes its window by who is there. The fetcher does it all."""
    async with AsyncExitStack() as stack:
        for role in (Role.RESULT_WORKER, Role.PROCESSOR, Role.FETCHER):
            broker = await queues.connect(url, WorkerInfo.new(role, CONNECTIONS), Limits())
            stack.push_async_callback(broker.close)
        yield broker


async def answer(broker: Broker, since_ns: int) -> int:
    """Answer what is waiting, and count the tasks that were leased after `since_ns`."""
    batches = await read(broker, [Queue.FETCH], codec.TASKS, 16, 0.2)
    tasks = [task for batch in batches for task in batch.items]
    if tasks:
        reports = [*(FetchReport(task.lease) for task in tasks), *map(_outcome, tasks)]
        put = Put(Queue.STATUS, codec.encode(reports), len(reports))
        await broker.send([put], [batch.receipt for batch in batches])
    return sum(task.lease > since_ns for task in tasks)


def _outcome(task: Task) -> Outcome:
    link = f"{origin_of(task.url)}/catalogue/item-{task.lease}.html"
    return Outcome(task.project, task.lease, task.taskid, task.url, _TRACK, links=[Links(OPTIONS, [link])])
