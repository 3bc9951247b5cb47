"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade(part: str) -> None:
    {"projectdb": _projectdb, "taskdb": _taskdb, "resultdb": _resultdb}[part]()


def _projectdb() -> None:
    op.create_table(
        "projects",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("script", sa.Text, nullable=False),
        sa.Column("info", sa.Text, nullable=False),
        sa.Column("args", sa.Text, nullable=False),
        sa.Column("rate", sa.Double),
        sa.Column("burst", sa.Double),
        sa.Column("group_name", sa.Text),
        sa.Column("comments", sa.Text),
        sa.Column("updatetime", sa.Double, nullable=False),
    )
    op.create_table(
        "script_versions",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("script", sa.Text, nullable=False),
        sa.Column("savetime", sa.Double, nullable=False),
    )


def _taskdb() -> None:
    op.create_table(
        "tasks",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("taskid", sa.String(255), nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("host", sa.String(260), nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("state", sa.SmallInteger, nullable=False),
        sa.Column("rank", sa.Double, nullable=False),
        sa.Column("options", sa.LargeBinary, nullable=False),
        sa.Column("depth", sa.Integer, nullable=False),
        sa.Column("parent", sa.Text),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
        sa.Column("lease", sa.BigInteger),
        sa.Column("due", sa.Double),
        sa.Column("hop", sa.LargeBinary),
        sa.Column("validators", sa.LargeBinary),
        sa.Column("reason", sa.String(32)),
        sa.Column("track", sa.LargeBinary),
        sa.Column("lastcrawltime", sa.Double),
        sa.Column("updatetime", sa.Double, nullable=False),
    )
    op.create_index("tasks_identity", "tasks", ["project", "taskid"], unique=True)
    op.create_index("tasks_frontier", "tasks", ["project", "state", "host", "rank", "id"])
    has_due = sa.text("due IS NOT NULL")
    op.create_index("tasks_due", "tasks", ["due"], sqlite_where=has_due, postgresql_where=has_due)
    op.create_table(
        "lanes",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("host", sa.String(260), primary_key=True),
        sa.Column("rank", sa.Double, nullable=False),
    )
    op.create_table(
        "robots",
        sa.Column("origin", sa.String(268), primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("default_agent", sa.Text, nullable=False),
        sa.Column("fetchtime", sa.Double, nullable=False),
    )
    op.create_table(
        "cookies",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("session", sa.String(128), primary_key=True),
        sa.Column("domain", sa.String(260), primary_key=True),
        sa.Column("jar", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "inbox",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("links", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "progress",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("edition", sa.BigInteger, nullable=False),
        sa.Column("tally", sa.Text, nullable=False),
        sa.Column("activity", sa.Text),
    )
    op.create_table(
        "scheduler_lock",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("installation", sa.String(32), nullable=False),
        sa.Column("holder", sa.String(255)),
        sa.Column("expires", sa.Double, nullable=False),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("commands", sa.BigInteger, nullable=False),
    )


def _resultdb() -> None:
    op.create_table(
        "results",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("taskid", sa.String(255), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("succeeded", sa.Boolean, nullable=False),
        sa.Column("updatetime", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("results_identity", "results", ["project", "taskid", "position"], unique=True)
    op.create_index("results_order", "results", ["project", "id"])
    op.create_table(
        "result_counts",
        sa.Column("project", sa.String(64), primary_key=True),
        sa.Column("results", sa.BigInteger, nullable=False),
        sa.Column("floor", sa.BigInteger, nullable=False),
    )
