"""Tasks wait in the order that they were asked for, know their referrers and where they land, and have sessions in
their ids. Projects know where they start, and whether their burst was chosen. Results have runs and a history,
and responses an archive."""

import json
import re
from collections.abc import Iterator
from hashlib import md5
from typing import Any

import sqlalchemy as sa
from alembic import op
from msgspec import msgpack

from pyspider_like.storage.column_types import BYTES, ID, TEXT, key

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
    else:
        _resultdb()


def _create_table(name: str, *columns: sa.Column[Any]) -> None:
    if not sa.inspect(op.get_bind()).has_table(name):
        op.create_table(name, *columns)


def _resultdb() -> None:
    found = sa.inspect(op.get_bind())
    flags = [
        sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        for name in ("gone", "dropped", "hidden")
    ]
    step = sa.Column("step", sa.Integer, nullable=False, server_default="0")
    added: dict[str, list[sa.Column[Any]]] = {
        "results": [sa.Column("callback", TEXT), sa.Column("result_key", key(32)), step, *flags],
        "result_counts": [sa.Column("tracking", BYTES)],
    }
    for table, columns in added.items():
        present = {column["name"] for column in found.get_columns(table)}
        for column in columns:
            if column.name not in present:
                op.add_column(table, column)
    if not found.has_index("results", "results_key"):
        keyed = sa.text("result_key IS NOT NULL")
        op.create_index(
            "results_key",
            "results",
            ["result_key", "project", "hidden"],
            sqlite_where=keyed,
            postgresql_where=keyed,
        )
    _create_run_tables()
    _create_archive_tables()


def _create_archive_tables() -> None:
    _create_table(
        "archived_pages",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("taskid", key(255), nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("replaced", sa.Integer),
        sa.Column("lease", sa.BigInteger, nullable=False),
        *(sa.Column(name, TEXT, nullable=False) for name in ("url", "callback")),
        sa.Column("fetched", sa.Double, nullable=False),
        sa.Column("response", BYTES, nullable=False),
        sa.Column("digest", key(64), nullable=False),
    )
    _create_table(
        "archived_bodies",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("digest", key(64), nullable=False),
        sa.Column("body", BYTES, nullable=False),
        sa.Column("rendering", BYTES),
    )
    for table, name, columns in (
        ("archived_pages", "identity", ["project", "taskid", "step"]),
        ("archived_pages", "digest", ["digest", "project"]),
        ("archived_bodies", "identity", ["project", "digest"]),
    ):
        if not sa.inspect(op.get_bind()).has_index(table, f"{table}_{name}"):
            op.create_index(f"{table}_{name}", table, columns, unique=name == "identity")


def _create_run_tables() -> None:
    def number(name: str) -> sa.Column[int]:
        return sa.Column(name, sa.Integer, primary_key=True, autoincrement=False)

    _create_table(
        "result_changes",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("subject", key(255), primary_key=True),
        number("position"),
        number("step"),
        *(sa.Column(name, TEXT) for name in ("url", "result", "old_url", "old_result")),
        sa.Column("old_taskid", key(255)),
        sa.Column("old_updatetime", sa.Double),
        sa.Column("old_gone", sa.Boolean),
    )
    if not sa.inspect(op.get_bind()).has_index("result_changes", "result_changes_step"):
        op.create_index("result_changes_step", "result_changes", ["project", "step"])
    _create_table(
        "runs",
        sa.Column("project", key(64), primary_key=True),
        number("number"),
        sa.Column("record", TEXT, nullable=False),
    )
    _create_table(
        "change_lists",
        sa.Column("project", key(64), primary_key=True),
        number("run"),
        sa.Column("kind", key(8), primary_key=True),
        number("part"),
        sa.Column("identities", BYTES, nullable=False),
    )
    _create_table(
        "rejected",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("taskid", key(255), primary_key=True),
        number("position"),
        *(sa.Column(name, TEXT, nullable=False) for name in ("url", "record", "why")),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("updatetime", sa.Double, nullable=False),
    )


def _open_runs(connection: sa.Connection) -> None:
    """The rest of an unfinished crawl is a run, so that it gets a verdict."""
    progress = sa.table("progress", sa.column("project"), sa.column("tally"))
    for project, text in connection.execute(sa.select(progress)).all():
        if (tally := json.loads(text)).get("pending"):
            tally["starts"] = [["start", None, 3]]
            update = progress.update().where(progress.c.project == project)
            connection.execute(update.values(tally=json.dumps(tally)))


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
    _open_runs(connection)
    connection.execute(_start_origins.delete())
    origins: set[tuple[str, str]] = set()
    for rows in _pages(connection):
        options = {blob: msgpack.decode(blob) for blob in {row.options for row in rows}}
        origins.update(
            (row.project, _origin(row.url)) for row in rows if _is_start(row, options[row.options])
        )
        for row in rows:
            if (taskid := _new_id(row, options[row.options].get("fetch", {}))) != row.taskid:
                _add_stand_in(connection, row, taskid)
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
    if "referrer" not in columns:
        op.add_column("tasks", sa.Column("referrer", BYTES))
    if "parent_id" not in columns:
        op.add_column("tasks", sa.Column("parent_id", key(255)))
    if "tasks_frontier" in indexes:
        op.drop_index("tasks_frontier", "tasks")
    op.create_index("tasks_frontier", "tasks", ["project", "state", "host", "rank", "enqueued", "id"])
    if "tasks_landing" not in indexes:
        lands = sa.text("landing IS NOT NULL")
        op.create_index(
            "tasks_landing", "tasks", ["landing", "project"], sqlite_where=lands, postgresql_where=lands
        )
    _create_table(
        "start_origins",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("origin", key(268), primary_key=True),
    )
    _create_table(
        "local_storage",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("session", key(128), primary_key=True),
        sa.Column("origin", key(268), primary_key=True),
        sa.Column("entries", BYTES, nullable=False),
        sa.Column("updatetime", sa.Double, nullable=False),
    )
    if not sa.inspect(op.get_bind()).has_index("local_storage", "local_storage_latest"):
        op.create_index("local_storage_latest", "local_storage", ["project", "session", "updatetime"])
    _create_table(
        "notifications",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("url", TEXT, nullable=False),
        sa.Column("payload", TEXT, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
    )
    _create_table(
        "host_pauses",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("host", key(268), primary_key=True),
        sa.Column("proxy", key(260), primary_key=True),
        sa.Column("resumes_at", sa.Double, nullable=False),
        sa.Column("details", BYTES, nullable=False),
    )
    _create_deliveries()


def _create_deliveries() -> None:
    _create_table(
        "deliveries",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("run", "failures")),
        *(sa.Column(name, key(32), nullable=False) for name in ("target", "destination")),
        *(sa.Column(name, TEXT, nullable=False) for name in ("shown", "record", "error")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created", "due")),
        sa.Column("date", key(10), nullable=False),
        sa.Column("state", key(16), nullable=False),
        sa.Column("is_current", sa.Boolean, nullable=False),
        sa.Column("reported", sa.Double),
    )
    for name, columns in (("target", ["project", "target", "state", "run"]), ("current", ["is_current"])):
        if not sa.inspect(op.get_bind()).has_index("deliveries", f"deliveries_{name}"):
            op.create_index(f"deliveries_{name}", "deliveries", columns)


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


def _digest(content: bytes) -> str:
    return md5(content, usedforsecurity=False).hexdigest()


def _new_id(row: Any, fetch: dict[str, Any]) -> str:
    """The id that a link to it has now: with its session, and with `|` and `^` escaped in its path."""
    method, data, taskid = fetch.get("method"), fetch.get("data"), row.taskid

    def id_of(url: str) -> str:
        is_plain = method in (None, "GET") and data is None
        return _digest(url.encode() if is_plain else f"{method or 'POST'} {url}\n".encode() + (data or b""))

    if ("|" in row.url or "^" in row.url) and row.url.startswith("http") and taskid == id_of(row.url):
        path = re.split("[?#]", row.url)[0]
        taskid = id_of(path.replace("|", "%7C").replace("^", "%5E") + row.url[len(path) :])
    return _digest(f"{taskid} {fetch['session']}".encode()) if fetch.get("session") else str(taskid)


def _add_stand_in(connection: sa.Connection, row: Any, taskid: str) -> None:
    """The task and its results keep their id. A cancelled call under the new one leads links to them."""
    same = sa.select(_tasks.c.id).where(_tasks.c.taskid == taskid, _tasks.c.project == row.project)
    if connection.scalar(same) is None:
        copied = {name: getattr(row, name) for name in _COPIED}
        connection.execute(
            _tasks.insert(),
            {**copied, "taskid": taskid, "kind": _CALL, "state": _CANCELLED, "parent": row.taskid},
        )
