"""Every host in use, shared by all projects, and the host queues that wait for each."""

import heapq
import math
import random

from pyspider_like.model.outcome import FetchReport
from pyspider_like.model.project import ScriptInfo
from pyspider_like.scheduler.hosts.policy import Allowance, Host
from pyspider_like.scheduler.hosts.queues import HostQueues
from pyspider_like.storage.pauses import PauseChanges, PauseKey, StoredPause


class Hosts:
    """A host is kept only while it has fetches, a delay or recent failures."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._hosts: dict[str, Host] = {}
        self._fresh = Host(patience)
        self._waiting: dict[str, list[HostQueues]] = {}
        self._wakeups: list[tuple[float, str]] = []
        self._stored: dict[str, StoredPause] = {}
        self._touched: set[str] = set()  # those whose pause may differ from the stored one

    def restore(self, name: str, pause: StoredPause, now: float) -> None:
        self._stored[name], self._hosts[name] = pause, Host.restored(self.patience, pause, now)

    def take_changes(self, now: float) -> PauseChanges:
        changes = {}
        while self._touched:
            name = self._touched.pop()
            if (pause := self.get(name).to_store(now)) != self._stored.pop(name, None):
                changes[PauseKey(name)] = pause
            if pause is not None:
                self._stored[name] = pause
        return changes

    def shift(self, seconds: float) -> None:
        for host in self._hosts.values():
            host.shift(seconds)
        self._touched.update(self._stored)
        self._wakeups.clear()
        for name in list(self._waiting):
            self._unpark_queues(name)

    def get(self, name: str) -> Host:
        """For reading only: all the hosts that are not kept share one object."""
        return self._hosts.get(name, self._fresh)

    def declare_down(self, name: str, now: float) -> None:
        self._hosts.setdefault(name, Host(self.patience)).declare_down(now)
        self._touched.add(name)

    def pause(self, name: str, until: float) -> None:
        self._hosts.setdefault(name, Host(self.patience)).pause_until(until)
        self._touched.add(name)

    def renew_patience(self, now: float) -> None:
        """For when someone asks for tasks again, perhaps having mended the host."""
        for host in self._hosts.values():
            if host.is_given_up:
                host.forget_failures(now)

    def park(self, name: str, host_queues: HostQueues, allowance: Allowance) -> None:
        host_queues.park(name, allowance)
        self._waiting.setdefault(name, []).append(host_queues)
        if allowance.until is not None:
            heapq.heappush(self._wakeups, (allowance.until, name))

    def occupy(self, name: str) -> None:
        if name not in self._hosts:
            self._hosts[name] = Host(self.patience)
        self._hosts[name].fetching += 1

    def release(
        self,
        name: str,
        report: FetchReport | None,
        taskid: str,
        is_probe: bool,
        info: ScriptInfo,
        crawl_delay: float,
        now: float,
    ) -> None:
        """Free a slot, and let the queues that wait for one try again."""
        host = self._hosts[name]
        host.fetching -= 1
        if report is not None:
            host.record(
                report.health, report.retry_after, is_probe, now, "" if report.is_health_check else taskid
            )
            if host.failures or name in self._stored:
                self._touched.add(name)
            if failure := report.failure:
                host.error = failure.error or f"HTTP {failure.status_code}"
        if info.host_delay[1] > 0 or crawl_delay:
            host.rest(random.uniform(*info.host_delay), crawl_delay, now)
        elif host.can_forget(now):
            del self._hosts[name]
        self._unpark_queues(name)

    def wake(self, now: float) -> None:
        while self._wakeups and self._wakeups[0][0] <= now:
            self._unpark_queues(heapq.heappop(self._wakeups)[1])

    def next_wakeup(self) -> float:
        return self._wakeups[0][0] if self._wakeups else math.inf

    def _unpark_queues(self, name: str) -> None:
        for host_queues in self._waiting.pop(name, ()):
            host_queues.unpark(name)

    def sweep(self, now: float) -> None:
        self._hosts = {name: host for name, host in self._hosts.items() if not host.can_forget(now)}
        self._touched |= self._stored.keys() - self._hosts.keys()
