"""The pages of runs, changes and rejected records. Each shows what the API gives."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from msgspec import Struct

from pyspider_like.export import FORMATS
from pyspider_like.model.errors import MissingError
from pyspider_like.storage.change_lists import FIRST_LISTED
from pyspider_like.storage.change_search import result_digest
from pyspider_like.storage.paging import Text
from pyspider_like.storage.results import Result

from .api import projects
from .api import runs as api
from .api.routing import query_as
from .comparing import compare
from .formatting import with_cursor
from .services import control

blueprint = Blueprint("runs", __name__)
blueprint.add_app_template_global(compare)


class ShownResult(Struct, frozen=True):
    task: Text
    digest: str


def _watched(page: Callable[..., str]) -> Callable[..., str]:
    """When an open page refreshes itself and what it showed has been deleted, it says so in place of a 404."""

    @wraps(page)
    def answer(name: str, **arguments: Any) -> str:
        try:
            return page(name, **arguments)
        except MissingError as error:
            if "_watched" not in request.args:
                raise
            return render_template("run_deleted.html", view=projects.get_project(name), message=str(error))

    return answer


@blueprint.app_template_global()
def watched_url() -> str:
    return with_cursor(request.args.get("cursor"), _watched=1)


@blueprint.get("/runs/<name>")
def runs(name: str) -> str:
    project, state = control().project(name), control().results.state(name)
    return render_template(
        "runs.html",
        view=projects.get_project(name),
        listing=api.page_of_runs(name, query_as(api.PagingQuery)),
        has_rejected=state.tracking.has_rejected
        and api.page_of_rejected(name, api.PagingQuery(limit=1)).items,
        has_archive=state.tracking.has_archive and control().results.archive.has_pages(name),
        can_deliver=project.info.runs.deliver and state.tracking.good_run,
        callbacks=[each for each in project.info.callbacks if each not in project.info.login_callbacks],
    )


@blueprint.get("/runs/<name>/<int:number>")
@_watched
def run(name: str, number: int) -> str:
    query, shown = query_as(api.ChangeQuery), api.get_run(name, number)
    return render_template(
        "run.html",
        view=projects.get_project(name),
        run=shown,
        query=query,
        listing=None if shown.is_pruned else api.list_changes(name, number, query),
        first_listed=FIRST_LISTED,
        formats=[each.name for each in FORMATS.values() if not each.lack],
    )


@blueprint.get("/rejected/<name>")
def rejected(name: str) -> str:
    listing = api.page_of_rejected(name, query_as(api.PagingQuery))
    return render_template("rejected.html", view=projects.get_project(name), listing=listing)


@blueprint.get("/history/<name>")
@_watched
def history(name: str) -> str:
    found = api.get_history(name, query_as(api.HistoryQuery))
    return render_template("history.html", view=projects.get_project(name), history=found)


@blueprint.get("/history/<name>/find")
def find_history(name: str) -> ResponseReturnValue:
    shown = query_as(ShownResult)
    subject, position = api.change_search().identify(control().project(name).name, shown.task, shown.digest)
    return redirect(url_for(".history", name=name, id=subject, position=position))


@blueprint.app_template_global()
def history_url(name: str, result: Result) -> str:
    """A listed result has neither its position nor its key's digest, so its text says which one is meant."""
    return url_for("runs.find_history", name=name, task=result.taskid, digest=result_digest(result))
