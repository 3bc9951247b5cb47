"""A limit on the bytes of the bodies that one transport holds in memory."""

from collections.abc import Callable, Hashable

BUDGET_BYTES = 64 * 2**20
# Each body may grow this far uncounted, so that large ones never hold up ordinary pages.
FREE_BYTES = 2**20
_LEAST_PROGRESS = 2**20  # between two calls of `pass_turn_if_slow`


class Budget:
    """Past the limit only the first body in line grows, so that one always ends and makes room. It too waits
    while finished bodies that the caller still holds fill half of the budget."""

    def __init__(self, unsent: Callable[[], int]) -> None:
        self._unsent = unsent
        self._held: dict[Hashable, int] = {}  # in line, oldest first
        self._total = 0
        self._progress = 0  # bytes taken by the first in line

    def take(self, holder: Hashable, size: int) -> bool:
        self._held.setdefault(holder, 0)
        if not self.has_room(holder):
            return False
        self._held[holder] += size
        self._total += size
        self._progress += size if self.is_first(holder) else 0
        return True

    def has_room(self, holder: Hashable) -> bool:
        return self._total + self._unsent() < BUDGET_BYTES or self.has_turn(holder)

    def is_first(self, holder: Hashable) -> bool:
        return holder is next(iter(self._held))

    def has_turn(self, holder: Hashable) -> bool:
        return self.is_first(holder) and self._unsent() < BUDGET_BYTES // 2

    def pass_turn_if_slow(self) -> None:
        """Send a slow first body to the back. Not past twice the budget, since it keeps its bytes."""
        first = next(iter(self._held))
        if self._progress < _LEAST_PROGRESS and self.has_turn(first) and self._total < 2 * BUDGET_BYTES:
            self._held[first] = self._held.pop(first)
        self._progress = 0

    def empty(self, holder: Hashable) -> None:
        """Forget the holder's bytes, but keep its place in line."""
        self._total -= self._held[holder]
        self._held[holder] = 0

    def release(self, holder: Hashable) -> None:
        self._total -= self._held.pop(holder, 0)
