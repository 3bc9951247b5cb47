"""A result's old and new values, laid out field by field with what differs marked."""

from bisect import bisect_left
from typing import NamedTuple

from msgspec import DecodeError, Raw, json

from pyspider_like.storage.changes import mean_the_same

_MOST_DIFFERING, _MOST_SAME = 30, 8  # fields
_CONTEXT, _LONGEST = 80, 400  # characters
_decode_level = json.Decoder(dict[str, Raw] | list[Raw]).decode
_Fields = dict[tuple[str, ...], Raw]


class Marked(NamedTuple):
    """A value's text, in three parts. The middle one is what the other side lacks."""

    before: str
    own: str = ""
    after: str = ""


class FieldPair(NamedTuple):
    name: str
    old: Marked | None  # None where that side has no such field
    new: Marked | None
    differs: bool


class FieldComparison(NamedTuple):
    fields: list[FieldPair]
    more_differing: int
    more_same: int


def compare(previous: Raw | None, result: Raw | None) -> FieldComparison:
    """With only one side, no field counts as differing."""
    old, new = _fields_of(previous), _fields_of(result)
    names = list(new | old)
    differing = [name for name in names if old and new and not _is_same(old.get(name), new.get(name))]
    marked = set(differing)
    same = [name for name in names if name not in marked]
    most_same = _MOST_SAME if differing else _MOST_DIFFERING
    kept = {*differing[:_MOST_DIFFERING], *same[:most_same]}
    fields = [
        FieldPair(
            _cut("".join(name), _CONTEXT),
            *_sides(old.get(name), new.get(name), name in marked),
            name in marked,
        )
        for name in names
        if name in kept
    ]
    return FieldComparison(fields, len(differing[_MOST_DIFFERING:]), len(same[most_same:]))


def _fields_of(result: Raw | None) -> _Fields:
    """A dict's fields, or a list's numbered items and their fields. Anything else is one value with no name."""
    if result is None:
        return {}
    level = _level(result)
    if isinstance(level, dict):
        return {(name,): value for name, value in level.items()}
    fields: _Fields = {} if level else {(): result}
    for at, item in enumerate(level or ()):
        record = _level(item)
        parts = record.items() if isinstance(record, dict) else [("", item)]
        fields.update({(f"[{at}]", name and f".{name}"): value for name, value in parts})
    return fields


def _level(value: Raw) -> dict[str, Raw] | list[Raw] | None:
    try:
        return _decode_level(value) or None
    except (DecodeError, RecursionError):
        return None


def _is_same(old: Raw | None, new: Raw | None) -> bool:
    if old is None or new is None:
        return False
    return old == new or mean_the_same(bytes(old).decode(), bytes(new).decode())


def _sides(old: Raw | None, new: Raw | None, differs: bool) -> tuple[Marked | None, Marked | None]:
    values = [value for value in (old, new) if value is not None]
    texts = [_string(value) for value in values]
    # Quotes stay where they are what tells "9.99" from 9.99, or show that a text is blank.
    if not all(text.strip() for text in texts):
        texts = [bytes(value).decode() for value in values]
    if not differs:
        sides = [Marked(_cut(text, _LONGEST)) for text in texts]
    elif len(texts) == 2 and max(map(len, texts)) > _CONTEXT:
        sides = _around_difference(*texts)
    else:
        sides = [Marked("", _cut(text, _LONGEST)) for text in texts]
    return None if old is None else sides[0], None if new is None else sides[-1]


def _string(value: Raw) -> str:
    """Empty for anything but a string."""
    try:
        return json.decode(value, type=str)
    except DecodeError:
        return ""


def _around_difference(old: str, new: str) -> list[Marked]:
    """Long texts, less most of the start and the end that they share."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    before = old[:start] if start <= _CONTEXT else "…" + old[start - _CONTEXT : start]
    after = _cut(old[len(old) - end :], _CONTEXT)
    return [Marked(before, _cut(text[start : len(text) - end], _LONGEST), after) for text in (old, new)]


def _shared_start(one: str, other: str) -> int:
    """The length of the common prefix. Bisected, since a loop over a huge value would take seconds."""
    return bisect_left(
        range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1]
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
