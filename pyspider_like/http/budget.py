"""A limit on the bytes of the bodies that one transport holds in memory."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

BUDGET_BYTES = 64 * 2**20
# Each body may grow this far uncounted, so that large ones never hold up ordinary pages.
FREE_BYTES = 2**20

Holder = TypeVar("Holder", bound=Hashable)


class Budget(Generic[Holder]):
    """Past the limit only the oldest body grows, so that one always ends and makes room. It too waits while
    those that have ended, and are not yet handed on, fill half of the budget."""

    def __init__(self, unsent: Callable[[], int]) -> None:
        self._unsent = unsent
        self._held: dict[Holder, int] = {}  # oldest first
        self._total = 0

    def take(self, holder: Holder, size: int) -> bool:
        self._held.setdefault(holder, 0)
        if not self.has_room(holder):
            return False
        self._held[holder] += size
        self._total += size
        return True

    def has_room(self, holder: Holder) -> bool:
        return self._total + self._unsent() < BUDGET_BYTES or self.is_next(holder)

    def is_next(self, holder: Holder) -> bool:
        return holder is next(iter(self._held)) and self._unsent() < BUDGET_BYTES // 2

    def empty(self, holder: Holder) -> None:
        """It keeps its place in the order."""
        self._total -= self._held[holder]
        self._held[holder] = 0

    def release(self, holder: Holder) -> None:
        self._total -= self._held.pop(holder, 0)
