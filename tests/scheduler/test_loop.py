"""The scheduler's loop, on the in-memory queues."""

import asyncio

import pytest

from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.model.task import Task
from pyspider_like.queues import codec
from pyspider_like.queues.memory import MemoryQueues
from pyspider_like.queues.protocol import Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.worker import read
from pyspider_like.scheduler.loop import Scheduler
from pyspider_like.storage.tables import Part
from tests.rigs.scheduler import PATIENCE, Rig, links, urls_of

URL = "http://a.test/"


def schedule(rig, queues, only=None):
    scheduler = Scheduler(
        rig.databases[Part.TASKDB], rig.databases[Part.PROJECTDB], 1000, PATIENCE, only, rig.time
    )
    worker_info = scheduler.worker_info()
    return asyncio.wait_for(scheduler.run(queues.join(worker_info), worker_info, Stop()), 30)


def test_it_discards_old_leases_and_gives_up_its_lock_when_the_queues_are_wiped(tmp_path):
    rig, queues = Rig(tmp_path), MemoryQueues(Limits())
    rig.add("p", links(URL))

    async def crawl():
        fetcher = queues.join(WorkerInfo.new(Role.FETCHER))
        await fetcher.send([Put(Queue.PROCESS, codec.encode([Task("p", "old", URL)]))])
        leading = asyncio.create_task(schedule(rig, queues))
        (batch,) = await read(fetcher, [Queue.FETCH], codec.TASKS, 1, 30)
        assert urls_of(batch.items) == [URL]
        assert (await fetcher.snapshot()).depths[Queue.PROCESS].items == 0
        assert rig.tasks.overview().scheduler_alive
        queues.epoch = "another"
        await leading

    with pytest.raises(QueueError, match="lost its data"):
        asyncio.run(crawl())
    assert not rig.tasks.overview().scheduler_alive


def test_it_refuses_queues_that_serve_another_task_database(tmp_path):
    queues = MemoryQueues(Limits())
    queues.join(WorkerInfo.new(Role.SCHEDULER, installation="another"))
    with pytest.raises(ConfigError, match="another task database"):
        asyncio.run(schedule(Rig(tmp_path), queues))


def test_a_single_crawl_does_not_stand_by_for_a_service(tmp_path):
    rig = Rig(tmp_path)
    rig.new_active().take_lock()
    with pytest.raises(ConfigError, match="Use `project add` instead"):
        asyncio.run(schedule(rig, MemoryQueues(Limits()), only=["p"]))
