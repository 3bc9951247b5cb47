"""Results as rows and columns.

The columns are known only after the last result. So the rows wait in a temporary file, and the database
is read once: a second query could see other results, and a slow download would hold its snapshot open.
"""

import marshal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any

from msgspec import Raw, json

from pyspider_like.control.export.job import PAGE_COLUMNS, Job
from pyspider_like.model.fields import records_of

# bytes is JSON text: a nested value, or an integer beyond 64 bits.
Cell = str | int | float | bool | bytes | datetime | None
# A field's name, or the place of one of PAGE_COLUMNS, which no name can clash with.
Key = str | int

_URL, _TASKID, _UPDATETIME = range(3)
_BATCH_BYTES = 2**18
_ROW_BYTES = 100
_BATCH_CELLS = 50_000
_LONG_TEXT = 4096
_decode = json.Decoder().decode


@dataclass(slots=True)
class Column:
    name: str
    key: Key
    types: set[type] = field(default_factory=set)  # apart from None's
    largest_integer: int = 0  # by magnitude
    longest_text: int = 0  # in UTF-16 units; short texts are not measured


class Table:
    def __init__(self, job: Job, spool: IO[bytes]) -> None:
        self._spool = spool
        self._batch_sizes: list[int] = []
        self._found: dict[Key, Column] = {key: Column(name, key) for key, name in enumerate(PAGE_COLUMNS)}
        self.row_count = 0
        self._read(job)
        self._found[_UPDATETIME].types = {datetime}
        self.columns = self._chosen(job.fields) if job.fields else self._all()
        job.note_absent({key for key in self._found if isinstance(key, str)})

    def batches(self) -> Iterator[list[list[Cell]]]:
        """The rows, a few at a time, each with a cell for every column."""
        keys = [column.key for column in self.columns]
        step = max(1, _BATCH_CELLS // len(keys))
        self._spool.seek(0)
        for size in self._batch_sizes:
            rows = marshal.loads(self._spool.read(size))
            for row in rows:
                row[_UPDATETIME] = datetime.fromtimestamp(row[_UPDATETIME], UTC)
            for start in range(0, len(rows), step):
                yield [list(map(row.get, keys)) for row in rows[start : start + step]]

    def _read(self, job: Job) -> None:
        wanted = frozenset(job.fields)
        rows: list[dict[Key, Any]] = []
        size = 0
        for result in job.results:
            for record in records_of(result.result):
                row: dict[Key, Any] = {
                    name: _cell(value) for name, value in record.items() if not wanted or name in wanted
                }
                row[_URL], row[_TASKID], row[_UPDATETIME] = result.url, result.taskid, result.updatetime
                rows.append(row)
                size += _ROW_BYTES
            size += len(result.result) + len(result.url)
            if size >= _BATCH_BYTES:
                self._keep(rows)
                rows, size = [], 0
        self._keep(rows)

    def _keep(self, rows: list[dict[Key, Any]]) -> None:
        found = self._found
        for row in rows:
            for key, cell in row.items():
                column = found.get(key) or found.setdefault(key, Column(str(key), key))
                if cell is None:
                    continue
                kind = type(cell)
                column.types.add(kind)
                if kind is int:
                    column.largest_integer = max(column.largest_integer, abs(cell))
                elif (kind is str or kind is bytes) and len(cell) > _LONG_TEXT:
                    text = cell if kind is str else cell.decode()
                    column.longest_text = max(column.longest_text, utf16_length(text))
        self.row_count += len(rows)
        self._batch_sizes.append(self._spool.write(marshal.dumps(rows)))

    def _all(self) -> list[Column]:
        """A field keeps its name, so the page's column of that name gives way."""
        url, taskid, updatetime, *fields = self._found.values()
        for column in (url, taskid, updatetime):
            while column.name in self._found:
                column.name = f"_{column.name}"
        return [url, *fields, taskid, updatetime]

    def _chosen(self, names: tuple[str, ...]) -> list[Column]:
        columns = []
        for name in names:
            if name in self._found:
                columns.append(self._found[name])
            elif name.lstrip("_") in PAGE_COLUMNS:
                page = self._found[PAGE_COLUMNS.index(name.lstrip("_"))]
                columns.append(Column(name, page.key, page.types, longest_text=page.longest_text))
            else:
                columns.append(Column(name, name))
        return columns


@contextmanager
def table_of(job: Job) -> Iterator[Table]:
    with tempfile.TemporaryFile() as spool:
        yield Table(job, spool)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _cell(value: Raw) -> Cell:
    first = memoryview(value)[0]
    if first in b"[{":
        return bytes(value)
    if first == ord('"'):
        return _decode(value)  # type: ignore[no-any-return]
    try:
        cell: Cell = _decode(value)
    except ValueError:  # a number beyond even Python's limits
        return bytes(value)
    return bytes(value) if isinstance(cell, int) and not -(2**63) <= cell < 2**63 else cell
