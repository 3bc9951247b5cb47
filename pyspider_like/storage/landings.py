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


class Owner(NamedTuple):
    """A task whose page is at some URL: its own, or one that it was redirected to."""

    id: int
    taskid: str
    state: int
    options: bytes
    depth: int
    lastcrawltime: float | None
    landing: str | None


_owners = select(*_c[Owner._fields])
_REDIRECTED = Lookup(
    _owners.where(OF_PROJECT, _c.landing.in_(bindparam("pages", expanding=True))), "name", "pages"
)
_DIRECT = Lookup(_owners.where(OF_PROJECT, _c.taskid == bindparam("page")), "name", "page")
_WRITE = UpdateById(tasks, "landing")
# A task that has been sent out since is left alone, since its own outcome will say where it lands.
_MARK_SUPERSEDED = Bulk(
    tasks.update()
    .where(OF_PROJECT, _c.taskid == bindparam("task"), _c.lease < bindparam("newer"))
    .values(landing=NOWHERE),
    *("name", "task", "newer"),
)


def redirected_to(connection: Connection, project: str, pages: Sequence[str]) -> list[Owner]:
    return [
        Owner._make(row)
        for ids in in_chunks(pages)
        for row in _REDIRECTED.rows(connection, project, among=ids)
    ]


def owners_of(connection: Connection, project: str, page: str) -> list[Owner]:
    direct = [row for row in map(Owner._make, _DIRECT.rows(connection, project, page)) if row.landing is None]
    return direct + redirected_to(connection, project, [page])


def write(connection: Connection, row_id: int, landing: str | None) -> None:
    _WRITE.run(connection, [(landing, row_id)])


def mark_superseded(connection: Connection, project: str, taskids: Sequence[str], lease: int) -> None:
    """The attempt with this lease has taken these tasks' page over."""
    _MARK_SUPERSEDED.run(connection, [(project, taskid, lease) for taskid in taskids])
