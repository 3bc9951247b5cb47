"""What a scheduler knows while it holds the lock. All of it can be rebuilt from the databases."""

import math

from pyspider_like.model.history import EVENTS, PENDING
from pyspider_like.model.project import Project, ProjectState, Script, Tally
from pyspider_like.scheduler.crawl import Crawl
from pyspider_like.scheduler.flights import Flights
from pyspider_like.scheduler.hosts import Hosts
from pyspider_like.scheduler.lanes import Lanes
from pyspider_like.scheduler.robots import Robots
from pyspider_like.scheduler.seen import Seen
from pyspider_like.scheduler.triage import Triage
from pyspider_like.storage import progress
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.progress import Progress


class Books:
    def __init__(self, host_patience: float) -> None:
        self.crawls: dict[str, Crawl] = {}
        self.projects: dict[str, Project] = {}
        self.hosts = Hosts(host_patience)
        self.flights = Flights(self.hosts)
        self.seen = Seen()
        self.robots = Robots(host_patience)
        self.triage = Triage(self.hosts)
        self.next_due = math.inf
        self.revision = 0
        self.lease = 0

    def draw_lease(self) -> int:
        self.lease += 1
        return self.lease

    def expect(self, due: float | None) -> None:
        if due is not None and due < self.next_due:
            self.next_due = due

    def load(self, frontier: Frontier, now: float) -> None:
        """Catch up with the projects, and with the commands that have rewritten their tasks."""
        stored = progress.read(frontier.connection)
        for name in sorted(self.projects.keys() | stored.keys()):
            # Tasks can outlive their project's row, if projectdb is replaced. They wait for its return.
            project = self.projects.get(name) or Project(name, Script(""), state=ProjectState.STOP)
            latest = stored.get(name) or Progress(0, Tally())
            crawl = self.crawls.get(name)
            if crawl is not None and crawl.edition == latest.edition:
                crawl.update(project, now)
                continue
            if crawl is not None:
                crawl.flights.clear()
                self.robots = Robots(self.hosts.patience)  # the command has deleted the stored ones
                self.hosts.renew_patience(now)
            self.seen.forget(name)
            crawl = self.crawls[name] = Crawl(project, latest, Lanes(frontier.lanes(name)), now)
            for host, rank in frontier.revoke_leases(name):
                crawl.lanes.offer(host, rank)
                crawl.changed = True
        self.expect(frontier.next_due())

    def save(self, frontier: Frontier, with_history: bool, now: float) -> None:
        """A history costs more to write, so it waits to be asked for, or for its crawl to end."""
        for crawl in self.crawls.values():
            if changes := crawl.lanes.take_changes():
                frontier.save_lanes(crawl.name, changes)
            ended = crawl.changed and not crawl.tally.unfinished
            if crawl.changed:
                crawl.changed = False
                progress.write(
                    frontier.connection, crawl.name, Progress(crawl.edition, crawl.tally, crawl.activity)
                )
            if (with_history or ended) and (crawl.attempted or crawl.events[PENDING]):
                progress.record(frontier.connection, crawl.name, crawl.events, crawl.attempted, now)
                crawl.events = dict.fromkeys(EVENTS, 0)
                crawl.attempted.clear()
