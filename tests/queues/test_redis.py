"""What is particular to the queues in Redis."""

import re

import pytest
import redis
from msgspec import msgpack

from benchmarks.redis_pair import redis_pair
from benchmarks.servers import free_port
from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.queues import check_url, codec, connect, redis_heartbeat, redis_streams
from pyspider_like.queues.protocol import Depth, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.worker import read
from tests.rigs.queues import (
    FETCH,
    LIMITS,
    RESULT,
    ack,
    acl_user,
    asynchronous,
    blocked,
    bodies,
    depth,
    queues_at,
    take,
)


@asynchronous
async def test_redis_takes_from_a_silent_worker_and_not_from_a_live_one(
    shared_redis, redis_client, monkeypatch
):
    monkeypatch.setattr(redis_heartbeat, "HEARTBEAT_SECONDS", 0.05)
    for module in (redis_heartbeat, redis_streams):
        monkeypatch.setattr(module, "SILENCE_SECONDS", 1.0)
    async with queues_at(shared_redis) as join:
        live = await join()  # first, so that without its heartbeats it would expire first
        silent = await join()
        await live.send([Put(FETCH, b"kept"), Put(FETCH, b"lost")])
        await take(live, 1)
        lost = await take(silent, 1)
        silent._heartbeat.stop()
        # As if Redis's clock had then been set back an hour.
        redis_client.expire(f"pyspider_like:member:{silent._heartbeat.worker_info.name}", 3600)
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
async def test_a_wiped_redis_or_a_replica_is_not_blamed_on_its_address(redis_server, tmp_path):
    with redis_server(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        async with queues_at(server.url) as join:
            broker = await join()
            client.flushall()
            with pytest.raises(QueueError, match="have been wiped"):
                await take(broker)
            client.replicaof("127.0.0.1", free_port())
            with pytest.raises(QueueError, match="It is a replica"):
                await join()


@asynchronous
async def test_a_full_redis_passes_one_message_at_a_time(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("maxmemory", 1)
    async with queues_at(redis_url) as join:
        writer, reader = await join(), await join()
        sending = await blocked(writer.send([Put(FETCH, body, 2, True) for body in (b"a", b"b")]), reader)
        first = await take(reader, timeout=5)
        assert (bodies(first), await depth(reader)) == ([b"a"], Depth(2, first[0].receipt.size))
        await ack(reader, first)
        await sending
        await take(reader)
        await reader.close(died=True)
        assert [(each.body, each.deaths) for each in await take(writer)] == [(b"b", 1)]


@asynchronous
async def test_a_command_that_an_acl_refuses_is_named(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        for command in ("sadd", "xadd", "xreadgroup", "xack"):
            url = acl_user(client, redis_url)
            client.execute_command("ACL SETUSER crawler", f"-{command}")
            with pytest.raises(QueueError, match=rf"(?i)crawler:\*\*\*@.*{command}.*Its ACL refuses"):
                async with queues_at(url) as join:
                    broker = await join()
                    await broker.send([Put(FETCH, b"x")])
                    await ack(broker, await take(broker))


@asynchronous
async def test_a_failover_is_noticed_while_the_old_master_still_takes_writes(
    redis_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(redis_heartbeat, "HEARTBEAT_SECONDS", 0.05)
    with redis_pair(tmp_path) as pair:
        for url, words in [
            (pair.url.replace("sentinel%26", "not"), "the sentinels refuse"),
            (pair.url.replace("data%2F", "not"), "invalid username-password"),
            (pair.url.replace("/crawl/", "/other/"), "master named 'other'"),
            (pair.url.replace("/crawl/0", ""), "Write it as redis+sentinel://"),
            (pair.url.replace("%26", "&"), "must be percent-encoded"),
            (pair.url.replace("%26", "@"), "must be percent-encoded"),
        ]:
            with pytest.raises((QueueError, ConfigError), match=re.escape(words)) as error:
                await connect(url, WorkerInfo.new(Role.CLIENT), LIMITS)
            assert "s3cret" not in str(error.value)
        async with queues_at(pair.url.replace("@", f"@127.0.0.1:{free_port()},")) as join:  # one is down
            broker = await join()
            await broker.send([Put(FETCH, b"x")])
            held = await take(broker)
            pair.stop_replication()
            await ack(broker, held)
            pair.fail_over()
            with pytest.raises(QueueError, match="has a new master"):
                while True:
                    await take(broker, timeout=0.05)
            await broker.close()
            assert [(each.body, each.deaths) for each in await take(await join())] == [(b"x", 0)]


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
async def test_a_worker_that_was_busy_through_a_restart_does_not_keep_a_snapshots_leases(
    redis_server, tmp_path, monkeypatch
):
    monkeypatch.setattr(redis_heartbeat, "HEARTBEAT_SECONDS", 0.05)
    port = free_port()
    async with queues_at(f"redis://crawler:PASSWORD@127.0.0.1:{port}/1") as join:
        with redis_server(tmp_path, port) as server, redis.Redis.from_url(server.url, protocol=2) as client:
            acl_user(client, server.url)
            busy = await join()
            await busy.send([Put(RESULT, b"fills the queue", LIMITS.items)])
            held = await busy.get([RESULT], 1, 0)
            client.save()
            await ack(busy, held)
        with pytest.raises(QueueError, match=f"Cannot use Redis at .*:{port}"):
            await join()
        with redis_server(tmp_path, port) as server, redis.Redis.from_url(server.url, protocol=2) as client:
            acl_user(client, server.url)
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
