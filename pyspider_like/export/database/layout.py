"""Which column each field goes to, and the rows in that shape."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pyspider_like.export.database.dialects.base import Dialect
from pyspider_like.export.database.losses import loss_in
from pyspider_like.export.database.values import SqlColumn, ValueKind, fitted, kind_for, without_nul
from pyspider_like.export.job import PAGE_COLUMNS
from pyspider_like.export.table import Column, Table
from pyspider_like.model.errors import ExportError
from pyspider_like.model.urls import md5string
from pyspider_like.model.wording import some_of

PROJECT, REMOVED = "_project", "_removed"
# Ours, whatever the fields are called, so that a new field never moves one of them.
_OWN = {
    "_url": ValueKind.TEXT,
    "_taskid": ValueKind.TEXT,
    "_position": ValueKind.INTEGER,
    "_updatetime": ValueKind.TIME,
    PROJECT: ValueKind.TEXT,
    REMOVED: ValueKind.BOOLEAN,
}
_TASK_KEY = ("_taskid", "_position")


class Layout:
    """`earlier` has the columns that earlier exports filled, by field. One that no result has any more is emptied,
    unless `wanted` leaves it out. Columns that no field has had are the user's, and are left alone."""

    def __init__(
        self,
        database: Dialect,
        table: Table,
        existing: Sequence[SqlColumn],
        earlier: Mapping[str, str],
        key: Sequence[str],
        wanted: Sequence[str],
        notes: list[str],
    ) -> None:
        self._database, self._table, self._key_fields, self._notes = database, table, key, notes
        self._existing = {database.fold(column.name): column for column in existing}
        self.names = {field: name for field, name in earlier.items() if database.fold(name) in self._existing}
        self._taken = {*_OWN, *database.reserved, *map(database.fold, self.names.values())}
        self._fields: dict[str, tuple[Column, SqlColumn]] = {}
        found, untyped = table.fields, []
        for name in dict.fromkeys([*key, *(wanted or [*found, *self.names])]):
            field = found.get(name) or Column(name, name)
            if field.types or name in key or name in self.names or (name in found and self._has(name)):
                self._fields[name] = field, self._column_for(field)
            elif name in found:
                untyped.append(name)
        if untyped:
            notes.append(f"No column is added for {some_of(untyped)} until a result has a value there.")
        own = {
            name: self._column(name, kind, database.key_type(1) if name == "_taskid" else None)
            for name, kind in _OWN.items()
        }
        self.key = [self._fields[name][1] for name in key] or [own[name] for name in _TASK_KEY]
        self.field_columns = [column for _, column in self._fields.values()]
        self.columns = [*self.field_columns, *own.values()]
        self.added = [column for column in self.columns if not self._has(column.name)]
        if unfilled := [each.name for each in existing if each.needs_value and each not in self.columns]:
            raise ExportError(
                f"Its column {some_of(unfilled)} needs a value, which no field gives. Give the column a default."
            )

    def _has(self, name: str) -> bool:
        return self._database.fold(name) in self._existing

    def _column(self, name: str, kind: ValueKind, declared: str | None) -> SqlColumn:
        database = self._database
        declared = declared or database.types[kind]
        new = SqlColumn(name, declared, kind, loss=loss_in(declared, database.losses))
        return self._existing.get(database.fold(name), new)

    def _column_for(self, field: Column) -> SqlColumn:
        database = self._database
        if (name := self.names.get(field.name)) is None:
            name = field.name
            while not database.allows(name) or database.fold(name) in self._taken:
                name = f"{re.sub(r'[^A-Za-z0-9_]+', '_', field.name)[:50]}_{md5string(name)[:8]}"
            if name != field.name:
                self._notes.append(
                    f"The field {field.name[:80]!r} cannot keep its name there, and is {name!r}."
                )
            self._taken.add(database.fold(name))
            self.names[field.name] = name
        if field.name in self._key_fields:  # as text, since 7 and "7" are one key
            return self._column(name, ValueKind.TEXT, database.key_type(len(self._key_fields)))
        return self._column(name, kind_for(field), None)

    def batches(self, project: str) -> Iterator[list[list[Any]]]:
        """A few rows at a time, as the cells of each of `columns`."""
        last, position = None, 0
        with_nul: dict[str, None] = {}
        for batch in self._table.batches_by_key():
            urls, taskids, times, gone = (batch[key] for key in range(len(PAGE_COLUMNS)))
            positions, empty, cells = [], [None] * len(urls), []
            for taskid in taskids:
                position = position + 1 if taskid == last else 0
                positions.append(position)
                last = taskid
            for name, (field, column) in self._fields.items():
                values = fitted(batch.get(name, empty), field, column)
                if name in self._key_fields and None in values:
                    raise ExportError(
                        f"A result lacks {name!r}, which is its result_key. Run the project again."
                    )
                cells.append(
                    self._storable(values, column, with_nul) if field.types & {str, bytes} else values
                )
            if not self._database.has_time_zones:
                times = [time.isoformat(" ", "microseconds").removesuffix("+00:00") for time in times]
            own = self.columns[len(cells) :]
            urls, taskids = self._storable(urls, own[0], with_nul), self._storable(taskids, own[1], with_nul)
            yield [*cells, urls, taskids, positions, times, [project] * len(urls), gone]
        if with_nul:
            self._notes.append(
                f"This database holds no NUL, so U+FFFD stands for it in {some_of([*with_nul])}."
            )

    def _storable(self, cells: list[Any], column: SqlColumn, with_nul: dict[str, None]) -> list[Any]:
        if self._database.holds_nul:
            return cells
        if (cleaned := without_nul(cells, column.kind is ValueKind.JSON)) is not cells:
            with_nul[column.name] = None
        return cleaned
