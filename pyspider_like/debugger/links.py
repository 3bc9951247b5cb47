"""A debug run's links, each with what a crawl would do about it."""

import itertools
import time
from functools import cache

from pyspider_like.control.projects import Control
from pyspider_like.debugger.jobs import DebugJob, DebugJobResult, LinkContext
from pyspider_like.debugger.runs import Link
from pyspider_like.debugger.steps import each_link, linked, step_of
from pyspider_like.model.masking import shown
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, Task, TaskState
from pyspider_like.model.urls import WEB_SCHEMES, mask_password, origin_of
from pyspider_like.scheduler import recrawl
from pyspider_like.scheduler.robots.cache import Rules
from pyspider_like.script.task_view import task_view
from pyspider_like.storage.frontier import decode_options

_LONGEST_VALUE = 200


def links_of(
    control: Control, job: DebugJob, result: DebugJobResult, context: LinkContext, most: int
) -> list[Link]:
    """The links that the script asked for come first. Even one that the scheduler would drop can be stepped into.
    Each gets `context`, with its own options."""
    assert result.outcome is not None
    name, now = job.project.name, time.time()
    asked = list(itertools.islice(each_link(result.outcome.links), most))
    known = control.tasks.known(name, [taskid for _, taskid, _ in asked])
    pages = [held.page.task for held in (result.held, *(held for _, held in job.earlier)) if held]
    visited = {task.taskid: task.options for task in pages}
    max_pages = result.info.max_pages
    room = len(asked) if max_pages is None else max_pages - control.status(name).pages

    @cache
    def rules(origin: str) -> Rules | None:
        stored = control.tasks.robots(origin)
        return stored and Rules(stored)

    def drop_reason(url: str, taskid: str, options: Options) -> Reason | None:
        nonlocal room
        if taskid in visited:  # a crawl that came this way would have it by now
            if not recrawl.runs_again(options, visited[taskid], TaskState.SUCCEEDED, now, now):
                return Reason.DUPLICATE
        elif (old := known.get(taskid)) and old.state != TaskState.CAPPED:
            before = decode_options(old.options), TaskState(old.state), old.lastcrawltime
            if not (result.info.runs.snapshot or recrawl.runs_again(options, *before, now)):
                return Reason.DUPLICATE
        elif (room := room - 1) < 0:
            return Reason.MAX_PAGES
        fetch = options.fetch.over(result.info.fetch)
        checks_robots = fetch.robots_txt is not False and url.startswith(WEB_SCHEMES)
        found = rules(origin_of(url)) if checks_robots else None
        return Reason.ROBOTS_TXT if found and not found.judge(url, fetch)[0] else None

    readable, links = cache(readable_options), []
    for url, taskid, group in asked:
        step = step_of(linked(context, url, group, result.info), result.info)
        links.append(Link(url, step, readable(group.options), drop_reason(url, taskid, group.options)))
    dropped = list(dict.fromkeys(result.dropped))[: most - len(links)]
    return links + [Link(url[:2000], dropped=reason) for url, reason in dropped]


def readable_options(options: Options) -> dict[str, str]:
    view = task_view(Task("", "", "", options))
    given = {**view["schedule"], **view["fetch"]}
    return {key: mask_password(shown(repr(value)))[:_LONGEST_VALUE] for key, value in given.items()}
