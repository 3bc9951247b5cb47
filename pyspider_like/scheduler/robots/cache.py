"""robots.txt, by RFC 9309: kept for each origin, and shared by all projects and fetchers."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import OrderedDict
from dataclasses import dataclass

from sqlalchemy import Connection

from pyspider_like.model.outcome import RobotsAnswer
from pyspider_like.model.task import Fetch
from pyspider_like.scheduler.hosts.policy import pause_after
from pyspider_like.scheduler.robots.parser import name_for, names_in, read_group
from pyspider_like.scheduler.robots.paths import PathRules
from pyspider_like.storage import sites
from pyspider_like.storage.pauses import PauseChanges, PauseKey, StoredPause
from pyspider_like.storage.sites import StoredRobots

FRESH_SECONDS = 24 * 3600.0
LONGEST_CRAWL_DELAY = 3600.0
_STALE_SECONDS = 600.0  # for which old rules go on applying when new ones cannot be fetched
_CACHE_BYTES = 4 * 2**20  # of text; parsed, it takes several times that
_ENTRY_BYTES = 400
_AGENTS_KEPT = 256
_GROUPS_KEPT = 4


class Rules:
    """One origin's robots.txt, parsed for each user agent on first use."""

    def __init__(self, stored: StoredRobots) -> None:
        self.expires = stored.fetchtime + FRESH_SECONDS
        self.size = len(stored.body) + _ENTRY_BYTES
        self._default_agent = stored.default_agent
        if stored.body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # as Windows' Notepad saves "Unicode"
            self._text = stored.body.decode("utf-16", errors="replace")
        else:  # a path in another encoding keeps its octets, which are what that site's URLs hold
            self._text = stored.body.decode(errors="surrogateescape")
        self._names = names_in(self._text)
        self._name_by_agent: dict[str, str] = {}
        self._groups: dict[str, tuple[PathRules, float]] = {}

    @property
    def are_empty(self) -> bool:
        return not self._names

    def judge(self, url: str, fetch: Fetch) -> tuple[bool, float]:
        """Whether the URL may be fetched, and the Crawl-delay."""
        if self.are_empty:
            return True, 0
        named = next((value for name, value in fetch.headers if name.lower() == "user-agent"), "")
        paths, delay = self._group_for(named or fetch.user_agent or self._default_agent)
        return paths.allow(url), min(delay, LONGEST_CRAWL_DELAY)

    def _group_for(self, agent: str) -> tuple[PathRules, float]:
        if agent not in self._name_by_agent:
            if len(self._name_by_agent) >= _AGENTS_KEPT:
                self._name_by_agent.clear()
            self._name_by_agent[agent] = name_for(self._names, agent)
        name = self._name_by_agent[agent]
        if name not in self._groups:
            if len(self._groups) >= _GROUPS_KEPT:
                self._groups.clear()
            self._groups[name] = read_group(self._text, name)
        return self._groups[name]


@dataclass(slots=True)
class RobotsOutage:
    """robots.txt answers with a server error, so nothing may be fetched until it is asked for again."""

    since: float
    pauses: int = 0
    asks_at: float = 0
    status_code: int = 0  # the latest
    is_given_up: bool = False


class Robots:
    """A cache of the stored files, and the origins whose file cannot be had."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._cache: OrderedDict[str, Rules] = OrderedDict()
        self._size = 0
        self.outages: dict[str, RobotsOutage] = {}
        self.unsaved: PauseChanges = {}

    def restore(self, origin: str, pause: StoredPause, now: float) -> None:
        self.outages[origin] = RobotsOutage(now, pause.pauses, pause.resumes_at)

    def rules(self, connection: Connection, origin: str, now: float) -> Rules | None:
        """None if they must be asked for."""
        rules = self._latest(connection, origin)
        return rules if rules is not None and rules.expires > now else None

    def record(self, connection: Connection, origin: str, answer: RobotsAnswer, now: float) -> None:
        if answer.status_code < 500 and answer.status_code != 429:
            stored = StoredRobots(answer.body, answer.default_agent, now)
            sites.write_robots(connection, origin, stored)
            self._keep(origin, Rules(stored))
            if self.outages.pop(origin, None):
                self.unsaved[PauseKey(origin)] = None
        elif (old := self._latest(connection, origin)) is not None:
            old.expires = now + _STALE_SECONDS
        else:
            outage = self.outages.setdefault(origin, RobotsOutage(now))
            pause = pause_after(outage.pauses)
            outage.pauses += 1
            outage.status_code = answer.status_code
            left = outage.since + self._patience - now
            outage.is_given_up = left <= 0
            outage.asks_at = now + (pause if outage.is_given_up else min(pause, left))
            # One that has been given up gets a fresh start after a restart, as a failing host does.
            kept = None if outage.is_given_up else StoredPause(outage.asks_at, outage.pauses)
            self.unsaved[PauseKey(origin)] = kept

    def shift(self, seconds: float) -> None:
        for outage in self.outages.values():
            outage.since += seconds
            outage.asks_at += seconds

    def sweep(self, now: float) -> None:
        self.outages = {
            origin: each for origin, each in self.outages.items() if each.asks_at + _STALE_SECONDS > now
        }

    def _latest(self, connection: Connection, origin: str) -> Rules | None:
        if origin in self._cache:
            self._cache.move_to_end(origin)
        elif stored := sites.read_robots(connection, origin):
            self._keep(origin, Rules(stored))
        return self._cache.get(origin)

    def _keep(self, origin: str, rules: Rules) -> None:
        if old := self._cache.pop(origin, None):
            self._size -= old.size
        self._size += rules.size
        while self._cache and self._size > _CACHE_BYTES:
            self._size -= self._cache.popitem(last=False)[1].size
        self._cache[origin] = rules
