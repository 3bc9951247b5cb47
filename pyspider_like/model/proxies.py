"""What the components tell each other about proxies, and how long one rests."""

from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

MOST_PROXIES_TRIED = 10  # for one blocked page, before it uses up its retries
_FIRST_REST = 15.0
_LONGEST_REST = 600.0
_MOST_RESTS = 100_000


class ProxyHints(Struct, frozen=True, array_like=True, gc=False):
    """What is known of a task's proxies, by their names. The fetcher chooses, since the pool may be its own."""

    keep: str = ""  # its session's
    resting: tuple[str, ...] = ()  # blocked by its host; the most promising first
    refused: tuple[str, ...] = ()  # those that this very task was blocked through


class ProxyUse(Struct, frozen=True, array_like=True, gc=False):
    """How a page was fetched."""

    name: str  # of the proxy that answered; empty if none could be reached
    is_pooled: bool = False
    has_other: bool = False  # the pool has a member that this task has not been blocked through
    unreachable: tuple[str, ...] = ()  # the members that its fetcher has found so


class ProxyHealth(Struct, omit_defaults=True):
    """One proxy's record in a project's latest run."""

    answered: int = 0  # pages that were not blocked
    blocked: int = 0
    is_unreachable: bool = False
    blocked_by: str = ""  # the latest host to block it, until that host lets it in again
    rests_until: float = 0  # for that host


@lru_cache(maxsize=32)
def proxy_names(pool: str | tuple[str, ...]) -> dict[str, str]:
    """Each member's URL by its name, which is its address. Even a user name may be a secret, so members that
    share an address are told apart by a short digest."""
    members = (pool,) if isinstance(pool, str) else pool
    by_address: dict[str, list[str]] = {}
    for url in members:
        by_address.setdefault(url.rpartition("@")[2].rpartition("://")[2], []).append(url)
    names: dict[str, str] = {}
    for address, urls in by_address.items():
        for url in urls:
            name = f"{address}#{crc32(url.encode()) & 0xFFFF:04x}" if urls[1:] else address
            while name in names:
                name += "+"
            names[name] = url
    return names


class Rest(NamedTuple):
    seconds: float
    ends: float


class Rests:
    """Which proxies have failed, for each host. Each rests for a time that doubles while it keeps failing."""

    def __init__(self) -> None:
        self._by_host: dict[str, dict[str, Rest]] = {}
        self._begun = 0

    def __bool__(self) -> bool:
        return bool(self._by_host)

    def begin(self, host: str, proxy: str, now: float, seconds: float | None = None) -> Rest:
        length, ends = self._by_host.get(host, {}).get(proxy, (0, 0))
        if ends <= now:  # requests that fail together count once
            self._begun += 1
            if not self._begun % _MOST_RESTS:
                self._by_host.clear()
            length = min(length * 2 or _FIRST_REST, _LONGEST_REST) if seconds is None else seconds
            self.put(host, proxy, Rest(length, now + length))
        return self._by_host[host][proxy]

    def put(self, host: str, proxy: str, rest: Rest) -> None:
        self._by_host.setdefault(host, {})[proxy] = rest

    def end(self, host: str, proxy: str) -> bool:
        """Whether it had one."""
        rests = self._by_host.get(host, {})
        had_one = rests.pop(proxy, None) is not None
        if had_one and not rests:
            del self._by_host[host]
        return had_one

    def shift(self, seconds: float) -> None:
        for rests in self._by_host.values():
            rests.update({proxy: Rest(length, ends + seconds) for proxy, (length, ends) in rests.items()})

    def resting(self, host: str, now: float) -> tuple[str, ...]:
        """Those that have failed least come first, and of equals the latest to fail, which worked longest."""
        rests = self._by_host.get(host, {})
        found = [(length, -ends, proxy) for proxy, (length, ends) in rests.items() if ends > now]
        return tuple(proxy for *_, proxy in sorted(found))
