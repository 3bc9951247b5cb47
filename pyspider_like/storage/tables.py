"""The tables as they are today. A test holds them equal to what the migrations build."""

from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    false,
    text,
)

from pyspider_like.model.urls import MAX_HOST_LENGTH
from pyspider_like.storage.column_types import BYTES, ID, TEXT, key

HEAD = "0002"


class Part(StrEnum):
    """One of the three databases. Each has its own URL and version table, so they may share one."""

    TASKDB = "taskdb"
    PROJECTDB = "projectdb"
    RESULTDB = "resultdb"

    @property
    def version_table(self) -> str:
        return f"{self}_version"


METADATA = {part: MetaData() for part in Part}


def _project_key() -> Column[str]:
    return Column("project", key(64), primary_key=True)


projects = Table(
    "projects",
    METADATA[Part.PROJECTDB],
    Column("name", key(64), primary_key=True),
    Column("state", key(16), nullable=False),
    Column("script", TEXT, nullable=False),
    Column("info", TEXT, nullable=False),
    Column("args", TEXT, nullable=False),
    Column("rate", Double),  # NULL: no limit
    Column("burst", Double),
    Column("group_name", TEXT),
    Column("comments", TEXT),
    Column("updatetime", Double, nullable=False),
    Column("burst_chosen", Boolean),
)

script_versions = Table(
    "script_versions",
    METADATA[Part.PROJECTDB],
    _project_key(),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("script", TEXT, nullable=False),
    Column("savetime", Double, nullable=False),
)

tasks = Table(
    "tasks",
    METADATA[Part.TASKDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("taskid", key(255), nullable=False),
    Column("url", TEXT, nullable=False),
    Column("host", key(MAX_HOST_LENGTH), nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("state", SmallInteger, nullable=False),
    Column("rank", Double, nullable=False),  # the priority, negated, so that one ascending index serves
    Column("options", BYTES, nullable=False),
    Column("depth", Integer, nullable=False),
    Column("parent", TEXT),
    # When it was asked for, as a lease number. Of equal rank, the lowest goes first.
    Column("enqueued", BigInteger, nullable=False),
    Column("failures", Integer, nullable=False, server_default="0"),
    Column("lease", BigInteger),
    Column("due", Double),
    Column("hop", BYTES),
    Column("validators", BYTES),
    Column("reason", key(32)),
    Column("cause", key(48)),  # groups the failures; set when `reason` is
    Column("track", BYTES),
    Column("lastcrawltime", Double),
    Column("updatetime", Double, nullable=False),
    Column("landing", key(32)),  # the id of the page that it redirects to; empty if another task has its page
    Column("referrer", BYTES),
    Column("parent_id", key(255)),  # empty if it is the md5 of `parent`; NULL if it is not known
    Index("tasks_identity", "taskid", "project", unique=True),
    Index("tasks_frontier", "project", "state", "host", "rank", "enqueued", "id"),
    Index("tasks_due", "due", sqlite_where=text("due IS NOT NULL")),
    Index("tasks_cause", "project", "cause", "id", sqlite_where=text("cause IS NOT NULL")),
    Index("tasks_landing", "landing", "project", sqlite_where=text("landing IS NOT NULL")),
)

samples = Table(
    "samples",
    METADATA[Part.TASKDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("taskid", key(255), nullable=False),
    Column("cause", key(48), nullable=False),
    Column("page", BYTES, nullable=False),
    Index("samples_identity", "project", "taskid", unique=True),
)

# The hosts that have queued tasks, so that a starting scheduler reads no task.
host_queues = Table(
    "lanes",  # its name in format 0001
    METADATA[Part.TASKDB],
    _project_key(),
    Column("host", key(MAX_HOST_LENGTH), primary_key=True),
    Column("rank", Double, nullable=False),  # no queued task of the host ranks lower
)

# The pauses of hosts, robots.txt and proxies, so that a restart does not end them.
host_pauses = Table(
    "host_pauses",
    METADATA[Part.TASKDB],
    Column("project", key(64), primary_key=True),  # empty if it holds for all
    Column("host", key(MAX_HOST_LENGTH + len("https://")), primary_key=True),  # for robots.txt, an origin
    Column("proxy", key(MAX_HOST_LENGTH), primary_key=True),  # empty unless only that one rests
    Column("resumes_at", Double, nullable=False),
    Column("details", BYTES, nullable=False),
)

robots = Table(
    "robots",
    METADATA[Part.TASKDB],
    Column("origin", key(MAX_HOST_LENGTH + len("https://")), primary_key=True),
    Column("body", BYTES, nullable=False),
    Column("default_agent", TEXT, nullable=False),
    Column("fetchtime", Double, nullable=False),
)

cookies = Table(
    "cookies",
    METADATA[Part.TASKDB],
    Column("project", key(64), primary_key=True),
    Column("session", key(128), primary_key=True),
    Column("domain", key(MAX_HOST_LENGTH), primary_key=True),
    Column("jar", BYTES, nullable=False),
)

local_storage = Table(
    "local_storage",
    METADATA[Part.TASKDB],
    _project_key(),
    Column("session", key(128), primary_key=True),
    Column("origin", key(MAX_HOST_LENGTH + len("https://")), primary_key=True),
    Column("entries", BYTES, nullable=False),
    Column("updatetime", Double, nullable=False),
    Index("local_storage_latest", "project", "session", "updatetime"),
)

# Where a project's start URLs are, which decides who gets its credentials.
start_origins = Table(
    "start_origins",
    METADATA[Part.TASKDB],
    _project_key(),
    Column("origin", key(MAX_HOST_LENGTH + len("https://")), primary_key=True),
)

# Tasks from outside, committed before their caller is answered.
inbox = Table(
    "inbox",
    METADATA[Part.TASKDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("links", BYTES, nullable=False),
)

progress = Table(
    "progress",
    METADATA[Part.TASKDB],
    _project_key(),
    Column("edition", BigInteger, nullable=False),  # changes when a command rewrites the project's tasks
    Column("tally", TEXT, nullable=False),
    Column("activity", TEXT),
    Column("history", BYTES),
    Column("latest", BYTES),  # the ids of the tasks that were attempted last
)

# Messages about runs, committed with what they tell of, and deleted once they are delivered.
notifications = Table(
    "notifications",
    METADATA[Part.TASKDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("url", TEXT, nullable=False),
    Column("payload", TEXT, nullable=False),
    Column("created", Double, nullable=False),
)

# The exports that `deliver` asks for, committed with the end of their run.
deliveries = Table(
    "deliveries",
    METADATA[Part.TASKDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("run", Integer, nullable=False),
    Column("target", key(32), nullable=False),  # the digest of its entry in `deliver`
    Column("destination", key(32), nullable=False),  # a digest, with {date} and {run} filled in
    Column("shown", TEXT, nullable=False),
    Column("record", TEXT, nullable=False),  # its run
    Column("date", key(10), nullable=False),
    Column("created", Double, nullable=False),
    Column("state", key(16), nullable=False),
    Column("is_current", Boolean, nullable=False),  # the project's status shows it
    Column("failures", Integer, nullable=False),
    Column("error", TEXT, nullable=False),
    Column("due", Double, nullable=False),
    Column("reported", Double),  # when its target was last notified as failing
    Index("deliveries_target", "project", "target", "state", "run"),
    Index("deliveries_current", "is_current"),
)

# One row. Every writer to taskdb updates it first, so they take turns.
scheduler_lock = Table(
    "scheduler_lock",
    METADATA[Part.TASKDB],
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("installation", key(32), nullable=False),
    Column("holder", key(255)),
    Column("expires", Double, nullable=False),
    Column("lease", BigInteger, nullable=False),  # no lease so far is higher
    Column("commands", BigInteger, nullable=False),
)

results = Table(
    "results",
    METADATA[Part.RESULTDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("taskid", key(255), nullable=False),
    Column("position", Integer, nullable=False),
    Column("url", TEXT, nullable=False),
    Column("result", TEXT),  # JSON. NULL records an attempt with no results, which an older one must not undo
    Column("lease", BigInteger, nullable=False),
    Column("succeeded", Boolean, nullable=False),
    Column("updatetime", Double, nullable=False),
    Column("callback", TEXT),
    Column("result_key", key(32)),  # a digest
    Column("step", Integer, nullable=False, server_default="0"),  # when its task first gave this value
    Column("gone", Boolean, nullable=False, server_default=false()),  # its page answers 404 or 410
    Column("dropped", Boolean, nullable=False, server_default=false()),  # off its page, but it may have moved
    Column("hidden", Boolean, nullable=False, server_default=false()),  # another row stands for its key
    Index("results_key", "result_key", "project", "hidden", sqlite_where=text("result_key IS NOT NULL")),
    Index("results_identity", "project", "taskid", "position", unique=True),
    Index("results_order", "project", "id"),
    sqlite_autoincrement=True,  # ids are never used twice, so a reader can follow them
)

result_counts = Table(
    "result_counts",
    METADATA[Part.RESULTDB],
    _project_key(),
    Column("results", BigInteger, nullable=False),
    Column("floor", BigInteger, nullable=False),  # leases up to this are from before a reset
    Column("fields", BYTES),
    Column("search_fields", TEXT),
    Column("search_edition", key(16)),
    Column("tracking", BYTES),
)

# Each result that differs before and after a step. A step is a run, or a change of `result_key`.
result_changes = Table(
    "result_changes",
    METADATA[Part.RESULTDB],
    _project_key(),
    Column("subject", key(255), primary_key=True),  # the digest of its key, or else its task's id
    Column("position", Integer, primary_key=True, autoincrement=False),  # -1 with a key
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("url", TEXT),
    Column("result", TEXT),  # NULL if it has been removed or is gone
    Column("old_taskid", key(255)),
    Column("old_url", TEXT),
    Column("old_result", TEXT),  # NULL if there was none
    Column("old_updatetime", Double),
    Column("old_gone", Boolean),
    Index("result_changes_step", "project", "step"),
)

runs = Table(
    "runs",
    METADATA[Part.RESULTDB],
    _project_key(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("record", TEXT, nullable=False),
)

# Which results each ended run has changed, in parts of equal length, so that any page of them is found at once.
change_lists = Table(
    "change_lists",
    METADATA[Part.RESULTDB],
    _project_key(),
    Column("run", Integer, primary_key=True, autoincrement=False),
    Column("kind", key(8), primary_key=True),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("identities", BYTES, nullable=False),
)

# The records that each task's latest attempt had set aside.
rejected = Table(
    "rejected",
    METADATA[Part.RESULTDB],
    _project_key(),
    Column("taskid", key(255), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("url", TEXT, nullable=False),
    Column("record", TEXT, nullable=False),
    Column("why", TEXT, nullable=False),
    Column("lease", BigInteger, nullable=False),
    Column("updatetime", Double, nullable=False),
)

# A task's response, for each step in which it was fetched.
archived_pages = Table(
    "archived_pages",
    METADATA[Part.RESULTDB],
    Column("id", ID, primary_key=True),
    Column("project", key(64), nullable=False),
    Column("taskid", key(255), nullable=False),
    Column("step", Integer, nullable=False),
    Column("replaced", Integer),  # the step in which it ceased to be its task's latest
    Column("lease", BigInteger, nullable=False),  # of its task's last attempt
    Column("url", TEXT, nullable=False),  # its task's
    Column("callback", TEXT, nullable=False),
    Column("fetched", Double, nullable=False),
    Column("response", BYTES, nullable=False),  # the final URL, the status and the head
    Column("digest", key(64), nullable=False),
    Index("archived_pages_identity", "project", "taskid", "step", unique=True),
    Index("archived_pages_digest", "digest", "project"),
)

archived_bodies = Table(
    "archived_bodies",
    METADATA[Part.RESULTDB],
    Column("id", ID, primary_key=True),  # so that new rows go at the end, wherever their digests sort
    Column("project", key(64), nullable=False),
    Column("digest", key(64), nullable=False),
    Column("body", BYTES, nullable=False),
    Column("rendering", BYTES),
    Index("archived_bodies_identity", "project", "digest", unique=True),
)


def fit_to_postgresql() -> None:
    """Give PostgreSQL the partial indexes too. In the definitions above, that would load its dialect at each start."""
    for index in (*tasks.indexes, *results.indexes):
        index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
