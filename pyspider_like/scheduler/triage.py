"""Whether a failed fetch is the page's fault or its host's. Only the first kind costs a retry.

A failure that may be the host's waits here for the next request to that host. If that succeeds, the page is to
blame. If a health check or a probe fails too, the host is, and the task waits for it.
"""

from collections.abc import Iterator

from msgspec import structs

from pyspider_like.model.page import Page
from pyspider_like.scheduler.crawl import Flight
from pyspider_like.scheduler.hosts import Hosts
from pyspider_like.scheduler.lanes import LOCAL

# Counts of the outages that began with one task. It may be a page that always answers 429, which a health
# check can show, or one that crashes its server, which nothing else can.
OUTAGES_UNCHECKED = 2
_OUTAGES_EXCUSED = 10


class Triage:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._undecided: dict[str, list[tuple[Flight, float]]] = {}  # by host, each with when it failed
        self._decided: list[Page] = []

    @property
    def is_waiting(self) -> bool:
        return bool(self._undecided)

    def take_decided(self) -> list[Page]:
        """The failed pages that can go on to a processor."""
        decided, self._decided = self._decided, []
        return decided

    def oldest(self) -> Iterator[tuple[Flight, float]]:
        """Each host's first undecided failure, and when it came."""
        for host in list(self._undecided):
            if waiting := [each for each in self._undecided.pop(host) if each[0].failure is not None]:
                self._undecided[host] = waiting
                yield waiting[0]

    def add(self, flight: Flight, failure: Page, begins_outage: bool, now: float) -> None:
        """Its host has recorded it already."""
        task, host = flight.task, self._hosts.get(flight.host)
        flight.failure = failure
        if flight.host == LOCAL:
            self._decide(flight, spared=False)
        elif host.is_given_up:
            self._decide(flight, spared=False, is_final=True)
        elif task.options.callback in flight.crawl.project.info.catching:  # it has asked to see such answers
            self._decide(flight, spared=flight.probing)
        elif begins_outage and flight.crawl.outages_begun[task.taskid] < OUTAGES_UNCHECKED:
            self._excuse(flight)
        elif begins_outage:
            self._undecided.setdefault(flight.host, []).append((flight, now))
        elif host.is_down:
            self._decide(flight, spared=True)
        elif (
            host.failures == 1 and not (host.is_backed_off or task.failures) and task.options.schedule.retries
        ):
            # Most are isolated, and not worth a request. This retry is given back if an outage follows.
            self._decide(flight, spared=False)
        else:
            self._undecided.setdefault(flight.host, []).append((flight, now))

    def host_works(self, host: str, sent: float) -> None:
        """A request that was sent at that time has succeeded. It says nothing of the failures since."""
        for flight, failed in self._undecided.pop(host, ()):
            if failed <= sent:
                self._decide(flight, spared=False)
            else:
                self._undecided.setdefault(host, []).append((flight, failed))

    def host_is_down(self, host: str, now: float) -> None:
        self._hosts.declare_down(host, now)
        for flight, _ in self._undecided.pop(host, ()):
            self._excuse(flight)

    def postpone(self, flight: Flight) -> None:
        """Leave the question to the task's next attempt, since no request may be made now."""
        self._decide(flight, spared=True)

    def _excuse(self, flight: Flight) -> None:
        begun = flight.crawl.outages_begun
        begun[flight.task.taskid] += 1
        spared = begun[flight.task.taskid] <= _OUTAGES_EXCUSED
        if spared and flight.task.failures == 1:
            flight.task = structs.replace(flight.task, failures=0)
        self._decide(flight, spared)

    def _decide(self, flight: Flight, spared: bool, is_final: bool = False) -> None:
        if (page := flight.failure) is None:  # its lease has ended meanwhile
            return
        flight.failure = None
        task = structs.replace(page.task, spared=spared, is_last_attempt=is_final)
        self._decided.append(structs.replace(page, task=task))
