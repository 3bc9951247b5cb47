"""What is particular to the queues in Redis."""

import pytest
import redis
from msgspec import msgpack

from benchmarks.servers import free_port
from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.queues import check_url, codec, connect, redis_streams
from pyspider_like.queues.protocol import Depth, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.worker import read
from tests.rigs.queues import FETCH, LIMITS, RESULT, ack, asynchronous, bodies, depth, queues_at, take


@asynchronous
async def test_redis_takes_from_a_silent_worker_and_not_from_a_live_one(
    shared_redis, redis_client, monkeypatch
):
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
            await live.snapshot()
        assert [(each.body, each.deaths) for each in back] == [(b"lost", 1)]
        await ack(silent, lost)  # too late to count
        assert (await depth(live)).items == 2


@asynchronous
async def test_redis_bears_with_what_other_programs_write(shared_redis, redis_client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        for fields in ({"x": "y"}, {"body": b"\xff\xff\xff\xffjunk", "items": 1, "deaths": 0}):
            redis_client.xadd(f"pyspider_like:{FETCH}", fields)
        redis_client.set("pyspider_like:member:new", msgpack.encode({"role": "unheard_of", "name": "new"}))
        redis_client.sadd("pyspider_like:members", "new")
        assert await read(broker, [FETCH], codec.TASKS, 100, 0) == []
        snapshot = await broker.snapshot()
        assert (snapshot.rejected, snapshot.depths[FETCH], len(snapshot.workers)) == (2, Depth(), 1)


@asynchronous
async def test_a_redis_password_is_decoded_and_never_shown(redis_server, tmp_path):
    with redis_server(tmp_path, None, "--requirepass", "a#b@c") as server:
        address = f"127.0.0.1:{server.port}/0"
        async with queues_at(f"redis://:a%23b%40c@{address}") as join:
            assert len((await (await join()).snapshot()).workers) == 1
        for password, kind in [("a%23b%40wrong", QueueError), ("a#b@c", ConfigError)]:
            with pytest.raises(kind) as error:
                await connect(f"redis://:{password}@{address}", WorkerInfo.new(Role.CLIENT), LIMITS)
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
        await connect("amqp://guest:secret@rabbit.test/", WorkerInfo.new(Role.CLIENT), LIMITS)


@asynchronous
async def test_redis_prefixes_share_nothing(shared_redis, redis_client):
    async with (
        queues_at(f"{shared_redis}?prefix=a") as join_a,
        queues_at(f"{shared_redis}?prefix=b") as join_b,
    ):
        a, b = await join_a(), await join_b()
        await a.send([Put(FETCH, b"x")])
        assert await take(b) == []
        assert len((await b.snapshot()).workers) == 1
        await b.close()
        redis_streams.delete_keys(join_b.url)
        assert redis_client.keys("b:*") == []
        assert bodies(await take(a)) == [b"x"]


@asynchronous
async def test_flushing_redis_changes_the_epoch(shared_redis, redis_client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        epoch = (await broker.snapshot()).epoch
        assert (await (await join()).snapshot()).epoch == epoch
        redis_client.flushall()
        with pytest.raises(QueueError):
            await take(broker)
        assert (await (await join()).snapshot()).epoch != epoch


@asynchronous
async def test_restarting_redis_changes_the_epoch_even_if_it_saved_its_keys(redis_server, tmp_path):
    port = free_port()
    async with queues_at(f"redis://127.0.0.1:{port}/0") as join:
        with redis_server(tmp_path, port) as server, redis.Redis.from_url(server.url, protocol=2) as client:
            broker = await join()
            epoch = (await broker.snapshot()).epoch
            client.save()
        for call in (broker.snapshot(), join()):
            with pytest.raises(QueueError, match=f"Cannot use Redis at .*:{port}"):
                await call
        with redis_server(tmp_path, port):
            assert (await (await join()).snapshot()).epoch != epoch


@asynchronous
async def test_a_worker_that_was_busy_through_a_restart_does_not_keep_a_snapshots_leases(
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
async def test_acks_leave_nothing_in_redis_that_grows(shared_redis, redis_client):
    async with queues_at(shared_redis) as join:
        broker = await join()
        for _ in range(3):
            await broker.send([Put(FETCH, b"x")] * 50)
            await ack(broker, await take(broker))
    stream = f"pyspider_like:{FETCH}"
    (group,) = redis_client.xinfo_groups(stream)
    assert (redis_client.xlen(stream), group["pending"], group["consumers"]) == (0, 0, 0)
    assert redis_client.llen(f"{stream}:room") == 1
    assert {key.decode().partition(":")[2] for key in redis_client.scan_iter()} == {
        *Queue,
        "marker",
        f"{FETCH}:room",
    }
