"""Where tasks' redirects lead, in taskdb."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.frontier import OF_PROJECT
from pyspider_like.storage.statements import Bulk, Lookup, UpdateById
from pyspider_like.storage.tables import tasks

NOWHERE = ""  # the landing of a task whose page another task has

_c = tasks.c


class Holder(NamedTuple):
    """A task whose page is at some URL: its own, or one that it was redirected to."""

    id: int
    taskid: str
    state: int
    options: bytes
    depth: int
    hop: bytes | None
    lastcrawltime: float | None
    landing: str | None


_holders = select(*_c[Holder._fields])
_REDIRECTED = Lookup(
    _holders.where(OF_PROJECT, _c.landing.in_(bindparam("pages", expanding=True))), "name", "pages"
)
_DIRECT = Lookup(_holders.where(OF_PROJECT, _c.taskid == bindparam("page")), "name", "page")
_WRITE = UpdateById(tasks, "landing")
# Unless it has been sent out since, in which case its own outcome will say where it lands.
_GIVE_UP = Bulk(
    tasks.update()
    .where(OF_PROJECT, _c.taskid == bindparam("task"), _c.lease < bindparam("taker"))
    .values(landing=NOWHERE),
    *("name", "task", "taker"),
)


def redirected_to(connection: Connection, project: str, pages: Sequence[str]) -> list[Holder]:
    return [
        Holder._make(row)
        for ids in in_chunks(pages)
        for row in _REDIRECTED.rows(connection, project, among=ids)
    ]


def holders_of(connection: Connection, project: str, page: str) -> list[Holder]:
    direct = [
        row for row in map(Holder._make, _DIRECT.rows(connection, project, page)) if row.landing is None
    ]
    return direct + redirected_to(connection, project, [page])


def write(connection: Connection, row_id: int, landing: str | None) -> None:
    _WRITE.run(connection, [(landing, row_id)])


def give_up(connection: Connection, project: str, taskids: Sequence[str], taker_lease: int) -> None:
    _GIVE_UP.run(connection, [(project, taskid, taker_lease) for taskid in taskids])
