"""How often each field of a project's results is filled."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import DecodeError, Raw, Struct, field, json

WHOLE = "result"  # the field of a result that is not a record
MOST_FIELDS = 200
LONGEST_NAME = 200
_EMPTY = frozenset({b"null", b'""', b"[]", b"{}"})
_LEAST_STREAK = 5
_LEAST_RATE = 0.8
_LARGEST_CHANCE = 1e-4
_FORGOTTEN_AFTER = 1000

_decode = json.Decoder(dict[str, Raw] | list[dict[str, Raw]]).decode

# Each field's name and whether it is filled, and how many records in a row are like that.
Shapes = list[tuple[list[tuple[str, bool]], int]]


def records_of(result: str | bytes | Raw) -> list[dict[str, Raw]]:
    """A mapping is one record, and a list of them several. Anything else is a record of one field."""
    try:
        decoded = _decode(result)
    except (DecodeError, RecursionError):
        decoded = []
    return [decoded] if isinstance(decoded, dict) else decoded or [{WHOLE: Raw(result)}]


def is_filled(value: Raw) -> bool:
    return len(value) > 4 or bytes(value) not in _EMPTY


def shapes_of(results: Iterable[str]) -> Shapes:
    each = (
        [(name, is_filled(value)) for name, value in record.items()]
        for result in results
        for record in records_of(result)
    )
    return [(shape, len(list(alike))) for shape, alike in groupby(each)]


def _has_room(names: int, name: str) -> bool:
    return names < MOST_FIELDS and len(name) <= LONGEST_NAME


class Fill(Struct, array_like=True):
    """A number of records, and how many of them have each field filled."""

    records: int = 0
    filled: dict[str, int] = field(default_factory=dict)

    def count(self, shapes: Shapes, change: int) -> None:
        for shape, times in shapes:
            self.records += change * times
            for name, filled in shape:
                if filled and (name in self.filled or (change > 0 and _has_room(len(self.filled), name))):
                    self.filled[name] = self.filled.get(name, 0) + change * times

    def rate(self, name: str) -> float:
        return self.filled.get(name, 0) / self.records if self.records > 0 else 0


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

    def count_stored(self, shapes: Shapes, change: int) -> None:
        for shape, times in shapes:
            self.stored += change * times
            for name, filled in shape:
                if name not in self.by_name and change > 0 and _has_room(len(self.by_name), name):
                    self.by_name[name] = Field()
                if (tally := self.by_name.get(name)) is not None:
                    tally.stored += change * times
                    tally.stored_filled += change * times * filled

    def count_arrived(self, shapes: Shapes) -> None:
        for shape, times in shapes:
            self.arrived += times
            for name, filled in shape:
                if (tally := self.by_name.get(name)) is not None:
                    tally.arrived += times
                    tally.arrived_filled += times * filled
                    tally.empty_streak = 0 if filled else tally.empty_streak + times
                    tally.last_arrival = self.arrived

    def fill(self) -> Fill:
        return Fill(self.stored, {name: each.stored_filled for name, each in self.by_name.items()})

    def fill_rates(self) -> dict[str, float]:
        """The share of the stored records that have each field filled."""
        return {
            name: each.stored_filled / self.stored for name, each in self.by_name.items() if each.stored > 0
        }

    def empty_in_a_row(self) -> list[str]:
        """The fields that were nearly always filled, and have now been empty too often in a row for chance.
        This serves a first run, which has no other to be compared with."""
        return [name for name, tally in self.by_name.items() if self._is_empty_in_a_row(tally)]

    def _is_empty_in_a_row(self, tally: Field) -> bool:
        if tally.empty_streak < _LEAST_STREAK or tally.stored <= 0:
            return False
        rate = (tally.arrived_filled + 1) / (tally.arrived - tally.empty_streak + 2)
        is_current = self.arrived - tally.last_arrival < _FORGOTTEN_AFTER
        return is_current and rate >= _LEAST_RATE and (1 - rate) ** tally.empty_streak < _LARGEST_CHANCE
