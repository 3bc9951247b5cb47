"""Counts of events over the last five minutes, hour and day, in a fixed amount of room."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct, field

SPANS = {"5m": 300, "1h": 3600, "1d": 86_400}
BUCKETS = 30  # per span, so a span is accurate to 1/30 of its length
# A project's events: a page was queued, or an attempt at one ended.
PENDING, SUCCESS, RETRY, FAILED = EVENTS = ("pending", "success", "retry", "failed")


def _bucket(span: str, now: float) -> int:
    return int(now * BUCKETS / SPANS[span])


class History(Struct):
    """Each span is a ring of time buckets, with a count for each event."""

    buckets: dict[str, dict[int, dict[str, int]]] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)

    def add(self, events: Mapping[str, int], now: float) -> None:
        tallies = [self.totals]
        for span in SPANS:
            latest, buckets = _bucket(span, now), self.buckets.setdefault(span, {})
            if latest not in buckets:
                for old in [number for number in buckets if number <= latest - BUCKETS]:
                    del buckets[old]
            tallies.append(buckets.setdefault(latest, {}))
        for tally in tallies:
            for event, count in events.items():
                tally[event] = tally.get(event, 0) + count

    def series(self, span: str, now: float) -> list[dict[str, int]]:
        """Oldest first."""
        latest, buckets = _bucket(span, now), self.buckets.get(span, {})
        return [buckets.get(number, {}) for number in range(latest - BUCKETS + 1, latest + 1)]

    def within(self, span: str, now: float) -> Counter[str]:
        total: Counter[str] = Counter()
        for bucket in filter(None, self.series(span, now)):
            total.update(bucket)
        return total
