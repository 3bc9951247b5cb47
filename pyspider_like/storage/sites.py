"""What the scheduler keeps about sites, in taskdb: their robots.txt, sessions, and where crawls start."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, bindparam, func, select

from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Items
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.statements import Bulk, Lookup
from pyspider_like.storage.tables import cookies, local_storage, robots, start_origins


class StoredRobots(NamedTuple):
    body: bytes
    default_agent: str
    fetchtime: float


_of_origin = robots.c.origin == bindparam("origin")
_READ_ROBOTS = Lookup(select(*robots.c[StoredRobots._fields]).where(_of_origin), "origin")
_DELETE_ROBOTS = robots.delete().where(_of_origin)
_INSERT_ROBOTS = Bulk.insert(robots, "origin", *StoredRobots._fields)

_of_session = (cookies.c.project == bindparam("project"), cookies.c.session == bindparam("session"))
_READ_JARS = select(cookies.c.domain, cookies.c.jar).where(*_of_session)
_READ_SOME_JARS = _READ_JARS.where(cookies.c.domain.in_(bindparam("domains", expanding=True)))
_DELETE_JAR = cookies.delete().where(*_of_session, cookies.c.domain == bindparam("domain"))

_local = local_storage.c
_in_session = (_local.project == bindparam("project"), _local.session == bindparam("session"))
_READ_ITEMS = select(_local.entries).where(*_in_session, _local.origin == bindparam("origin"))
_READ_LATEST_ITEMS = (
    select(_local.origin, _local.entries)
    .where(*_in_session, func.length(_local.entries) <= bindparam("most_bytes"))
    .order_by(_local.updatetime.desc())
)
_DELETE_ITEMS = local_storage.delete().where(*_in_session, _local.origin == bindparam("origin"))

_READ_ORIGINS = select(start_origins.c.origin).where(start_origins.c.project == bindparam("project"))
_KNOWN_ORIGINS = Lookup(
    _READ_ORIGINS.where(start_origins.c.origin.in_(bindparam("origins", expanding=True))),
    "project",
    "origins",
)
_INSERT_ORIGIN = Bulk.insert(start_origins, "project", "origin")


def read_robots(connection: Connection, origin: str) -> StoredRobots | None:
    rows = _READ_ROBOTS.rows(connection, origin)
    return StoredRobots(*rows[0]) if rows else None


def write_robots(connection: Connection, origin: str, stored: StoredRobots) -> None:
    connection.execute(_DELETE_ROBOTS, {"origin": origin})
    _INSERT_ROBOTS.run(connection, [(origin, *stored)])


def read_jars(connection: Connection, project: str, session: str, domains: Sequence[str]) -> dict[str, Jar]:
    rows = connection.execute(_READ_SOME_JARS, {"project": project, "session": session, "domains": domains})
    return {domain: msgpack.decode(jar, type=Jar) for domain, jar in rows}


def read_session(connection: Connection, project: str, session: str, most_domains: int) -> dict[str, Jar]:
    rows = connection.execute(_READ_JARS.limit(most_domains), {"project": project, "session": session})
    return {domain: msgpack.decode(jar, type=Jar) for domain, jar in rows}


def write_jar(connection: Connection, project: str, session: str, domain: str, jar: Jar) -> None:
    key = {"project": project, "session": session, "domain": domain}
    connection.execute(_DELETE_JAR, key)
    if jar:
        connection.execute(cookies.insert(), {**key, "jar": msgpack.encode(jar)})


def read_items(connection: Connection, project: str, session: str, origin: str) -> Items:
    packed = connection.scalar(_READ_ITEMS, {"project": project, "session": session, "origin": origin})
    return msgpack.decode(packed, type=Items) if packed else {}


def read_latest_items(
    connection: Connection, project: str, session: str, most_origins: int, most_bytes: int
) -> dict[str, Items]:
    """The items of the origins that changed last, among those that store no more than `most_bytes`."""
    values = {"project": project, "session": session, "most_bytes": most_bytes}
    rows = connection.execute(_READ_LATEST_ITEMS.limit(most_origins), values)
    return {origin: msgpack.decode(packed, type=Items) for origin, packed in rows}


def write_items(
    connection: Connection, project: str, session: str, origin: str, items: Items, now: float
) -> None:
    key = {"project": project, "session": session, "origin": origin}
    connection.execute(_DELETE_ITEMS, key)
    if items:
        connection.execute(
            local_storage.insert(), {**key, "entries": msgpack.encode(items), "updatetime": now}
        )


def read_start_origins(connection: Connection, project: str) -> list[str]:
    return list(connection.scalars(_READ_ORIGINS, {"project": project}))


def add_start_origins(connection: Connection, project: str, origins: Sequence[str]) -> None:
    for chunk in in_chunks(origins):
        known = {origin for (origin,) in _KNOWN_ORIGINS.rows(connection, project, among=chunk)}
        _INSERT_ORIGIN.run(connection, [(project, origin) for origin in chunk if origin not in known])
