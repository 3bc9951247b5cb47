"""The leases that are out."""

import math

from pyspider_like.model.outcome import FetchReport
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.hosts.registry import Hosts
from pyspider_like.scheduler.project import Lease

_OVERTAKEN_SECONDS = 600.0


class Leases:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.by_id: dict[int, Lease] = {}
        self.fetching = 0
        self.asking_robots: set[str] = set()  # by host
        self._newest_returned = -math.inf

    def add(self, lease: Lease) -> None:
        self.by_id[lease.task.lease] = lease.runtime.leases[lease.task.taskid] = lease
        lease.runtime.processing += 1
        if lease.fetching:
            self.start_fetch(lease)

    def start_fetch(self, lease: Lease) -> None:
        lease.fetching = True
        self.fetching += 1
        lease.runtime.fetching += 1
        lease.runtime.processing -= 1
        if lease.host != LOCAL:
            self._hosts.occupy(lease.host, 1)
        if lease.task.asks_robots:
            self.asking_robots.add(lease.host)

    def fetched(self, lease: Lease, report: FetchReport | None, now: float) -> None:
        if lease.fetching:
            lease.fetching = False
            lease.was_answered = report is not None and not (report.health or lease.checks_health)
            self.fetching -= 1
            lease.runtime.fetching -= 1
            lease.runtime.processing += 1
            if lease.host != LOCAL:
                info = lease.runtime.project.info
                self._hosts.release(lease.host, report, lease.probing, info, lease.crawl_delay, now)
            if lease.task.asks_robots:
                self.asking_robots.discard(lease.host)

    def release(self, lease: Lease, now: float) -> bool:
        """End a lease. False if it had been revoked, and what it brings must be ignored."""
        self.fetched(lease, None, now)
        lease.failure = None
        lease.runtime.processing -= 1
        del self.by_id[lease.task.lease]
        self._newest_returned = max(self._newest_returned, lease.sent)
        if not lease.is_current:
            return False
        del lease.runtime.leases[lease.task.taskid]
        return True

    def lost(self, queues_are_empty: bool) -> list[Lease]:
        """The backstop behind the queues' own redelivery.

        A task in flight is always in some queue, so if they are all empty it is lost. Otherwise age
        alone proves nothing, since the workers may be slow or away: a lease expires when tasks sent
        long after it have come back.
        """
        return [
            lease
            for lease in self.by_id.values()
            if (lease.fetching or lease.failure is None)  # or it waits here, and in no queue
            and (queues_are_empty or self._newest_returned - lease.sent > _longest_attempt(lease))
        ]


def _longest_attempt(lease: Lease) -> float:
    options = lease.task.options
    if options.file:  # it may take any time
        return math.inf
    return _OVERTAKEN_SECONDS + (options.fetch.timeout or 0) + (options.process_time_limit or 0)
