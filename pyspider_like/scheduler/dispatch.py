"""Choosing the tasks that go out next, and leasing them."""

import math
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from msgspec import structs

from pyspider_like.model.credentials import OwnSites
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import RunCheck
from pyspider_like.model.task import ARCHIVE_QUEUE, Kind, Task, TaskState
from pyspider_like.model.urls import WEB_SCHEMES
from pyspider_like.scheduler import landings
from pyspider_like.scheduler.hosts.health_checks import choose_probe, health_checks, probes_with_health_check
from pyspider_like.scheduler.hosts.policy import Allowance
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.leases import Lease
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.requests import task_from_row, with_site_state
from pyspider_like.scheduler.robots.decision import ALLOWED, RobotsDecision, decide
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.scheduler.window import Window
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.reprocessing import last_attempts

MOST_PER_STEP = 1000
# Each host queue costs a query and a few pages of the index, so a large step takes several tasks from each.
_HOST_QUEUES_PER_STEP = 128
_PROBE_CHOICE = 32
_EVIDENCE_SECONDS = 2.0  # how long a failure waits for the crawl's own next request to its host
_NO_HOST = Allowance(MOST_PER_STEP)


@dataclass(slots=True)
class Dispatcher:
    """Leases one step's tasks, within each project's rate, each host's limits and the workers' room."""

    state: SchedulerState
    frontier: Frontier
    window: Window
    now: float
    to_fetch: list[Task] = field(default_factory=list)
    to_render: list[Task] = field(default_factory=list)
    to_process: list[Page] = field(default_factory=list)
    to_judge: list[RunCheck] = field(default_factory=list)
    wake_at: float = math.inf  # when more could go, if no report comes first
    _leased_rows: list[tuple[int, int]] = field(default_factory=list)
    _written: int = 0

    def dispatch_on_demand(self) -> None:
        """A bridge's tasks need no room in the window: they have their own queues, and it limits their number."""
        for runtime in self.state.runtimes.values():
            may_go = runtime.on_demand and runtime.has_queued and runtime.name not in self.window.held
            if may_go and LOCAL in runtime.host_queues.ranks:
                rows = self.frontier.queued(runtime.name, LOCAL, min(len(runtime.on_demand), MOST_PER_STEP))
                if most := len(list(takewhile(runtime.on_demand.__contains__, (row.taskid for row in rows)))):
                    self._take(runtime, LOCAL, most, math.inf, _NO_HOST)
        self._write_leases()

    def dispatch(self) -> None:
        state = self.state
        self.dispatch_on_demand()
        state.hosts.wake(self.now)
        for lease, failed in state.failures.oldest():
            self._check_host(lease, failed)
        waiting = [runtime for runtime in state.runtimes.values() if runtime.has_queued]
        # The project with the fewest fetches goes first, so projects share both the window and their common hosts.
        # Equals take turns, or one would keep a host that has a single slot to itself.
        waiting.sort(key=lambda runtime: (runtime.fetching, runtime.last_served))
        for runtime in waiting:
            room = min(self.window.processing_room(runtime), MOST_PER_STEP - len(self._leased_rows))
            if room > 0:
                if LOCAL in runtime.host_queues.ranks:
                    self._take(runtime, LOCAL, room, math.inf, _NO_HOST)
                # Half a window at a time, or the batches would shrink, and each costs two commits.
                if ARCHIVE_QUEUE in runtime.host_queues.ranks and room >= min(
                    runtime.processing, MOST_PER_STEP // 2
                ):
                    self._take_archived(runtime, room)
                if not self._awaits_start_urls(runtime):
                    self._serve_hosts(runtime, alone=len(waiting) == 1)
        self._write_leases()
        self.wake_at = min(self.wake_at, state.hosts.next_wakeup())
        if len(self._leased_rows) >= MOST_PER_STEP:
            self.wake_at = self.now

    def _awaits_start_urls(self, runtime: ProjectRuntime) -> bool:
        """Imported tasks would go out without their credentials, before `on_start` has named the project's sites."""
        return (
            runtime.defaults.has_credentials
            and runtime.tally.pending_calls > 0
            and not self._own_sites(runtime)
        )

    def _own_sites(self, runtime: ProjectRuntime) -> OwnSites:
        return runtime.start_sites.own(self.frontier.connection)

    def _check_host(self, lease: Lease, failed: float) -> None:
        """Send a health check for an undecided failure, unless the crawl's own next request will decide it soon."""
        state, runtime, host = self.state, lease.runtime, self.state.hosts.get(lease.host)
        if host.fetching:
            return
        if not (lease.is_current and runtime.project.state.crawls and runtime.project.rate):
            state.failures.postpone(lease)
            self.wake_at = self.now
            return
        has_traffic = lease.host in runtime.host_queues.ranks and not host.is_backed_off
        ready_at = max(host.rested_at, failed + _EVIDENCE_SECONDS if has_traffic else 0)
        if runtime.bucket.available(self.now) < 1:
            ready_at = max(ready_at, runtime.bucket.ready_at())
        if ready_at > self.now:
            self.wake_at = min(self.wake_at, ready_at)
        elif not self._send_health_check(lease):
            state.failures.host_is_down(lease.host, self.now)

    def _serve_hosts(self, runtime: ProjectRuntime, alone: bool) -> None:
        host_queues, hosts = runtime.host_queues, self.state.hosts
        room = self.window.fetching_room(runtime, self.state.leases.fetching, alone)
        room = min(room, MOST_PER_STEP - len(self._leased_rows))
        served: set[str] = set()
        least_share = max(int(min(room, runtime.bucket.available(self.now))) // _HOST_QUEUES_PER_STEP, 1)
        while host_queues.ready and room > 0:
            tokens = runtime.bucket.available(self.now)
            if tokens < (1 if served else runtime.bucket.batch_size):
                self.wake_at = min(self.wake_at, runtime.bucket.ready_at())
                return
            most = int(min(room, tokens))
            share = min(max(most // host_queues.ready, least_share), most)
            host = host_queues.pop()
            allowance = hosts.get(host).allowance(runtime.project.info, self.now)
            blocking = runtime.blocks.hosts.get(host)
            if blocking and allowance.slots and allowance.reason is not Reason.HOST_DOWN:
                allowance = blocking.limit(allowance, self.now)
            if not allowance.slots:
                hosts.park(host, host_queues, allowance)
                continue
            if host in served:
                self._write_leases()
                served.clear()
            served.add(host)
            taken = self._take(runtime, host, min(share, allowance.slots), host_queues.best_rank(), allowance)
            room -= taken
            if taken:
                runtime.last_served = self.state.last_lease

    def _take(
        self, runtime: ProjectRuntime, host: str, most: int, worst_rank: float, allowance: Allowance
    ) -> int:
        """Lease up to `most` of one host's tasks, but none whose rank is worse than another host's best."""
        state = self.state
        probes = allowance.probe or allowance.reason is Reason.HOST_BLOCKING
        rows = self.frontier.queued(runtime.name, host, _PROBE_CHOICE if probes else most + 1)
        if probes and rows:
            ends = rows + self.frontier.last(runtime.name, host, TaskState.QUEUED, _PROBE_CHOICE)
            chosen = [choose_probe(ends, allowance.probe, runtime.outages_begun)]
            chosen = rows[:1] if runtime.logins.is_under_way else chosen  # any other might have to wait
            left = [row for row in rows if row.id != chosen[0].id]
        else:
            chosen = [row for row in rows[:most] if row.rank <= worst_rank]
            left = rows[len(chosen) :]
        contested = landings.contested(self.frontier, runtime, chosen)
        own_sites, is_probe = partial(self._own_sites, runtime), allowance.probe > 0
        keeps_retries = is_probe and not state.hosts.get(host).is_given_up
        is_plain = not runtime.tally.logins and allowance.reason is not Reason.BLOCKED
        decide_on = self._decide if is_plain else partial(self._decide_for, runtime)
        for taken, row in enumerate(chosen):
            task = task_from_row(runtime, row, state.draw_lease(), state.revision, keeps_retries)
            task = runtime.defaults.apply(task, own_sites)
            decision = decide_on(host, task, allowance)
            if decision.hold is not None:
                state.hosts.park(host, runtime.host_queues, decision.hold)
                return taken
            lease = Lease(
                runtime, task, row.id, host, row.rank, self.now, is_probe, decision.crawl_delay, row.landing
            )
            state.leases.add(lease)
            self._leased_rows.append((row.id, task.lease))
            if task.options.followed and (
                row.taskid in contested or (row.taskid, task.options.callback) in runtime.claims
            ):
                landings.claim(self.frontier, lease)
            self._send(lease, allowance, decision)
        runtime.host_queues.put_back(host, left[0].rank if left else None)
        return len(chosen)

    def _take_archived(self, runtime: ProjectRuntime, most: int) -> None:
        """No rate or host limit holds a task that is reprocessed. Nor is it retried, since its page is the same."""
        state, rows = self.state, self.frontier.queued(runtime.name, ARCHIVE_QUEUE, most + 1)
        chosen, own_sites = rows[:most], partial(self._own_sites, runtime)
        for row, before in zip(chosen, last_attempts(self.frontier.connection, chosen), strict=True):
            task = structs.replace(
                task_from_row(runtime, row, state.draw_lease(), state.revision, keeps_retries=False),
                failures=0,
                validators=None,
                is_first_attempt=False,
                is_last_attempt=True,
                is_reprocessed=True,
            )
            task = runtime.defaults.apply(task, own_sites)
            lease = Lease(runtime, task, row.id, ARCHIVE_QUEUE, row.rank, self.now, False, 0, row.landing)
            lease.before = before
            state.leases.add(lease)
            self._leased_rows.append((row.id, task.lease))
            self.to_process.append(Page(task, task.url))
        runtime.host_queues.put_back(ARCHIVE_QUEUE, rows[most].rank if rows[most:] else None)

    def _decide_for(
        self, runtime: ProjectRuntime, host: str, task: Task, allowance: Allowance
    ) -> RobotsDecision:
        if allowance.reason is Reason.BLOCKED:
            error = f"{host} has been blocking for longer than --host-patience"
            return RobotsDecision(refusal=(Reason.BLOCKED, f"{error}: {runtime.blocks.hosts[host].error}"))
        if runtime.tally.logins and host != LOCAL and runtime.logins.holds(task):
            self.wake_at = self.now if runtime.logins.wanted else self.wake_at
            return RobotsDecision(hold=Allowance(0, Reason.LOGGING_IN))
        return self._decide(host, task, allowance)

    def _decide(self, host: str, task: Task, allowance: Allowance) -> RobotsDecision:
        if allowance.reason is Reason.HOST_DOWN:
            error = f"{host} has been failing for longer than --host-patience"
            cause = self.state.hosts.get(host).error
            return RobotsDecision(refusal=(Reason.HOST_DOWN, f"{error}: {cause}" if cause else error))
        if host == LOCAL:
            return ALLOWED
        return decide(self.state, self.frontier.connection, host, task.next_url, task.options.fetch, self.now)

    def _send(self, lease: Lease, allowance: Allowance, decision: RobotsDecision) -> None:
        runtime, task = lease.runtime, lease.task
        if task.options.kind is not Kind.PAGE:
            self.to_process.append(Page(task, task.url))
        elif decision.refusal is not None:
            if allowance.reason is Reason.BLOCKED:
                lease.task = task = structs.replace(task, is_last_attempt=True)
            self.to_process.append(failed_page(task, *decision.refusal))
        elif allowance.reason is Reason.HOST_BLOCKING and self._probe_blocking(lease):
            pass
        elif not (
            task.keeps_retries
            and probes_with_health_check(allowance.probe, runtime.outages_begun[task.taskid])
            and self._send_health_check(lease)
        ):
            if lease.host != LOCAL or task.url.startswith(WEB_SCHEMES):
                lease.task = self._completed(lease, lease.task, decision)
            self._fetch(lease, lease.task)

    def _completed(self, lease: Lease, task: Task, decision: RobotsDecision) -> Task:
        runtime = lease.runtime
        task = with_site_state(self.frontier.connection, runtime, task, decision)
        if runtime.blocks.has_hints:
            task = runtime.blocks.with_hints(task, lease.host, self.now)
        if runtime.tally.logins and not (task.asks_robots or task.is_health_check):
            task = runtime.logins.with_context(task, self.now)
        return task

    def _probe_blocking(self, lease: Lease) -> bool:
        """True if a health check has gone out in the task's place."""
        blocking = lease.runtime.blocks.hosts[lease.host]
        is_checked = blocking.checks_next and self._send_health_check(lease, checks_block=True)
        blocking.probe(lease.task.lease, self.now)
        lease.task = structs.replace(lease.task, waits_out_block=blocking.is_confirmed)
        return is_checked

    def _send_health_check(self, lease: Lease, checks_block: bool = False) -> bool:
        """False if there is none that robots.txt allows."""
        runtime = lease.runtime
        for check in health_checks(self.frontier, runtime, lease.host, lease.task, checks_block):
            check = runtime.defaults.apply(check, partial(self._own_sites, runtime))
            decision = self._decide(lease.host, check, _NO_HOST)
            if not (decision.hold or decision.refusal or decision.asks_robots):
                lease.sent, lease.checks_health = self.now, True
                check = self._completed(lease, check, decision)
                lease.block_check = check if checks_block else None
                self._fetch(lease, check)
                return True
        return False

    def _fetch(self, lease: Lease, request: Task) -> None:
        self.state.leases.start_fetch(lease)
        if lease.host != LOCAL:
            lease.runtime.spend_token()
        (self.to_render if request.needs_browser else self.to_fetch).append(request)

    def _write_leases(self) -> None:
        self.frontier.lease(self._leased_rows[self._written :])
        self._written = len(self._leased_rows)
