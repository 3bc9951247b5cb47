"""The tasks in flight."""

import math
from dataclasses import dataclass

from pyspider_like.model.outcome import FetchReport
from pyspider_like.model.page import Page
from pyspider_like.model.task import Kind, Task
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.hosts.registry import Hosts
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.storage.reprocessing import LastAttempt

_OVERTAKEN_SECONDS = 600.0


@dataclass(slots=True)
class Lease:
    """One attempt at a task, from dispatch until its outcome arrives. Its number is `task.lease`."""

    runtime: ProjectRuntime
    task: Task
    row_id: int
    host: str
    rank: float
    sent: float
    is_probe: bool  # of a host that is backed off
    crawl_delay: float
    landing: str | None  # as stored
    fetching: bool = False
    claim: tuple[str, str] | None = None  # its key in `runtime.claims`
    checks_health: bool = False  # its latest request was a health check, and not the task's own
    block_check: Task | None = None  # that health check, if it is to show whether the host blocks
    was_answered: bool = False  # its own request got a healthy response
    failure: Page | None = None  # kept while it is unknown whether the page or its host is to blame
    before: LastAttempt | None = None  # if it is being reprocessed

    @property
    def is_of_reprocess(self) -> bool:
        """Whether this attempt belongs to a reprocess, whose links are not to be fetched."""
        return (
            self.task.is_reprocessed
            if self.task.options.kind is Kind.PAGE
            else self.runtime.tally.is_reprocessing
        )

    @property
    def is_current(self) -> bool:
        """False once a command or a link has started the task over, after which its outcome is ignored."""
        return self.runtime.leases.get(self.task.taskid) is self


class Leases:
    """Every lease, by number. It keeps the counts of fetches, and takes and frees the hosts' slots."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.by_id: dict[int, Lease] = {}
        self.fetching = 0
        self.asking_robots: set[str] = set()  # by host
        self._newest_returned = -math.inf

    def add(self, lease: Lease) -> None:
        self.by_id[lease.task.lease] = lease.runtime.leases[lease.task.taskid] = lease
        lease.runtime.processing += 1

    def start_fetch(self, lease: Lease) -> None:
        lease.fetching = True
        self.fetching += 1
        lease.runtime.fetching += 1
        lease.runtime.processing -= 1
        if lease.host != LOCAL:
            self._hosts.occupy(lease.host)
        if lease.task.asks_robots:
            self.asking_robots.add(lease.host)

    def end_fetch(self, lease: Lease, report: FetchReport | None, now: float) -> None:
        """Without a report, nothing is learned of the host's health."""
        if lease.fetching:
            lease.fetching = False
            lease.was_answered = report is not None and not (report.health or lease.checks_health)
            self.fetching -= 1
            lease.runtime.fetching -= 1
            lease.runtime.processing += 1
            if lease.host != LOCAL:
                info = lease.runtime.project.info
                self._hosts.release(
                    lease.host, report, lease.task.taskid, lease.is_probe, info, lease.crawl_delay, now
                )
            if lease.task.asks_robots:
                self.asking_robots.discard(lease.host)

    def release(self, lease: Lease, now: float) -> bool:
        """End a lease. Returns whether it was still current."""
        self.end_fetch(lease, None, now)
        lease.failure = None
        if lease.claim and lease.runtime.claims.get(lease.claim) is lease:
            del lease.runtime.claims[lease.claim]
        lease.runtime.processing -= 1
        del self.by_id[lease.task.lease]
        self._newest_returned = max(self._newest_returned, lease.sent)
        if not lease.is_current:
            return False
        del lease.runtime.leases[lease.task.taskid]
        return True

    def shift(self, seconds: float) -> None:
        self._newest_returned += seconds
        for lease in self.by_id.values():
            lease.sent += seconds

    def lost(self, queues_are_empty: bool) -> list[Lease]:
        """The backstop behind the queues' own redelivery.

        A task in flight is always in some queue, so if they are all empty it is lost. Otherwise age
        alone proves nothing, since the workers may be slow or away: a lease expires when tasks sent
        long after it have come back.
        """
        return [
            lease
            for lease in self.by_id.values()
            if (lease.fetching or lease.failure is None)  # an undecided failure waits in the scheduler
            and (queues_are_empty or self._newest_returned - lease.sent > _longest_attempt(lease))
        ]


def _longest_attempt(lease: Lease) -> float:
    options = lease.task.options
    if options.file:  # it may take any time
        return math.inf
    return _OVERTAKEN_SECONDS + (options.fetch.timeout or 0) + (options.process_time_limit or 0)
