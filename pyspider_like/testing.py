"""Running one callback in a test, with no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page
from pyspider_like.model.project import ON_FINISHED, ON_START, Project, Script, name_for
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, Options, Task
from pyspider_like.model.urls import md5string, normalize
from pyspider_like.script import pyspider_names
from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.loader import LoadedScript, check_handler_class, load
from pyspider_like.script.options import callback_name
from pyspider_like.script.runner import run_page
from pyspider_like.script.source import read_script
from pyspider_like.script.task_view import task_view
from pyspider_like.script.values import pack, unpack

pyspider_names.install()  # so that a test can import a pyspider script as a module


@dataclass(frozen=True)
class CallbackOutcome:
    results: list[Any]  # as they would be stored
    links: list[str]
    tasks: list[dict[str, Any]]  # the same links, as task mappings with their options
    messages: list[tuple[str, Any]]  # each with the project that it goes to
    drops: dict[Reason, int]
    log: str
    reason: Reason | None
    error: str | None


def run_callback(
    handler: type[BaseHandler] | str | PathLike[str],
    callback: Any,
    html: str | bytes = "",
    url: str = "http://example.invalid/",
    *,
    status_code: int = 200,
    headers: Mapping[str, str] | None = None,
    save: Any = None,
    args: Mapping[str, Any] | None = None,
    check: bool = True,
) -> CallbackOutcome:
    """Run a callback as a processor would. `handler` is a class, or the path of a script.

    A failure raises ScriptError, so that a test cannot pass by missing it. With `check=False` it is
    returned in `reason` and `error`.
    """
    script = _load(handler, args or {})
    name = callback_name(script.handler, callback, "callback")
    address = normalize(url)
    if isinstance(address, Reason):
        raise ScriptError(f"url={url!r} cannot be crawled ({address}).")
    is_call = name in (ON_START, ON_FINISHED, *(timer.callback for timer in script.info.timers)) and not html
    options = Options(
        name, Kind.CALL if is_call else Kind.PAGE, save=None if save is None else pack(save, "save")
    )
    task = Task(script.handler.project_name, md5string(address), address, options)
    lines = [f"HTTP/1.1 {status_code}", *(f"{key}: {value}" for key, value in (headers or {}).items())]
    # Text is already decoded, whatever its meta tag or headers say. A BOM outranks both.
    body = html.encode("utf-8-sig") if isinstance(html, str) and not html.isascii() else html
    try:
        outcome = run_page(
            script,
            Page(
                task,
                address,
                status_code,
                "\r\n".join([*lines, ""]).encode(),
                body.encode() if isinstance(body, str) else body,
            ),
        )
    finally:
        script.unload()
    if check and outcome.reason is not None:
        raise ScriptError(
            f"{name} failed ({outcome.reason}): {outcome.track.error}\n{outcome.track.log or ''}".rstrip()
        )
    return _readable(outcome)


def _load(handler: type[BaseHandler] | str | PathLike[str], args: Mapping[str, Any]) -> LoadedScript:
    if isinstance(handler, str | PathLike):
        path = Path(handler)
        texts = {key: str(value) for key, value in args.items()}
        return load(Project(name_for(path), read_script(path), args=texts), lambda _: None)
    check_handler_class(handler)
    return LoadedScript(handler, Project(handler.__name__, Script("")), args=args)


def _readable(outcome: Outcome) -> CallbackOutcome:
    tasks, messages = [], []
    for links in outcome.links:
        if links.project is not None:
            sent: Any = unpack(links.options.save)
            messages.append((links.project, sent[1]))
            continue
        for url, taskid in zip(links.urls, links.taskids or map(md5string, links.urls), strict=True):
            tasks.append(task_view(Task(outcome.project, taskid, url, links.options)))
    return CallbackOutcome(
        results=[msgspec.json.decode(result) for result in outcome.results],
        links=[task["url"] for task in tasks],
        tasks=tasks,
        messages=messages,
        drops=outcome.drops,
        log=outcome.track.log or "",
        reason=outcome.reason,
        error=outcome.track.error,
    )
