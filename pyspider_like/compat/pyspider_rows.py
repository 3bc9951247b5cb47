"""What one row of pyspider's databases becomes here."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from pyspider_like.compat.pyspider_folder import Cell, ProjectRow, ResultRow, TaskRow
from pyspider_like.http.options import FETCH_KEYS, convert, make_fetch
from pyspider_like.model.causes import cause_of
from pyspider_like.model.errors import CrawlError, ScriptError
from pyspider_like.model.identity import request_id
from pyspider_like.model.outcome import Track
from pyspider_like.model.page import NO_RESPONSE
from pyspider_like.model.project import (
    DEFAULT_BURST,
    DEFAULT_RATE,
    ON_FINISHED,
    ON_START,
    Project,
    ProjectState,
    Script,
    check_name,
)
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Kind, Options, TaskState
from pyspider_like.model.urls import fitted_taskid, host_of, md5string, normalize
from pyspider_like.model.values import encode_result, pack
from pyspider_like.script.options import SCHEDULE_KEYS, make_schedule
from pyspider_like.storage.frontier import decode_options, encode
from pyspider_like.storage.importing import ImportedResult, ImportedTask

Made = TypeVar("Made")

_STATES = {1: TaskState.QUEUED, 2: TaskState.SUCCEEDED, 3: TaskState.FAILED, 4: TaskState.CANCELLED}
_PROCESS_KEYS = frozenset({"callback", "process_time_limit"})
_OWN_CALLBACKS = (ON_START, ON_FINISHED, "_on_cronjob", "_on_get_info", "_on_message")
# Options that pyspider has already acted on, and its count of attempts.
_ALREADY_APPLIED = ("force_update", "cancel", "retried")
# pyspider kept only libcurl's message. The first match wins.
_FETCH_ERRORS = {
    "proxy": Reason.PROXY_ERROR,
    "resolv": Reason.DNS_ERROR,
    "timed out": Reason.TIMEOUT,
    "timeout": Reason.TIMEOUT,
    "ssl": Reason.TLS_ERROR,
    "certificate": Reason.TLS_ERROR,
    "redirects": Reason.TOO_MANY_REDIRECTS,
    "failed to connect": Reason.CONNECT_ERROR,
    "refused": Reason.CONNECT_ERROR,
}


class DamagedRowError(CrawlError):
    """A row that cannot be taken. The message completes "left out, because"."""


def to_project(row: ProjectRow) -> Project:
    source = _text(row.script or b"", "script", allowing_nul=True).removeprefix("\ufeff")
    return Project(
        check_name(_text(row.name, "name")),
        Script(source.replace("\r\n", "\n")),
        state=ProjectState.STOP,
        rate=_rate(row.rate, DEFAULT_RATE),
        burst=_rate(row.burst, DEFAULT_BURST),
        burst_chosen=True,
        group=lossy_text(row.group) or None,
        comments=lossy_text(row.comments) or None,
    )


def to_result(row: ResultRow, now: float) -> ImportedResult:
    # Encoded anew, so that a page which gives the same result again is seen to.
    result = encode_result(_json(row.result, "result"))
    return ImportedResult(_taskid(row.taskid), lossy_text(row.url), result, _amount(row.updatetime) or now)


def to_task(row: TaskRow, now: float, lose: Callable[[str], None]) -> ImportedTask | None:
    """None for pyspider's calls to itself, which starting a project makes anew. `lose` is told of each
    part of the row that is left behind."""
    schedule, fetch, process = (
        _mapping(getattr(row, name), name) for name in ("schedule", "fetch", "process")
    )
    stored_url = _text(row.url, "URL")
    if process.get("callback") in _OWN_CALLBACKS and stored_url.removeprefix("data:,") in _OWN_CALLBACKS:
        return None
    taskid, url = _taskid(row.taskid), normalize(stored_url)
    if isinstance(url, Reason):
        raise DamagedRowError(f"the URL cannot be crawled ({url})")
    state = _STATES.get(int(_amount(row.status) or 0))
    if state is None:
        raise DamagedRowError("the status is unknown")

    options = _options(schedule, fetch, process, lose)
    try:
        track, reason = _last_attempt(_mapping(row.track, "track"))
    except DamagedRowError:
        lose("the record of the last attempt")
        track, reason = None, None
    updated = _amount(row.updatetime) or now
    crawled, due = _amount(row.lastcrawltime), None
    failures = int(_amount(schedule.get("retried")) or 0) % 2**30
    if state is TaskState.QUEUED:
        if options.schedule.exetime > now:
            state, due = TaskState.DELAYED, options.schedule.exetime
    else:
        crawled = crawled or updated
        if options.schedule.auto_recrawl and state is not TaskState.CANCELLED:
            due = crawled + options.schedule.age
    failures += state is TaskState.FAILED
    # A reason is also what tells a task that awaits a retry from one set for later.
    has_failed = state is TaskState.FAILED or (state.is_pending and failures > 0)
    reason = (reason or Reason.SCRIPT_ERROR) if has_failed else None
    return ImportedTask(
        taskid=taskid,
        url=url,
        host=host_of(url),
        kind=Kind.PAGE.value,
        state=state.value,
        rank=0.0 - options.schedule.priority,
        options=encode(options),
        parent=None,
        failures=failures,
        due=due,
        reason=reason and reason.value,
        cause=reason and cause_of(reason, track.status_code if track else None, None),
        track=encode(track) if track else None,
        lastcrawltime=crawled,
        updatetime=updated,
    )


def dedupe_placeholder(
    row: TaskRow, task: ImportedTask, script_names_ids: bool, now: float
) -> ImportedTask | None:
    """A POST, or a URL that we normalise differently, has another id here than the one it keeps. A row
    under that id makes a link to the page a duplicate. It is a cancelled call, so nothing runs or counts it."""
    fetch = decode_options(task.options).fetch
    ours = request_id(task.url, fetch.method, fetch.data)
    if ours == task.taskid or (script_names_ids and task.taskid != md5string(_text(row.url, "URL"))):
        return None
    return task._replace(
        taskid=ours,
        kind=Kind.CALL.value,
        state=TaskState.CANCELLED.value,
        parent=task.taskid,
        failures=0,
        due=None,
        reason=None,
        cause=None,
        track=encode(Track(log=f"Stands in for the imported task {task.taskid}.")),
        lastcrawltime=now if TaskState(task.state).is_pending else task.lastcrawltime,
    )


def _options(
    schedule: dict[str, Any], fetch: dict[str, Any], process: dict[str, Any], lose: Callable[[str], None]
) -> Options:
    fetch = dict(fetch)
    if "last_modifed" in fetch:  # as older versions spelt it
        fetch.setdefault("last_modified", fetch.pop("last_modifed"))
    save = None
    if "save" in fetch:
        try:
            save = pack(fetch.pop("save"), "save")
        except ScriptError:
            lose("the option save")
    schedule = {key: value for key, value in schedule.items() if key not in _ALREADY_APPLIED}
    return msgspec.structs.replace(
        _from_valid_options(process, _PROCESS_KEYS, lambda given: convert(given, Options), lose),
        save=save,
        schedule=_from_valid_options(schedule, SCHEDULE_KEYS, make_schedule, lose),
        fetch=_from_valid_options(fetch, FETCH_KEYS - {"files"}, make_fetch, lose),
    )


def _from_valid_options(
    given: dict[str, Any],
    keys: frozenset[str],
    make: Callable[[dict[str, Any]], Made],
    lose: Callable[[str], None],
) -> Made:
    """What `make` gives for as many of the options as it accepts."""
    given = {key: value for key, value in given.items() if value is not None}
    if given.keys() <= keys:
        with suppress(ScriptError):
            return make(given)
    kept: dict[str, Any] = {}
    for key in sorted(given):
        if key in keys:
            with suppress(ScriptError):
                make({**kept, key: given[key]})
                kept[key] = given[key]
        if key not in kept:
            lose(f"the option {key:.40}")
    return make(kept)


def _last_attempt(track: dict[str, Any]) -> tuple[Track | None, Reason | None]:
    """The last attempt, and why it failed if it did."""
    fetch, process = track.get("fetch") or {}, track.get("process") or {}
    if not (isinstance(fetch, dict) and isinstance(process, dict)):
        raise DamagedRowError("the track is not as pyspider writes it")
    if not (fetch or process):
        return None, None
    status = int(_amount(fetch.get("status_code")) or 0) or None
    reason, error = None, None
    if status == NO_RESPONSE:
        error = lossy_text(fetch.get("error"))
        reason = next(
            (why for sign, why in _FETCH_ERRORS.items() if sign in error.lower()), Reason.NETWORK_ERROR
        )
    elif status is not None and status >= 300 and status != 304:
        reason, error = status_reason(status), lossy_text(fetch.get("error"))
    elif process.get("ok") is False:
        reason = (
            Reason.SCRIPT_TIMEOUT if process.get("exception") == "process timeout" else Reason.SCRIPT_ERROR
        )
    record = Track(
        status_code=status,
        fetch_time=_amount(fetch.get("time")) or 0,
        process_time=_amount(process.get("time")) or 0,
        results=int(bool(process.get("result"))),
        links=int(_amount(process.get("follows")) or 0),
        error=None if process.get("ok") else error or lossy_text(process.get("exception")) or None,
        log=lossy_text(process.get("logs")) or None,
    )
    return record, reason


def lossy_text(value: object) -> str:
    """For text that is only read by people, and is better kept in part than lost."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
    return text.replace("\0", "\ufffd")


def _text(cell: Cell, column: str, allowing_nul: bool = False) -> str:
    if cell is None:
        raise DamagedRowError(f"the {column} is missing")
    try:
        text = cell.decode() if isinstance(cell, bytes) else str(cell)
    except UnicodeDecodeError:
        raise DamagedRowError(f"the {column} is not UTF-8") from None
    if "\0" in text and not allowing_nul:
        raise DamagedRowError(f"the {column} holds a NUL")
    return text


def _taskid(cell: Cell) -> str:
    return fitted_taskid(_text(cell, "task id"))


def _json(cell: Cell, column: str) -> Any:
    text = _text(cell, column)
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            # Python's own encoder also writes NaN and halves of surrogate pairs, which JSON does not allow.
            lenient = json.loads(text, parse_constant=lambda _: None)
            return msgspec.json.decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise DamagedRowError(f"the {column} is not JSON") from None


def _mapping(cell: Cell, column: str) -> dict[str, Any]:
    value = (_json(cell, column) if cell else None) or {}
    if not isinstance(value, dict):
        raise DamagedRowError(f"the {column} is not a JSON object")
    return value


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _amount(value: object) -> float | None:
    """A time or a count, if it is plausible."""
    number = _number(value)
    return number if 0 <= number <= 1e10 else None


def _rate(cell: Cell, default: float) -> float:
    number = _number(cell)
    return number if number >= 0 else default
