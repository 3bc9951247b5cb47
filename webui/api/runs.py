"""Runs, their changes, and the history of a result."""

from contextlib import closing
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from pyspider_like.control.run_views import RunDetails, run_view, run_views
from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.deliveries import DeliveryRecord
from pyspider_like.model.runs import RunWithDeliveries
from pyspider_like.storage.change_search import ChangeSearch, ListedChange, ResultHistory
from pyspider_like.storage.changes import Position
from pyspider_like.storage.paging import Listing, Text
from pyspider_like.storage.rejections import RejectedRecord

from ..downloads import ChangeKind
from ..services import control
from .data import CursorText, PageSize
from .projects import QueuedCount
from .routing import route


class Limit(Struct, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class PagingQuery(Struct, frozen=True, kw_only=True):
    cursor: CursorText = None
    limit: PageSize = 30


class ChangeQuery(PagingQuery, frozen=True):
    change: ChangeKind | None = None


class HistoryQuery(PagingQuery, frozen=True):
    id: Annotated[Text, Meta(description="A listed change's `id`, or the id of the result's task.")]
    position: Annotated[
        Position, Meta(description="That change's `position`, or the result's place among its task's.")
    ] = 0


class ReprocessLimits(Struct, frozen=True, forbid_unknown_fields=True):
    callback: Annotated[str | None, Meta(description="Only this callback's pages.")] = None
    failed: Annotated[bool, Meta(description="Only the pages whose callback has failed.")] = False


class AcceptedRun(Struct, frozen=True):
    run: int


@route("GET", "/projects/<name>/runs")
def list_runs(name: str, query: Limit) -> list[RunWithDeliveries]:
    """Its runs with their verdicts and deliveries, newest first."""
    return control().runs.listed(control().project(name), query.limit)


@route("GET", "/projects/<name>/runs/page")
def page_of_runs(name: str, query: PagingQuery) -> Listing[RunDetails]:
    """A page of its runs, newest first. An open run has only its counts of pages."""
    return run_views(control(), control().project(name).name, query.cursor, query.limit)


@route("GET", "/projects/<name>/runs/<int:number>")
def get_run(name: str, number: int) -> RunDetails:
    """One run."""
    return run_view(control(), control().project(name).name, number)


@route("GET", "/projects/<name>/runs/<int:number>/changes")
def list_changes(name: str, number: int, query: ChangeQuery) -> Listing[ListedChange]:
    """A page of a run's changes: the changed results, then the new, then the removed. An open run lists a sample,
    and the first run with results lists its first 1,000. An export has them all."""
    name = control().project(name).name
    run = control().runs.store.locate(name, number, control().tasks.open_run_began(name))
    return change_search().page(name, run, query.change, query.cursor, query.limit)


@route("GET", "/projects/<name>/history")
def get_history(name: str, query: HistoryQuery) -> ResultHistory:
    """One result, and a page of its changes in the runs that are kept."""
    name = control().project(name).name
    return change_search().history(name, (query.id, query.position), query.cursor, query.limit)


@route("GET", "/projects/<name>/rejected/page")
def page_of_rejected(name: str, query: PagingQuery) -> Listing[RejectedRecord]:
    """A page of the records that are set aside."""
    return control().runs.store.rejected_page(control().project(name).name, query.cursor, query.limit)


@route("GET", "/projects/<name>/rejected")
def list_rejected(name: str, query: Limit) -> list[RejectedRecord]:
    """The records that are set aside, each with why."""
    with closing(control().runs.store.rejected(control().project(name).name)) as records:
        return list(islice(records, query.limit))


@route("POST", "/projects/<name>/deliver")
def deliver_now(name: str) -> list[DeliveryRecord]:
    """Try its failed deliveries again now, and deliver its last good run wherever that is missing."""
    control().runs.deliver(control().project(name))
    return control().status(name).deliveries


@route("POST", "/projects/<name>/accept")
def accept_run(name: str) -> AcceptedRun:
    """Accept the results of its latest run as right, and compare later runs with them."""
    return AcceptedRun(control().runs.accept(control().project(name).name))


@route("POST", "/projects/<name>/reprocess")
def reprocess_project(name: str, body: ReprocessLimits) -> QueuedCount:
    """Run the saved script over its archived pages, and fetch nothing."""
    return QueuedCount(control().reprocess(name, Reprocessing(body.callback or None, body.failed)))


def change_search() -> ChangeSearch:
    return ChangeSearch(control().results.database)
