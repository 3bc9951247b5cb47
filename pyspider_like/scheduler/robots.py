"""robots.txt, by RFC 9309: kept for each origin, and shared by all projects and fetchers."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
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
_AGENTS_KEPT = 256
_GROUPS_KEPT = 4
_AGENT_LINE = re.compile(r"\s*user[-\s]*agent\s*:?([^#]*)", re.IGNORECASE)


class Rules:
    def __init__(self, stored: StoredRobots) -> None:
        self.expires = stored.fetchtime + FRESH_SECONDS
        self.size = len(stored.body) + _ENTRY_BYTES
        self._default_agent = stored.default_agent
        # Windows' Notepad saves "Unicode" as UTF-16.
        encoding = "utf-16" if stored.body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
        self._text = stored.body.decode(encoding, errors="replace").strip()
        self._names = set(filter(None, map(_name_in, self._text.splitlines())))
        self._name_by_agent: dict[str, str] = {}
        self._groups: dict[str, Protego] = {}

    @property
    def are_empty(self) -> bool:
        return not self._names

    def judge(self, url: str, fetch: Fetch) -> tuple[bool, float]:
        """Whether the URL may be fetched, and the Crawl-delay."""
        if self.are_empty:
            return True, 0
        header = next((value for name, value in fetch.headers if name.lower() == "user-agent"), None)
        agent = header or fetch.user_agent or self._default_agent
        group = self._group(self._name_for(agent))
        delay = group.crawl_delay("*") or 0
        return group.can_fetch(url, "*"), min(delay, LONGEST_CRAWL_DELAY) if delay > 0 else 0

    def _name_for(self, agent: str) -> str:
        """The longest name in the file that begins a word of the user agent."""
        if agent not in self._name_by_agent:
            if len(self._name_by_agent) >= _AGENTS_KEPT:
                self._name_by_agent.clear()
            lowered = agent.lower()
            ours = [
                name
                for name in self._names
                if name != "*" and name in lowered and re.search(rf"(?<![\w-]){re.escape(name)}", lowered)
            ]
            self._name_by_agent[agent] = max(sorted(ours), key=len, default="*")
        return self._name_by_agent[agent]

    def _group(self, name: str) -> "Protego":
        """That name's rules, as those for `*`. Protego copies each rule for every name above it, which
        takes minutes and gigabytes when there are thousands of both, so all the others become one."""
        if name not in self._groups:
            import protego

            if len(self._groups) >= _GROUPS_KEPT:
                self._groups.clear()
            lines = (
                line
                if (named := _name_in(line)) is None
                else f"User-agent: {'*' if named == name else 'other'}"
                for line in self._text.splitlines()
            )
            self._groups[name] = protego.Protego.parse("\n".join(lines))
        return self._groups[name]


def _name_in(line: str) -> str | None:
    """Whom a User-agent line names, or None for any other line."""
    if (found := _AGENT_LINE.match(line)) is None:
        return None
    name = found[1].strip().lower()
    return name.replace("*", "") or name[:1]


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
