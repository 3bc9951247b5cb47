"""The embedded queues, served to other processes on this host.

The socket is on loopback, and a caller must open with the secret in the URL. A member is alive for as
long as its connection is, so a killed worker's messages return at once.
"""

import asyncio
import hmac
import itertools
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

from msgspec import Struct, msgpack

from pyspider_like.model.errors import ConfigError, QueueError
from pyspider_like.model.urls import mask_password
from pyspider_like.queues.memory import MemoryBroker, MemoryQueues
from pyspider_like.queues.protocol import (
    Broker,
    Delivery,
    DirectMessage,
    Put,
    Queue,
    QueueSnapshot,
    Receipt,
    WorkerInfo,
)

_HOST = "127.0.0.1"
_HANDSHAKE_SECONDS = 10
_BUFFER = 2**24
_CLOSED = (OSError, asyncio.IncompleteReadError)
_served: dict[str, MemoryQueues] = {}


class _Request(Struct, array_like=True, tag=True):
    id: int


class _Send(_Request):
    puts: Sequence[Put]
    acks: Sequence[Receipt]


class _Get(_Request):
    queues: Sequence[Queue]
    limit: int
    timeout: float


class _Tell(_Request):
    direct_messages: Sequence[DirectMessage]


class _Listen(_Request):
    timeout: float


class _SetAside(_Request):
    delivery: Delivery


class _Describe(_Request):
    worker_info: WorkerInfo


class _Snapshot(_Request):
    pass


class _Leave(_Request):
    pass


class _Reply(Struct, array_like=True):
    id: int
    deliveries: list[Delivery] = []
    snapshot: QueueSnapshot | None = None
    direct_messages: list[bytes] = []


_requests = msgpack.Decoder(_Send | _Get | _Tell | _Listen | _SetAside | _Describe | _Snapshot | _Leave)
_replies = msgpack.Decoder(_Reply)


async def _read_frame(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(8)))


def _write_frame(writer: asyncio.StreamWriter, value: object) -> None:
    if not writer.is_closing():
        frame = msgpack.encode(value)
        writer.writelines((len(frame).to_bytes(8), frame))


@asynccontextmanager
async def serve(queues: MemoryQueues) -> AsyncIterator[str]:
    """Serve `queues`, and yield the URL at which to join them."""
    secret = os.urandom(16).hex().encode()
    callers: set[asyncio.StreamWriter] = set()

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        callers.add(writer)
        with suppress(*_CLOSED, asyncio.CancelledError):
            offered = await asyncio.wait_for(reader.readexactly(len(secret)), _HANDSHAKE_SECONDS)
            if hmac.compare_digest(offered, secret):
                worker_info = msgpack.decode(await _read_frame(reader), type=WorkerInfo)
                writer.write(secret)
                await _attend(queues.join(worker_info), reader, writer)
        callers.discard(writer)
        writer.close()

    server = await asyncio.start_server(accept, _HOST, 0, limit=_BUFFER)
    url = f"embedded://:{secret.decode()}@{_HOST}:{server.sockets[0].getsockname()[1]}"
    _served[url] = queues
    try:
        yield url
    finally:
        del _served[url]
        server.close()
        for writer in callers:
            writer.close()


async def _attend(broker: MemoryBroker, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def answer(request: _Request) -> None:
        reply = _Reply(request.id)
        match request:
            case _Send():
                await broker.send(request.puts, request.acks)
            case _Get():
                reply.deliveries = await broker.get(request.queues, request.limit, request.timeout)
            case _Tell():
                await broker.tell(request.direct_messages)
            case _Listen():
                reply.direct_messages = await broker.listen(request.timeout)
            case _SetAside():
                await broker.set_aside(request.delivery)
            case _Describe():
                await broker.describe(request.worker_info)
            case _Snapshot():
                reply.snapshot = await broker.snapshot()
        _write_frame(writer, reply)

    answering: set[asyncio.Task[None]] = set()
    died = True
    try:
        while not isinstance(request := _requests.decode(await _read_frame(reader)), _Leave):
            task = asyncio.create_task(answer(request))
            answering.add(task)
            task.add_done_callback(answering.discard)
        died = False
    finally:
        for task in answering:
            task.cancel()
        await broker.close(died)


async def join(url: str, worker_info: WorkerInfo) -> Broker:
    if url in _served:
        return _served[url].join(worker_info)
    port, secret = _address(url)
    with suppress(*_CLOSED), ExitStack() as unless_joined:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            reader, writer = await asyncio.open_connection(_HOST, port, limit=_BUFFER)
            unless_joined.callback(writer.close)
            writer.write(secret)
            _write_frame(writer, worker_info)
            if await reader.readexactly(len(secret)) == secret:
                unless_joined.pop_all()
                return SocketBroker(reader, writer)
    raise _gone()


def _address(url: str) -> tuple[int, bytes]:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.port and address.password:
            return address.port, address.password.encode()
    raise ConfigError(
        f"{mask_password(url)} is not the address of any embedded queues. "
        "Leave --message-queue out to join those of the data folder's `all`."
    )


def _gone() -> QueueError:
    return QueueError("The embedded queues are gone: the `all` that served them has stopped. Start it again.")


class SocketBroker:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._ids = itertools.count()
        self._calls: dict[int, asyncio.Future[_Reply]] = {}
        self._listening = asyncio.create_task(self._listen(reader))

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(*_CLOSED):
            while True:
                reply = _replies.decode(await _read_frame(reader))
                call = self._calls.pop(reply.id)
                if not call.done():
                    call.set_result(reply)
        for call in self._calls.values():
            if not call.done():
                call.set_exception(_gone())

    async def _call(self, request: _Request) -> _Reply:
        if self._listening.done():
            raise _gone()
        call: asyncio.Future[_Reply] = asyncio.get_running_loop().create_future()
        self._calls[request.id] = call
        _write_frame(self._writer, request)
        return await call

    async def send(self, puts: Sequence[Put], acks: Sequence[Receipt] = ()) -> None:
        await self._call(_Send(next(self._ids), puts, acks))

    async def get(self, queues: Sequence[Queue], limit: int, timeout: float) -> list[Delivery]:
        return (await self._call(_Get(next(self._ids), queues, limit, timeout))).deliveries

    async def tell(self, direct_messages: Sequence[DirectMessage]) -> None:
        await self._call(_Tell(next(self._ids), direct_messages))

    async def listen(self, timeout: float) -> list[bytes]:
        return (await self._call(_Listen(next(self._ids), timeout))).direct_messages

    async def describe(self, worker_info: WorkerInfo) -> None:
        await self._call(_Describe(next(self._ids), worker_info))

    async def set_aside(self, delivery: Delivery) -> None:
        await self._call(_SetAside(next(self._ids), delivery))

    async def snapshot(self) -> QueueSnapshot:
        snapshot = (await self._call(_Snapshot(next(self._ids)))).snapshot
        assert snapshot is not None
        return snapshot

    async def close(self, died: bool = False) -> None:
        if not died:
            _write_frame(self._writer, _Leave(next(self._ids)))
            # The server hangs up once it has returned our messages.
            await asyncio.wait([self._listening], timeout=1)
        self._listening.cancel()
        self._writer.close()
