"""What outcomes do to a project's stored results."""

import time
from collections.abc import Sequence

from msgspec import DecodeError, Raw, json, structs
from sqlalchemy import Connection, bindparam, select

from pyspider_like.model.keys import key_digest
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.storage import rejections, result_rows
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.result_rows import Row, TaskRows, Tasks, copy_of
from pyspider_like.storage.result_state import ResultState, Tracking, by_callback
from pyspider_like.storage.statements import Bulk
from pyspider_like.storage.tables import results

_c = results.c
_RENEW = Bulk(
    results.update()
    .where(_c.project == bindparam("name"), _c.taskid == bindparam("task"))
    .values(lease=bindparam("lease"), updatetime=bindparam("updatetime")),
    *("name", "task", "lease", "updatetime"),
)
_decode_records = json.Decoder(list[Raw]).decode


def write(connection: Connection, state: ResultState, outcomes: Sequence[Outcome]) -> None:
    project, now = state.project, time.time()
    outcomes = [outcome for outcome in outcomes if outcome.lease > state.floor]
    stored = result_rows.load(connection, project, list({outcome.result_id for outcome in outcomes}))
    latest: Tasks = {}
    winners: dict[str, Outcome] = {}
    for outcome in outcomes:
        taskid = outcome.result_id
        current = latest.get(taskid) or stored.get(taskid)
        if _replaces(outcome, current):
            latest[taskid], winners[taskid] = _rows_after(outcome, current, state.tracking, now), outcome
        elif current is not None and outcome.lease > current.lease:
            if outcome.is_final_failure:  # the lease tells a snapshot that the page is still linked to
                state.tracking.newly_forbidden += outcome.reason is Reason.ROBOTS_TXT and bool(current.rows)
                gone = current.gone or (outcome.is_gone and current.succeeded)
                latest[taskid] = structs.replace(copy_of(current), lease=outcome.lease, gone=gone)
            elif outcome.keeps_results and current.succeeded:
                latest[taskid] = structs.replace(
                    copy_of(current), lease=outcome.lease, updatetime=now, gone=False
                )
    # Rows that stay the same keep their ids, so neither the search index nor a feed reads them again.
    same = [taskid for taskid, old in stored.items() if taskid in latest and _is_same(latest[taskid], old)]
    renewed = [(taskid, latest.pop(taskid)) for taskid in same]
    _RENEW.run(connection, [(project, taskid, task.lease, task.updatetime) for taskid, task in renewed])
    arrived = by_callback()
    for outcome in winners.values():
        if outcome.results:
            arrived[outcome.callback] += outcome.results
    result_rows.replace(connection, state, stored, latest, arrived)
    rejections.replace(connection, state, winners, now)


def _replaces(outcome: Outcome, current: TaskRows | None) -> bool:
    """A successful attempt beats a failed one, and otherwise the later one wins."""
    succeeded = outcome.reason is None
    if outcome.keeps_results or not (succeeded or outcome.results):
        return False
    if current is None:
        return True
    return outcome.lease > current.lease if succeeded == current.succeeded else succeeded


def _rows_after(outcome: Outcome, old: TaskRows | None, tracking: Tracking, now: float) -> TaskRows:
    if tracking.snapshot and old is not None and _stays_in_doubt(outcome, old):
        return structs.replace(
            old, lease=outcome.lease, rows=[structs.replace(row, dropped=True) for row in old.rows]
        )
    rows = [
        Row(position, text, key_digest(text, tracking.key), tracking.step)
        for position, text in outcome.placed_results()
    ]
    callback = outcome.callback
    if old is not None and old.rows:
        known = {row.result: row for row in reversed(old.rows)}
        for row in rows:
            if earlier := known.get(row.result):
                row.step = earlier.step
        if tracking.key and _has_gone_blank(outcome) and sum(not row.dropped for row in old.rows) > 1:
            tracking.went_blank = max(tracking.went_blank, outcome.lease)
        rows = _with_kept(rows, outcome, old, tracking)
        callback = callback or old.callback
    return TaskRows(outcome.url, outcome.lease, outcome.reason is None, now, callback, False, rows)


def _has_gone_blank(outcome: Outcome) -> bool:
    """In a reprocess the script has changed and the page has not, so that raises no new doubt."""
    return outcome.has_no_content and not outcome.is_reprocessed


def _stays_in_doubt(outcome: Outcome, old: TaskRows) -> bool:
    """Whether a page that has gone blank keeps its results, for the snapshot to judge at its end."""
    is_still_blank = not (outcome.results or outcome.rejected) and all(row.dropped for row in old.rows)
    return bool(old.rows) and old.succeeded and not old.gone and (_has_gone_blank(outcome) or is_still_blank)


def _with_kept(rows: list[Row], outcome: Outcome, old: TaskRows, tracking: Tracking) -> list[Row]:
    """A rejected record leaves its last good value in place. And in a snapshot, a key that has left its page stays
    until the run ends, since it may have moved to a page that fails. A reprocess has no such doubt. A key that
    is in that doubt already stays too."""
    keeps_dropped = tracking.snapshot or tracking.has_restored
    if old.gone or not (outcome.rejected or (keeps_dropped and tracking.key)):
        return rows
    if not tracking.key:
        places = {each.position for each in outcome.rejected}
        kept = [structs.replace(row) for row in old.rows if row.position in places]
        return sorted(rows + kept, key=lambda row: row.position)
    given = {row.result_key for row in rows}
    refused = {key_digest(each.record, tracking.key) for each in outcome.rejected}
    position = len(rows) + len(outcome.rejected)
    for row in old.rows:
        is_refused = row.result_key in refused or (None in refused and not outcome.results)
        may_have_moved = keeps_dropped if row.dropped else tracking.snapshot and not outcome.is_reprocessed
        if row.result_key and row.result_key not in given and (is_refused or may_have_moved):
            rows.append(structs.replace(row, position=position, dropped=not is_refused))
            position += 1
    return rows


def _is_same(new: TaskRows, old: TaskRows) -> bool:
    def content(task: TaskRows) -> object:
        rows = [(row.position, row.result, row.dropped) for row in task.rows]
        return task.succeeded, task.gone, task.callback if rows else None, rows

    return content(new) == content(old)


def change_key(connection: Connection, state: ResultState, key: tuple[str, ...]) -> None:
    """Match the stored results by another key. That is a step of its own, so that earlier runs can still be
    exported, and no run has it among its changes."""
    tracking = state.tracking
    tracking.key = key
    tracking.step += 1
    with_results = select(_c.taskid).distinct().where(_c.project == state.project, _c.result.is_not(None))
    for taskids in in_chunks(connection.scalars(with_results).all()):
        old = result_rows.load(connection, state.project, taskids)
        new = {taskid: structs.replace(task, rows=_rekeyed(task.rows, key)) for taskid, task in old.items()}
        result_rows.replace(connection, state, old, new)
    tracking.base = tracking.step
    tracking.step += 1


def _rekeyed(rows: list[Row], key: tuple[str, ...]) -> list[Row]:
    parts = [(row, text) for row in rows for text in (_split(row.result, key) or [row.result])]
    return [
        Row(position, text, key_digest(text, key), row.step, row.dropped)
        for position, (row, text) in enumerate(parts)
    ]


def _split(result: str, key: tuple[str, ...]) -> list[str]:
    """With a key, each record of a list is a result."""
    try:
        records = [bytes(record).decode() for record in _decode_records(result)]
    except (DecodeError, RecursionError):
        return []
    return records if any(key_digest(record, key) for record in records) else []
