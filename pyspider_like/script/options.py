"""From the keywords of `self.crawl`, `@config` and `crawl_config` to typed options."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

from pyspider_like.http.options import FETCH_KEYS, convert, make_fetch, suggest
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.task import Fetch, Options, Schedule
from pyspider_like.model.values import pack, printable
from pyspider_like.script.run_config import RUN_KEYS

SCHEDULE_KEYS = frozenset(Schedule.__struct_fields__)
# The keys of `crawl_config` that are fixed when a task is created. Its fetch keys apply at each attempt.
CREATION_KEYS = SCHEDULE_KEYS | {"callback", "errback", "save", "params", "process_time_limit", "max_depth"}
CRAWL_KEYS = CREATION_KEYS | FETCH_KEYS | {"taskid"}
PROJECT_KEYS = (
    frozenset({"host_concurrency", "host_delay", "max_pages", "credentials_for", "strip_params"}) | RUN_KEYS
)
_MOST = {"age": 10**12, "retries": 2**31 - 1}  # scripts write "for ever" as inf or sys.maxsize


class BodyWithPassword(bytes):
    """The `data` of a form with a password, which may have any name."""


def check_keys(given: Iterable[str], place: str) -> None:
    for key in given:
        if key == "strip_params":
            raise ScriptError(
                f"strip_params is for self.follow: move it from {place} to there or to crawl_config."
            )
        if key in PROJECT_KEYS:
            raise ScriptError(f"{key} applies to a whole project: move it from {place} to crawl_config.")
        if key not in CRAWL_KEYS:
            raise ScriptError(f"{place} has no option {key!r}.{suggest(key, CRAWL_KEYS)}")


def make_schedule(given: Mapping[str, Any]) -> Schedule:
    values = {key: given[key] for key in SCHEDULE_KEYS & given.keys()}
    if "itag" in values:
        values["itag"] = printable(str(values["itag"])) or None
    if isinstance(values.get("exetime"), datetime):
        values["exetime"] = values["exetime"].timestamp()
    if isinstance(values.get("age"), timedelta):
        values["age"] = values["age"].total_seconds()
    for key, most in _MOST.items():
        if isinstance(values.get(key), int | float) and values[key] > most:
            values[key] = most
    schedule = convert(values, Schedule)
    if schedule.auto_recrawl and schedule.age < 0:
        # As in pyspider, where one in `crawl_config` applies only to the callbacks that have an age.
        schedule = msgspec.structs.replace(schedule, auto_recrawl=False)
    return msgspec.structs.replace(schedule, force_update=True) if schedule.cancel else schedule


def make_options(handler: object, given: Mapping[str, Any]) -> Options:
    values = {
        "callback": callback_name(handler, given.get("callback"), "callback"),
        "errback": given.get("errback") and callback_name(handler, given["errback"], "errback"),
        "save": pack(given["save"], "save") if "save" in given else None,
        "process_time_limit": given.get("process_time_limit"),
        "max_depth": given.get("max_depth"),
        "schedule": make_schedule(given),
        "fetch": make_fetch(given) if FETCH_KEYS & given.keys() else Fetch(),
        "sends_password": isinstance(given.get("data"), BodyWithPassword),
    }
    return convert(values, Options)


def callback_name(handler: object, callback: object, option: str) -> str:
    """Tasks are stored, so they hold a method's name."""
    if callback is None:
        return "__call__"
    name = callback if isinstance(callback, str) else getattr(callback, "__name__", None)
    if isinstance(name, str) and callable(getattr(handler, name, None)):
        return name
    if getattr(callback, "__self__", None) is handler:  # a decorator has hidden its name
        for name in dir(type(handler)):
            if getattr(type(handler), name) is getattr(callback, "__func__", None):
                return name
    if isinstance(callback, str):
        raise ScriptError(
            f"{option}={callback!r}: the handler has no such method.{suggest(callback, dir(handler))}"
        )
    raise ScriptError(
        f"{option} must be one of the handler's methods, as in {option}=self.page, not {callback!r:.60}. "
        "To pass values to it, use save=."
    )
