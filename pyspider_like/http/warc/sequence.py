"""Damage that leaves each record well formed, and shows only beside the other records."""

from collections.abc import Mapping

from pyspider_like.model.warc import COUNT_FIELD, COUNTED_FIELD

Fields = Mapping[str, str]
_COUNT, _COUNTED = COUNT_FIELD.lower(), COUNTED_FIELD.lower()
_PAIRS = ({"request", "response"}, {"request", "revisit"})


class SequenceChecker:
    """Checks a file's whole records, given in order. A file may be several exports, joined."""

    def __init__(self, is_gzipped: bool) -> None:
        self.awaits_count = False  # an export of ours has begun and not ended
        self._is_gzipped = is_gzipped
        self._count: int | None = None  # of that export's records, unless damage to it is known already
        self._previous: Fields = {}

    def note_damage(self) -> None:
        self._count = None

    def fault_at(self, fields: Fields) -> str | None:
        previous, self._previous = self._previous, fields
        fault = None
        if _COUNTED in fields:
            if self._count is not None:
                fault = "the export before it lacks its end"
            self.awaits_count, self._count = True, 0
        elif _COUNT in fields:
            if self._count is not None and fields[_COUNT] != str(self._count):
                fault = f"its export wrote {fields[_COUNT]:.20} records, and {self._count} are there"
            self.awaits_count, self._count = False, None
        elif not self._is_gzipped and _differ_in_url(previous, fields):
            fault = "a request and its response name different URLs"
        if self._count is not None:
            self._count += 1
        return fault


def _differ_in_url(first: Fields, second: Fields) -> bool:
    """Whether the records are a request and its response that name different URLs."""
    if {first.get("warc-type"), second.get("warc-type")} not in _PAIRS:
        return False
    is_pair = any(
        one.get("warc-concurrent-to", "") == other.get("warc-record-id")
        for one, other in ((first, second), (second, first))
    )
    return is_pair and first.get("warc-target-uri") != second.get("warc-target-uri")
