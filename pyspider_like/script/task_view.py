"""A task as scripts see it: pyspider's nested mapping."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from pyspider_like.model.task import Fetch, Schedule, Task
from pyspider_like.model.urls import md5string
from pyspider_like.script.values import unpack


def _given(options: Schedule | Fetch) -> dict[str, Any]:
    defaults = structs.asdict(type(options)())
    return {key: value for key, value in structs.asdict(options).items() if value != defaults[key]}


def task_view(task: Task) -> dict[str, Any]:
    options = task.options
    fetch = _given(options.fetch)
    fetch.update({key: dict(fetch[key]) for key in ("headers", "cookies") if key in fetch})
    if options.fetch.data is not None:
        fetch.update(
            data=options.fetch.data.decode(errors="surrogateescape"), method=options.fetch.method or "POST"
        )
    if options.save is not None:
        fetch["save"] = unpack(options.save)
    schedule = _given(options.schedule)
    if task.failures:
        schedule["retried"] = task.failures
    process: dict[str, Any] = {"callback": options.callback}
    if options.process_time_limit is not None:
        process["process_time_limit"] = options.process_time_limit
    validators = (
        {"etag": task.validators.etag, "last-modified": task.validators.last_modified}
        if task.validators
        else {}
    )
    return {
        "taskid": task.taskid,
        "project": task.project,
        "url": task.url,
        "lastcrawltime": task.lastcrawltime,
        "depth": task.depth,
        "schedule": schedule,
        "fetch": fetch,
        "process": process,
        "track": {"fetch": {"headers": validators}} if validators else {},
    }


def request_id(url: str, method: str | None, data: bytes | None) -> str:
    """A plain GET is known by its URL alone. Any other request is known by its method and body too."""
    if method in (None, "GET") and data is None:
        return md5string(url)
    return md5string(f"{method or 'POST'} {url}\n".encode() + (data or b""))


def view_id(view: Mapping[str, Any]) -> str:
    fetch = view.get("fetch") or {}
    data = fetch.get("data")
    body = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return request_id(view["url"], fetch.get("method"), body)
