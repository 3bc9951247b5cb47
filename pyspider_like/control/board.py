"""Every project at a glance."""

import time
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from pyspider_like.control.projects import Control
from pyspider_like.control.status import ProjectStatus
from pyspider_like.model.history import EVENTS, FAILED, RETRY, SPANS, SUCCESS, History
from pyspider_like.model.project import Project


class ProjectView(Struct, frozen=True):
    status: ProjectStatus
    group: str | None
    comments: str | None
    args: dict[str, str]
    counts: Annotated[
        dict[str, dict[str, int]],
        Meta(
            description="For 5m, 1h and 1d: pages queued, and attempts by outcome. For all: the pages' states."
        ),
    ]
    chart: Annotated[
        list[tuple[int, int]],
        Meta(description="Attempts that succeeded and that did not, in each 10 s of the last 5 minutes."),
    ]
    gone_empty: Annotated[
        list[str], Meta(description="Fields that used to be filled and now come back empty.")
    ]


def project_views(control: Control, projects: Sequence[Project] | None = None) -> list[ProjectView]:
    projects = control.projects.all() if projects is None else projects
    only = projects[0].name if len(projects) == 1 else None
    histories = {only: control.task_search.history(only)} if only else control.tasks.histories()
    fields, now = control.results.fields(only), time.time()
    views = []
    for project, status in zip(projects, control.statuses(list(projects)), strict=True):
        history = histories.get(project.name) or History()
        counts = {span: _totals(history.series(span, now)) for span in SPANS}
        chart = [
            (at.get(SUCCESS, 0), at.get(RETRY, 0) + at.get(FAILED, 0)) for at in history.series("5m", now)
        ]
        gone_empty = fields[project.name].gone_empty() if project.name in fields else []
        views.append(
            ProjectView(
                status,
                project.group,
                project.comments,
                project.args,
                {**counts, "all": status.counts},
                chart,
                gone_empty,
            )
        )
    return views


def _totals(series: list[dict[str, int]]) -> dict[str, int]:
    buckets = list(filter(None, series))
    return {event: sum([bucket.get(event, 0) for bucket in buckets]) for event in EVENTS}
