"""Links known to be duplicates, so that most never reach the database."""

from collections.abc import Sequence
from itertools import product

from pyspider_like.model.task import Options
from pyspider_like.scheduler.recrawl import is_stale

# The stored task's itag, a time no later than its next or latest crawl, and its depth.
_Entry = tuple[str | None, float, int]
# A project, and the links' `public_only`: a link without it must reach the database even if one with it has.
_Partition = tuple[str, bool]
_GENERATION_BYTES = 24 * 2**20
_ENTRY_BYTES = 150


class Seen:
    """A cache of fixed size, for all projects. A miss only costs a look-up in the database.

    It holds two generations, and a hit in the old one is carried into the new. It is written inside the
    transaction, which is safe because a scheduler whose commit fails is thrown away with it.
    """

    def __init__(self, generation_bytes: int = _GENERATION_BYTES) -> None:
        self._generation_bytes = self._room = generation_bytes
        self._new: dict[_Partition, dict[str, _Entry]] = {}
        self._old: dict[_Partition, dict[str, _Entry]] = {}

    def misses(
        self, project: str, keys: Sequence[str], options: Options, depth: int, now: float
    ) -> Sequence[str]:
        """The keys that may be new, or due to run again."""
        schedule = options.schedule
        if schedule.force_update:
            return keys
        partition = project, options.public_only
        new, old = self._new.setdefault(partition, {}), self._old.get(partition)
        misses = [key for key in keys if key not in new]
        if old:
            for key in old.keys() & misses:
                new[key] = old[key]
                self._room -= _ENTRY_BYTES + len(key)
            misses = [key for key in misses if key not in new]
        if schedule.age < 0 and schedule.itag is None and options.max_depth is None:
            return misses
        # Links that were found together have equal entries, so there are few to compare.
        stale = {
            entry
            for entry in set(map(new.get, keys))
            if entry is None
            or is_stale(schedule, entry[0], entry[1], now)
            or (options.max_depth is not None and depth < entry[2])
        }
        return [key for key in keys if new.get(key) in stale] if stale else ()

    def remember(self, project: str, key: str, entry: _Entry, public_only: bool = False) -> None:
        if self._room <= 0:
            self._old, self._new, self._room = self._new, {}, self._generation_bytes
        self._new.setdefault((project, public_only), {})[key] = entry
        self._room -= _ENTRY_BYTES + len(key)

    def discard(self, project: str, *keys: str) -> None:
        for generation, public_only, key in product((self._new, self._old), (False, True), keys):
            generation.get((project, public_only), {}).pop(key, None)

    def forget(self, project: str) -> None:
        for generation, public_only in product((self._new, self._old), (False, True)):
            generation.pop((project, public_only), None)
