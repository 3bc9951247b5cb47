"""What one project has learned from its blocks: which proxies rest, which a session keeps, and which hosts block it."""

from msgspec import structs

from pyspider_like.model.outcome import Outcome
from pyspider_like.model.project import Tally
from pyspider_like.model.proxies import ProxyHealth, ProxyHints, ProxyUse, Rest, Rests
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.scheduler.hosts.blocking import Blocking
from pyspider_like.scheduler.hosts.queues import LOCAL, HostQueues
from pyspider_like.storage.pauses import PauseChanges, PauseKey, StoredPause

# The tally is written at each step, so what it holds must stay small.
_MOST_PROXIES = 500
_MOST_SESSIONS = 200


class Blocks:
    def __init__(self, project: str, tally: Tally, host_queues: HostQueues) -> None:
        self.hosts: dict[str, Blocking] = {}
        self.unsaved: PauseChanges = {}
        self._project = project
        self._tally = tally
        self._host_queues = host_queues
        self._rests = Rests()
        self._refused: dict[str, tuple[str, ...]] = {}  # by task id: the proxies that it was blocked through

    def restore(self, key: PauseKey, pause: StoredPause, now: float) -> None:
        if not key.proxy:
            self.hosts[key.host] = Blocking.restored(pause, now)
            return
        self._rests.put(key.host, key.proxy, Rest(pause.seconds, pause.resumes_at))
        if (health := self._tally.proxies.get(key.proxy)) and health.blocked_by == key.host:
            health.rests_until = pause.resumes_at  # the clock may have been set back meanwhile

    @property
    def has_hints(self) -> bool:
        return bool(self._rests or self._refused or self._tally.session_proxies)

    def with_hints(self, task: Task, host: str, now: float) -> Task:
        keep = self._tally.session_proxies.get(_session_key(task, host), "")
        refused = () if task.is_health_check else self._refused.get(task.taskid, ())
        return structs.replace(task, proxy_hints=ProxyHints(keep, self._rests.resting(host, now), refused))

    def record(self, task: Task, host: str, outcome: Outcome, now: float, patience: float) -> None:
        """`task` is the request that was sent, which may be a health check."""
        is_blocked = outcome.reason is Reason.BLOCKED
        # An error page may come from in front of the site, and the login page is not what was asked for.
        is_let_in = not is_blocked and 0 < (outcome.track.status_code or 0) < 400
        if outcome.proxy is not None:
            self._record_proxy(task, host, outcome.proxy, is_blocked, is_let_in, now)
        if outcome.retry_in is None and not task.is_health_check:
            self._refused.pop(task.taskid, None)
        if host == LOCAL or not (is_blocked or host in self.hosts):
            return
        if is_let_in:
            if self.hosts.pop(host).is_backed_off:
                self.unsaved[PauseKey(host, self._project)] = None
        elif is_blocked and not task.is_last_attempt and not _has_other_proxy(task, outcome):
            blocking = self.hosts.setdefault(host, Blocking(now))
            blocking.is_confirmed |= task.is_health_check
            blocking.record(task.lease, outcome.track.error or "", now, patience)
        elif host in self.hosts:
            self.hosts[host].learn_nothing(task.lease, now, patience)
        if host in self.hosts and self.hosts[host].is_backed_off:
            self.unsaved[PauseKey(host, self._project)] = self.hosts[host].to_store()
        self._host_queues.unpark(host)

    def _record_proxy(
        self, task: Task, host: str, use: ProxyUse, is_blocked: bool, is_let_in: bool, now: float
    ) -> None:
        for name in use.unreachable:
            self._health(name).is_unreachable = True
        if not use.name:
            return
        health = self._health(use.name)
        health.is_unreachable = False
        if is_blocked:
            health.blocked += 1
            health.blocked_by = host
            if use.is_pooled:
                rest = self._rests.begin(host, use.name, now, task.options.fetch.proxy_rest)
                health.rests_until = rest.ends
                stored = StoredPause(rest.ends, seconds=rest.seconds)
                self.unsaved[PauseKey(host, self._project, use.name)] = stored
                if use.name not in (refused := self._refused.get(task.taskid, ())):
                    self._refused[task.taskid] = (*refused, use.name)
            return
        health.answered += 1
        # A page that went out before its proxy was blocked must not end the rest.
        was_resting = task.proxy_hints is not None and use.name in task.proxy_hints.resting
        if is_let_in and (was_resting or use.name not in self._rests.resting(host, now)):
            if self._rests.end(host, use.name):
                self.unsaved[PauseKey(host, self._project, use.name)] = None
            if health.blocked_by == host:
                health.blocked_by, health.rests_until = "", 0
        if is_let_in and use.is_pooled and task.options.fetch.session:
            self._keep(task, host, use.name)

    def _keep(self, task: Task, host: str, proxy: str) -> None:
        """Tie the session to this proxy, unless it has moved to another since this task went out."""
        kept, key = self._tally.session_proxies, _session_key(task, host)
        if kept.get(key, "") == (task.proxy_hints.keep if task.proxy_hints else ""):
            kept.pop(key, None)
            kept[key] = proxy
            if len(kept) > _MOST_SESSIONS:
                del kept[next(iter(kept))]

    def _health(self, name: str) -> ProxyHealth:
        proxies = self._tally.proxies
        if name not in proxies and len(proxies) < _MOST_PROXIES:
            proxies[name] = ProxyHealth()
        return proxies.get(name) or ProxyHealth()

    def shift(self, seconds: float) -> None:
        self._rests.shift(seconds)
        for health in self._tally.proxies.values():
            health.rests_until = health.rests_until and health.rests_until + seconds
        for blocking in self.hosts.values():
            blocking.shift(seconds)

    def sweep(self, now: float) -> None:
        self.hosts = {host: each for host, each in self.hosts.items() if not each.can_forget(now)}


def _session_key(task: Task, host: str) -> str:
    return f"{host} {task.options.fetch.session}" if task.options.fetch.session else ""


def _has_other_proxy(task: Task, outcome: Outcome) -> bool:
    """A health check has the most promising proxy, so it is not made again through the others."""
    return outcome.proxy is not None and outcome.proxy.has_other and not task.is_health_check
