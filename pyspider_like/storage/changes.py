"""The history of results: for each step, those that it changed, as they were before and after.

A result that stays the same has no entry. An earlier state is the present one with the later entries undone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

from msgspec import DecodeError, Meta, Raw, json
from sqlalchemy import CompoundSelect, Connection, Select, bindparam, case, exists, func, select, union_all

from pyspider_like.model.keys import key_values
from pyspider_like.model.runs import Change
from pyspider_like.model.urls import mask_result, mask_userinfo
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.statements import Bulk, Lookup
from pyspider_like.storage.tables import result_changes, results

Identity = tuple[str, int]  # a key's digest and KEYED, or a task's id and a position
KEYED = -1
Position = Annotated[int, Meta(ge=KEYED, lt=2**31)]
NEW, CHANGED, REMOVED = "new", "changed", "removed"


class ResultVersion(NamedTuple):
    taskid: str
    url: str
    result: str
    updatetime: float
    gone: bool


class StoredChange(NamedTuple):
    """A change as it is stored, with its passwords."""

    change: str
    subject: str
    position: int
    url: str
    result: str | None
    previous: str | None


_c = result_changes.c
_OLD = tuple(f"old_{name}" for name in ResultVersion._fields)
_NOTHING = (None,) * len(_OLD)
_NULL = Raw(b"null")
ENTRIES = select(*_c["subject", "position", "url", "result", "old_url", "old_result", "old_gone"])
_LOGGED = Lookup(
    select(_c.subject, _c.position, *_c[_OLD]).where(
        _c.project == bindparam("name"),
        # Adding 0 keeps the database from using the index of steps, by which it would read a whole step.
        _c.step + 0 == bindparam("at"),
        _c.subject.in_(bindparam("subjects", expanding=True)),
    ),
    *("name", "at", "subjects"),
)
_PLACE = ("project", "subject", "position", "step")
_AT = [f"at_{name}" for name in _PLACE]
_is_at = [_c[name] == bindparam(f"at_{name}") for name in _PLACE]
_DELETE = Bulk(result_changes.delete().where(*_is_at), *_AT)
_SET_RESULT = Bulk(result_changes.update().where(*_is_at).values(result=bindparam("text")), *_AT, "text")
_LONG_RESULT = 2**18  # characters
_INSERT = Bulk.insert(result_changes, *_PLACE, "url", "result", *_OLD)


def log(
    connection: Connection,
    project: str,
    step: int,
    before: Mapping[Identity, ResultVersion],
    after: Mapping[Identity, ResultVersion],
) -> None:
    """An entry keeps the version from the start of its step, and is deleted if the result comes back to that."""
    changed = [each for each in {**before, **after} if not _is_same(before.get(each), after.get(each))]
    # A key that only passes to another page needs no entry, but one that it has must name that page.
    changed += [
        each
        for each, new in after.items()
        if (old := before.get(each)) and _is_same(old, new) and old.url != new.url
    ]
    logged = {
        (subject, position): None if old[0] is None else ResultVersion._make(old)
        for subjects in in_chunks(list({subject for subject, _ in changed}))
        for subject, position, *old in _LOGGED.rows(connection, project, step, among=subjects)
    }
    entries, long_results = [], []
    for identity in changed:
        old, new = logged.get(identity, before.get(identity)), after.get(identity)
        if not _is_same(old, new):
            url, result = (new.url, new.result) if new and not new.gone else (None, None)
            # Two versions that each fit in one of MySQL's packets may not fit in one together.
            if old and result and len(result) + len(old.result) > _LONG_RESULT:
                long_results.append((project, *identity, step, result))
                result = None
            entries.append((project, *identity, step, url, result, *(old or _NOTHING)))
    _DELETE.run(connection, [(project, *identity, step) for identity in changed if identity in logged])
    _INSERT.run(connection, entries)
    _SET_RESULT.run(connection, long_results)


def _is_same(one: ResultVersion | None, other: ResultVersion | None) -> bool:
    return (one and (one.result, one.gone)) == (other and (other.result, other.gone))


def entries(project: str, base: int, step: int) -> Select[*tuple[Any, ...]]:
    """For `differences`: the entries after `base`, up to `step`."""
    within = _c.project == project, _c.step > base, _c.step <= step
    return ENTRIES.where(*within).order_by(_c.subject, _c.position, _c.step)


def differences(rows: Iterable[Sequence[Any]]) -> Iterator[StoredChange]:
    for (subject, position), group in groupby(rows, itemgetter(0, 1)):
        own = list(group)
        (old_url, previous, was_gone), (url, result) = own[0][4:7], own[-1][2:4]
        previous = None if was_gone else previous
        if result != previous and not (result and previous and mean_the_same(result, previous)):
            change = NEW if previous is None else REMOVED if result is None else CHANGED
            yield StoredChange(change, subject, position, url or old_url, result, previous)


def mean_the_same(one: str, other: str) -> bool:
    """A script that only reorders its fields has changed nothing."""
    if len(one) != len(other) or sum(one.encode()) != sum(other.encode()):
        return False
    try:
        return json.encode(json.decode(one), order="sorted") == json.encode(
            json.decode(other), order="sorted"
        )
    except (DecodeError, RecursionError):
        return False


def shown(difference: StoredChange, key: Sequence[str]) -> Change:
    change, subject, position, url, result, previous = difference
    if "@" in url or "@" in subject or url.startswith("data:"):
        result, previous = (text and mask_result(text, url) for text in (result, previous))
        url, subject = mask_userinfo(url), mask_userinfo(subject)
    values = key_values(result or previous or "", key) if key else None
    if values is None:
        shown_key = Raw(json.encode(f"{subject}/{position}"))
    else:
        shown_key = Raw(json.encode(values)) if values[1:] else values[0]
    return Change(
        change, shown_key, url, Raw(result) if result else _NULL, Raw(previous) if previous else _NULL
    )


def results_after(project: str, step: int) -> CompoundSelect[*tuple[Any, ...]]:
    """The results as that step left them: the columns of a ResultVersion, and the position."""
    now, earlier = results.c, result_changes.alias("earlier").c
    has_changed = exists().where(
        _c.project == project,
        _c.subject == func.coalesce(now.result_key, now.taskid),
        _c.position == case((now.result_key.is_(None), now.position), else_=KEYED),
        _c.step > step,
    )
    unchanged = select(*now[ResultVersion._fields], now.position).where(
        now.project == project, now.result.is_not(None), ~now.hidden, ~has_changed
    )
    is_first = ~exists().where(
        *(earlier[name] == _c[name] for name in _PLACE[:-1]), earlier.step > step, earlier.step < _c.step
    )
    undone = select(*_c[_OLD], _c.position).where(
        _c.project == project, _c.step > step, _c.old_result.is_not(None), is_first
    )
    return union_all(unchanged, undone)


def prune(connection: Connection, project: str, step: int) -> None:
    connection.execute(result_changes.delete().where(_c.project == project, _c.step <= step))
