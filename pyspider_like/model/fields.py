"""How often each field of a project's results is filled, and which have stopped being."""

from collections.abc import Iterable

from msgspec import DecodeError, Raw, Struct, field, json

WHOLE = "result"  # the field of a result that is not a record
_MOST_FIELDS = 200
_LONGEST_NAME = 200
_EMPTY = frozenset({b"null", b'""', b"[]", b"{}"})
_LEAST_STREAK = 5
_LEAST_RATE = 0.8
_LARGEST_CHANCE = 1e-4
_FORGOTTEN_AFTER = 1000

_decode = json.Decoder(dict[str, Raw] | list[dict[str, Raw]]).decode


def records_of(result: str | bytes | Raw) -> list[dict[str, Raw]]:
    """A mapping is one record, and a list of them several. Anything else is a record of one field."""
    try:
        decoded = _decode(result)
    except (DecodeError, RecursionError):
        decoded = []
    return [decoded] if isinstance(decoded, dict) else decoded or [{WHOLE: Raw(result)}]


class Field(Struct, array_like=True, gc=False):
    stored: int = 0  # of the stored records, those that have it
    stored_filled: int = 0
    arrived: int = 0  # of all the records that ever came
    arrived_filled: int = 0
    empty_streak: int = 0
    last_arrival: int = 0


class Fields(Struct):
    """The counts for each field of one project's results."""

    stored: int = 0
    arrived: int = 0
    by_name: dict[str, Field] = field(default_factory=dict)

    def count(self, results: Iterable[str], stored: int, arrived: bool) -> None:
        """`stored` is 1 for results that are added, -1 for those deleted, and 0 for those found unchanged."""
        by_name = self.by_name
        for result in results:
            for record in records_of(result):
                self.stored += stored
                self.arrived += arrived
                for name, value in record.items():
                    if (tally := by_name.get(name)) is None:
                        if stored < 1 or len(by_name) >= _MOST_FIELDS or len(name) > _LONGEST_NAME:
                            continue
                        tally = by_name[name] = Field()
                    filled = len(value) > 4 or bytes(value) not in _EMPTY
                    tally.stored += stored
                    tally.stored_filled += stored * filled
                    if arrived:
                        tally.arrived += 1
                        tally.arrived_filled += filled
                        tally.empty_streak = 0 if filled else tally.empty_streak + 1
                        tally.last_arrival = self.arrived

    def fill_rates(self) -> dict[str, float]:
        """Among the stored records."""
        return {
            name: each.stored_filled / self.stored for name, each in self.by_name.items() if each.stored > 0
        }

    def gone_empty(self) -> list[str]:
        """Those that were nearly always filled, and have now come back empty too often in a row for chance."""
        return [name for name, tally in self.by_name.items() if self._has_gone_empty(tally)]

    def _has_gone_empty(self, tally: Field) -> bool:
        if tally.empty_streak < _LEAST_STREAK or tally.stored <= 0:
            return False
        rate = (tally.arrived_filled + 1) / (tally.arrived - tally.empty_streak + 2)
        is_current = self.arrived - tally.last_arrival < _FORGOTTEN_AFTER
        return is_current and rate >= _LEAST_RATE and (1 - rate) ** tally.empty_streak < _LARGEST_CHANCE
