"""The deliveries in taskdb: those that are owed, and what became of the others. A writer holds the lock's row."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from msgspec import json
from sqlalchemy import ColumnElement, Connection, func, select

from pyspider_like.model.deliveries import OWED, DeliveryRecord, DeliveryState, DeliveryTarget
from pyspider_like.model.runs import RECORDS_KEPT, Run
from pyspider_like.storage.tables import deliveries

_c = deliveries.c
_IS_OWED = _c.state.in_([state.value for state in OWED])
_IS_OWED_OR_DELIVERED = _IS_OWED | (_c.state == DeliveryState.DELIVERED.value)


class OwedDelivery(NamedTuple):
    id: int
    project: str
    target: str
    destination: str
    shown: str
    record: str
    date: str
    created: float
    failures: int
    due: float
    reported: float | None

    @property
    def run(self) -> Run:
        return json.decode(self.record, type=Run)


_OWED = select(*_c[OwedDelivery._fields]).where(_IS_OWED).order_by(_c.run, _c.id)


def add(
    connection: Connection, project: str, targets: Sequence[DeliveryTarget], run: Run, now: float
) -> None:
    """Owe this run to each target that lacks it, unless a later run goes to the same place."""
    ours, day = _c.project == project, date.fromtimestamp(run.started).isoformat()
    _update(connection, ours, _c.is_current, ~_IS_OWED, _c.run < run.run, is_current=False)
    connection.execute(deliveries.delete().where(ours, ~_IS_OWED, _c.run <= run.run - RECORDS_KEPT))
    for target in targets:
        filled = target.filled(run.run, day)
        same_place = ours & (_c.destination == filled.destination)
        is_covered = (_c.run > run.run) | (
            (_c.run == run.run) & (_c.target == target.digest) & _IS_OWED_OR_DELIVERED
        )
        if connection.scalar(select(_c.id).where(same_place, is_covered).limit(1)) is not None:
            continue
        # So that a destination which is down is not reported anew for each run.
        reported = connection.scalar(
            select(func.max(_c.reported)).where(ours, _c.target == target.digest, _IS_OWED)
        )
        _update(connection, same_place, _IS_OWED, state=DeliveryState.SUPERSEDED.value)
        _update(connection, same_place, is_current=False)
        row = {
            "project": project,
            "run": run.run,
            "target": target.digest,
            "destination": filled.destination,
            "shown": filled.shown,
            "record": json.encode(run).decode(),
            "date": day,
            "created": now,
            "state": DeliveryState.WAITING.value,
            "is_current": True,
            "failures": 0,
            "error": "",
            "due": 0,
            "reported": reported,
        }
        connection.execute(deliveries.insert(), row)


def follow_setting(
    connection: Connection, project: str, targets: Sequence[DeliveryTarget], now: float
) -> None:
    """What is owed to an entry that has left `deliver` is owed to the new entries instead, if there are any."""
    ours = _c.project == project
    stale = ours & _c.target.not_in([target.digest for target in targets])
    _update(connection, stale, _c.is_current, is_current=False)
    if runs := {row.record: OwedDelivery(*row).run for row in connection.execute(_OWED.where(stale))}:
        _update(connection, stale, _IS_OWED, state=DeliveryState.CANCELLED.value)
        for run in runs.values():
            in_use = set(
                connection.scalars(
                    select(_c.target).where(ours, _c.run >= run.run, _IS_OWED_OR_DELIVERED).distinct()
                )
            )
            add(connection, project, [each for each in targets if each.digest not in in_use], run, now)


def projects_with_current(connection: Connection) -> list[str]:
    return list(connection.scalars(select(_c.project).where(_c.is_current).distinct()))


def earliest_owed_run(connection: Connection, project: str) -> int | None:
    run: int | None = connection.scalar(select(func.min(_c.run)).where(_c.project == project, _IS_OWED))
    return run


def first_owed(connection: Connection, project: str, target: str) -> OwedDelivery | None:
    """Each target gets its runs in order."""
    row = connection.execute(_OWED.where(_c.project == project, _c.target == target).limit(1)).first()
    return OwedDelivery(*row) if row else None


def is_wanted(connection: Connection, owed: OwedDelivery) -> bool:
    """A delivery that is superseded on its way goes on, or runs that follow closely would never let any end."""
    state = connection.scalar(select(_c.state).where(_same(owed)))
    return state in (*OWED, DeliveryState.SUPERSEDED)


def retry_now(connection: Connection, project: str) -> None:
    _update(connection, _c.project == project, _IS_OWED, state=DeliveryState.WAITING.value, due=0)


def note_delivered(connection: Connection, owed: OwedDelivery, to: str) -> None:
    _update(connection, _same(owed), state=DeliveryState.DELIVERED.value, error="", shown=to)
    note_reported(connection, owed, None)


def note_failure(connection: Connection, owed: OwedDelivery, error: str, due: float | None) -> None:
    """With no `due`, it is given up."""
    state = DeliveryState.ABANDONED if due is None else DeliveryState.FAILED
    failure = {"state": state.value, "failures": _c.failures + 1, "error": error, "due": due or 0}
    _update(connection, _same(owed), _IS_OWED, **failure)


def note_reported(connection: Connection, owed: OwedDelivery, when: float | None) -> None:
    _update(connection, _c.project == owed.project, _c.target == owed.target, _IS_OWED, reported=when)


def current(connection: Connection) -> dict[str, list[DeliveryRecord]]:
    """By project: those that are owed, and those that have ended since its last good run did."""
    return _listed(connection, _c.is_current)


def of_project(connection: Connection, project: str) -> list[DeliveryRecord]:
    return _listed(connection, _c.project == project).get(project, [])


def _listed(connection: Connection, which: ColumnElement[bool]) -> dict[str, list[DeliveryRecord]]:
    query = select(*_c["project", "run", "shown", "state", "failures", "error", "due"]).where(which)
    found = defaultdict(list)
    for project, run, shown, state, failures, error, due in connection.execute(query.order_by(_c.run, _c.id)):
        retry = due if state == DeliveryState.FAILED else None
        found[project].append(DeliveryRecord(run, shown, DeliveryState(state), failures, error, retry))
    return dict(found)


def _same(owed: OwedDelivery) -> ColumnElement[bool]:
    return (_c.id == owed.id) & (_c.created == owed.created)  # SQLite uses an id again after a reset


def _update(connection: Connection, *which: ColumnElement[bool], **values: object) -> None:
    connection.execute(deliveries.update().where(*which).values(values))
