"""Choosing from a pool of proxies, and resting those that fail."""

import random
from collections.abc import Collection

_FIRST_REST = 15.0
_LONGEST_REST = 600.0
_MOST_REMEMBERED = 100_000


class Proxies:
    """Remembers which proxies failed. Each rests for a time that doubles while it keeps failing."""

    def __init__(self) -> None:
        self._rests: dict[str, tuple[float, float]] = {}  # when each one's rest ends, and how long it is

    def choose(self, pool: str | tuple[str, ...], tried: Collection[str], now: float) -> str | None:
        """None when all have been tried. If all the others rest, the one whose rest ends first is used."""
        untried = [proxy for proxy in ((pool,) if isinstance(pool, str) else pool) if proxy not in tried]
        awake = [proxy for proxy in untried if proxy not in self._rests or self._rests[proxy][0] <= now]
        if awake:
            return random.choice(awake)
        return min(untried, key=self._rests.__getitem__) if untried and not tried else None

    def failed(self, proxy: str, now: float, rest: float | None = None) -> None:
        wakes, length = self._rests.get(proxy, (0, _FIRST_REST / 2))
        if wakes <= now:  # requests that fail together count once
            if len(self._rests) >= _MOST_REMEMBERED:
                self._rests.clear()
            length = min(length * 2 or _FIRST_REST, _LONGEST_REST) if rest is None else rest
            self._rests[proxy] = now + length, length

    def worked(self, proxy: str) -> None:
        self._rests.pop(proxy, None)
