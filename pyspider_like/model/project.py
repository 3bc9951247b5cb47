"""A project: a script, its settings, and its counts."""

import math
import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import PurePath

from msgspec import Struct, field

from pyspider_like.model.errors import ProjectError
from pyspider_like.model.logins import Login
from pyspider_like.model.proxies import ProxyHealth
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import (
    BrokenRun,
    Coverage,
    OpenRun,
    Run,
    RunCheck,
    RunConfig,
    Start,
    Trigger,
    Verdict,
)
from pyspider_like.model.task import Fetch, Kind, Options, TaskState

DEFAULT_RATE = 10.0
DEFAULT_BURST = 10.0
ON_START = "on_start"
ON_FINISHED = "on_finished"
NEVER_FETCHED = (Reason.ROBOTS_TXT, Reason.PRIVATE_ADDRESS)
_NAME = re.compile(r"\w[\w.-]{0,63}")


class ProjectState(StrEnum):
    TODO = "TODO"
    STOP = "STOP"
    CHECKING = "CHECKING"
    DEBUG = "DEBUG"
    RUNNING = "RUNNING"

    @property
    def crawls(self) -> bool:
        return self in (ProjectState.DEBUG, ProjectState.RUNNING)


class Timer(Struct, frozen=True, omit_defaults=True):
    callback: str
    seconds: float = 0
    cron: str | None = None


class ScriptInfo(Struct, frozen=True, omit_defaults=True):
    """What the scheduler needs of a script, read when it is saved: the scheduler runs no user code."""

    digest: str = ""
    fetch: Fetch = Fetch()
    host_concurrency: int = 8
    host_delay: tuple[float, float] = (0, 0)
    max_pages: int | None = None
    timers: tuple[Timer, ...] = ()
    has_on_start: bool = False
    has_on_finished: bool = False
    search_fields: tuple[str, ...] = ()
    # The public methods that take a page, each with the options that a link to it gets. The first is the one
    # that start pages go to.
    callbacks: dict[str, Options] = {}
    catching: tuple[str, ...] = ()  # the callbacks with `@catch_status_code_error`
    login_callbacks: tuple[str, ...] = ()  # those with `@logs_in`
    credentials_for: tuple[str, ...] = ()  # hosts and domains, after a scheme if one was given
    named_origins: tuple[str, ...] = ()  # those that its source or its arguments spell out, without ports
    runs: RunConfig = RunConfig()
    # Tells the marks that stand for its secrets from a page's imitations. It never changes.
    secret_tag: str = ""
    # Why its callbacks must share one instance of the handler. Empty if they need not.
    shared_state: str = "it was saved by an earlier version"
    # Set only in a scheduler's memory. Each replayed answer is final, so nothing is retried.
    is_replayed: bool = False


class Script(Struct, frozen=True, omit_defaults=True):
    """A project's source code."""

    source: str
    path: str | None = None  # the file that it was read from
    # Both are keyed by the path from the script's folder, which starts with `../` for what lies above it.
    modules: dict[str, str] = {}  # sources of the user's modules that it imports
    files: dict[str, bytes] = {}  # what it reads through `__file__` or as a package's resource
    uses_local_files: bool = False  # it also writes files, or reads some that are not stored


class Project(Struct, frozen=True):
    name: str
    script: Script
    info: ScriptInfo = ScriptInfo()
    state: ProjectState = ProjectState.TODO
    rate: float = DEFAULT_RATE
    burst: float = DEFAULT_BURST
    args: dict[str, str] = {}
    group: str | None = None
    comments: str | None = None
    updatetime: float = 0
    burst_chosen: bool = False  # or else the burst follows the rate


class Tally(Struct, omit_defaults=True):
    """A project's counts, committed with the changes that they count."""

    pending: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    pending_calls: int = 0  # tasks that fetch nothing; the four counts above are of pages
    retries: int = 0
    failures: dict[Reason, int] = field(default_factory=dict)
    drops: dict[Reason, int] = field(default_factory=dict)
    start_failed: bool = False
    owes_on_finished: bool = False
    has_landings: bool = False  # some task has been redirected, so followed links must be checked against it
    timers: dict[str, float] = field(default_factory=dict)  # when each last fired
    bucket: tuple[float, float, float] | None = None  # the token bucket: tokens, time and rate
    capped: int = 0  # links that `max_pages` holds back, which count as no pages
    starts: list[Start] = field(default_factory=list)
    run: OpenRun | None = None
    check: RunCheck | None = None  # sent to the result worker, and not yet answered
    last_run: Run | None = None
    coverage: Coverage | None = None  # the open run's
    last_coverage: Coverage | None = None
    failed_outside_runs: int = 0  # since the last one began
    broken: BrokenRun | None = None
    alarmed: float | None = None  # when a run was last reported broken or stalled, until one is good
    leads_to: dict[str, set[str]] = field(default_factory=dict)  # the callbacks that each has ever asked for
    logins: dict[str, Login] = field(default_factory=dict)  # by session
    proxies: dict[str, ProxyHealth] = field(default_factory=dict)  # by name
    session_proxies: dict[str, str] = field(default_factory=dict)  # by host and session; the latest only
    is_being_reset: bool = False  # some of its rows are left, though none is counted

    @property
    def is_busy(self) -> bool:
        return bool(self.unfinished or self.run or self.starts)

    @property
    def is_reprocessing(self) -> bool:
        is_open = self.run is not None and self.run.trigger is Trigger.REPROCESS
        return is_open or bool(self.starts and self.starts[0].trigger is Trigger.REPROCESS)

    @property
    def judged_coverage(self) -> Coverage | None:
        is_idle = (
            self.run and self.coverage and not (self.run.pages or self.pending or self.coverage.succeeded)
        )
        return (self.last_coverage or self.coverage) if is_idle else self.coverage

    def open_run(self) -> Run | None:
        """The run that is under way, with the counts that the scheduler has of it."""
        if (run := self.run) is None:
            return None
        drops = {why: count - run.drops_before.get(why, 0) for why, count in self.drops.items()}
        return Run(
            self.last_run.run + 1 if self.last_run else 1,
            run.trigger,
            run.started,
            None,
            Verdict.RUNNING,
            "",
            run.pages,
            run.pages - run.succeeded,
            retries=self.retries - run.retries_before,
            failures=dict(run.failures),
            drops={why: count for why, count in drops.items() if count},
        )

    def still_broken(self, timers: Sequence[Timer]) -> str:
        """Why an earlier run is broken, if the open one cannot show that to be mended."""
        run, broken = self.run, self.broken
        if run is None or broken is None or run.trigger in (Trigger.RERUN, Trigger.REPAIR, Trigger.REPROCESS):
            return ""
        can_recur = broken.callback in (ON_START, *(timer.callback for timer in timers))
        return broken.why if can_recur and broken.callback not in run.callbacks else ""

    def ask_to_start(self, start: Start) -> None:
        if start not in self.starts:
            self.starts.append(start)

    @property
    def unfinished(self) -> int:
        return self.pending + self.pending_calls

    def count(self, kind: int, state: TaskState, reason: Reason | None, change: int) -> None:
        """Add `change` tasks in this state, or take them out."""
        if state.is_pending:
            if kind == Kind.PAGE:
                self.pending += change
            else:
                self.pending_calls += change
            return
        if state is TaskState.FAILED and reason is not None:
            self.failures[reason] = self.failures.get(reason, 0) + change
            if not self.failures[reason]:
                del self.failures[reason]
        if kind != Kind.PAGE:
            return
        if state is TaskState.SUCCEEDED:
            self.succeeded += change
        elif state is TaskState.FAILED:
            self.failed += change
        elif state is TaskState.CAPPED:
            self.capped += change
        else:
            self.cancelled += change

    def drop(self, reason: Reason, links: int) -> None:
        if links:
            self.drops[reason] = self.drops.get(reason, 0) + links

    @property
    def pages(self) -> int:
        return self.pending + self.succeeded + self.failed + self.cancelled

    @property
    def pages_fetched(self) -> int:
        """What counts against `max_pages`: the pages that have been asked of their site, or will be."""
        refused = sum(self.failures.get(reason, 0) for reason in NEVER_FETCHED)
        return self.pages - self.cancelled - refused


class Activity(Struct, frozen=True, omit_defaults=True):
    """Why a project is waiting, and its speed, as the scheduler last stored them."""

    reason: Reason = Reason.FETCHING
    host: str | None = None
    until: float | None = None
    speed: float = 0  # pages a second
    trouble: str | None = None  # in a component's own words
    is_throttled: bool = False  # the host has asked for its back-off
    is_recovering: bool = False  # the host works again, and is regaining its slots


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ProjectError(
            f"{name!r} cannot name a project. Use up to 64 letters, digits, '_', '-' and '.' (give it with --name)."
        )
    return name


def name_for(script: PurePath) -> str:
    """A project's name, from its file's."""
    return re.sub(r"[^\w.-]+", "_", script.stem).lstrip(".-")[:64] or "script"


def parse_rate(text: str) -> float:
    """A rate or a burst, as typed."""
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not rate >= 0:
        raise ValueError(f"{text!r} is not a number of pages: give 0 or more, or inf for no limit")
    return rate
