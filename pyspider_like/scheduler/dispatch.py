"""Choosing the tasks that go out next, and leasing them."""

import math
import random
from dataclasses import dataclass, field

from msgspec import msgpack, structs

from pyspider_like.model.cookies import Jar
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Hop, Kind, Task, Validators
from pyspider_like.model.urls import WEB_SCHEMES
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.clearance import CLEAR, Clearance, clear
from pyspider_like.scheduler.crawl import Crawl, Flight
from pyspider_like.scheduler.host_policy import Allowance
from pyspider_like.scheduler.lanes import LOCAL
from pyspider_like.scheduler.window import Window
from pyspider_like.storage.frontier import Frontier, Queued, decode_options

MOST_PER_STEP = 1000
# Each lane costs a query and a few pages of the index, so a large step takes several tasks from each.
_LANES_PER_STEP = 128
_PROBE_CHOICE = 64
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
        waiting = [crawl for crawl in books.crawls.values() if crawl.has_queued]
        # Whoever has least out goes first, so projects share both the window and their common hosts.
        # Equals take turns, or one would keep a host that has a single slot to itself.
        waiting.sort(key=lambda crawl: (crawl.fetching, crawl.last_served))
        for crawl in waiting:
            room = min(self.window.processing_room(crawl), MOST_PER_STEP - len(self._leases))
            if room > 0:
                if LOCAL in crawl.lanes.ranks:
                    self._take(crawl, LOCAL, room, math.inf, _NO_HOST)
                self._serve_hosts(crawl, alone=len(waiting) == 1)
        self._write_leases()
        self.wake_at = min(self.wake_at, books.hosts.next_alarm())
        if len(self._leases) >= MOST_PER_STEP:
            self.wake_at = self.now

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
            allowance = hosts.allowance(host, crawl.project.info, self.now)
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
        rows = self.frontier.queued(crawl.name, host, _PROBE_CHOICE if allowance.probing else most + 1)
        if allowance.probing and rows:
            # One that has not failed yet loses nothing. At random, in case some URLs always fail.
            chosen = [random.choice([row for row in rows if not row.failures] or rows[:1])]
            left = [row for row in rows if row is not chosen[0]]
        else:
            chosen = [row for row in rows[:most] if row.rank <= worst_rank]
            left = rows[len(chosen) :]
        for taken, row in enumerate(chosen):
            task = self._task(crawl, row, allowance)
            clearance = self._clear(host, task, allowance)
            if clearance.hold is not None:
                self.books.hosts.park(host, crawl.lanes, clearance.hold)
                return taken
            self._send(crawl, host, row, task, allowance, clearance)
        crawl.lanes.put_back(host, left[0].rank if left else None)
        return len(chosen)

    def _task(self, crawl: Crawl, row: Queued, allowance: Allowance) -> Task:
        validators = msgpack.decode(row.validators, type=Validators) if row.validators else None
        if validators and validators.script_digest != crawl.project.info.digest:
            validators = None
        errand = crawl.errands.get(row.taskid)
        return Task(
            project=crawl.name,
            taskid=row.taskid,
            url=row.url,
            options=crawl.with_defaults(errand.options if errand else decode_options(row.options)),
            lease=self.books.draw_lease(),
            run=row.run,
            revision=self.books.revision,
            failures=row.failures,
            depth=row.depth,
            first_run=row.lease is None,
            lastcrawltime=row.lastcrawltime,
            hop=msgpack.decode(row.hop, type=Hop) if row.hop else None,
            validators=validators,
            spared=allowance.probing and not row.failures,
        )

    def _clear(self, host: str, task: Task, allowance: Allowance) -> Clearance:
        if allowance.reason is Reason.HOST_DOWN:
            return Clearance(refusal=(Reason.HOST_DOWN, f"{host} has been unreachable for too long"))
        if host == LOCAL:
            return CLEAR
        url = (task.hop or task).url
        return clear(self.books, self.frontier.connection, host, url, task.options.fetch, self.now)

    def _send(
        self, crawl: Crawl, host: str, row: Queued, task: Task, allowance: Allowance, clearance: Clearance
    ) -> None:
        fetching = False
        if task.options.kind is not Kind.PAGE:
            self.to_process.append(Page(task, task.url))
        elif clearance.refusal is not None:
            self.to_process.append(failed_page(task, *clearance.refusal))
        else:
            fetching = True
            if host != LOCAL or task.url.startswith(WEB_SCHEMES):
                task = self._equipped(crawl, task, clearance)
            if host != LOCAL:
                crawl.bucket.spend(1)
            (self.to_render if task.needs_browser else self.to_fetch).append(task)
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
                allowance.probing,
                clearance.crawl_delay,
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
            url = (task.hop or task).url
            jar = crawl.sessions.jar_for(self.frontier.connection, fetch.session, url, fetch.renders)
        return structs.replace(
            task, jar=jar, asks_robots=clearance.asks_robots, redirects_return=redirects_return
        )

    def _write_leases(self) -> None:
        self.frontier.lease(self._leases[self._written :])
        self._written = len(self._leases)
