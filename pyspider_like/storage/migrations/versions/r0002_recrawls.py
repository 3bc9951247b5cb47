"""Tasks wait in the order that they were asked for, know where they land, and have sessions in their ids.
Projects know where they start, and whether their burst was chosen."""

import re
from collections.abc import Iterator
from hashlib import md5
from typing import Any

import sqlalchemy as sa
from alembic import op
from msgspec import msgpack

from pyspider_like.storage.column_types import BYTES, key

revision = "0002"
down_revision = "0001"

_PAGE, _CALL, _CANCELLED = 0, 1, 4
_ROWS_AT_ONCE = 500
_COPIED = ("project", "url", "host", "rank", "options", "depth", "enqueued", "updatetime")
_tasks = sa.table(
    "tasks",
    *(sa.column(name) for name in ("id", "taskid", "kind", "state", "parent", *_COPIED) if name != "options"),
    sa.column("options", BYTES),
)
_start_origins = sa.table("start_origins", sa.column("project"), sa.column("origin"))


def upgrade(part: str) -> None:
    if part == "taskdb":
        _taskdb()
    elif part == "projectdb":
        _projectdb()


def _projectdb() -> None:
    connection = op.get_bind()
    if "burst_chosen" not in {column["name"] for column in sa.inspect(connection).get_columns("projects")}:
        op.add_column("projects", sa.Column("burst_chosen", sa.Boolean))
    names = "name", "script", "rate", "burst"
    projects = sa.table("projects", *map(sa.column, names), sa.column("burst_chosen", sa.Boolean))
    for name, script, rate, burst in connection.execute(sa.select(*projects.c[names])).all():
        has_comment = re.search(r"#\s*burst\s*:", script, re.IGNORECASE) is not None
        chosen = has_comment or burst != max(10, (rate or 0) / 10)
        connection.execute(projects.update().where(projects.c.name == name).values(burst_chosen=chosen))


def _taskdb() -> None:
    _change_tables()
    connection = op.get_bind()
    connection.execute(_start_origins.delete())
    origins: set[tuple[str, str]] = set()
    for rows in _pages(connection):
        options = {blob: msgpack.decode(blob) for blob in {row.options for row in rows}}
        origins.update(
            (row.project, _origin(row.url)) for row in rows if _is_start(row, options[row.options])
        )
        for row in rows:
            if session := options[row.options].get("fetch", {}).get("session"):
                _add_stand_in(connection, row, session)
    if origins:
        connection.execute(_start_origins.insert(), [{"project": p, "origin": o} for p, o in origins])


def _change_tables() -> None:
    """MySQL commits each change by itself, so this may be the second try."""
    found = sa.inspect(op.get_bind())
    indexes = {index["name"] for index in found.get_indexes("tasks")}
    columns = {column["name"] for column in found.get_columns("tasks")}
    if "run" in columns:
        op.alter_column(
            "tasks", "run", new_column_name="enqueued", existing_type=sa.BigInteger, existing_nullable=False
        )
    if "landing" not in columns:
        op.add_column("tasks", sa.Column("landing", key(32)))
    if "tasks_frontier" in indexes:
        op.drop_index("tasks_frontier", "tasks")
    op.create_index("tasks_frontier", "tasks", ["project", "state", "host", "rank", "enqueued", "id"])
    if "tasks_landing" not in indexes:
        lands = sa.text("landing IS NOT NULL")
        op.create_index(
            "tasks_landing", "tasks", ["landing", "project"], sqlite_where=lands, postgresql_where=lands
        )
    if not found.has_table("start_origins"):
        op.create_table(
            "start_origins",
            sa.Column("project", key(64), primary_key=True),
            sa.Column("origin", key(268), primary_key=True),
        )


def _pages(connection: sa.Connection) -> Iterator[list[Any]]:
    query = sa.select(_tasks).where(_tasks.c.kind == _PAGE).order_by(_tasks.c.id).limit(_ROWS_AT_ONCE)
    after = -1
    while rows := list(connection.execute(query.where(_tasks.c.id > after))):
        yield rows
        after = rows[-1].id


def _is_start(row: Any, options: dict[str, Any]) -> bool:
    """Whether `on_start`, a timer or the operator asked for it. A bridge's task is guarded and has no parent."""
    if row.depth or row.url.startswith("data:"):
        return False
    if row.parent is None:
        return not options.get("guarded")
    return row.parent not in ("data:,on_finished", "data:,on_message") and (
        row.parent.startswith("data:,") or not options.get("guarded")
    )


def _origin(url: str) -> str:
    scheme, _, authority = url.split("/", 3)[:3]
    return f"{scheme}//{authority.rpartition('@')[2][-260:]}"


def _add_stand_in(connection: sa.Connection, row: Any, session: str) -> None:
    """The task and its results keep their id. A cancelled call under the new one leads links to them."""
    taskid = md5(f"{row.taskid} {session}".encode(), usedforsecurity=False).hexdigest()
    same = sa.select(_tasks.c.id).where(_tasks.c.taskid == taskid, _tasks.c.project == row.project)
    if connection.scalar(same) is None:
        copied = {name: getattr(row, name) for name in _COPIED}
        connection.execute(
            _tasks.insert(),
            {**copied, "taskid": taskid, "kind": _CALL, "state": _CANCELLED, "parent": row.taskid},
        )
