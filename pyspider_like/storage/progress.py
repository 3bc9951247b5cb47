"""Each project's counts and activity, in taskdb."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.history import History
from pyspider_like.model.project import Activity, Tally
from pyspider_like.storage.statements import Bulk, Update
from pyspider_like.storage.tables import progress

LATEST_KEPT = 100

_PAST = select(progress.c.history, progress.c.latest).where(progress.c.project == bindparam("name"))
_decode_history = msgspec.msgpack.Decoder(History).decode
_READ = select(*progress.c["project", "edition", "tally", "activity"])
_UPDATE = progress.update().where(progress.c.project == bindparam("name"))
_COUNTS = ("edition", "tally", "activity")
_WRITE = Update(_UPDATE.values({name: bindparam(name) for name in _COUNTS}), *_COUNTS, "name")
_INSERT = Bulk.insert(progress, *_COUNTS, "project")


class Progress(NamedTuple):
    """One project's row."""

    edition: int  # changes when a command rewrites its tasks
    tally: Tally
    activity: Activity | None = None


def read(connection: Connection, project: str | None = None) -> dict[str, Progress]:
    query = _READ if project is None else _READ.where(progress.c.project == project)
    return {
        row.project: Progress(
            row.edition,
            msgspec.json.decode(row.tally, type=Tally),
            msgspec.json.decode(row.activity, type=Activity) if row.activity else None,
        )
        for row in connection.execute(query)
    }


def of_project(connection: Connection, project: str) -> Progress:
    """An empty one if the project has no row yet."""
    return read(connection, project).get(project) or Progress(0, Tally())


def write(connection: Connection, project: str, latest: Progress) -> None:
    activity = None if latest.activity is None else msgspec.json.encode(latest.activity).decode()
    row = latest.edition, msgspec.json.encode(latest.tally).decode(), activity, project
    if not _WRITE.run(connection, *row):
        _INSERT.run(connection, [row])


def histories(connection: Connection) -> dict[str, History]:
    rows = connection.execute(select(progress.c.project, progress.c.history))
    return {project: _decode_history(history) for project, history in rows if history}


def latest_tasks(connection: Connection, project: str) -> list[int]:
    past = connection.execute(_PAST, {"name": project}).first()
    return msgspec.msgpack.decode(past.latest, type=list[int]) if past and past.latest else []


def record(
    connection: Connection, project: str, events: Mapping[str, int], tasks: Sequence[int], now: float
) -> None:
    """Add to the history of a project whose progress has been written."""
    past = connection.execute(_PAST, {"name": project}).one()
    history = _decode_history(past.history) if past.history else History()
    history.add(events, now)
    latest = [*(msgspec.msgpack.decode(past.latest) if past.latest else ()), *tasks][-LATEST_KEPT:]
    values = {"history": msgspec.msgpack.encode(history), "latest": msgspec.msgpack.encode(latest)}
    connection.execute(_UPDATE, {"name": project, **values})


def forget_history(connection: Connection, project: str) -> None:
    connection.execute(_UPDATE, {"name": project, "history": None, "latest": None})
