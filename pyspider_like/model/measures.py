"""What a project's results measure, and the fields that they have lost since its last good run."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from pyspider_like.model.fields import Fill

FEW = 5  # records or pages. Fewer say little about a site
_USUALLY_FILLED = 0.5
NEARLY_ALWAYS = 0.9
_THINNED = 0.8  # of its former rate
_LARGEST_CHANCE = 1e-4


class Measures(Struct):
    """Results that are gone count in none of these."""

    results: int = 0
    whole: Fill = field(default_factory=Fill)
    stored: dict[str, Fill] = field(default_factory=dict)  # by callback
    # By callback, what it gave in the latest run, or in as many as it takes to have a few. The stored results
    # would hide that only the new ones have lost a field.
    recent: dict[str, Fill] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)  # fields that no result has any more
    script_digest: str = ""
    fruitful: set[str] = field(default_factory=set)  # callbacks whose pages nearly all give links or results
    origin: str = "before there were runs"  # of the fields' counts, as a message names it
    is_of_file: bool = False  # an output file may be another crawl's, so only the fields of both are compared


class LostField(NamedTuple):
    name: str
    now: Fill
    before: Fill


def lost_fields(now: Measures, good: Measures) -> list[LostField]:
    return _that_count(_lost(now, good), now, good)


def thinned_fields(now: Measures, good: Measures) -> list[LostField]:
    """The fields that were nearly always filled, and are now empty in many records, though not yet in most."""
    found = (
        LostField(name, after, before)
        for after, before in _stored_pairs(now, good)
        for name, filled in before.filled.items()
        if before.rate(name) >= NEARLY_ALWAYS
        and after.records * (_THINNED * before.rate(name)) > after.filled.get(name, 0)
        and filled - after.filled.get(name, 0) >= FEW
    )
    return _that_count(found, now, good)


def _that_count(found: Iterable[LostField], now: Measures, good: Measures) -> list[LostField]:
    """An edit of the script that replaces some fields by others is a renaming, and no loss."""
    is_edited = now.script_digest not in ("", good.script_digest)
    has_new = any(filled and not good.whole.filled.get(name) for name, filled in now.whole.filled.items())
    excused = set(now.absent if is_edited and has_new else ())
    if good.is_of_file:
        excused = good.whole.filled.keys() - now.whole.filled.keys()
    return list({each.name: each for each in found if each.name not in excused}.values())


def _stored_pairs(now: Measures, good: Measures) -> list[tuple[Fill, Fill]]:
    stored = [(now.stored[name], before) for name, before in good.stored.items() if name in now.stored]
    return [(now.whole, good.whole), *stored]


def _lost(now: Measures, good: Measures) -> Iterator[LostField]:
    """A field may come several times. The last is the most exact, and is the one that `_that_count` keeps."""
    for after, before in _stored_pairs(now, good):
        for name in _halved(after, before):
            # A rate may fall just because other kinds of record were added.
            if after.filled.get(name, 0) * 2 < before.filled[name]:
                yield LostField(name, after, before)
    for callback, before in good.recent.items():
        after = now.recent.get(callback, before)
        for name in _halved(after, before):
            # New pages may be of another kind, unless nearly all had the field.
            if before.rate(name) >= NEARLY_ALWAYS and _chance(after, before, name) < _LARGEST_CHANCE:
                yield LostField(name, after, before)


def _halved(after: Fill, before: Fill) -> list[str]:
    usual = [name for name in before.filled if before.rate(name) >= _USUALLY_FILLED]
    return [name for name in usual if after.records > 0 and after.rate(name) * 2 < before.rate(name)]


def _chance(after: Fill, before: Fill, name: str) -> float:
    """Chernoff's bound on the chance that so few are filled although nothing has changed."""
    usual, seen = (before.filled[name] + 1) / (before.records + 2), after.rate(name)
    pairs = (seen, usual), (1 - seen, 1 - usual)
    return math.exp(-after.records * sum(got * math.log(got / likely) for got, likely in pairs if got))
