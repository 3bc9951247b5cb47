"""The pauses that outlast a scheduler: hosts' back-offs, waits for robots.txt, and proxies' rests."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.urls import MAX_HOST_LENGTH
from pyspider_like.storage.statements import Bulk
from pyspider_like.storage.tables import host_pauses

PAUSE_MEMORY = 600.0  # for how long after its end a pause still makes the next one longer


class PauseKey(NamedTuple):
    """What is paused. A pause after a block holds for one project, and the others for all."""

    host: str  # or the origin whose robots.txt fails
    project: str = ""
    proxy: str = ""

    @property
    def is_origin(self) -> bool:
        return "://" in self.host


class StoredPause(NamedTuple):
    resumes_at: float
    pauses: int = 0  # in a row
    is_throttling: bool = False
    is_down: bool = False  # the whole host is known to fail, or to block
    error: str = ""
    seconds: float = 0  # the length of a proxy's rest


PauseChanges = dict[PauseKey, StoredPause | None]  # None for one that is over

_c = host_pauses.c
_READ = select(_c.resumes_at, _c.details, *_c[PauseKey._fields])
_DELETE = Bulk(
    host_pauses.delete().where(*(_c[name] == bindparam(name) for name in PauseKey._fields)), *PauseKey._fields
)
_INSERT = Bulk.insert(host_pauses, *PauseKey._fields, "resumes_at", "details")


def read(connection: Connection) -> dict[PauseKey, StoredPause]:
    return {
        PauseKey(*key): StoredPause(resumes_at, *msgpack.decode(details))
        for resumes_at, details, *key in connection.execute(_READ)
    }


def write(connection: Connection, changes: Mapping[PauseKey, StoredPause | None]) -> None:
    _DELETE.run(connection, [tuple(key) for key in changes])
    rows = [
        (*key, pause.resumes_at, msgpack.encode(pause[1:]))
        for key, pause in changes.items()
        if pause
        and len(key.proxy) <= MAX_HOST_LENGTH  # a longer name would fail the whole commit on a server
    ]
    _INSERT.run(connection, rows)


def forget_old(connection: Connection, now: float) -> None:
    connection.execute(host_pauses.delete().where(_c.resumes_at < now - PAUSE_MEMORY))


def forget_for(connection: Connection, project: str) -> None:
    """End the project's pauses and every wait for a robots.txt, as a running scheduler does after a command."""
    connection.execute(host_pauses.delete().where((_c.project == project) | _c.host.contains("://")))
