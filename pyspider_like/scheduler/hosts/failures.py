"""Whether a failed fetch is the page's fault or its host's. Only the first kind costs a retry.

A failure that may be the host's waits here for the next request to that host. If that succeeds, the page is to
blame. If a health check or a probe fails too, the host is, and the task waits for it.
"""

from collections.abc import Iterator

from msgspec import structs

from pyspider_like.model.page import Page
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.hosts.registry import Hosts
from pyspider_like.scheduler.project import Lease

# Counts of the outages that began with one task. It may be a page that always answers 429, which a health
# check can show, or one that crashes its server, which nothing else can.
OUTAGES_UNCHECKED = 2
_OUTAGES_EXCUSED = 10


class FailureClassifier:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._undecided: dict[str, list[tuple[Lease, float]]] = {}  # by host, each with when it failed
        self._decided: list[Page] = []

    @property
    def is_waiting(self) -> bool:
        return bool(self._undecided)

    def take_decided(self) -> list[Page]:
        """The failed pages that can go on to a processor."""
        decided, self._decided = self._decided, []
        return decided

    def oldest(self) -> Iterator[tuple[Lease, float]]:
        """Each host's first undecided failure, and when it came."""
        for host in list(self._undecided):
            if waiting := [each for each in self._undecided.pop(host) if each[0].failure is not None]:
                self._undecided[host] = waiting
                yield waiting[0]

    def add(self, lease: Lease, failure: Page, begins_outage: bool, now: float) -> None:
        """Its host has recorded it already."""
        task, host = lease.task, self._hosts.get(lease.host)
        lease.failure = failure
        if lease.host == LOCAL:
            self._decide(lease, keeps_retries=False)
        elif host.is_given_up:
            self._decide(lease, keeps_retries=False, is_final=True)
        elif task.options.callback in lease.runtime.project.info.catching:  # it has asked to see such answers
            self._decide(lease, keeps_retries=lease.probing)
        elif begins_outage and lease.runtime.outages_begun[task.taskid] < OUTAGES_UNCHECKED:
            self._excuse(lease)
        elif begins_outage:
            self._undecided.setdefault(lease.host, []).append((lease, now))
        elif host.is_down:
            self._decide(lease, keeps_retries=True)
        elif (
            host.failures == 1 and not (host.is_backed_off or task.failures) and task.options.schedule.retries
        ):
            # Most are isolated, and not worth a request. This retry is given back if an outage follows.
            self._decide(lease, keeps_retries=False)
        else:
            self._undecided.setdefault(lease.host, []).append((lease, now))

    def host_works(self, host: str, sent: float) -> None:
        """A request that was sent at that time has succeeded. It says nothing of the failures since."""
        for lease, failed in self._undecided.pop(host, ()):
            if failed <= sent:
                self._decide(lease, keeps_retries=False)
            else:
                self._undecided.setdefault(host, []).append((lease, failed))

    def host_is_down(self, host: str, now: float) -> None:
        self._hosts.declare_down(host, now)
        for lease, _ in self._undecided.pop(host, ()):
            self._excuse(lease)

    def postpone(self, lease: Lease) -> None:
        """Leave the question to the task's next attempt, since no request may be made now."""
        self._decide(lease, keeps_retries=True)

    def _excuse(self, lease: Lease) -> None:
        begun = lease.runtime.outages_begun
        begun[lease.task.taskid] += 1
        keeps_retries = begun[lease.task.taskid] <= _OUTAGES_EXCUSED
        if keeps_retries and lease.task.failures == 1:
            lease.task = structs.replace(lease.task, failures=0)
        self._decide(lease, keeps_retries)

    def _decide(self, lease: Lease, keeps_retries: bool, is_final: bool = False) -> None:
        if (page := lease.failure) is None:  # its lease has ended meanwhile
            return
        lease.failure = None
        task = structs.replace(page.task, keeps_retries=keeps_retries, is_last_attempt=is_final)
        self._decided.append(structs.replace(page, task=task))
