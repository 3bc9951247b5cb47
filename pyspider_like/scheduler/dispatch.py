"""Choosing the tasks that go out next, and leasing them."""

import math
from dataclasses import dataclass, field
from functools import partial

from msgspec import msgpack, structs

from pyspider_like.model.cookies import Jar
from pyspider_like.model.credentials import OwnSites
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Hop, Kind, Task, TaskState, Validators
from pyspider_like.model.urls import WEB_SCHEMES
from pyspider_like.scheduler import landings
from pyspider_like.scheduler.hosts.health_checks import choose_probe, health_checks, probes_with_health_check
from pyspider_like.scheduler.hosts.policy import Allowance
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.project import Lease, ProjectRuntime
from pyspider_like.scheduler.robots.decision import ALLOWED, RobotsDecision, decide
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.scheduler.window import Window
from pyspider_like.storage.frontier import Frontier, Queued, decode_options

MOST_PER_STEP = 1000
# Each host queue costs a query and a few pages of the index, so a large step takes several tasks from each.
_HOST_QUEUES_PER_STEP = 128
_PROBE_CHOICE = 32
_TRIAGE_SECONDS = 2.0
_NO_HOST = Allowance(MOST_PER_STEP)


@dataclass(slots=True)
class Dispatcher:
    """One step's dispatch."""

    state: SchedulerState
    frontier: Frontier
    window: Window
    now: float
    to_fetch: list[Task] = field(default_factory=list)
    to_render: list[Task] = field(default_factory=list)
    to_process: list[Page] = field(default_factory=list)
    wake_at: float = math.inf  # when more could go, if no news comes first
    _leased_rows: list[tuple[int, int]] = field(default_factory=list)
    _written: int = 0

    def run(self) -> None:
        state = self.state
        state.hosts.wake(self.now)
        for lease, failed in state.failures.oldest():
            self._check_host(lease, failed)
        waiting = [runtime for runtime in state.runtimes.values() if runtime.has_queued]
        # Whoever has least out goes first, so projects share both the window and their common hosts.
        # Equals take turns, or one would keep a host that has a single slot to itself.
        waiting.sort(key=lambda runtime: (runtime.fetching, runtime.last_served))
        for runtime in waiting:
            room = min(self.window.processing_room(runtime), MOST_PER_STEP - len(self._leased_rows))
            if room > 0:
                if LOCAL in runtime.host_queues.ranks:
                    self._take(runtime, LOCAL, room, math.inf, _NO_HOST)
                if not self._awaits_start_urls(runtime):
                    self._serve_hosts(runtime, alone=len(waiting) == 1)
        self._write_leases()
        self.wake_at = min(self.wake_at, state.hosts.next_alarm())
        if len(self._leased_rows) >= MOST_PER_STEP:
            self.wake_at = self.now

    def _awaits_start_urls(self, runtime: ProjectRuntime) -> bool:
        """Imported tasks would go out without their credentials, before `on_start` has said whose those are."""
        return (
            runtime.defaults.has_credentials
            and runtime.tally.pending_calls > 0
            and not self._own_sites(runtime)
        )

    def _own_sites(self, runtime: ProjectRuntime) -> OwnSites:
        return runtime.start_sites.own(self.frontier.connection)

    def _check_host(self, lease: Lease, failed: float) -> None:
        """Make a request to decide an undecided failure, unless the crawl's own will soon."""
        state, runtime, host = self.state, lease.runtime, self.state.hosts.get(lease.host)
        if host.fetching:
            return
        if not (lease.is_current and runtime.project.state.crawls and runtime.project.rate):
            state.failures.postpone(lease)
            self.wake_at = self.now
            return
        has_traffic = lease.host in runtime.host_queues.ranks and not host.is_backed_off
        ready_at = max(host.rested_at, failed + _TRIAGE_SECONDS if has_traffic else 0)
        if runtime.bucket.available(self.now) < 1:
            ready_at = max(ready_at, runtime.bucket.ready_at())
        if ready_at > self.now:
            self.wake_at = min(self.wake_at, ready_at)
        elif check := self._health_check(runtime, lease.host, lease.task):
            lease.sent, lease.checks_health = self.now, True
            state.leases.start_fetch(lease)
            runtime.spend_token()
            self.to_fetch.append(check)
        else:
            state.failures.host_is_down(lease.host, self.now)

    def _health_check(self, runtime: ProjectRuntime, host: str, failed: Task) -> Task | None:
        for check in health_checks(self.frontier, runtime, host, failed):
            check = runtime.defaults.apply(check, lambda: self._own_sites(runtime))
            decision = self._robots_decision(host, check, _NO_HOST)
            if not (decision.hold or decision.refusal or decision.asks_robots):
                return self._with_site_state(runtime, check, decision)
        return None

    def _serve_hosts(self, runtime: ProjectRuntime, alone: bool) -> None:
        host_queues, hosts = runtime.host_queues, self.state.hosts
        room = self.window.fetching_room(runtime, self.state.leases.fetching, alone)
        room = min(room, MOST_PER_STEP - len(self._leased_rows))
        served: set[str] = set()
        least_share = max(int(min(room, runtime.bucket.available(self.now))) // _HOST_QUEUES_PER_STEP, 1)
        while host_queues.ready and room > 0:
            tokens = runtime.bucket.available(self.now)
            if tokens < (1 if served else runtime.bucket.handful):
                self.wake_at = min(self.wake_at, runtime.bucket.ready_at())
                return
            most = int(min(room, tokens))
            share = min(max(most // host_queues.ready, least_share), most)
            host = host_queues.pop()
            allowance = hosts.get(host).allowance(runtime.project.info, self.now)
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
        """Lease up to `most` of a host queue's tasks, but none that another host queue's best outranks."""
        rows = self.frontier.queued(runtime.name, host, _PROBE_CHOICE if allowance.probe else most + 1)
        if allowance.probe and rows:
            ends = rows + self.frontier.last(runtime.name, host, TaskState.QUEUED, _PROBE_CHOICE)
            chosen = [choose_probe(ends, allowance.probe, runtime.outages_begun)]
            left = [row for row in rows if row.id != chosen[0].id]
        else:
            chosen = [row for row in rows[:most] if row.rank <= worst_rank]
            left = rows[len(chosen) :]
        contested = landings.contested(self.frontier, runtime, chosen)
        own_sites = partial(self._own_sites, runtime)
        for taken, row in enumerate(chosen):
            task = runtime.defaults.apply(self._task(runtime, host, row, allowance), own_sites)
            decision = self._robots_decision(host, task, allowance)
            if decision.hold is not None:
                self.state.hosts.park(host, runtime.host_queues, decision.hold)
                return taken
            if row.taskid in contested and task.options.followed:
                task, landing = landings.claim(self.frontier, runtime, row, task)
                row = row._replace(landing=landing)
            self._send(runtime, host, row, task, allowance, decision)
        runtime.host_queues.put_back(host, left[0].rank if left else None)
        return len(chosen)

    def _task(self, runtime: ProjectRuntime, host: str, row: Queued, allowance: Allowance) -> Task:
        validators = msgpack.decode(row.validators, type=Validators) if row.validators else None
        if validators and validators.script_digest != runtime.project.info.digest:
            validators = None
        request = runtime.on_demand.get(row.taskid)
        options = request.options if request else decode_options(row.options)
        return Task(
            project=runtime.name,
            taskid=row.taskid,
            url=row.url,
            options=options,
            lease=self.state.draw_lease(),
            enqueued=row.enqueued,
            revision=self.state.revision,
            failures=row.failures,
            depth=row.depth,
            is_first_attempt=row.lease is None,
            lastcrawltime=row.lastcrawltime,
            hop=msgpack.decode(row.hop, type=Hop) if row.hop else None,
            validators=validators,
            keeps_retries=allowance.probe > 0 and not self.state.hosts.get(host).is_given_up,
            redirects_return=options.followed,
        )

    def _robots_decision(self, host: str, task: Task, allowance: Allowance) -> RobotsDecision:
        if allowance.reason is Reason.HOST_DOWN:
            error = f"{host} has been failing for longer than --host-patience"
            cause = self.state.hosts.get(host).error
            return RobotsDecision(refusal=(Reason.HOST_DOWN, f"{error}: {cause}" if cause else error))
        if host == LOCAL:
            return ALLOWED
        return decide(self.state, self.frontier.connection, host, task.next_url, task.options.fetch, self.now)

    def _send(
        self,
        runtime: ProjectRuntime,
        host: str,
        row: Queued,
        task: Task,
        allowance: Allowance,
        decision: RobotsDecision,
    ) -> None:
        fetching, check = False, None
        if task.options.kind is not Kind.PAGE:
            self.to_process.append(Page(task, task.url))
        elif decision.refusal is not None:
            self.to_process.append(failed_page(task, *decision.refusal))
        else:
            fetching = True
            if task.keeps_retries and probes_with_health_check(
                allowance.probe, runtime.outages_begun[task.taskid]
            ):
                check = self._health_check(runtime, host, task)
            if not check and (host != LOCAL or task.url.startswith(WEB_SCHEMES)):
                task = self._with_site_state(runtime, task, decision)
            if host != LOCAL:
                runtime.spend_token()
            (self.to_render if (check or task).needs_browser else self.to_fetch).append(check or task)
        self._leased_rows.append((row.id, task.lease))
        self.state.leases.add(
            Lease(
                runtime,
                task,
                row.id,
                host,
                row.rank,
                self.now,
                fetching,
                allowance.probe > 0,
                decision.crawl_delay,
                row.landing,
                check is not None,
            )
        )

    def _with_site_state(self, runtime: ProjectRuntime, task: Task, decision: RobotsDecision) -> Task:
        """The task with what its fetcher needs to know of the site."""
        fetch = task.options.fetch
        redirects_return = decision.has_rules or runtime.project.info.host_delay[1] > 0
        if not (fetch.session or redirects_return or decision.asks_robots):
            return task
        jar: Jar = ()
        if fetch.session and not decision.asks_robots:
            jar = runtime.sessions.jar_for(
                self.frontier.connection, fetch.session, task.next_url, fetch.renders
            )
        return structs.replace(
            task,
            jar=jar,
            asks_robots=decision.asks_robots,
            redirects_return=redirects_return or task.redirects_return,
        )

    def _write_leases(self) -> None:
        self.frontier.lease(self._leased_rows[self._written :])
        self._written = len(self._leased_rows)
