"""One contract for every queue back end, then what is particular to each."""

import asyncio
import inspect
import os
import pickle
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps
from urllib.parse import urlsplit

import pytest
import redis
from msgspec import msgpack, structs

from benchmarks.servers import free_port
from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.model.task import Task
from pyspider_like.queues import check_url, codec, connect, redis_streams, socket_link
from pyspider_like.queues.memory import MemoryQueues
from pyspider_like.queues.protocol import Depth, Letter, Limits, Member, Put, Queue, Role
from pyspider_like.runtime.worker import read

FETCH, RESULT = Queue.FETCH, Queue.RESULT
LIMITS = Limits(items=10, size=10_000)


def asynchronous(test):
    assert inspect.iscoroutinefunction(test)

    @wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 30))

    return run


@asynccontextmanager
async def queues_at(place):
    """Gives the function that joins them. `place` is "memory", "socket" or a Redis URL."""
    async with AsyncExitStack() as stack:
        url = place
        if place in ("memory", "socket"):
            url = await stack.enter_async_context(socket_link.serve(MemoryQueues(LIMITS)))
            url += "/" * (place == "socket")  # its own process would otherwise skip the socket

        async def join(role=Role.CLIENT):
            broker = await connect(url, Member.new(role), LIMITS)
            stack.push_async_callback(broker.close)
            return broker

        join.url = url
        yield join


@pytest.fixture(scope="module")
def shared_redis(redis_server, tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def client(shared_redis):
    with redis.Redis.from_url(shared_redis, protocol=2) as client:
        client.flushall()
        yield client


@pytest.fixture(params=["memory", "socket", "redis"])
def place(request):
    if request.param != "redis":
        return request.param
    request.getfixturevalue("client")
    return request.getfixturevalue("shared_redis")


async def take(broker, limit=100, timeout=0):
    return await broker.get([FETCH], limit, timeout)


async def ack(broker, deliveries):
    await broker.send([], [delivery.receipt for delivery in deliveries])


async def depth(broker):
    return (await broker.survey()).depths[FETCH]


def bodies(deliveries):
    return [delivery.body for delivery in deliveries]


async def blocked(call, bystander):
    """Start `call`, and see it still waiting after the back end has answered many later ones."""
    task = asyncio.ensure_future(call)
    for _ in range(20):
        await bystander.survey()
        await asyncio.sleep(0)
    assert not task.done()
    return task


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
async def test_what_a_member_held_comes_back_and_only_a_death_is_counted(place, died):
    async with queues_at(place) as join:
        heir = await join()
        await heir.send([Put(FETCH, b"a"), Put(FETCH, b"b", deaths=1)])
        before = await depth(heir)
        leaver = await join(Role.FETCHER)
        await take(leaver)
        assert {member.role for member in (await heir.survey()).members} == {Role.CLIENT, Role.FETCHER}
        reading = await blocked(take(heir, timeout=600), heir)
        await leaver.close(died)
        back = await reading
        back += await take(heir)
        assert [(each.body, each.deaths) for each in back] == [(b"a", died), (b"b", 1 + died)]
        assert [member.role for member in (await heir.survey()).members] == [Role.CLIENT]
        assert await depth(heir) == before


@asynchronous
async def test_a_member_can_say_what_troubles_it(place):
    async with queues_at(place) as join:
        broker = await join(Role.RESULT_WORKER)
        (member,) = (await broker.survey()).members
        await broker.describe(structs.replace(member, trouble="The disk is full."))
        assert [each.trouble for each in (await broker.survey()).members] == ["The disk is full."]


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
        assert [parcel.items for parcel in await read(broker, [FETCH], codec.TASKS, 100, 0)] == [[task]]
        survey = await broker.survey()
        assert (survey.rejected, survey.depths[FETCH].items) == (len(junk), 1)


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
            await connect(join.url.replace(secret, "0" * len(secret)), Member.new(Role.FETCHER), LIMITS)
        for url in (join.url.replace(secret, ""), join.url.rstrip("/") + "x"):
            with pytest.raises(ConfigError, match="Leave --message-queue out") as error:
                await connect(url, Member.new(Role.FETCHER), LIMITS)
            assert secret not in str(error.value)
        assert [member.role for member in (await (await join()).survey()).members] == [Role.CLIENT]


@asynchronous
async def test_a_reader_is_told_when_the_socket_is_no_longer_served():
    async with queues_at("socket") as join:
        broker = await connect(join.url, Member.new(Role.FETCHER), LIMITS)
        reading = await blocked(take(broker, timeout=600), broker)
    for call in (reading, broker.survey()):
        with pytest.raises(QueueError, match="has stopped"):
            await call
    await broker.close()


@asynchronous
async def test_redis_takes_from_a_silent_member_and_not_from_a_live_one(shared_redis, client, monkeypatch):
    monkeypatch.setattr(redis_streams, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(redis_streams, "SILENCE_SECONDS", 1.0)
    async with queues_at(shared_redis) as join:
        live = await join()  # first, so that without its heartbeats it would expire first
        silent = await join()
        await live.send([Put(FETCH, b"kept"), Put(FETCH, b"lost")])
        await take(live, 1)
        lost = await take(silent, 1)
        silent._leaving.set()
        while not (back := await take(live, timeout=0.05)):
            await live.survey()
        assert [(each.body, each.deaths) for each in back] == [(b"lost", 1)]
        await ack(silent, lost)  # too late to count
        assert (await depth(live)).items == 2


@asynchronous
async def test_redis_bears_with_what_other_programs_write(shared_redis, client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        for fields in ({"x": "y"}, {"body": b"\xff\xff\xff\xffjunk", "items": 1, "deaths": 0}):
            client.xadd(f"pyspider_like:{FETCH}", fields)
        client.set("pyspider_like:member:new", msgpack.encode({"role": "unheard_of", "name": "new"}))
        client.sadd("pyspider_like:members", "new")
        assert await read(broker, [FETCH], codec.TASKS, 100, 0) == []
        survey = await broker.survey()
        assert (survey.rejected, survey.depths[FETCH], len(survey.members)) == (2, Depth(), 1)


@asynchronous
async def test_a_redis_password_is_decoded_and_never_shown(redis_server, tmp_path):
    with redis_server(tmp_path, None, "--requirepass", "a#b@c") as server:
        address = f"127.0.0.1:{server.port}/0"
        async with queues_at(f"redis://:a%23b%40c@{address}") as join:
            assert len((await (await join()).survey()).members) == 1
        for password, kind in [("a%23b%40wrong", QueueError), ("a#b@c", ConfigError)]:
            with pytest.raises(kind) as error:
                await connect(f"redis://:{password}@{address}", Member.new(Role.CLIENT), LIMITS)
            assert f"redis://:***@{address}" in str(error.value)
            assert password not in str(error.value)


@asynchronous
async def test_a_wiped_or_full_redis_is_not_blamed_on_its_address(redis_server, tmp_path):
    with redis_server(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        async with queues_at(server.url) as join:
            broker = await join()
            client.flushall()
            with pytest.raises(QueueError, match="have been wiped"):
                await take(broker)
            client.config_set("maxmemory", 1)
            with pytest.raises(QueueError, match="more memory"):
                await join()


@pytest.mark.parametrize("password", ["12/hush", "/hush=", "12#hush", "12?hush", "hush now"])
def test_a_redis_password_that_needs_encoding_is_refused_unseen(password):
    with pytest.raises(ConfigError, match=r"redis://:\*\*\*@redis.test/0 must be percent-encoded"):
        check_url(f"redis://:{password}@redis.test/0?prefix=mine")
    check_url("redis://redis.test/0?password=a@b")


@asynchronous
async def test_another_kind_of_queue_is_told_what_to_use():
    with pytest.raises(ConfigError, match=r"guest:\*\*\*@.*Use Redis"):
        await connect("amqp://guest:secret@rabbit.test/", Member.new(Role.CLIENT), LIMITS)


@asynchronous
async def test_redis_prefixes_share_nothing(shared_redis, client):
    async with (
        queues_at(f"{shared_redis}?prefix=a") as join_a,
        queues_at(f"{shared_redis}?prefix=b") as join_b,
    ):
        a, b = await join_a(), await join_b()
        await a.send([Put(FETCH, b"x")])
        assert await take(b) == []
        assert len((await b.survey()).members) == 1
        await b.close()
        redis_streams.delete_keys(join_b.url)
        assert client.keys("b:*") == []
        assert bodies(await take(a)) == [b"x"]


@asynchronous
async def test_flushing_redis_changes_the_epoch(shared_redis, client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        epoch = (await broker.survey()).epoch
        assert (await (await join()).survey()).epoch == epoch
        client.flushall()
        with pytest.raises(QueueError):
            await take(broker)
        assert (await (await join()).survey()).epoch != epoch


@asynchronous
async def test_restarting_redis_changes_the_epoch_even_if_it_saved_its_keys(redis_server, tmp_path):
    port = free_port()
    async with queues_at(f"redis://127.0.0.1:{port}/0") as join:
        with redis_server(tmp_path, port) as server, redis.Redis.from_url(server.url, protocol=2) as client:
            broker = await join()
            epoch = (await broker.survey()).epoch
            client.save()
        for call in (broker.survey(), join()):
            with pytest.raises(QueueError, match=f"Cannot use Redis at .*:{port}"):
                await call
        with redis_server(tmp_path, port):
            assert (await (await join()).survey()).epoch != epoch


@asynchronous
async def test_a_member_that_was_busy_through_a_restart_does_not_keep_a_snapshots_leases(
    redis_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(redis_streams, "HEARTBEAT_SECONDS", 0.05)
    port = free_port()
    async with queues_at(f"redis://127.0.0.1:{port}/0") as join:
        with redis_server(tmp_path, port) as server, redis.Redis.from_url(server.url, protocol=2) as client:
            busy = await join()
            await busy.send([Put(RESULT, b"fills the queue", LIMITS.items)])
            held = await busy.get([RESULT], 1, 0)
            client.save()
            await ack(busy, held)
        with redis_server(tmp_path, port):
            other = await join()
            with pytest.raises(QueueError, match="has restarted"):
                while True:
                    await busy.get([RESULT], 1, 0.05)
            await busy.close()
            assert len(await other.get([RESULT], 1, 0)) == 1


@asynchronous
async def test_acks_leave_nothing_in_redis_that_grows(shared_redis, client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        for _ in range(3):
            await broker.send([Put(FETCH, b"x")] * 50)
            await ack(broker, await take(broker))
    stream = f"pyspider_like:{FETCH}"
    (group,) = client.xinfo_groups(stream)
    assert (client.xlen(stream), group["pending"], group["consumers"]) == (0, 0, 0)
    assert client.llen(f"{stream}:room") == 1
    assert {key.decode().partition(":")[2] for key in client.scan_iter()} == {
        *Queue,
        "marker",
        f"{FETCH}:room",
    }


@asynchronous
async def test_letters_reach_only_the_member_that_they_name(place):
    async with queues_at(place) as join:
        writer, bystander, member = await join(), await join(), Member.new(Role.BRIDGE)
        reader = await connect(join.url, member, LIMITS)
        listening = asyncio.create_task(reader.listen(5))
        await writer.tell([Letter(member.name, b"one"), Letter("gone", b"lost"), Letter(member.name, b"two")])
        assert await listening == [b"one", b"two"]
        assert await reader.listen(0) == await bystander.listen(0) == []
        await reader.close()
