"""Each project's counts and activity, in taskdb."""

from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.project import Activity, Tally
from pyspider_like.storage.tables import progress

_UPDATE = progress.update().where(progress.c.project == bindparam("name"))


class Progress(NamedTuple):
    edition: int
    tally: Tally
    activity: Activity | None = None


def read(connection: Connection, project: str | None = None) -> dict[str, Progress]:
    query = select(progress) if project is None else select(progress).where(progress.c.project == project)
    return {
        row.project: Progress(
            row.edition,
            msgspec.json.decode(row.tally, type=Tally),
            msgspec.json.decode(row.activity, type=Activity) if row.activity else None,
        )
        for row in connection.execute(query)
    }


def write(connection: Connection, project: str, latest: Progress) -> None:
    values = {
        "edition": latest.edition,
        "tally": msgspec.json.encode(latest.tally).decode(),
        "activity": None if latest.activity is None else msgspec.json.encode(latest.activity).decode(),
    }
    if not connection.execute(_UPDATE, {"name": project, **values}).rowcount:
        connection.execute(progress.insert(), {"project": project, **values})
