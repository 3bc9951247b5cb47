"""Results as rows and columns.

The columns are known only after the last result. So the rows wait in a temporary file, and the database
is read once: a second query could see other results, and a slow download would hold its snapshot open.
"""

import marshal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import repeat
from operator import attrgetter
from types import NoneType
from typing import IO, Annotated, Any

from msgspec import Meta, Raw, json, structs

from pyspider_like.export.job import PAGE_COLUMNS, ExportJob
from pyspider_like.export.narrowing import narrowed_changes
from pyspider_like.model.fields import records_of
from pyspider_like.model.runs import Change
from pyspider_like.storage.results import Result

# bytes is JSON text: a nested value, or an integer beyond 64 bits.
Cell = str | int | float | bool | bytes | datetime | None
# A field's name, or the index of one of PAGE_COLUMNS, which no name can clash with.
Key = str | int

_URL, _TASKID, _UPDATETIME, _GONE = range(4)
_BATCH_BYTES = 2**18
_ROW_BYTES = 100
_BATCH_CELLS = 50_000
_LONG_TEXT = 4096
_NULL = Raw(b"null")
_decode = json.Decoder().decode
_decode_plain = json.Decoder(
    list[str | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | bool | None]
).decode


@dataclass(slots=True)
class Column:
    name: str
    key: Key
    types: set[type] = field(default_factory=set)  # apart from None's
    largest_integer: int = 0  # by magnitude
    longest_text: int = 0  # in UTF-16 units; short texts are not measured

    def measure(self, cells: list[Any]) -> None:
        types = set(map(type, cells))
        self.types |= types - {NoneType}
        if int in types:
            integers = cells if len(types) == 1 else [cell for cell in cells if type(cell) is int]
            self.largest_integer = max(self.largest_integer, max(integers), -min(integers))
        if types <= {str, bytes} and max(map(len, cells), default=0) <= _LONG_TEXT:
            return
        if str in types or bytes in types:
            for cell in cells:
                if (type(cell) is str or type(cell) is bytes) and len(cell) > _LONG_TEXT:
                    text = cell if isinstance(cell, str) else cell.decode()
                    self.longest_text = max(self.longest_text, utf16_length(text))


class Table:
    def __init__(self, job: ExportJob, temp_file: IO[bytes]) -> None:
        self._temp_file = temp_file
        self._batch_sizes: list[int] = []
        self._found: dict[Key, Column] = {key: Column(name, key) for key, name in enumerate(PAGE_COLUMNS)}
        self.row_count = 0
        self.has_gone = False
        if job.changes is not None:
            self._found |= {name: Column(name, name) for name in Change.__struct_fields__}
            self._read(ExportJob(_flattened(job)))
            self.columns = list(self._found.values())[len(PAGE_COLUMNS) :]
            return
        self._read(job)
        self._found[_UPDATETIME].types = {datetime}
        self.columns = self._chosen(job.fields) if job.fields else self._all()
        job.note_absent(self.fields)

    @property
    def fields(self) -> dict[str, Column]:
        """The columns of the fields that any result has."""
        return {key: column for key, column in self._found.items() if isinstance(key, str)}

    def batches(self) -> Iterator[list[list[Cell]]]:
        """A few rows at a time, as the cells of each column."""
        step = max(1, _BATCH_CELLS // len(self.columns))
        for batch in self.batches_by_key():
            empty = [None] * len(batch[_URL])
            for start in range(0, len(empty), step):
                yield [batch.get(column.key, empty)[start : start + step] for column in self.columns]

    def batches_by_key(self) -> Iterator[dict[Key, list[Any]]]:
        """Each batch has the page's columns, and only those fields that its own rows have."""
        self._temp_file.seek(0)
        for size in self._batch_sizes:
            batch = marshal.loads(self._temp_file.read(size))
            batch[_UPDATETIME] = list(map(datetime.fromtimestamp, batch[_UPDATETIME], repeat(UTC)))
            yield batch

    def _read(self, job: ExportJob) -> None:
        wanted = frozenset(job.fields)
        pages: list[Result] = []
        records: list[dict[str, Raw]] = []
        names: dict[str, Raw] = {}
        size = 0
        for result in job.results:
            size += len(result.result) + len(result.url)
            for record in records_of(result.result):
                pages.append(result)
                records.append(record)
                names |= {name: record[name] for name in record if name in wanted} if wanted else record
                size += _ROW_BYTES
                if size >= _BATCH_BYTES or len(records) * len(names) >= _BATCH_CELLS:
                    self._write_batch(pages, records, names)
                    pages, records, names, size = [], [], {}, 0
        self._write_batch(pages, records, names)

    def _write_batch(self, pages: list[Result], records: list[dict[str, Raw]], names: Iterable[str]) -> None:
        batch: dict[Key, list[Any]] = {
            key: list(map(attrgetter(name), pages)) for key, name in enumerate(PAGE_COLUMNS)
        }
        for name in names:
            batch[name] = _cells([record.get(name, _NULL) for record in records])
        for key, cells in batch.items():
            (self._found.get(key) or self._found.setdefault(key, Column(str(key), key))).measure(cells)
        self.has_gone |= any(batch[_GONE])
        self.row_count += len(pages)
        self._batch_sizes.append(self._temp_file.write(marshal.dumps(batch)))

    def _all(self) -> list[Column]:
        """A field keeps its name, so a page column of the same name gets a leading underscore."""
        url, taskid, updatetime, gone, *fields = self._found.values()
        for column in (url, taskid, updatetime, gone):
            while column.name in self._found:
                column.name = f"_{column.name}"
        return [url, *fields, taskid, updatetime] + [gone] * self.has_gone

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
        if self.has_gone and all(column.key != _GONE for column in columns):  # or they would pass for live
            columns.append(Column("_gone" if "gone" in names else "gone", _GONE, {bool}))
        return columns


def _flattened(job: ExportJob) -> Iterator[Result]:
    """Each change as one record: its own five fields, and then each of the result's beside its previous value."""
    for change in narrowed_changes(job):
        record = structs.asdict(change)
        after, before = (
            records_of(side)[0] if memoryview(side)[0] == ord("{") else {}
            for side in (change.result, change.previous)
        )
        for name in after | before:
            record[f"result.{name}"], record[f"previous.{name}"] = after.get(name), before.get(name)
        yield Result("", "", Raw(json.encode(record)), 0)


@contextmanager
def table_of(job: ExportJob) -> Iterator[Table]:
    with tempfile.TemporaryFile() as temp_file:
        yield Table(job, temp_file)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _cells(values: list[Raw]) -> list[Any]:
    """Most columns can be decoded in one call."""
    with suppress(ValueError):
        return _decode_plain(b"[%b]" % b",".join(values))
    return list(map(_cell, values))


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
