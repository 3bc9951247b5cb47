"""The process that runs one order: `python -m pyspider_like.debugger.process`. It writes to no database."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from msgspec import msgpack, structs

from pyspider_like.debugger.orders import Answer, Making, Order
from pyspider_like.launch.components import project_finder
from pyspider_like.launch.fetching import open_debugging_fetcher
from pyspider_like.model.credentials import OwnSites, RequestDefaults, withheld_warning
from pyspider_like.model.errors import CrawlError, ScriptError
from pyspider_like.model.identity import distinct_session, request_id
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, Options, Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of
from pyspider_like.runtime import loop
from pyspider_like.script import time_limit
from pyspider_like.script.inspection import public_methods
from pyspider_like.script.loader import LoadedScript, load
from pyspider_like.script.options import callback_name
from pyspider_like.script.resolving import resolve
from pyspider_like.script.runner import run_page
from pyspider_like.script.trial import Trial


def obey(order: Order, answer: Answer) -> None:
    with ExitStack() as stack:
        script = load(order.project, project_finder(order.settings, stack))
        answer.info, answer.warnings = script.info, script.warnings
        answer.callbacks = public_methods(script.handler)
        if order.callback is None:
            return
        task = _task(order, script, callback_name(script.handler, order.callback, "callback"))
        defaults = RequestDefaults(script.info, partial(_note_withheld, answer))
        own_sites = OwnSites(order.start_origins, script.info.credentials_for)
        if task.url.startswith(WEB_SCHEMES) and (order.making is None or order.making.is_start):
            own_sites.add([origin_of(task.url)])

        def prepare(bare: Task) -> Task:
            return defaults.apply(bare, lambda: own_sites)

        if task.options.kind is not Kind.PAGE:
            page = Page(task, task.url)
        else:
            page = order.page or loop.run(_fetch(order, task, prepare))
            answer.page = page = structs.replace(page, task=prepare(task))
        trial = Trial(order.own_on_result)
        answer.outcome = run_page(script, page, order.settings.process_time_limit, trial)
        answer.dropped = trial.dropped


def _task(order: Order, script: LoadedScript, callback: str) -> Task:
    name = order.project.name
    if not order.url:
        return Task(name, callback, f"data:,{callback}", Options(callback, Kind.CALL))
    making = order.making or Making(script.recipes.get({"callback": callback}).options)
    url = resolve(order.url, None) if making.options.kind is Kind.PAGE else order.url
    if isinstance(url, Reason):
        raise ScriptError(f"{order.url!r:.200} cannot be crawled ({url}).")
    options = structs.replace(making.options, callback=callback)
    fetch = options.fetch.over(script.info.fetch)
    taskid = request_id(url, fetch.method, fetch.data, distinct_session(fetch, script.info.fetch.session))
    return Task(name, taskid, url, options, depth=making.depth, jar=making.jar if fetch.session else ())


def _note_withheld(answer: Answer, url: str, names: list[str]) -> None:
    if (warning := withheld_warning(url, names)) not in answer.warnings:
        answer.warnings = [*answer.warnings, warning]


async def _fetch(order: Order, task: Task, prepare: Callable[[Task], Task]) -> Page:
    async with open_debugging_fetcher(order.settings) as fetcher:
        return await fetcher.fetch(task, prepare)


def main() -> None:
    with open(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # nothing that the script prints may get into the answer
        time_limit.exit_when_beyond_hope()
        if not (message := sys.stdin.buffer.read()):
            return
        answer = Answer()
        try:
            obey(msgpack.decode(message, type=Order), answer)
        except CrawlError as error:
            answer.error = str(error)
        output.write(msgpack.encode(answer))
    os._exit(0)  # without waiting for any thread that the script has started


if __name__ == "__main__":
    main()
