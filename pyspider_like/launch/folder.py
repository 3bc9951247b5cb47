"""A data folder's lock, and the file that tells other processes the URL of its queues."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from msgspec import structs

from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import QueueError, StorageError
from pyspider_like.queues.memory import MemoryQueues
from pyspider_like.queues.socket_link import serve
from pyspider_like.storage.permissions import make_folder, protect_data_folder

_LOCK = "supervisor.lock"
_URL_FILE = "supervisor.queues"


@contextmanager
def owning(settings: Settings) -> Iterator[None]:
    """Lock the folder against another `all` or `one`. The lock is freed however this process ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(settings.folder / _LOCK, blocking=False, thread_local=False)
    try:
        make_folder(settings.folder)
        protect_data_folder(settings.folder)
        lock.acquire()
    except Timeout:
        raise StorageError(
            f"Another `all` or `one` is running on the data folder {settings.folder}. Stop it first, give this "
            "one another --data-path, or hand it the script with `project add`."
        ) from None
    except OSError as error:
        raise StorageError(f"Cannot write to the data folder {settings.folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@asynccontextmanager
async def hosting_queues(settings: Settings) -> AsyncIterator[Settings]:
    """Serve the embedded queues unless others are named. Yields the settings with their URL filled in."""
    if settings.message_queue is not None:
        with _publishing_url(settings, settings.message_queue):
            yield settings
        return
    async with serve(MemoryQueues(settings.limits)) as url:
        with _publishing_url(settings, url):
            yield structs.replace(settings, message_queue=url)


@contextmanager
def _publishing_url(settings: Settings, url: str) -> Iterator[None]:
    path = settings.folder / _URL_FILE
    path.unlink(missing_ok=True)
    # Only its owner may read it, since the URL holds a secret.
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(url)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def queue_url(settings: Settings) -> str:
    if settings.message_queue is not None:
        return settings.message_queue
    with suppress(OSError):
        if url := (settings.folder / _URL_FILE).read_text(encoding="utf-8"):
            return url
    raise QueueError(
        f"There are no queues to join: no `all` is running on the data folder {settings.folder}. "
        "Start one, or name a Redis server with --message-queue redis://HOST:6379/0."
    )
