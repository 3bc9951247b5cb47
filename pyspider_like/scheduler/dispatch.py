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
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.clearance import CLEAR, Clearance, clear
from pyspider_like.scheduler.crawl import Crawl, Flight
from pyspider_like.scheduler.health_checks import choose_probe, health_checks, probes_with_health_check
from pyspider_like.scheduler.host_policy import Allowance
from pyspider_like.scheduler.lanes import LOCAL
from pyspider_like.scheduler.window import Window
from pyspider_like.storage.frontier import Frontier, Queued, decode_options

MOST_PER_STEP = 1000
# Each lane costs a query and a few pages of the index, so a large step takes several tasks from each.
_LANES_PER_STEP = 128
_PROBE_CHOICE = 32
_TRIAGE_SECONDS = 2.0
_NO_HOST = Allowance(MOST_PER_STEP)


@dataclass(slots=True)
class Sortie:
    """One step's dispatch."""

    books: Books
    frontier: Frontier
    window: Window
    now: float
    to_fetch: list[Task] = field(default_factory=list)
    to_render: list[Task] = field(default_factory=list)
    to_process: list[Page] = field(default_factory=list)
    wake_at: float = math.inf  # when more could go, if no news comes first
    _leases: list[tuple[int, int]] = field(default_factory=list)
    _written: int = 0

    def run(self) -> None:
        books = self.books
        books.hosts.wake(self.now)
        for flight, failed in books.triage.oldest():
            self._check_host(flight, failed)
        waiting = [crawl for crawl in books.crawls.values() if crawl.has_queued]
        # Whoever has least out goes first, so projects share both the window and their common hosts.
        # Equals take turns, or one would keep a host that has a single slot to itself.
        waiting.sort(key=lambda crawl: (crawl.fetching, crawl.last_served))
        for crawl in waiting:
            room = min(self.window.processing_room(crawl), MOST_PER_STEP - len(self._leases))
            if room > 0:
                if LOCAL in crawl.lanes.ranks:
                    self._take(crawl, LOCAL, room, math.inf, _NO_HOST)
                if not self._awaits_start_urls(crawl):
                    self._serve_hosts(crawl, alone=len(waiting) == 1)
        self._write_leases()
        self.wake_at = min(self.wake_at, books.hosts.next_alarm())
        if len(self._leases) >= MOST_PER_STEP:
            self.wake_at = self.now

    def _awaits_start_urls(self, crawl: Crawl) -> bool:
        """Imported tasks would go out without their credentials, before `on_start` has said whose those are."""
        return crawl.defaults.has_credentials and crawl.tally.pending_calls > 0 and not self._own_sites(crawl)

    def _own_sites(self, crawl: Crawl) -> OwnSites:
        return crawl.start_sites.own(self.frontier.connection)

    def _check_host(self, flight: Flight, failed: float) -> None:
        """Make a request to decide an undecided failure, unless the crawl's own will soon."""
        books, crawl, host = self.books, flight.crawl, self.books.hosts.get(flight.host)
        if host.fetching:
            return
        if not (flight.is_believed and crawl.project.state.crawls and crawl.project.rate):
            books.triage.postpone(flight)
            self.wake_at = self.now
            return
        has_traffic = flight.host in crawl.lanes.ranks and not host.is_backed_off
        ready_at = max(host.rested_at, failed + _TRIAGE_SECONDS if has_traffic else 0)
        if crawl.bucket.available(self.now) < 1:
            ready_at = max(ready_at, crawl.bucket.ready_at())
        if ready_at > self.now:
            self.wake_at = min(self.wake_at, ready_at)
        elif check := self._health_check(crawl, flight.host, flight.task):
            flight.sent, flight.checks_health = self.now, True
            books.flights.start_fetch(flight)
            crawl.spend_token()
            self.to_fetch.append(check)
        else:
            books.triage.host_is_down(flight.host, self.now)

    def _health_check(self, crawl: Crawl, host: str, failed: Task) -> Task | None:
        for check in health_checks(self.frontier, crawl, host, failed):
            check = crawl.defaults.apply(check, lambda: self._own_sites(crawl))
            clearance = self._clear(host, check, _NO_HOST)
            if not (clearance.hold or clearance.refusal or clearance.asks_robots):
                return self._equipped(crawl, check, clearance)
        return None

    def _serve_hosts(self, crawl: Crawl, alone: bool) -> None:
        lanes, hosts = crawl.lanes, self.books.hosts
        room = self.window.fetching_room(crawl, self.books.flights.fetching, alone)
        room = min(room, MOST_PER_STEP - len(self._leases))
        served: set[str] = set()
        least_share = max(int(min(room, crawl.bucket.available(self.now))) // _LANES_PER_STEP, 1)
        while lanes.ready and room > 0:
            tokens = crawl.bucket.available(self.now)
            if tokens < (1 if served else crawl.bucket.handful):
                self.wake_at = min(self.wake_at, crawl.bucket.ready_at())
                return
            most = int(min(room, tokens))
            share = min(max(most // lanes.ready, least_share), most)
            host = lanes.pop()
            allowance = hosts.get(host).allowance(crawl.project.info, self.now)
            if not allowance.slots:
                hosts.park(host, lanes, allowance)
                continue
            if host in served:
                self._write_leases()
                served.clear()
            served.add(host)
            taken = self._take(crawl, host, min(share, allowance.slots), lanes.best_rank(), allowance)
            room -= taken
            if taken:
                crawl.last_served = self.books.lease

    def _take(self, crawl: Crawl, host: str, most: int, worst_rank: float, allowance: Allowance) -> int:
        """Lease up to `most` of a lane's tasks, but none that another lane's best outranks."""
        rows = self.frontier.queued(crawl.name, host, _PROBE_CHOICE if allowance.probe else most + 1)
        if allowance.probe and rows:
            ends = rows + self.frontier.last(crawl.name, host, TaskState.QUEUED, _PROBE_CHOICE)
            chosen = [choose_probe(ends, allowance.probe, crawl.outages_begun)]
            left = [row for row in rows if row.id != chosen[0].id]
        else:
            chosen = [row for row in rows[:most] if row.rank <= worst_rank]
            left = rows[len(chosen) :]
        contested = landings.contested(self.frontier, crawl, chosen)
        own_sites = partial(self._own_sites, crawl)
        for taken, row in enumerate(chosen):
            task = crawl.defaults.apply(self._task(crawl, host, row, allowance), own_sites)
            clearance = self._clear(host, task, allowance)
            if clearance.hold is not None:
                self.books.hosts.park(host, crawl.lanes, clearance.hold)
                return taken
            if row.taskid in contested and task.options.followed:
                task, landing = landings.claim(self.frontier, crawl, row, task)
                row = row._replace(landing=landing)
            self._send(crawl, host, row, task, allowance, clearance)
        crawl.lanes.put_back(host, left[0].rank if left else None)
        return len(chosen)

    def _task(self, crawl: Crawl, host: str, row: Queued, allowance: Allowance) -> Task:
        validators = msgpack.decode(row.validators, type=Validators) if row.validators else None
        if validators and validators.script_digest != crawl.project.info.digest:
            validators = None
        errand = crawl.errands.get(row.taskid)
        options = errand.options if errand else decode_options(row.options)
        return Task(
            project=crawl.name,
            taskid=row.taskid,
            url=row.url,
            options=options,
            lease=self.books.draw_lease(),
            run=row.run,
            revision=self.books.revision,
            failures=row.failures,
            depth=row.depth,
            first_run=row.lease is None,
            lastcrawltime=row.lastcrawltime,
            hop=msgpack.decode(row.hop, type=Hop) if row.hop else None,
            validators=validators,
            spared=allowance.probe > 0 and not self.books.hosts.get(host).is_given_up,
            redirects_return=options.followed,
        )

    def _clear(self, host: str, task: Task, allowance: Allowance) -> Clearance:
        if allowance.reason is Reason.HOST_DOWN:
            error = f"{host} has been failing for longer than --host-patience"
            cause = self.books.hosts.get(host).error
            return Clearance(refusal=(Reason.HOST_DOWN, f"{error}: {cause}" if cause else error))
        if host == LOCAL:
            return CLEAR
        return clear(self.books, self.frontier.connection, host, task.next_url, task.options.fetch, self.now)

    def _send(
        self, crawl: Crawl, host: str, row: Queued, task: Task, allowance: Allowance, clearance: Clearance
    ) -> None:
        fetching, check = False, None
        if task.options.kind is not Kind.PAGE:
            self.to_process.append(Page(task, task.url))
        elif clearance.refusal is not None:
            self.to_process.append(failed_page(task, *clearance.refusal))
        else:
            fetching = True
            if task.spared and probes_with_health_check(allowance.probe, crawl.outages_begun[task.taskid]):
                check = self._health_check(crawl, host, task)
            if not check and (host != LOCAL or task.url.startswith(WEB_SCHEMES)):
                task = self._equipped(crawl, task, clearance)
            if host != LOCAL:
                crawl.spend_token()
            (self.to_render if (check or task).needs_browser else self.to_fetch).append(check or task)
        self._leases.append((row.id, task.lease))
        self.books.flights.launch(
            Flight(
                crawl,
                task,
                row.id,
                host,
                row.rank,
                self.now,
                fetching,
                allowance.probe > 0,
                clearance.crawl_delay,
                row.landing,
                check is not None,
            )
        )

    def _equipped(self, crawl: Crawl, task: Task, clearance: Clearance) -> Task:
        """The task with what its fetcher needs to know of the site."""
        fetch = task.options.fetch
        redirects_return = clearance.has_rules or crawl.project.info.host_delay[1] > 0
        if not (fetch.session or redirects_return or clearance.asks_robots):
            return task
        jar: Jar = ()
        if fetch.session and not clearance.asks_robots:
            jar = crawl.sessions.jar_for(
                self.frontier.connection, fetch.session, task.next_url, fetch.renders
            )
        return structs.replace(
            task,
            jar=jar,
            asks_robots=clearance.asks_robots,
            redirects_return=redirects_return or task.redirects_return,
        )

    def _write_leases(self) -> None:
        self.frontier.lease(self._leases[self._written :])
        self._written = len(self._leases)
