"""Running one callback in a test, with no network."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from pyspider_like.model.concealing import Revealer
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page
from pyspider_like.model.project import ON_FINISHED, ON_START, Project, Script, name_for
from pyspider_like.model.reasons import Reason
from pyspider_like.model.secrets import with_environment
from pyspider_like.model.task import Kind, Options, Task
from pyspider_like.model.urls import md5string, normalize
from pyspider_like.model.values import pack, unpack
from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.loading import pyspider_names
from pyspider_like.script.loading.loader import LoadedScript, check_handler_class, load, source_of
from pyspider_like.script.loading.source import read_script
from pyspider_like.script.options import callback_name
from pyspider_like.script.running import time_limit
from pyspider_like.script.running.runner import run_page
from pyspider_like.script.secret_values import Secrets
from pyspider_like.script.task_view import task_view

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
    rejected: list[tuple[Any, str]]  # records that `result_schema` or `result_key` sets aside, each with why


def run_callback(
    handler: type[BaseHandler] | str | PathLike[str],
    callback: Any,
    html: str | bytes = "",
    url: str = "http://example.invalid/",
    *,
    status_code: int = 200,
    headers: Mapping[str, str] | None = None,
    save: Any = None,
    message: tuple[str, Any] | None = None,
    args: Mapping[str, Any] | None = None,
    secrets: Mapping[str, str] | None = None,
    last_run: Mapping[str, Any] | None = None,
    check: bool = True,
) -> CallbackOutcome:
    """Run a callback as a processor would. `handler` is a class, or the path of a script.

    A failure raises ScriptError, so that a test cannot pass by missing it. With `check=False` it is
    returned in `reason` and `error`. For `on_message`, `message` is the sender's name and what it sent.
    """
    address = normalize(url)
    if isinstance(address, Reason):
        raise ScriptError(f"url={url!r} cannot be crawled ({address}).")
    script = _load(handler, args or {}, with_environment(secrets, "run_callback's secrets"))
    try:
        name = callback_name(script.handler, callback, "callback")
        if (name == "on_message") != (message is not None):
            raise ScriptError("on_message, and no other callback, takes message=(sender, content).")
        calls = (ON_START, ON_FINISHED, *(timer.callback for timer in script.info.timers))
        kind = Kind.MESSAGE if message else Kind.CALL if name in calls and not html else Kind.PAGE
        saved = message or save
        options = Options(
            name,
            kind,
            save=None if saved is None else pack(saved, "save"),
            last_run=None if last_run is None else pack(last_run, "last_run"),
        )
        task = Task(
            script.handler.project_name, name if name == ON_FINISHED else md5string(address), address, options
        )
        outcome = _run_outside_loop(script, _page(task, status_code, headers or {}, html))
    finally:
        script.unload()
        time_limit.stop_watching()
    if check and outcome.reason is not None:
        raise ScriptError(
            f"{name} failed ({outcome.reason}): {outcome.track.error}\n{outcome.track.log or ''}".rstrip()
        )
    return _readable(outcome, script.secrets)


def _run_outside_loop(script: LoadedScript, page: Page) -> Outcome:
    """An async test or a notebook has a loop running, beside which the script could not start its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass  # not run here, or the script's tracebacks would begin with this error
    else:
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(run_page, script, page)
            thread.submit(time_limit.stop_watching)
        return outcome.result()
    return run_page(script, page)


def _page(task: Task, status_code: int, headers: Mapping[str, str], body: str | bytes) -> Page:
    if isinstance(body, str):  # already decoded, whatever its meta tag or the headers say
        name = next((name for name in headers if name.lower() == "content-type"), "Content-Type")
        media_type = headers.get(name, "text/html").partition(";")[0]
        headers, body = {**headers, name: f"{media_type}; charset=utf-8"}, body.encode()
    lines = [f"HTTP/1.1 {status_code}", *(f"{key}: {value}" for key, value in headers.items()), ""]
    return Page(task, task.url, status_code, "\r\n".join(lines).encode(), body)


def _load(
    handler: type[BaseHandler] | str | PathLike[str], args: Mapping[str, Any], secrets: Mapping[str, str]
) -> LoadedScript:
    if isinstance(handler, str | PathLike):
        path = Path(handler)
        texts = {key: str(value) for key, value in args.items()}
        return load(Project(name_for(path), read_script(path), args=texts), lambda _: None, secrets)
    check_handler_class(handler)
    return LoadedScript(
        handler, Project(handler.__name__, Script(source_of(handler))), args=args, secrets=secrets
    )


def _readable(outcome: Outcome, secrets: Secrets) -> CallbackOutcome:
    """The links come as they would be sent, with the values of their secrets."""
    tasks, messages, revealer = [], [], Revealer(secrets.all)
    for links in outcome.links:
        if links.project is not None:
            sent: Any = unpack(links.options.save)
            messages.append((links.project, sent[1]))
            continue
        for url, taskid in zip(links.urls, links.taskids or map(md5string, links.urls), strict=True):
            tasks.append(
                task_view(revealer.task(Task(outcome.project, taskid, url, links.options), secrets.tag))
            )
    return CallbackOutcome(
        results=[msgspec.json.decode(result) for result in outcome.results],
        links=[task["url"] for task in tasks],
        tasks=tasks,
        messages=messages,
        drops=outcome.drops,
        log=outcome.track.log or "",
        reason=outcome.reason,
        error=outcome.track.error,
        rejected=[(msgspec.json.decode(each.record), each.why) for each in outcome.rejected],
    )
