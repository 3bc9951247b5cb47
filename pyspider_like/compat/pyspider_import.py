"""Bringing a project over from pyspider's data folder. None of its script is run."""

import ast
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from pyspider_like.compat.pyspider_folder import (
    ProjectRow,
    PyspiderFolder,
    ResultRow,
    TaskRow,
    UnreadableError,
)
from pyspider_like.compat.pyspider_rows import (
    DamagedRowError,
    dedupe_placeholder,
    lossy_text,
    to_project,
    to_result,
    to_task,
)
from pyspider_like.model.errors import ProjectError
from pyspider_like.model.project import Project
from pyspider_like.model.task import Kind
from pyspider_like.storage.importing import ImportedResult, ImportedTask, ImportStore

Row = TypeVar("Row", TaskRow, ResultRow)

_BATCH_ROWS = 5000
_BATCH_BYTES = 8 * 2**20
_KINDS_OF_LOSS = 50


@dataclass(slots=True)
class Loss:
    example: str  # the first of the rows that were left out, wholly or in part, for one reason
    rows: int = 0


@dataclass(slots=True)
class ProjectReport:
    name: str
    accepted: bool = False
    tasks: int = 0
    results: int = 0
    old_tasks: int = 0  # already here, and left as they were
    old_results: int = 0
    losses: dict[tuple[str, str], Loss] = field(default_factory=dict)  # by kind of row, and what went wrong
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # why the project, or a table of it, was not taken

    def lose(self, row: TaskRow | ResultRow, problem: str) -> None:
        noun = "task" if isinstance(row, TaskRow) else "result"
        if (noun, problem) not in self.losses and len(self.losses) >= _KINDS_OF_LOSS:
            problem = "had other faults"
        if (noun, problem) not in self.losses:
            self.losses[noun, problem] = Loss(
                f"{lossy_text(row.taskid)!r:.80} at {lossy_text(row.url)!r:.200}"
            )
        self.losses[noun, problem].rows += 1

    def lose_part(self, row: TaskRow, part: str) -> None:
        self.lose(row, f"taken without {part}")


def import_project(source: PyspiderFolder, store: ImportStore, row: ProjectRow) -> ProjectReport:
    report = ProjectReport(lossy_text(row.name))
    try:
        project = to_project(row)
    except DamagedRowError as error:
        report.errors.append(f"not imported, because {error}.")
        return report
    except ProjectError:
        report.errors.append("not imported, because a name is up to 64 letters, digits, '_', '-' and '.'.")
        return report
    imported_with = store.claim(project)
    if imported_with != project.script:
        origin = "was not imported" if imported_with is None else "was imported with another script"
        report.errors.append(
            f"not imported, because a project of this name is already here and {origin}. It has not been "
            "changed. Import into another --data-path, or `project delete` it first."
        )
        return report
    report.accepted = True
    report.warnings.extend(_script_warnings(project.script.source))
    for copy in (_copy_tasks, _copy_results):
        try:
            copy(source, store, project, report)
        except UnreadableError as error:
            report.errors.append(str(error))
    return report


def folder_warnings(source: PyspiderFolder, rows: Sequence[ProjectRow]) -> Iterator[str]:
    for name in source.missing_files():
        yield f"The folder has no {name}. If pyspider kept that database on a server, its rows stay behind."
    names = {lossy_text(row.name).lower() for row in rows}
    with suppress(UnreadableError):  # each project has reported it
        for name in sorted(source.projects_with_tables()):
            if name.lower() not in names:
                yield f"{name}: its tables were left out, because project.db has no such project."


def _script_warnings(source: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        fault = f"line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else repr(error)
        yield (
            f"its script is Python 2, or has a syntax error ({fault}). It was imported, but cannot start "
            "until you save a Python 3 version with `project add FILE --name NAME`."
        )


def _copy_tasks(source: PyspiderFolder, store: ImportStore, project: Project, report: ProjectReport) -> None:
    # A script that chooses ids will choose the same ones here.
    script_names_ids = "taskid" in project.script.source
    for rows in _batches(source.tasks(project.name)):
        now = time.time()
        pages: list[ImportedTask] = []
        placeholders: list[ImportedTask] = []
        for row in rows:
            try:
                task = to_task(row, now, partial(report.lose_part, row))
            except DamagedRowError as error:
                report.lose(row, f"left out, because {error}")
                continue
            if task is not None:
                pages.append(task)
                other = dedupe_placeholder(row, task, script_names_ids, now)
                if other is not None and not source.has_task(project.name, other.taskid):
                    placeholders.append(other)
        new = sum(task.kind == Kind.PAGE for task in store.add_tasks(project.name, pages + placeholders))
        report.tasks += new
        report.old_tasks += len(pages) - new


def _copy_results(
    source: PyspiderFolder, store: ImportStore, project: Project, report: ProjectReport
) -> None:
    for rows in _batches(source.results(project.name)):
        now = time.time()
        results: list[ImportedResult] = []
        for row in rows:
            try:
                results.append(to_result(row, now))
            except DamagedRowError as error:
                report.lose(row, f"left out, because {error}")
        new = store.add_results(project.name, results)
        report.results += new
        report.old_results += len(results) - new


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    try:
        for row in rows:
            batch.append(row)
            size += sum([len(cell) for cell in row if isinstance(cell, bytes)])
            if len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    except UnreadableError:
        yield batch  # what came before the damage is still good
        raise
    yield batch
