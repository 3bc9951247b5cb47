"""The queues as Redis Streams, each read by one consumer group."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import lz4.block
import msgspec
import redis

from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.model.urls import mask_password
from pyspider_like.queues import redis_scripts
from pyspider_like.queues.protocol import (
    DIRECT_MESSAGES_PER_READ,
    Delivery,
    Depth,
    DirectMessage,
    Limits,
    Put,
    Queue,
    QueueSnapshot,
    Receipt,
    WorkerInfo,
)
from pyspider_like.queues.redis_client import (
    REDIS_ERRORS,
    async_client,
    explain,
    find_server,
    is_full,
    split_prefix,
    sync_client,
    url_form,
)
from pyspider_like.queues.redis_heartbeat import SILENCE_SECONDS, Heartbeat
from pyspider_like.queues.redis_scripts import GROUP

_LONGEST_BLOCK = 5.0
_REJECTED_KEPT = 100
_DIRECT_MESSAGE_SECONDS = 60


class RedisBroker:
    _redis: Any

    def __init__(self, url: str, worker_info: WorkerInfo, limits: Limits) -> None:
        self._url, self._prefix = split_prefix(url)
        self._shown_url = mask_password(url)
        self._name = worker_info.name
        self._heartbeat = Heartbeat(self._url, self._prefix, worker_info)
        self._has_failed = False
        self._limits = limits
        self._depths = dict.fromkeys(Queue, Depth(limits.items, limits.size))
        self._queue_of = {(self._prefix + queue).encode(): queue for queue in Queue}

    @classmethod
    async def connect(cls, url: str, worker_info: WorkerInfo, limits: Limits) -> Self:
        try:
            broker = cls(url, worker_info, limits)
            with broker._as_queue_errors():
                broker._redis = async_client(await broker._heartbeat.join())
        except (ValueError, TypeError) as error:
            raise ConfigError(
                f"{mask_password(url)} is not a Redis URL ({type(error).__name__}). Write it as "
                f"{url_form(url)}, with the password percent-encoded."
            ) from None
        return broker

    def _check_uninterrupted(self) -> None:
        """A dump or a replica may lack what we have sent, or show us holding messages that we have since
        acknowledged. Leaving and joining again mends both."""
        if interruption := self._heartbeat.interruption:
            raise QueueError(f"Redis at {self._shown_url} {interruption}.")

    @contextmanager
    def _as_queue_errors(self) -> Iterator[None]:
        self._check_uninterrupted()
        try:
            yield
        except REDIS_ERRORS as error:
            self._has_failed = True
            raise QueueError(f"Cannot use Redis at {self._shown_url}: {explain(error)}") from None

    async def send(self, puts: Sequence[Put], acks: Sequence[Receipt] = ()) -> None:
        with self._as_queue_errors():
            admitted: list[Put] = []
            for put in map(_compressed, puts):
                # Readers only lower a depth, so the last one we saw saves a round trip. Each other
                # writer may have raised it, which can overfill the queue by one send apiece.
                if not self._limits.admit(self._depths[put.queue], put):
                    await self._write(admitted, ())
                    admitted = []
                    await self._wait_for_room(put)
                self._depths[put.queue] = self._depths[put.queue].plus(put.items, len(put.body))
                admitted.append(put)
            await self._write(admitted, acks)

    async def _wait_for_room(self, put: Put) -> None:
        stream = self._prefix + put.queue
        while True:
            self._depths[put.queue] = _depth(await self._redis.hmget(stream + ":depth", "items", "size"))
            if self._limits.admit(self._depths[put.queue], put):
                return
            await self._wait_for_ack(put.queue)

    async def _wait_for_ack(self, queue: Queue) -> None:
        await self._redis.blpop([f"{self._prefix}{queue}:room"], 1)
        self._check_uninterrupted()

    async def _write(self, puts: Sequence[Put], acks: Sequence[Receipt]) -> None:
        if not puts and not acks:
            return
        pipe = self._redis.pipeline(transaction=True)
        for put in puts:
            stream = self._prefix + put.queue
            pipe.hincrby(stream + ":depth", "items", put.items)
            pipe.hincrby(stream + ":depth", "size", len(put.body))
            pipe.xadd(stream, {"body": put.body, "items": put.items, "deaths": put.deaths})
        if acks:
            self._ack(pipe, acks)
        try:
            replies = await pipe.execute()
        except redis.ResponseError as error:
            if not is_full(error):
                raise
            await self._write_when_full(puts, acks)
            return
        for position, put in enumerate(puts):
            self._depths[put.queue] = _depth(replies[3 * position : 3 * position + 2])

    async def _write_when_full(self, puts: Sequence[Put], acks: Sequence[Receipt]) -> None:
        """What fills Redis may be the bridge's requests, which leave only when the crawl has answered them."""
        for put in puts:
            fields = put.queue.value, put.body, put.items, put.deaths, int(put.wait)
            while not await self._redis.eval(redis_scripts.PUT_WHEN_FULL, 0, self._prefix, *fields):
                await self._wait_for_ack(put.queue)
        await self._ack(self._redis, acks)

    def _ack(self, client: Any, acks: Sequence[Receipt]) -> Any:
        fields = [field for ack in acks for field in (ack.queue.value, ack.id, ack.items, ack.size)]
        return client.eval(redis_scripts.ACK, 0, self._prefix, *fields)

    async def get(self, queues: Sequence[Queue], limit: int, timeout: float) -> list[Delivery]:
        streams = {self._prefix + queue: ">" for queue in queues}
        block = max(1, int(min(timeout, _LONGEST_BLOCK) * 1000)) if timeout > 0 else None
        with self._as_queue_errors():
            reply = await self._redis.xreadgroup(GROUP, self._name, streams, count=limit, block=block)
        return [
            _delivery(self._queue_of[stream], entry_id.decode(), fields)
            for stream, entries in reply or ()
            for entry_id, fields in entries
        ]

    async def tell(self, messages: Sequence[DirectMessage]) -> None:
        fields = [field for message in messages for field in (message.to, message.body)]
        with self._as_queue_errors():
            await self._redis.eval(redis_scripts.TELL, 0, self._prefix, _DIRECT_MESSAGE_SECONDS, *fields)

    async def listen(self, timeout: float) -> list[bytes]:
        inbox = f"{self._prefix}letters:{self._name}"
        with self._as_queue_errors():
            first = await self._redis.blpop([inbox], min(max(timeout, 0.01), _LONGEST_BLOCK))
            rest = first and await self._redis.lpop(inbox, DIRECT_MESSAGES_PER_READ)
            return [first[1], *(rest or ())] if first else []

    async def describe(self, worker_info: WorkerInfo) -> None:
        self._heartbeat.worker_info = worker_info
        with self._as_queue_errors():
            await self._redis.eval(redis_scripts.HEARTBEAT, 0, *self._heartbeat.arguments())

    async def set_aside(self, delivery: Delivery) -> None:
        with self._as_queue_errors():
            await self._redis.eval(redis_scripts.SET_ASIDE, 0, self._prefix, delivery.body, _REJECTED_KEPT)
        await self.send((), [delivery.receipt])

    async def snapshot(self) -> QueueSnapshot:
        with self._as_queue_errors():
            silence = int(SILENCE_SECONDS * 1000)
            reply = await self._redis.eval(redis_scripts.SNAPSHOT, 0, self._prefix, silence, *Queue)
        marker, depths, workers, rejected = reply
        return QueueSnapshot(
            epoch=str(marker),
            depths={queue: _depth(depth) for queue, depth in zip(Queue, depths, strict=True)},
            workers=list(_decode_workers(workers)),
            rejected=int(rejected or 0),
        )

    async def close(self, died: bool = False) -> None:
        self._heartbeat.stop()
        with suppress(*REDIS_ERRORS):
            # A new master may show us as holding messages, so that is the server to leave.
            if self._has_failed or self._heartbeat.interruption:
                await self._redis.aclose()
                self._redis = async_client(await asyncio.to_thread(find_server, self._url))
            await self._redis.eval(redis_scripts.LEAVE, 0, self._prefix, self._name, int(died), *Queue)
        with suppress(*REDIS_ERRORS):
            await self._redis.aclose()


def delete_keys(url: str) -> None:
    """Remove the queues of a crawl that had a prefix to itself."""
    address, prefix = split_prefix(url)
    names = [queue + suffix for queue in Queue for suffix in ("", ":depth", ":room")]
    names += ["marker", "members", "rejected", "rejected:count"]
    # A URL that is not valid has been reported by the crawl.
    with suppress(*REDIS_ERRORS, ValueError, TypeError), sync_client(find_server(address)) as client:
        client.delete(*(prefix + name for name in names))


def _compressed(put: Put) -> Put:
    """Pages shrink to a quarter, for less than it costs Redis to take them in and hand them out whole."""
    return msgspec.structs.replace(put, body=lz4.block.compress(put.body, mode="fast", acceleration=8))


def _decode_workers(workers: Sequence[bytes]) -> Iterator[WorkerInfo]:
    for worker_info in workers:
        with suppress(msgspec.DecodeError):  # another version's, with a role that we do not know
            yield msgspec.msgpack.decode(worker_info, type=WorkerInfo)


def _depth(reply: Sequence[bytes | int | None]) -> Depth:
    return Depth(int(reply[0] or 0), int(reply[1] or 0))


def _delivery(queue: Queue, entry_id: str, fields: dict[bytes, bytes]) -> Delivery:
    try:
        packed = fields[b"body"]
        body = lz4.block.decompress(packed)
        return Delivery(
            Receipt(queue, entry_id, int(fields[b"items"]), len(packed)), body, int(fields[b"deaths"])
        )
    except (KeyError, ValueError, MemoryError, lz4.block.LZ4BlockError):
        # Another program wrote it, so it was never counted in the depth.
        return Delivery(Receipt(queue, entry_id, 0, 0), repr(fields).encode())
