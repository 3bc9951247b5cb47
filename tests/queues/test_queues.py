"""One contract for every queue back end, then what is particular to the embedded ones."""

import asyncio
import os
import pickle
from urllib.parse import urlsplit

import pytest
from msgspec import msgpack, structs

from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.model.task import Task
from pyspider_like.queues import codec, connect
from pyspider_like.queues.protocol import Depth, DirectMessage, Put, Role, WorkerInfo
from pyspider_like.runtime.worker import read
from tests.rigs.queues import (
    FETCH,
    LIMITS,
    RESULT,
    ack,
    asynchronous,
    blocked,
    bodies,
    depth,
    queues_at,
    take,
)


@pytest.fixture(params=["memory", "socket", "redis"])
def place(request):
    if request.param != "redis":
        return request.param
    request.getfixturevalue("redis_client")
    return request.getfixturevalue("shared_redis")


@asynchronous
async def test_messages_come_in_order_up_to_the_limit_from_each_queue(place):
    async with queues_at(place) as join:
        broker = await join()
        await broker.send([*(Put(FETCH, b"%d" % n) for n in range(5)), Put(RESULT, b"r")])
        assert bodies(await broker.get([FETCH, RESULT], 2, 0)) == [b"0", b"1", b"r"]
        assert bodies(await take(broker)) == [b"2", b"3", b"4"]
        assert await take(broker, timeout=0.01) == []


@asynchronous
async def test_a_message_is_leased_to_one_reader_and_counted_until_its_ack(place):
    async with queues_at(place) as join:
        one, other = await join(), await join()
        await one.send([Put(FETCH, b"a", items=3), Put(FETCH, b"b", items=2)])
        first = await take(one, 1)
        second = await take(other)
        assert (bodies(first), bodies(second)) == ([b"a"], [b"b"])
        assert (await depth(one)).items == 5
        await ack(one, first)
        await ack(one, first)
        assert await depth(one) == Depth(2, second[0].receipt.size)
        await one.close()
        assert await take(other) == []


@pytest.mark.parametrize(("size", "items"), [(1, 6), (6000, 1)], ids=["count", "bytes"])
@asynchronous
async def test_a_full_queue_holds_a_writer_until_an_ack(place, size, items):
    async with queues_at(place) as join:
        writer, reader = await join(), await join()
        put = Put(FETCH, os.urandom(size), items, wait=True)
        sending = await blocked(writer.send([put, put]), reader)
        first = await take(reader, timeout=5)
        assert len(first) == 1
        await blocked(sending, reader)
        await ack(reader, first)
        await sending
        assert bodies(await take(reader)) == [put.body]


@asynchronous
async def test_a_put_that_must_not_wait_overfills(place):
    async with queues_at(place) as join:
        broker = await join()
        await broker.send([Put(FETCH, b"x", 8)] * 3)
        assert (await depth(broker)).items == 24


@asynchronous
async def test_an_oversized_message_travels_alone(place):
    async with queues_at(place) as join:
        writer, reader = await join(), await join()
        sent = [b"before", os.urandom(5_000_000), b"after"]
        sending = asyncio.create_task(writer.send([Put(FETCH, body, wait=True) for body in sent]))
        for body in sent:
            taken = await take(reader, timeout=5)
            assert bodies(taken) == [body]
            assert (await depth(reader)).items == 1
            await ack(reader, taken)
        await sending


@asynchronous
async def test_a_put_wakes_a_blocked_reader_whose_connection_stays_usable(place):
    async with queues_at(place) as join:
        writer, reader = await join(), await join()
        reading = await blocked(reader.get([FETCH, RESULT], 5, 600), reader)
        await writer.send([Put(RESULT, b"x")])
        assert bodies(await reading) == [b"x"]


@pytest.mark.parametrize("died", [False, True])
@asynchronous
async def test_what_a_worker_held_comes_back_and_only_a_death_is_counted(place, died):
    async with queues_at(place) as join:
        heir = await join()
        await heir.send([Put(FETCH, b"a"), Put(FETCH, b"b", deaths=1)])
        before = await depth(heir)
        leaver = await join(Role.FETCHER)
        await take(leaver)
        assert {worker_info.role for worker_info in (await heir.snapshot()).workers} == {
            Role.CLIENT,
            Role.FETCHER,
        }
        reading = await blocked(take(heir, timeout=600), heir)
        await leaver.close(died)
        back = await reading
        back += await take(heir)
        assert [(each.body, each.deaths) for each in back] == [(b"a", died), (b"b", 1 + died)]
        assert [worker_info.role for worker_info in (await heir.snapshot()).workers] == [Role.CLIENT]
        assert await depth(heir) == before


@asynchronous
async def test_a_worker_can_say_what_troubles_it(place):
    async with queues_at(place) as join:
        broker = await join(Role.RESULT_WORKER)
        (worker_info,) = (await broker.snapshot()).workers
        await broker.describe(structs.replace(worker_info, trouble="The disk is full."))
        assert [each.trouble for each in (await broker.snapshot()).workers] == ["The disk is full."]


@asynchronous
async def test_unreadable_messages_are_set_aside_and_counted(place):
    task = Task("p", "id", "http://a.test/")
    junk = [
        b"",
        b"\xc1junk",
        pickle.dumps([task.url]),
        msgpack.encode((codec.VERSION + 1, [task])),
        codec.encode([{"url": 1}]),
        b"\x93\x01\x90" + b"\x91" * 200_000,
    ]
    async with queues_at(place) as join:
        broker = await join()
        await broker.send([Put(FETCH, body) for body in [*junk, codec.encode([task])]])
        assert [batch.items for batch in await read(broker, [FETCH], codec.TASKS, 100, 0)] == [[task]]
        snapshot = await broker.snapshot()
        assert (snapshot.rejected, snapshot.depths[FETCH].items) == (len(junk), 1)


@asynchronous
async def test_direct_messages_reach_only_the_worker_that_they_name(place):
    async with queues_at(place) as join:
        writer, bystander, worker_info = await join(), await join(), WorkerInfo.new(Role.BRIDGE)
        reader = await connect(join.url, worker_info, LIMITS)
        listening = asyncio.create_task(reader.listen(5))
        await writer.tell(
            [
                DirectMessage(worker_info.name, b"one"),
                DirectMessage("gone", b"lost"),
                DirectMessage(worker_info.name, b"two"),
            ]
        )
        assert await listening == [b"one", b"two"]
        assert await reader.listen(0) == await bystander.listen(0) == []
        await reader.close()


@asynchronous
async def test_memory_queues_wake_a_reader_in_another_thread():
    async with queues_at("memory") as join:
        reader, writer = await join(), await join()
        reading = await blocked(asyncio.to_thread(asyncio.run, take(reader, timeout=20)), writer)
        await writer.send([Put(FETCH, b"x")])
        assert bodies(await reading) == [b"x"]


@asynchronous
async def test_the_socket_refuses_a_wrong_or_missing_secret():
    async with queues_at("socket") as join:
        secret = urlsplit(join.url).password
        with pytest.raises(QueueError):
            await connect(join.url.replace(secret, "0" * len(secret)), WorkerInfo.new(Role.FETCHER), LIMITS)
        for url in (join.url.replace(secret, ""), join.url.rstrip("/") + "x"):
            with pytest.raises(ConfigError, match="Leave --message-queue out") as error:
                await connect(url, WorkerInfo.new(Role.FETCHER), LIMITS)
            assert secret not in str(error.value)
        assert [worker_info.role for worker_info in (await (await join()).snapshot()).workers] == [
            Role.CLIENT
        ]


@asynchronous
async def test_a_reader_is_told_when_the_socket_is_no_longer_served():
    async with queues_at("socket") as join:
        broker = await connect(join.url, WorkerInfo.new(Role.FETCHER), LIMITS)
        reading = await blocked(take(broker, timeout=600), broker)
    for call in (reading, broker.snapshot()):
        with pytest.raises(QueueError, match="has stopped"):
            await call
    await broker.close()
