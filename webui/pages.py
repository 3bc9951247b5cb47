"""The pages. Each shows what the API gives, and its buttons call the API."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from flask import Blueprint, abort, current_app, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from pyspider_like.export import FORMATS
from pyspider_like.model.errors import FieldError, MissingError, QueueError, StorageError
from pyspider_like.model.fields import records_of
from pyspider_like.model.urls import md5string
from pyspider_like.storage.results import Result

from .api import bridge, data, projects, scripts
from .api.routing import query_as
from .downloads import ExportQuery, export_response
from .rows import ORDERS, RowChoice, attention_of, rows_of
from .services import control, services
from .stages import stages_of

_MOST_COLUMNS = 30
_MOST_RECORDS = 20  # of one result

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def dashboard() -> str:
    views, pipeline, outages = None, None, []
    try:
        views = projects.list_projects()
    except StorageError as error:
        outages.append(str(error))
    try:
        pipeline = services().pipeline()
    except QueueError as error:
        outages.append(str(error))
    groups = sorted({view.group for view in views or () if view.group})
    choice = query_as(RowChoice)
    return render_template(
        "dashboard.html",
        total=None if views is None else len(views),
        rows=views and rows_of(views, choice),
        attention=attention_of(views or ()),
        choice=choice,
        orders=ORDERS,
        groups=groups,
        stages=pipeline and stages_of(pipeline),
        outages=outages,
    )


@blueprint.route("/new", methods=["GET", "POST"])
def new_project() -> ResponseReturnValue:
    if request.method == "GET":
        return render_template("new.html")
    name, url = request.form.get("name", "").strip(), request.form.get("url", "")
    try:
        projects.create_project(projects.NewProject(name, url))
    except FieldError as error:
        return render_template("new.html", errors={error.field: str(error)}), 400
    return redirect(url_for(".debug", name=name, fresh=1), 303)


@blueprint.get("/debug/<name>")
def debug(name: str) -> str:
    script, view = scripts.get_script(name), projects.get_project(name)
    services().debugger.sandbox.warm_up()
    has_editor = Path(current_app.static_folder or "", "editor.bundle.js").is_file()
    path = control().project(name).script.path
    return render_template("debug.html", view=view, script=script, has_editor=has_editor, path=path)


@blueprint.get("/tasks/<name>")
def tasks(name: str) -> str:
    query, view = query_as(data.TaskQuery), projects.get_project(name)
    listing = data.list_tasks(name, query)
    return render_template(
        "tasks.html", view=view, query=query, listing=listing, failures=data.list_failures(name)
    )


@blueprint.get("/tasks/<name>/latest")
def latest_tasks(name: str) -> str:
    return render_template(
        "latest.html", view=projects.get_project(name), tasks=control().tasks.active(name, 50)
    )


@blueprint.get("/task/<name>")
def task(name: str) -> str:
    return _task_page(name, data.get_task(name, query_as(data.TaskName)))


@blueprint.get("/task/<name>/watched")
def watched_task(name: str) -> str:
    """What an open task page refreshes from. A task that has been deleted is no 404, and is not sought by URL."""
    record = control().tasks.record(name, query_as(data.TaskName).id)
    return _task_page(name, data.details_of(name, record) if record else None)


def _task_page(name: str, details: data.TaskDetails | None) -> str:
    return render_template(
        "task.html",
        view=projects.get_project(name),
        task=details,
        results=control().results.of_task(name, details.taskid, _MOST_RECORDS) if details else [],
    )


@blueprint.get("/task/<name>/found-on")
def found_on(name: str) -> ResponseReturnValue:
    finders = data.get_finders(name, query_as(data.TaskName))
    if not finders.tasks:
        raise MissingError(f"The task that found this one is no longer among those of {finders.project}.")
    if len(finders.tasks) == 1:
        return redirect(url_for(".task", name=finders.project, id=finders.tasks[0].taskid))
    return render_template("finders.html", view=projects.get_project(finders.project), tasks=finders.tasks)


@blueprint.get("/results/<name>")
def results(name: str) -> str:
    # Read before the list, so that its count includes no result that the list lacks.
    view = projects.get_project(name)
    listing, fields = data.list_results(name, query_as(data.ResultQuery)), data.list_fields(name)
    rows = [(key, result, records_of(result.result)) for key, result in _keyed(listing.items)]
    names = dict.fromkeys(key for *_, records in rows for record in records[:_MOST_RECORDS] for key in record)
    tracking = control().results.state(name).tracking
    return render_template(
        "results.html",
        view=view,
        listing=listing,
        rows=rows,
        most_records=_MOST_RECORDS,
        columns=list(names)[:_MOST_COLUMNS],
        more_columns=len(names) - _MOST_COLUMNS,
        fields=fields,
        formats=FORMATS.values(),
        has_archive=tracking.has_archive and control().results.archive.has_pages(name),
        earlier_good_run=tracking.good_run if tracking.good_run != tracking.runs else None,
    )


def _keyed(results: list[Result]) -> Iterator[tuple[str, Result]]:
    """Each result with an id for its row, which stays the same across refreshes, wherever the row moves."""
    seen: Counter[str] = Counter()
    for result in results:
        digest = md5string(result.taskid.encode() + bytes(result.result))
        seen[digest] += 1
        yield f"{digest}-{seen[digest]}", result


@blueprint.get("/bridge")
def bridge_log() -> str:
    return render_template("bridge.html", traffic=bridge.get_bridge_traffic())


@blueprint.get("/results/dump/<filename>")
def dump(filename: str) -> ResponseReturnValue:
    """pyspider's export URLs, where .json means JSON Lines."""
    name, _, ending = filename.rpartition(".")
    is_array = request.args.get("style") == "full"
    format_name, query = "jsonl" if ending == "json" and not is_array else ending, query_as(ExportQuery)
    return export_response(name, ExportQuery(format_name, query.since, query.fields), ending)


@blueprint.get("/<any(tasks, results):page>")
def by_query(page: str) -> ResponseReturnValue:
    """pyspider's URLs, which have the project in the query string."""
    return redirect(url_for(f".{page}", name=request.args.get("project") or abort(404)))
