"""A few of the pages that failed, kept in taskdb so that a script can be debugged against them."""

from sqlalchemy import Connection, select

from pyspider_like.storage.tables import samples

KEPT_FOR_A_CAUSE = 3
_KEPT_FOR_A_PROJECT = 150

_c = samples.c


def keep(connection: Connection, project: str, cause: str, taskid: str, page: bytes) -> None:
    """Store the page, and delete the oldest that are over the limits."""
    connection.execute(samples.delete().where(_c.project == project, _c.taskid == taskid))
    connection.execute(samples.insert(), {"project": project, "cause": cause, "taskid": taskid, "page": page})
    newest_first = select(_c.id, _c.cause).where(_c.project == project).order_by(_c.id.desc())
    kept = connection.execute(newest_first).all()
    surplus = [*[row for row in kept if row.cause == cause][KEPT_FOR_A_CAUSE:], *kept[_KEPT_FOR_A_PROJECT:]]
    if surplus:
        connection.execute(samples.delete().where(_c.id.in_([row.id for row in surplus])))


def listed(connection: Connection, project: str) -> dict[str, str]:
    """Each kept task's cause, by its id. The newest come first."""
    query = select(_c.taskid, _c.cause).where(_c.project == project).order_by(_c.id.desc())
    return dict(connection.execute(query).all())


def read(connection: Connection, project: str, taskid: str) -> bytes | None:
    page: bytes | None = connection.scalar(select(_c.page).where(_c.project == project, _c.taskid == taskid))
    return page
