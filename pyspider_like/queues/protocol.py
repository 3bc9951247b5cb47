"""What every queue back end offers."""

import os
import socket
from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol, Self

from msgspec import Struct

DIRECT_MESSAGES_PER_READ = 256


class Queue(StrEnum):
    NEWTASK = "newtask_queue"
    FETCH = "scheduler2fetcher"
    RENDER = "scheduler2renderer"
    PROCESS = "fetcher2processor"
    RESULT = "processor2result"
    STATUS = "status_queue"
    URGENT_FETCH = "scheduler2fetcher_urgent"
    URGENT_PROCESS = "fetcher2processor_urgent"
    URGENT_RESULT = "processor2result_urgent"


# A task that a bridge waits for takes these in place of the crawl's queues, and workers read them first.
URGENT = {
    Queue.FETCH: Queue.URGENT_FETCH,
    Queue.PROCESS: Queue.URGENT_PROCESS,
    Queue.RESULT: Queue.URGENT_RESULT,
    Queue.STATUS: Queue.NEWTASK,
}


class Role(StrEnum):
    SCHEDULER = "scheduler"
    FETCHER = "fetcher"
    RENDERER = "renderer"
    PROCESSOR = "processor"
    RESULT_WORKER = "result_worker"
    WEBUI = "webui"
    BRIDGE = "bridge"
    CLIENT = "client"

    @property
    def label(self) -> str:
        """The name to use in a sentence."""
        return self.replace("_", " ")


class WorkerInfo(Struct, frozen=True):
    """One client of the queues. Its unacknowledged messages are delivered again when it leaves or dies."""

    role: Role
    name: str
    capacity: int = 1
    installation: str = ""  # identifies a scheduler's task database
    standing_by: bool = False
    trouble: str | None = None  # why it cannot work just now
    held: dict[str, str] = {}  # the projects whose results it cannot store just now, each with why
    file_shortage: str | None = None  # how the limit on open files holds a fetcher back
    is_frozen: bool = False  # its connection to the queues is open, but it has stopped using it

    @classmethod
    def new(cls, role: Role, capacity: int = 1, installation: str = "") -> Self:
        return cls(
            role, f"{socket.gethostname()}:{os.getpid()}:{os.urandom(4).hex()}", capacity, installation
        )

    @property
    def why_frozen(self) -> str:
        return (
            f"The {self.role.label} {self.name} has stopped responding. "
            "Resume its process, or kill it so that its work goes to another."
        )


class Depth(Struct, frozen=True):
    """What a queue holds, counting what is read but not yet acknowledged."""

    items: int = 0
    size: int = 0

    def plus(self, items: int, size: int) -> "Depth":
        return Depth(self.items + items, self.size + size)


class Put(Struct, frozen=True, array_like=True, gc=False):
    """A message to add to a queue."""

    queue: Queue
    body: bytes
    items: int = 1
    wait: bool = False  # block while the queue is full
    deaths: int = 0  # as in Delivery


class DirectMessage(Struct, frozen=True, array_like=True, gc=False):
    to: str  # a worker's name
    body: bytes


class Limits(Struct, frozen=True):
    items: int = 1000
    size: int = 32 * 2**20

    def admit(self, depth: Depth, put: Put) -> bool:
        """An empty queue admits anything, so an oversized message travels alone."""
        fits = depth.items + put.items <= self.items and depth.size + len(put.body) <= self.size
        return fits or depth.items <= 0 or not put.wait


class Receipt(Struct, frozen=True, array_like=True, gc=False):
    """Identifies a delivered message, so that it can be acknowledged."""

    queue: Queue
    id: str
    items: int
    size: int


class Delivery(Struct, frozen=True, array_like=True, gc=False):
    receipt: Receipt
    body: bytes
    deaths: int = 0  # workers that died holding it


class QueueSnapshot(Struct, frozen=True):
    epoch: str  # changes when the queues have lost their contents
    depths: dict[Queue, Depth]
    workers: list[WorkerInfo]
    rejected: int = 0


class Broker(Protocol):
    """One worker's connection. Methods raise QueueError when the queues cannot be reached."""

    async def send(self, puts: Sequence[Put], acks: Sequence[Receipt] = ()) -> None:
        """Put messages in order, waiting for room where they ask to; then acknowledge."""

    async def get(self, queues: Sequence[Queue], limit: int, timeout: float) -> list[Delivery]:
        """Lease up to `limit` messages from each queue, blocking until there is one or time is up."""

    async def tell(self, messages: Sequence[DirectMessage]) -> None:
        """Send to single workers. These messages are not leased, and are lost if their reader has left."""

    async def listen(self, timeout: float) -> list[bytes]:
        """Take this worker's direct messages, blocking until there is one or time is up."""

    async def describe(self, worker_info: WorkerInfo) -> None:
        """Change what snapshots say of this worker. Its name stays."""

    async def set_aside(self, delivery: Delivery) -> None:
        """Take an unreadable message out of its queue, and count it."""

    async def snapshot(self) -> QueueSnapshot:
        """Return dead workers' messages to their queues, then report the depths and the live workers."""

    async def close(self, died: bool = False) -> None:
        """Disconnect, and return unacknowledged messages to their queues. Never raises."""
