"""What a scheduler knows while it holds the lock. All of it can be rebuilt from the databases."""

import math

from pyspider_like.model.history import EVENTS, PENDING
from pyspider_like.model.project import Project, ProjectState, Script, Tally
from pyspider_like.scheduler.hosts.failures import FailureClassifier
from pyspider_like.scheduler.hosts.queues import HostQueues
from pyspider_like.scheduler.hosts.registry import Hosts
from pyspider_like.scheduler.leases import Leases
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.robots.cache import Robots
from pyspider_like.scheduler.seen import Seen
from pyspider_like.storage import pauses, progress
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.pauses import PauseKey, StoredPause
from pyspider_like.storage.progress import Progress


class SchedulerState:
    """Shared by the steps' parts: the projects, the hosts, the leases and the caches."""

    def __init__(self, host_patience: float) -> None:
        self.runtimes: dict[str, ProjectRuntime] = {}
        self.projects: dict[str, Project] = {}
        self.hosts = Hosts(host_patience)
        self.leases = Leases(self.hosts)
        self.seen = Seen()
        self.robots = Robots(host_patience)
        self.failures = FailureClassifier(self.hosts, self.leases)
        self.next_due = math.inf  # of the delayed tasks
        self.revision = 0  # grows whenever a project is saved
        self.last_lease = 0
        self.has_new_notifications = True  # the last scheduler may have left some
        self.has_new_deliveries = False

    def draw_lease(self) -> int:
        self.last_lease += 1
        return self.last_lease

    def note_due(self, due: float | None) -> None:
        if due is not None and due < self.next_due:
            self.next_due = due

    def shift(self, seconds: float) -> None:
        """The clock has been set forward by that much, or back. Every time in memory moves with it."""
        for each in (self.hosts, self.leases, self.robots, self.failures):
            each.shift(seconds)
        for runtime in self.runtimes.values():
            runtime.shift(seconds)

    def load(self, frontier: Frontier, now: float) -> None:
        """Catch up with the projects, and with the commands that have rewritten their tasks."""
        stored = progress.read(frontier.connection)
        for name in sorted(self.projects.keys() | stored.keys()):
            # Tasks can outlive their project's row, if projectdb is replaced. They wait for its return.
            project = self.projects.get(name) or Project(name, Script(""), state=ProjectState.STOP)
            latest = stored.get(name) or Progress(0, Tally())
            runtime = self.runtimes.get(name)
            if runtime is not None and runtime.edition == latest.edition:
                runtime.update(project, now)
                continue
            if runtime is not None:
                runtime.leases.clear()
                self.robots = Robots(self.hosts.patience)  # the command has deleted the stored ones
                self.hosts.renew_patience(now)
            self.seen.forget(name)
            runtime = self.runtimes[name] = ProjectRuntime(
                project, latest, HostQueues(frontier.host_queues(name)), now
            )
            for host, rank in frontier.revoke_leases(name):
                runtime.host_queues.offer(host, rank)
                runtime.changed = True
        self.note_due(frontier.next_due())

    def restore_pauses(self, stored: dict[PauseKey, StoredPause], now: float) -> None:
        """`--host-patience` begins anew for each, since no request was made while no scheduler ran."""
        for key, pause in stored.items():
            if key.is_origin:
                self.robots.restore(key.host, pause, now)
            elif not key.project:
                self.hosts.restore(key.host, pause, now)
            elif runtime := self.runtimes.get(key.project):
                runtime.blocks.restore(key, pause, now)

    def save(self, frontier: Frontier, with_history: bool, now: float) -> None:
        """Store what has changed. A history costs more, so it is stored only `with_history` or when its crawl ends."""
        if changed := self.hosts.take_changes(now):
            pauses.write(frontier.connection, changed)
        for unsaved in (self.robots.unsaved, *[each.blocks.unsaved for each in self.runtimes.values()]):
            if unsaved:
                pauses.write(frontier.connection, unsaved)
                unsaved.clear()
        for runtime in self.runtimes.values():
            if changes := runtime.host_queues.take_changes():
                frontier.save_host_queues(runtime.name, changes)
            ended = runtime.changed and not runtime.tally.unfinished
            if runtime.changed:
                runtime.changed = False
                latest = Progress(runtime.edition, runtime.tally, runtime.activity)
                progress.write(frontier.connection, runtime.name, latest)
            if (with_history or ended) and (runtime.attempted or runtime.events[PENDING]):
                progress.record(frontier.connection, runtime.name, runtime.events, runtime.attempted, now)
                runtime.events = dict.fromkeys(EVENTS, 0)
                runtime.attempted.clear()
