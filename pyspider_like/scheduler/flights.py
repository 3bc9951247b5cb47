"""The leases that are out."""

import math

from pyspider_like.model.outcome import FetchReport
from pyspider_like.scheduler.crawl import Flight
from pyspider_like.scheduler.hosts import Hosts
from pyspider_like.scheduler.lanes import LOCAL

_OVERTAKEN_SECONDS = 600.0


class Flights:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.by_lease: dict[int, Flight] = {}
        self.fetching = 0
        self.asking_robots: set[str] = set()  # by host
        self._newest_landed = -math.inf

    def launch(self, flight: Flight) -> None:
        self.by_lease[flight.task.lease] = flight.crawl.flights[flight.task.taskid] = flight
        flight.crawl.processing += 1
        if flight.fetching:
            self.start_fetch(flight)

    def start_fetch(self, flight: Flight) -> None:
        flight.fetching = True
        self.fetching += 1
        flight.crawl.fetching += 1
        flight.crawl.processing -= 1
        if flight.host != LOCAL:
            self._hosts.occupy(flight.host, 1)
        if flight.task.asks_robots:
            self.asking_robots.add(flight.host)

    def fetched(self, flight: Flight, report: FetchReport | None, now: float) -> None:
        if flight.fetching:
            flight.fetching = False
            flight.was_answered = report is not None and not (report.health or flight.checks_health)
            self.fetching -= 1
            flight.crawl.fetching -= 1
            flight.crawl.processing += 1
            if flight.host != LOCAL:
                info = flight.crawl.project.info
                self._hosts.release(flight.host, report, flight.probing, info, flight.crawl_delay, now)
            if flight.task.asks_robots:
                self.asking_robots.discard(flight.host)

    def land(self, flight: Flight, now: float) -> bool:
        """End a lease. False if it had been revoked, and what it brings must be ignored."""
        self.fetched(flight, None, now)
        flight.failure = None
        flight.crawl.processing -= 1
        del self.by_lease[flight.task.lease]
        self._newest_landed = max(self._newest_landed, flight.sent)
        if not flight.is_believed:
            return False
        del flight.crawl.flights[flight.task.taskid]
        return True

    def lost(self, queues_are_empty: bool) -> list[Flight]:
        """The backstop behind the queues' own redelivery.

        A task in flight is always in some queue, so if they are all empty it is lost. Otherwise age
        alone proves nothing, since the workers may be slow or away: a lease expires when tasks sent
        long after it have come back.
        """
        return [
            flight
            for flight in self.by_lease.values()
            if (flight.fetching or flight.failure is None)  # or it waits here, and in no queue
            and (queues_are_empty or self._newest_landed - flight.sent > _longest_trip(flight))
        ]


def _longest_trip(flight: Flight) -> float:
    options = flight.task.options
    if options.file:  # it may take any time
        return math.inf
    return _OVERTAKEN_SECONDS + (options.fetch.timeout or 0) + (options.process_time_limit or 0)
