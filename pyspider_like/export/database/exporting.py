"""An export to a table, from choosing its results to its report. Unlike a file, a table is changed in place, so
the results of a broken or unfinished run are kept out of it."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

from pyspider_like.export.database.destination import Destination
from pyspider_like.export.database.upsert import Upsert, UpsertRules
from pyspider_like.export.files import naming_temporary_files
from pyspider_like.export.job import ExportJob
from pyspider_like.export.replacing import is_first_and_partial
from pyspider_like.export.table import table_of
from pyspider_like.model.errors import ExportError, FieldError
from pyspider_like.model.runs import Run, Verdict
from pyspider_like.model.wording import counted
from pyspider_like.storage.results import Result, ResultStore
from pyspider_like.storage.runs import RunStore


@dataclass(frozen=True)
class TableExport:
    project: str
    destination: Destination
    fields: tuple[str, ...] = ()
    run: int | None = None
    since: float | None = None
    deletes: bool = False  # the rows of removed results, which are otherwise marked
    force: bool = False
    is_accepted: bool = False


@dataclass(frozen=True)
class TableReport:
    rows: int
    new: int
    removed: int
    summary: str
    notes: list[str]


def export_table(store: ResultStore, request: TableExport, is_running: bool = False) -> TableReport:
    """Writes every row, or raises a CrawlError and leaves the table as it was.
    `is_running` says that the project has an open run, which resultdb does not know."""
    project, since, runs = request.project, request.since, RunStore(store.database)
    if since is not None and request.run is not None:
        raise FieldError("since", "A time and a run are two ways to choose a part. Give one of them.")
    notes: list[str] = []
    number, run = request.run, runs.numbered(project, request.run)
    if run is not None and run.verdict is Verdict.BROKEN and not request.is_accepted:
        _refuse_unless_meant(request, run, runs.last_good(project), notes)
    is_unjudged = is_running and number is None and not request.force
    if is_unjudged and run is not None:
        number = run.run
        notes.append(
            f"A run of {project} is under way, so these are the results of run {number}. "
            "--force takes them as they are now."
        )
    key, ended = store.state(project).tracking.key, runs.ended(project)
    has_gaps = is_unjudged if run is None else is_first_and_partial(run, ended) and not request.force
    rules = UpsertRules(
        project,
        key,
        request.fields,
        is_whole=since is None and not has_gaps,
        has_whole_tasks=since is not None and not key and not has_gaps,
        has_gaps=has_gaps and since is None,
        deletes=request.deletes,
        force=request.force,
        known_removals=sum(each.removed for each in ended),
        was_compared=len(ended) > 1,
    )
    rows: Generator[Result, None, None] = (
        store.snapshot([project], since)
        if number is None
        else runs.results(project, runs.locate(project, number, None), by_task=not key)
    )
    results = rows if number is None or since is None else (each for each in rows if each.updatetime >= since)
    if rules.deletes and rules.is_whole:
        results = (each for each in results if not each.gone)
    job = ExportJob(results, request.fields and tuple(dict.fromkeys([*key, *request.fields])), notes)
    with (
        closing(rows),
        request.destination.connect() as database,
        naming_temporary_files(),
        table_of(job) as table,
    ):
        new, removed = Upsert(database, table, rules, notes).run()
    summary = (
        f"Wrote {counted(table.row_count, 'row')} to {request.destination}: "
        f"{new:,} new, {removed:,} {'deleted' if rules.deletes and rules.is_whole else 'marked as removed'}."
    )
    return TableReport(table.row_count, new, removed, summary, notes)


def _refuse_unless_meant(request: TableExport, broken: Run, good: int | None, notes: list[str]) -> None:
    if good == broken.run:  # the user has accepted it
        return
    fault = f"Run {broken.run} of {request.project} is broken. {broken.why_without_advice}"
    if not request.force:
        instead = "" if good is None else f"Add --run {good} for the last good run. "
        raise ExportError(
            f"Nothing was written to {request.destination}. {fault} {instead}If these results are right, add --force."
        )
    notes.append(fault)
