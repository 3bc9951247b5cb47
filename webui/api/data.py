"""Tasks and results."""

from typing import Annotated

from flask import Response
from msgspec import Meta, Struct, structs

from pyspider_like.model.request_body import method_of
from pyspider_like.model.urls import WEB_SCHEMES, mask_userinfo
from pyspider_like.storage.paging import LAST, Listing, Text
from pyspider_like.storage.results import Result
from pyspider_like.storage.task_filters import TaskFilter
from pyspider_like.storage.task_search import FailureGroup, Finders, TaskListing
from pyspider_like.storage.tasks import TaskRecord

from ..downloads import ExportQuery, check_export, export_response
from ..services import control
from .routing import route

CursorText = Annotated[str | None, Meta(description=f'A page\'s `next` or `previous`, or "{LAST}".')]
PageSize = Annotated[int, Meta(ge=1, le=1000)]


class TaskQuery(TaskFilter, frozen=True, kw_only=True):
    cursor: CursorText = None
    limit: PageSize = 50
    thorough: Annotated[
        bool, Meta(description="Search further for a callback or a prefix before answering.")
    ] = False


class ResultQuery(Struct, frozen=True):
    cursor: CursorText = None
    limit: PageSize = 50


class TaskName(Struct, frozen=True):
    id: Annotated[Text, Meta(description="Its id, or its URL.")]


class TaskDetails(TaskRecord, frozen=True):
    saved: Annotated[bool, Meta(description="The page on which it failed was kept.")] = False
    archived: Annotated[float | None, Meta(description="When its archived page was fetched.")] = None


class FieldView(Struct, frozen=True):
    name: str
    fill_rate: float
    gone_empty: bool
    empty_streak: Annotated[int, Meta(description="How many of the latest results have it empty.")]


@route("GET", "/projects/<name>/tasks")
def list_tasks(name: str, query: TaskQuery) -> TaskListing:
    """A page of tasks: by state, then host, then the order of dispatch."""
    return control().task_search.page(
        control().project(name).name, query, query.cursor, query.limit, query.thorough
    )


@route("GET", "/projects/<name>/task")
def get_task(name: str, query: TaskName) -> TaskDetails:
    """One task's record."""
    return details_of(name, control().task(name, query.id))


def details_of(name: str, record: TaskRecord) -> TaskDetails:
    if record.method is None and record.url.startswith(WEB_SCHEMES):
        record = structs.replace(record, method=method_of(control().project(name).info.fetch) or "GET")
    return TaskDetails(
        **structs.asdict(record),
        saved=record.reason is not None and control().task_search.has_saved_page(name, record.taskid),
        archived=control().results.archive.fetched(name, record.taskid),
    )


@route("GET", "/projects/<name>/task/found-on")
def get_finders(name: str, query: TaskName) -> Finders:
    """The task that asked for this one, unless it has been deleted."""
    return control().task_search.finders(name, control().task(name, query.id).taskid)


@route("GET", "/projects/<name>/failures")
def list_failures(name: str) -> list[FailureGroup]:
    """The tasks whose latest attempt failed, grouped by cause."""
    return control().task_search.failures(control().project(name).name)


@route("GET", "/projects/<name>/results")
def list_results(name: str, query: ResultQuery) -> Listing[Result]:
    """A page of results, newest first."""
    return control().results.page(control().project(name).name, query.cursor, query.limit)


@route("GET", "/projects/<name>/fields")
def list_fields(name: str) -> list[FieldView]:
    """How often each field of its results is filled."""
    expected = control().project(name).info.runs.expect.fields
    state = control().results.state(name)
    gone = state.gone_empty(expected)
    return [
        # A result may have URLs for keys.
        FieldView(mask_userinfo(field), rate, field in gone, state.fields.by_name[field].empty_streak)
        for field, rate in (
            state.fields.fill_rates() | {each: state.fields.fill().rate(each) for each in gone}
        ).items()
        if field in state.fields.by_name
    ]


@route("GET", "/projects/<name>/export")
def export_results(name: str, query: ExportQuery) -> Response:
    """One snapshot of its results, as a file."""
    return export_response(name, query)


@route("GET", "/projects/<name>/export/check")
def check_results_export(name: str, query: ExportQuery) -> None:
    """Check an export without making it. A field that no result has is refused too."""
    check_export(name, query)
