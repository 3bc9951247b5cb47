"""The first schema."""

import sqlalchemy as sa
from alembic import op

from pyspider_like.storage.column_types import BYTES, ID, TEXT, key

revision = "0001"
down_revision = None


def upgrade(part: str) -> None:
    {"projectdb": _projectdb, "taskdb": _taskdb, "resultdb": _resultdb}[part]()


def _projectdb() -> None:
    op.create_table(
        "projects",
        sa.Column("name", key(64), primary_key=True),
        sa.Column("state", key(16), nullable=False),
        sa.Column("script", TEXT, nullable=False),
        sa.Column("info", TEXT, nullable=False),
        sa.Column("args", TEXT, nullable=False),
        sa.Column("rate", sa.Double),
        sa.Column("burst", sa.Double),
        sa.Column("group_name", TEXT),
        sa.Column("comments", TEXT),
        sa.Column("updatetime", sa.Double, nullable=False),
    )
    op.create_table(
        "script_versions",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("script", TEXT, nullable=False),
        sa.Column("savetime", sa.Double, nullable=False),
    )


def _taskdb() -> None:
    op.create_table(
        "tasks",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("taskid", key(255), nullable=False),
        sa.Column("url", TEXT, nullable=False),
        sa.Column("host", key(260), nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("rank", sa.Double, nullable=False),
        sa.Column("options", BYTES, nullable=False),
        sa.Column("depth", sa.Integer, nullable=False),
        sa.Column("parent", TEXT),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
        sa.Column("lease", sa.BigInteger),
        sa.Column("due", sa.Double),
        sa.Column("hop", BYTES),
        sa.Column("validators", BYTES),
        sa.Column("reason", key(32)),
        sa.Column("cause", key(48)),
        sa.Column("track", BYTES),
        sa.Column("lastcrawltime", sa.Double),
        sa.Column("updatetime", sa.Double, nullable=False),
    )
    op.create_index("tasks_identity", "tasks", ["taskid", "project"], unique=True)
    op.create_index("tasks_frontier", "tasks", ["project", "state", "host", "rank", "id"])
    has_due = sa.text("due IS NOT NULL")
    op.create_index("tasks_due", "tasks", ["due"], sqlite_where=has_due, postgresql_where=has_due)
    has_cause = sa.text("cause IS NOT NULL")
    op.create_index(
        "tasks_cause", "tasks", ["project", "cause", "id"], sqlite_where=has_cause, postgresql_where=has_cause
    )
    op.create_table(
        "samples",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("taskid", key(255), nullable=False),
        sa.Column("cause", key(48), nullable=False),
        sa.Column("page", BYTES, nullable=False),
    )
    op.create_index("samples_identity", "samples", ["project", "taskid"], unique=True)
    op.create_table(
        "lanes",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("host", key(260), primary_key=True),
        sa.Column("rank", sa.Double, nullable=False),
    )
    op.create_table(
        "robots",
        sa.Column("origin", key(268), primary_key=True),
        sa.Column("body", BYTES, nullable=False),
        sa.Column("default_agent", TEXT, nullable=False),
        sa.Column("fetchtime", sa.Double, nullable=False),
    )
    op.create_table(
        "cookies",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("session", key(128), primary_key=True),
        sa.Column("domain", key(260), primary_key=True),
        sa.Column("jar", BYTES, nullable=False),
    )
    op.create_table(
        "inbox",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("links", BYTES, nullable=False),
    )
    op.create_table(
        "progress",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("edition", sa.BigInteger, nullable=False),
        sa.Column("tally", TEXT, nullable=False),
        sa.Column("activity", TEXT),
        sa.Column("history", BYTES),
        sa.Column("latest", BYTES),
    )
    op.create_table(
        "scheduler_lock",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("installation", key(32), nullable=False),
        sa.Column("holder", key(255)),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("commands", sa.BigInteger, nullable=False),
    )


def _resultdb() -> None:
    op.create_table(
        "results",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", key(64), nullable=False),
        sa.Column("taskid", key(255), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("url", TEXT, nullable=False),
        sa.Column("result", TEXT),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("succeeded", sa.Boolean, nullable=False),
        sa.Column("updatetime", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("results_identity", "results", ["project", "taskid", "position"], unique=True)
    op.create_index("results_order", "results", ["project", "id"])
    op.create_table(
        "result_counts",
        sa.Column("project", key(64), primary_key=True),
        sa.Column("results", sa.BigInteger, nullable=False),
        sa.Column("floor", sa.BigInteger, nullable=False),
        sa.Column("fields", BYTES),
        sa.Column("search_fields", TEXT),
        sa.Column("search_edition", key(16)),
    )
