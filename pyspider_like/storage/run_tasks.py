"""What taskdb says of a run: how its tasks fared."""

import textwrap
from collections import Counter, defaultdict
from typing import Any

from msgspec import structs
from sqlalchemy import Connection, Row, func, select

from pyspider_like.model.causes import cause_of
from pyspider_like.model.outcome import GONE_STATUSES
from pyspider_like.model.project import ON_FINISHED, ON_START, Project, Tally
from pyspider_like.model.reasons import CALLBACK_FAILURES, Reason
from pyspider_like.model.runs import CallbackPages, Coverage, NotDue, RunCheck, Stage, Trigger
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import without_passwords
from pyspider_like.storage.frontier import decode_options, decode_track
from pyspider_like.storage.snapshot_tasks import led_to, missed_callbacks, plan_sweep
from pyspider_like.storage.tables import tasks

_c = tasks.c
_DEAD = frozenset(cause_of(Reason.HTTP_4XX, status, None) for status in GONE_STATUSES)
_UNREACHABLE = frozenset(
    {
        Reason.DNS_ERROR,
        Reason.CONNECT_ERROR,
        Reason.TLS_ERROR,
        Reason.TIMEOUT,
        Reason.HOST_DOWN,
        Reason.ROBOTS_UNAVAILABLE,
    }
)
_BROAD = 3  # a crawl is broad if this many of its hosts work
_LONGEST_ERROR = 200


def run_check(connection: Connection, project: Project, tally: Tally, stage: Stage, number: int) -> RunCheck:
    """The facts of the open run. Its failures are read from the tasks, since a command may have retried them."""
    run, coverage = tally.run, tally.judged_coverage
    assert run is not None and coverage is not None and tally.coverage is not None
    has_failures = coverage.has_failures or tally.coverage.has_failures
    is_reprocess = run.trigger is Trigger.REPROCESS
    failed = _Failures(
        connection, project.name, structs.replace(coverage, has_failures=has_failures), stage, is_reprocess
    )
    shown = tally.open_run()
    assert shown is not None
    if not tally.unfinished:
        failures = failed.since(run.began, run.started)
        shown = structs.replace(
            shown,
            failures=failures,
            failed=sum(failures.values()),
            pages=run.succeeded + sum(failures.values()),
        )
    config = project.info.runs
    is_snapshot = config.snapshot and coverage.is_snapshot and tally.coverage is coverage
    capped = select(func.count()).where(_c.project == project.name, _c.state == TaskState.CAPPED.value)
    if is_snapshot:
        capped = capped.where(_c.enqueued >= coverage.since)
    check = RunCheck(
        project.name,
        number,
        stage,
        run.began,
        coverage.since,
        shown,
        structs.replace(config, notify=()),
        failed.callbacks,
        failed.errors,
        coverage.results,
        run.asked_for_nothing,
        run.bad_start_urls,
        failed.dead_start_urls,
        (connection.scalar(capped) or 0) if tally.capped and not is_reprocess else 0,
        tally.unfinished,
        has_lost_links=coverage.has_lost_links,
        unfetched=failed.unfetched,
        script_digest=project.info.digest,
        still_broken=tally.still_broken(project.info.timers),
    )
    if is_snapshot and stage is not Stage.PROGRESS and not (tally.unfinished or check.errors):
        return structs.replace(check, sweep=plan_sweep(connection, check, coverage, tally.leads_to))
    if config.result_key and not config.snapshot and stage is not Stage.PROGRESS:
        retrying = _retrying(connection, project.name) if tally.unfinished else ()
        failing, behind = missed_callbacks(check, coverage, tally.leads_to, retrying)
        not_due = [
            NotDue(callback, oldest, sorted(led_to([callback], tally.leads_to)))
            for callback, oldest in coverage.oldest.items()
        ]
        return structs.replace(check, unread=sorted(failing | behind), not_due=not_due)
    return check


def _retrying(connection: Connection, project: str) -> set[str]:
    """The callbacks with a page that has failed, and waits for its next attempt."""
    waiting = _c.project == project, _c.state == TaskState.DELAYED.value, _c.failures > 0
    return {decode_options(blob).callback for blob in connection.scalars(select(_c.options).where(*waiting))}


class _Failures:
    """The tasks that were attempted or asked for within a coverage, and stand failed."""

    def __init__(
        self, connection: Connection, project: str, coverage: Coverage, stage: Stage, is_reprocess: bool
    ) -> None:
        self.callbacks: dict[str, CallbackPages] = defaultdict(CallbackPages)
        self.errors: dict[str, str] = {}
        self.dead_start_urls = 0
        self.unfetched = 0
        self._is_reprocess = is_reprocess
        # A reprocess leaves the time of the fetch alone, since `age` counts from that.
        self._ended = _c.updatetime if is_reprocess else _c.lastcrawltime
        self._connection = connection
        self._ours = _c.project == project, _c.state == TaskState.FAILED.value
        self._any = coverage.has_failures
        for callback, count in coverage.succeeded.items():
            self.callbacks[callback] = CallbackPages(count, coverage.blank.get(callback, 0))
        for callback, count in coverage.not_due.items():
            self.callbacks[callback].not_due = count
        self._causes: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[str, bytes] = {}
        self._dead_hosts = self._few_dead_hosts(project, coverage) if self._any else set()
        columns = _c["taskid", "kind", "options", "host", "depth", "reason", "cause", "track"]
        query = select(*columns, self._ended.label("ended")).where(*self._ours, _c.lease >= coverage.since)
        for row in connection.execute(query) if self._any else ():
            if row.kind != Kind.CALL or row.taskid not in (ON_START, ON_FINISHED):
                self._add(row, (row.ended or 0) >= coverage.started)
            elif row.taskid == ON_START or stage is Stage.END:
                self.errors[row.taskid] = _error_of(row.track) or row.reason
        for callback, causes in self._causes.items():
            cause = self.callbacks[callback].cause = causes.most_common(1)[0][0]
            self.callbacks[callback].error = _error_of(self._examples[cause]) or cause
        self.callbacks = dict(sorted(self.callbacks.items()))

    def _add(self, row: Row[*tuple[Any, ...]], is_fresh: bool) -> None:
        options = decode_options(row.options)
        if options.from_bridge:  # its caller has been told
            return
        callback = options.callback
        pages = self.callbacks[callback]
        if row.cause in _DEAD or row.reason == Reason.ROBOTS_TXT:
            pages.dead += row.cause in _DEAD
            pages.banned += row.cause not in _DEAD
            self.dead_start_urls += not row.depth
            return
        if self._is_reprocess and not is_fresh and row.reason not in CALLBACK_FAILURES:
            self.unfetched += 1
            return
        self._causes[callback][row.cause] += 1
        self._examples.setdefault(row.cause, row.track)
        if row.host in self._dead_hosts:
            pages.on_dead_hosts += 1
        elif is_fresh:
            pages.failed += 1
        else:
            pages.failed_before += 1

    def _few_dead_hosts(self, project: str, coverage: Coverage) -> set[str]:
        """The hosts that could not be reached at all, if the crawl is broad and more of its hosts have worked."""
        hosts, reasons = select(_c.host).distinct(), [reason.value for reason in _UNREACHABLE]
        recent = _c.lease >= coverage.since
        if not (
            dead := set(self._connection.scalars(hosts.where(*self._ours, recent, _c.reason.in_(reasons))))
        ):
            return dead
        worked = hosts.where(_c.project == project, _c.state == TaskState.SUCCEEDED.value, recent)
        alive = set(self._connection.scalars(worked.where(_c.kind == Kind.PAGE.value)))
        return dead - alive if len(alive) >= max(_BROAD, len(dead - alive)) else set()

    def since(self, lease: int, moment: float) -> dict[Reason, int]:
        """The pages that have failed since then, by reason."""
        recent = _c.kind == Kind.PAGE.value, _c.lease >= lease, self._ended >= moment
        query = select(_c.reason, func.count()).where(*self._ours, *recent).group_by(_c.reason)
        return (
            {Reason(reason): count for reason, count in self._connection.execute(query)} if self._any else {}
        )


def _error_of(track: bytes | None) -> str:
    """Cut between words, since a part of a secret could not be masked any more."""
    error = without_passwords(decode_track(track).error or "")
    return textwrap.shorten(error, _LONGEST_ERROR, placeholder=" …", break_on_hyphens=False).rstrip(".")


def earlier_coverage(connection: Connection, project: str, tally: Tally) -> Coverage:
    """The coverage of the tasks that were imported, or crawled before there were runs."""
    done = _c.project == project, _c.state == TaskState.SUCCEEDED.value, _c.kind == Kind.PAGE.value
    succeeded = Counter(
        decode_options(blob).callback for blob in connection.scalars(select(_c.options).where(*done))
    )
    has_lost_links = Reason.MAX_PAGES in tally.drops and not tally.capped
    return Coverage(0, 0, has_failures=True, has_lost_links=has_lost_links, succeeded=dict(succeeded))


def reprocess_coverage(
    connection: Connection, project: str, tally: Tally, began: int, now: float
) -> Coverage:
    """A reprocess is judged with the tasks that it leaves alone, or it would look good for skipping failures."""
    failed = _c.project == project, _c.state == TaskState.FAILED.value, _c.kind == Kind.PAGE.value
    connection.execute(tasks.update().where(*failed).values(lease=began))
    return Coverage(
        began, now, has_failures=True, not_due=earlier_coverage(connection, project, tally).succeeded
    )
