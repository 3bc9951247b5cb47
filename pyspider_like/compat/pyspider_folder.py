"""Reading the three SQLite files of pyspider's data folder. The pickles beside them are never opened."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from pyspider_like.model.errors import StorageError

# The columns have no types, so any may hold anything. Text comes as bytes: it need not be UTF-8.
Cell = bytes | int | float | None
_ROWS_PER_READ = 500


class ProjectRow(NamedTuple):
    name: Cell
    group: Cell
    script: Cell
    comments: Cell
    rate: Cell
    burst: Cell


class TaskRow(NamedTuple):
    taskid: Cell
    url: Cell
    status: Cell
    schedule: Cell
    fetch: Cell
    process: Cell
    track: Cell
    lastcrawltime: Cell
    updatetime: Cell


class ResultRow(NamedTuple):
    taskid: Cell
    url: Cell
    result: Cell
    updatetime: Cell


class UnreadableError(StorageError):
    """One of pyspider's files is damaged, or is not a database."""


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    def query(self, sql: str, *values: object) -> Iterator[tuple[Cell, ...]]:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)
                self._connection.text_factory = bytes
            yield from self._connection.execute(sql, values)
        except sqlite3.Error as error:
            raise UnreadableError(
                f"Cannot read {self.path}: {error}. Stop pyspider if it runs, or repair a copy of the file "
                "with sqlite3's .recover, and import again."
            ) from None

    def tables(self) -> list[str]:
        if not self.path.exists():
            return []
        names = self.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [name.decode(errors="replace") for (name,) in names if isinstance(name, bytes)]

    def rows(self, table: str, columns: tuple[str, ...]) -> Iterator[tuple[Cell, ...]]:
        """In short reads, since a long one would keep a running pyspider from writing."""
        if table.lower() not in map(str.lower, self.tables()):
            return
        sql = (
            f"SELECT rowid, `{'`, `'.join(columns)}` FROM `{table}` "
            f"WHERE rowid > ? ORDER BY rowid LIMIT {_ROWS_PER_READ}"
        )
        after: Cell = 0
        while rows := list(self.query(sql, after)):
            yield from (row[1:] for row in rows)
            after = rows[-1][0]

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


class PyspiderFolder:
    """Project names given to it must have passed `check_name`: they become part of a table's name."""

    def __init__(self, path: Path) -> None:
        self._projects, self._tasks, self._results = self._files = [
            _File(path / name) for name in ("project.db", "task.db", "result.db")
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files:
            file.close()

    def projects(self) -> list[ProjectRow]:
        if "projectdb" not in self._projects.tables():
            raise StorageError(
                f"{self._projects.path.parent} is not a pyspider data folder: it has no project.db with a "
                "projectdb table. Name the folder that holds project.db, task.db and result.db."
            )
        return list(map(ProjectRow._make, self._projects.rows("projectdb", ProjectRow._fields)))

    def tasks(self, project: str) -> Iterator[TaskRow]:
        return map(TaskRow._make, self._tasks.rows(f"taskdb_{project}", TaskRow._fields))

    def has_task(self, project: str, taskid: str) -> bool:
        return bool(list(self._tasks.query(f"SELECT 1 FROM `taskdb_{project}` WHERE taskid = ?", taskid)))

    def results(self, project: str) -> Iterator[ResultRow]:
        return map(ResultRow._make, self._results.rows(f"resultdb_{project}", ResultRow._fields))

    def missing_files(self) -> list[str]:
        return [file.path.name for file in self._files if not file.path.exists()]

    def projects_with_tables(self) -> set[str]:
        tables = self._tasks.tables() + self._results.tables()
        return {table.partition("_")[2] for table in tables if table.startswith(("taskdb_", "resultdb_"))}
