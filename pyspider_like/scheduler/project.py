"""One project, as the scheduler holds it in memory."""

from __future__ import annotations

import math
from collections import Counter, deque
from typing import TYPE_CHECKING

from pyspider_like.model.credentials import RequestDefaults
from pyspider_like.model.history import EVENTS
from pyspider_like.model.project import NEVER_FETCHED, Activity, Project
from pyspider_like.model.runs import Stage
from pyspider_like.scheduler.blocks import Blocks
from pyspider_like.scheduler.bucket import TokenBucket
from pyspider_like.scheduler.hosts.queues import HostQueues
from pyspider_like.scheduler.logins import Logins
from pyspider_like.scheduler.on_demand import OnDemandRequest
from pyspider_like.scheduler.sessions import Sessions
from pyspider_like.scheduler.start_sites import StartSites
from pyspider_like.storage.progress import LATEST_KEPT, Progress

if TYPE_CHECKING:
    from pyspider_like.scheduler.leases import Lease

_SPEED_TICKS = 6


class ProjectRuntime:
    """A project's queues, rate, leases and counts. It is built anew whenever a command rewrites its tasks."""

    def __init__(self, project: Project, progress: Progress, host_queues: HostQueues, now: float) -> None:
        self.name = project.name
        self.project = project
        self.edition = progress.edition
        self.tally = progress.tally
        self.activity: Activity | None = None
        self.host_queues = host_queues
        self.bucket = TokenBucket(project.rate, project.burst, now)
        if self.tally.bucket or self.tally.pending:
            self.bucket.resume(self.tally.bucket, now)
        self.outages_begun: Counter[str] = Counter()  # by task id: how often its host went down on it
        self.failed_alone: set[str] = set()  # the ids of the tasks that have failed while their host worked
        self.leases: dict[str, Lease] = {}  # by task id: each task's current lease
        self.claims: dict[tuple[str, str], Lease] = {}  # by page id and callback: who is fetching that page
        self.on_demand: dict[str, OnDemandRequest] = {}  # by task id
        self.sessions = Sessions(project.name)
        self.logins = Logins(self)
        self.blocks = Blocks(project.name, self.tally, host_queues)
        self.fetching = 0  # leases whose fetch has not ended
        self.processing = 0  # leases that are fetched, and await their outcome
        self.last_served = 0  # the lease of its latest fetch
        self.callback_seconds: float | None = None  # a moving average
        self.attempts = 0
        self.path_clashes = 0
        self.progressed = self.checked = now  # when a task of its run last ended, and when the run was judged
        self.check_sent: float | None = None  # when `tally.check` went out
        self.changed = False  # its counts or its activity, since they were stored
        # Not yet in its stored history.
        self.events = dict.fromkeys(EVENTS, 0)
        self.attempted: deque[int] = deque(maxlen=LATEST_KEPT)
        self._samples = deque([(now, 0)], maxlen=_SPEED_TICKS)
        self._read_config(project)

    @property
    def has_queued(self) -> bool:
        """Whether it has tasks that may go out when there is room."""
        may_crawl = self.project.state.crawls and self.project.rate > 0 and not self.awaits_verdict
        return bool(self.host_queues.ranks) and may_crawl

    @property
    def awaits_verdict(self) -> bool:
        return self.tally.check is not None and self.tally.check.stage is not Stage.PROGRESS

    @property
    def snapshot_since(self) -> int:
        """Tasks that were asked for before this lease are read afresh. 0 unless a snapshot is being taken."""
        coverage = self.tally.coverage
        return coverage.since if self.project.info.runs.snapshot and coverage and coverage.is_snapshot else 0

    @property
    def room_for_pages(self) -> float:
        most = self.project.info.max_pages
        if most is None:
            return math.inf
        run, coverage = self.tally.run, self.tally.coverage
        if self.snapshot_since and run and coverage:
            return most - coverage.pages + sum(run.failures.get(reason, 0) for reason in NEVER_FETCHED)
        return most - self.tally.pages_fetched

    def update(self, project: Project, now: float) -> None:
        if (project.rate, project.burst) != (self.project.rate, self.project.burst):
            self.bucket.available(now)
            level, self.bucket = self.bucket.level, TokenBucket(project.rate, project.burst, now)
            if self.tally.pages:
                self.bucket.resume(level, now)
        if project.info != self.project.info:
            self._read_config(project)
            for host in list(self.host_queues.parked):
                self.host_queues.unpark(host)
        self.project = project

    def _read_config(self, project: Project) -> None:
        if not project.info.login_callbacks:
            self.tally.logins = {name: each for name, each in self.tally.logins.items() if not each.first}
        self.start_sites = StartSites(project.name, project.info.credentials_for)
        self.defaults = RequestDefaults(project.info, self.start_sites.tell_withheld)

    def spend_token(self, tokens: int = 1) -> None:
        self.bucket.spend(tokens)
        if (level := self.bucket.level) != self.tally.bucket:
            self.tally.bucket, self.changed = level, True

    def time_callback(self, seconds: float) -> None:
        mean = self.callback_seconds
        self.callback_seconds = seconds if mean is None else mean + (seconds - mean) / 8

    def shift(self, seconds: float) -> None:
        self.progressed += seconds
        self.checked += seconds
        self.check_sent = self.check_sent and self.check_sent + seconds
        self._samples = deque(((at + seconds, count) for at, count in self._samples), _SPEED_TICKS)
        self.blocks.shift(seconds)

    def measure_speed(self, now: float) -> float:
        self._samples.append((now, self.attempts))
        then, attempts = self._samples[0]
        return round((self.attempts - attempts) / max(now - then, 0.1), 1)
