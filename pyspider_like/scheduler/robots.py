"""robots.txt, by RFC 9309: kept for each origin, and shared by all projects and fetchers."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from pyspider_like.model.outcome import RobotsAnswer
from pyspider_like.model.task import Fetch
from pyspider_like.scheduler.host_policy import LONGEST_PAUSE
from pyspider_like.storage import sites
from pyspider_like.storage.sites import StoredRobots

if TYPE_CHECKING:
    from protego import Protego

FRESH_SECONDS = 24 * 3600.0
LONGEST_CRAWL_DELAY = 3600.0
_REPRIEVE_SECONDS = 600.0
_CACHE_BYTES = 4 * 2**20  # of text; parsed, it takes several times that
_ENTRY_BYTES = 64


class Rules:
    def __init__(self, stored: StoredRobots) -> None:
        self.expires = stored.fetchtime + FRESH_SECONDS
        self.size = len(stored.body) + _ENTRY_BYTES
        self._default_agent = stored.default_agent
        self._parsed: Protego | None = None
        if stored.body.strip():
            import protego

            self._parsed = protego.Protego.parse(stored.body.decode("utf-8-sig", errors="replace"))

    @property
    def are_empty(self) -> bool:
        return self._parsed is None

    def judge(self, url: str, fetch: Fetch) -> tuple[bool, float]:
        """Whether the URL may be fetched, and the Crawl-delay."""
        if self._parsed is None:
            return True, 0
        header = next((value for name, value in fetch.headers if name.lower() == "user-agent"), None)
        agent = header or fetch.user_agent or self._default_agent
        delay = self._parsed.crawl_delay(agent) or 0
        return self._parsed.can_fetch(url, agent), min(delay, LONGEST_CRAWL_DELAY) if delay > 0 else 0


@dataclass(slots=True)
class Outage:
    """robots.txt answers with a server error, so nothing may be fetched until it is asked for again."""

    since: float
    status_code: int
    pause: float = 0.5
    asks_at: float = 0


class Robots:
    def __init__(self) -> None:
        self._cache: OrderedDict[str, Rules] = OrderedDict()
        self._size = 0
        self.outages: dict[str, Outage] = {}

    def rules(self, connection: Connection, origin: str, now: float) -> Rules | None:
        """None if they must be asked for."""
        rules = self._latest(connection, origin)
        return rules if rules is not None and rules.expires > now else None

    def record(self, connection: Connection, origin: str, answer: RobotsAnswer, now: float) -> None:
        if answer.status_code < 500 and answer.status_code != 429:
            stored = StoredRobots(answer.body, answer.default_agent, now)
            sites.write_robots(connection, origin, stored)
            self._keep(origin, Rules(stored))
            self.outages.pop(origin, None)
        elif (old := self._latest(connection, origin)) is not None:
            old.expires = now + _REPRIEVE_SECONDS
        else:
            outage = self.outages.setdefault(origin, Outage(now, answer.status_code))
            outage.pause = min(outage.pause * 2, LONGEST_PAUSE)
            outage.asks_at = now + outage.pause

    def sweep(self, now: float) -> None:
        self.outages = {
            origin: each for origin, each in self.outages.items() if each.asks_at + _REPRIEVE_SECONDS > now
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
