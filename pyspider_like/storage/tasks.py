"""taskdb as operators see it: counts, records, and commands that hold while nothing runs."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec import Struct, msgpack, structs
from sqlalchemy import Column, Connection, Row, func, or_, select

from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.deliveries import DeliveryRecord
from pyspider_like.model.errors import ProjectError
from pyspider_like.model.history import History
from pyspider_like.model.outcome import Links, Track
from pyspider_like.model.page import Page, unpack_sample
from pyspider_like.model.project import ON_START, Project, Tally
from pyspider_like.model.reasons import Reason
from pyspider_like.model.request_body import method_of, shown_body
from pyspider_like.model.runs import ACCEPTED, Event, Run, RunCheck, Stage, Start, Trigger
from pyspider_like.model.task import Kind, Task, TaskState
from pyspider_like.model.urls import mask_userinfo, without_passwords
from pyspider_like.model.wording import counted
from pyspider_like.storage import (
    deliveries,
    lock,
    notifications,
    pauses,
    progress,
    reprocessing,
    samples,
    sites,
    sqlite_files,
)
from pyspider_like.storage.database import Database
from pyspider_like.storage.frontier import Frontier, KnownRow, decode_options, decode_referrer, decode_track
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.progress import Progress
from pyspider_like.storage.run_tasks import run_check
from pyspider_like.storage.tables import (
    cookies,
    host_queues,
    inbox,
    local_storage,
    robots,
    start_origins,
    tasks,
)
from pyspider_like.storage.tables import deliveries as delivery_rows
from pyspider_like.storage.tables import samples as sample_rows

_c = tasks.c
# A placeholder row, which points to a task that is stored under its older id.
IS_ALIAS = (_c.kind == Kind.CALL.value) & (_c.state == TaskState.CANCELLED.value)
IS_LISTED = ~IS_ALIAS & (_c.state != TaskState.CAPPED.value)
_QUEUED_AFRESH = {
    "state": TaskState.QUEUED.value,
    "failures": 0,
    "due": None,
    "reason": None,
    "cause": None,
    "validators": None,
}


class Overview(NamedTuple):
    """What the projects' statuses are made from."""

    progress: dict[str, Progress]
    inbox: dict[str, int]  # entries that the scheduler has yet to take in, by project
    scheduler_alive: bool
    undelivered: dict[str, int]  # notifications, by project
    deliveries: dict[str, list[DeliveryRecord]]


class TaskRecord(Struct, frozen=True):
    """A task as it is shown, with its URLs' passwords masked."""

    taskid: str
    url: str
    state: str
    callback: str
    parent: str | None  # the page that it was found on
    depth: int
    attempts: int  # since it was last asked for
    reason: Reason | None
    due: float | None
    lastcrawltime: float | None
    updatetime: float
    track: Track | None
    method: str | None = None  # None unless the task has one of its own
    body: str | None = None  # its beginning


class TaskStore:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._database = database

    def overview(self) -> Overview:
        with self._database.transaction() as connection:
            # In this order: work moves from the inbox to the counts, and must not be missed in both.
            waiting = select(inbox.c.project, func.count()).group_by(inbox.c.project)
            entries = dict(connection.execute(waiting).all())
            held, now = lock.read(connection), self._clock()
            is_alive = held is not None and held.is_held(now) and not held.is_far_off(now)
            # Likewise, a project that shows as finished must show what its run owes.
            stored, unsent = progress.read(connection), notifications.waiting(connection)
            return Overview(stored, entries, is_alive, unsent, deliveries.current(connection))

    def deliveries_of(self, project: str) -> list[DeliveryRecord]:
        with self._database.transaction() as connection:
            return deliveries.of_project(connection, project)

    def deliver_now(self, project: Project, run: Run | None) -> None:
        """End the pauses of its failed deliveries, and owe this run to the destinations that lack it."""
        with self._database.transaction() as connection:
            lock.lock_row(connection, commands=1)
            targets, now = project.info.runs.deliver, self._clock()
            deliveries.follow_setting(connection, project.name, targets, now)
            deliveries.retry_now(connection, project.name)
            if run is not None:
                deliveries.add(connection, project.name, targets, run, now)

    def open_run_began(self, project: str) -> int | None:
        with self._database.transaction() as connection:
            run = progress.of_project(connection, project).tally.run
        return run.began if run else None

    def open_run(self, project: Project) -> tuple[RunCheck | None, list[Event]]:
        """The open run's facts so far, and the events that have been reported of it."""
        with self._database.transaction() as connection:
            tally = progress.of_project(connection, project.name).tally
            if tally.run is None:
                return None, []
            return run_check(connection, project, tally, Stage.PROGRESS, 0), tally.run.reported

    def histories(self) -> dict[str, History]:
        with self._database.transaction() as connection:
            return progress.histories(connection)

    def active(self, project: str, most: int) -> list[TaskRecord]:
        """The tasks that are out now, and those that were attempted last. The newest come first."""
        leased = select(tasks).where(_c.project == project, _c.state == TaskState.LEASED.value).limit(most)
        with self._database.transaction() as connection:
            latest = select(tasks).where(_c.id.in_(progress.latest_tasks(connection, project)))
            records = {
                row.id: task_record(row) for row in connection.execute(latest) if row.project == project
            }
            for row in connection.execute(leased):  # a lease is the time at which it was drawn
                records[row.id] = structs.replace(task_record(row), updatetime=row.lease / 1e9)
        return sorted(records.values(), key=lambda record: -record.updatetime)[:most]

    def submit(self, project: str, *groups: Links) -> None:
        self.submit_each([(project, links) for links in groups])

    def submit_each(self, entries: Sequence[tuple[str, Links]]) -> None:
        rows = [{"project": project, "links": msgpack.encode(links)} for project, links in entries]
        with self._database.transaction() as connection:
            if isinstance(driver_connection := connection.connection.driver_connection, sqlite3.Connection):
                sqlite_files.poll_for_write_lock(driver_connection)
            lock.lock_row(connection, commands=1)
            connection.execute(inbox.insert(), rows)

    def announce(self) -> None:
        """Make the scheduler read the projects again before its next step."""
        with self._database.transaction() as connection:
            lock.lock_row(connection, commands=1)

    def next_due(self, project: str) -> float | None:
        query = select(func.min(_c.due)).where(_c.project == project, _c.state == TaskState.DELAYED.value)
        with self._database.transaction() as connection:
            due: float | None = connection.scalar(query)
        return due

    def record(self, project: str, taskid: str) -> TaskRecord | None:
        return self._first(project, _c.taskid, taskid)

    def known(self, project: str, taskids: Sequence[str]) -> dict[str, KnownRow]:
        with self._database.transaction() as connection:
            return Frontier(connection).known(project, taskids)

    def robots(self, origin: str) -> sites.StoredRobots | None:
        with self._database.transaction() as connection:
            return sites.read_robots(connection, origin)

    def start_origins(self, project: str) -> list[str]:
        with self._database.transaction() as connection:
            return sites.read_start_origins(connection, project)

    def replay(self, project: str, taskid: str) -> tuple[Task, Page | None] | None:
        """A stored task as it would go out, and its failed page if that was kept."""
        with self._database.transaction() as connection:
            taskid = unmasked(connection, _c.taskid, project, taskid)
            query = select(tasks).where(_c.project == project, _c.taskid == taskid)
            if (row := connection.execute(query).first()) is None:
                return None
            sample = samples.read(connection, project, taskid) if row.cause else None
        referrer = decode_referrer(row.referrer, row.parent)
        told = referrer.told_to(row.url) if referrer else ""
        task = Task(project, taskid, row.url, decode_options(row.options), depth=row.depth, referrer=told)
        return task, unpack_sample(sample, task) if sample else None

    def record_at(self, project: str, url: str) -> TaskRecord | None:
        """For a masked URL, or a task whose id is not its URL's. This reads the whole project."""
        return self._first(project, _c.url, url)

    def _first(self, project: str, column: Column[str], value: str) -> TaskRecord | None:
        with self._database.transaction() as connection:
            conditions = _c.project == project, column == unmasked(connection, column, project, value)
            row = connection.execute(select(tasks).where(*conditions).limit(1)).first()
        return task_record(row) if row else None

    def records(self, project: str, state: TaskState | None = None) -> Iterator[TaskRecord]:
        query = select(tasks).where(_c.project == project, IS_LISTED)
        if state is not None:
            query = query.where(_c.state == state.value)
        with self._database.streaming(query) as rows:
            yield from map(task_record, rows)

    def rerun(self, project: str, is_snapshot: bool = False, retries: int = 3) -> int:
        """Begin a run that fetches every page again, unconditionally. Cancelled ones, and those set for later, stay.
        A snapshot's pages are queued only when they are found again."""
        set_for_later = (_c.state == TaskState.DELAYED.value) & _c.reason.is_(None)
        left_alone = _c.state.in_((TaskState.CANCELLED.value, TaskState.CAPPED.value)) | set_for_later
        again = tasks.update().where(_c.project == project, _c.kind == Kind.PAGE.value, ~left_alone)
        with self.rewriting(project) as (connection, lease):
            _ask_to_start(connection, project, Start(Trigger.RERUN, ON_START, retries))
            values = {"validators": None} if is_snapshot else {"enqueued": lease, **_QUEUED_AFRESH}
            return connection.execute(again, values).rowcount

    def retry_failed(self, project: str, cause: str | None = None) -> int:
        """Queue the tasks that have failed, and those that are waiting to be retried."""
        # Selected by `reason`, because a failed probe leaves `failures` at 0.
        awaits_retry = (_c.state == TaskState.DELAYED.value) & _c.reason.is_not(None)
        failed = or_(_c.state == TaskState.FAILED.value, awaits_retry)
        if cause is not None:
            failed &= _c.cause == cause
        again = tasks.update().where(_c.project == project, failed)
        with self.rewriting(project) as (connection, _):
            if queued := connection.execute(again, _QUEUED_AFRESH).rowcount:
                _ask_to_start(connection, project, Start(Trigger.REPAIR))
            return queued

    def reprocess(self, project: Project, limits: Reprocessing) -> int:
        """Begin a run that reads pages from the archive, and return how many are queued for it."""
        name = project.name
        with self.rewriting(name) as (connection, lease):
            stored = progress.of_project(connection, name)
            tally = stored.tally
            has_inbox = connection.scalar(select(inbox.c.id).where(inbox.c.project == name).limit(1))
            if (tally.is_busy or has_inbox) and not tally.is_reprocessing:
                left = f", with {counted(tally.pending, 'page')} to go" if tally.pending else ""
                raise ProjectError(
                    f"{name} is in the middle of a crawl{left}. Let that finish, and then reprocess it: "
                    f"`project wait {name}` waits for it, and `one` without --reprocess resumes it."
                )
            if not (queued := reprocessing.queue(connection, project, limits, lease)):
                of_callback = f" for {limits.callback}" if limits.callback else ""
                which = " whose callback has failed" if limits.failed else ""
                raise ProjectError(f"There is nothing to reprocess: {name} has no page{of_callback}{which}.")
            start = Start(Trigger.REPROCESS, None if limits.is_limited else ON_START, retries=0)
            tally.starts = [start, *(each for each in tally.starts if each.trigger is not Trigger.REPROCESS)]
            progress.write(connection, name, stored)
            return queued

    def note_accepted(self, project: str) -> None:
        with self.rewriting(project) as (connection, _):
            stored = progress.of_project(connection, project)
            if run := stored.tally.last_run:
                why = f"{run.why_without_advice} {ACCEPTED}"
                stored.tally.last_run, stored.tally.broken = structs.replace(run, why=why, advice=""), None
                progress.write(connection, project, stored)

    def clear(self, project: str) -> int:
        """Forget a project's tasks. Returns a number that none of their leases exceeds."""
        with self.rewriting(project) as (connection, lease):
            for table in (tasks, inbox, cookies, local_storage, sample_rows, start_origins, delivery_rows):
                connection.execute(table.delete().where(table.c.project == project))
            progress.write(connection, project, Progress(lease, Tally()))
            progress.forget_history(connection, project)
        return lease

    @contextmanager
    def rewriting(self, project: str) -> Iterator[tuple[Connection, int]]:
        """Change a project's tasks directly. The scheduler then reads that project again from the tables."""
        with self._database.transaction() as connection:
            edition = lock.draw_lease(connection, lock.lock_row(connection, commands=1), self._clock())
            yield connection, edition
            connection.execute(robots.delete())  # whoever crawls again may just have mended a robots.txt
            pauses.forget_for(connection, project)
            queued = (_c.project == project, _c.state == TaskState.QUEUED.value)
            heads = (
                select(_c.project, _c.host, func.min(_c.rank)).where(*queued).group_by(_c.project, _c.host)
            )
            connection.execute(host_queues.delete().where(host_queues.c.project == project))
            connection.execute(host_queues.insert().from_select(["project", "host", "rank"], heads))
            progress.write(connection, project, Progress(edition, _recount(connection, project)))


def _ask_to_start(connection: Connection, project: str, start: Start) -> None:
    stored = progress.of_project(connection, project)
    if stored.tally.is_reprocessing:
        raise ProjectError(
            f"{project} is being reprocessed. Let that finish first: `project wait {project}` waits for it, "
            "and `one --reprocess` begins it again."
        )
    stored.tally.ask_to_start(start)
    progress.write(connection, project, stored)


def _recount(connection: Connection, project: str) -> Tally:
    before = progress.of_project(connection, project).tally
    tally = structs.replace(
        before, pending=0, succeeded=0, failed=0, cancelled=0, capped=0, pending_calls=0, failures={}
    )
    groups = (_c.kind, _c.state, _c.reason)
    counts = select(*groups, func.count()).where(_c.project == project).group_by(*groups)
    for kind, state, reason, count in connection.execute(counts):
        tally.count(kind, TaskState(state), reason and Reason(reason), count)
    return tally


def task_record(row: Row[Any]) -> TaskRecord:
    state, options = TaskState(row.state), decode_options(row.options)
    return TaskRecord(
        taskid=mask_userinfo(row.taskid),
        url=mask_userinfo(row.url),
        state=state.name.lower(),
        callback=options.callback,
        parent=row.parent and mask_userinfo(row.parent),
        depth=row.depth,
        attempts=row.failures + (state is TaskState.SUCCEEDED),
        reason=row.reason and Reason(row.reason),
        due=row.due,
        lastcrawltime=row.lastcrawltime,
        updatetime=row.updatetime,
        track=row.track and _shown_track(row.track),
        method=method_of(options.fetch),
        body=shown_body(row.url, options),
    )


def _shown_track(packed: bytes) -> Track:
    track = decode_track(packed)
    if not (track.error or track.log):
        return track
    error, log = (text and without_passwords(text) for text in (track.error, track.log))
    return structs.replace(track, error=error, log=log)
