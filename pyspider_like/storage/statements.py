"""Statements of the hot path, built with SQLAlchemy Core and compiled once for each dialect.

Core spends more time on a row's parameters than SQLite spends on the row, so these hand the driver plain
tuples. Only for columns whose values need no conversion: text, numbers, bytes and booleans.
"""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam
from sqlalchemy.engine import Dialect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler

Values = tuple[Any, ...]

_ROWS_PER_UPDATE = 100  # the server walks a CASE from its start for each row
_BYTES_PER_UPDATE = 2**18


class _Statement:
    def __init__(self, statement: ClauseElement, *names: str) -> None:
        self._statement = statement
        self._names = names
        self._compiled: dict[tuple[str, str], tuple[str, Callable[[Values], Any]]] = {}

    def _for(self, dialect: Dialect) -> tuple[str, Callable[[Values], Any]]:
        """The SQL, and what turns a row of values into the driver's parameters."""
        key = dialect.name, dialect.driver
        if key not in self._compiled:
            self._compiled[key] = self._compile(dialect)
        return self._compiled[key]

    def _compile(self, dialect: Dialect) -> tuple[str, Callable[[Values], Any]]:
        compiled = self._statement.compile(dialect=dialect)
        assert isinstance(compiled, SQLCompiler)
        # Core adds parameters of its own, such as SQLite's OFFSET.
        fixed = {name: bind.value for bind, name in compiled.bind_names.items() if name not in self._names}
        names, rest = (*self._names, *fixed), tuple(fixed.values())
        if compiled.positiontup is None:
            return str(compiled), lambda row: dict(zip(names, row + rest, strict=True))
        if tuple(compiled.positiontup) == self._names:
            return str(compiled), tuple
        pick = itemgetter(*map(names.index, compiled.positiontup))
        return str(compiled), (lambda row: pick(row + rest)) if rest else pick


class Lookup(_Statement):
    """A small query that is run for each host. `names` gives the order of its parameters."""

    def rows(self, connection: Connection, *values: Any) -> Sequence[Values]:
        sql, arrange = self._for(connection.dialect)
        try:
            cursor = connection.connection.cursor()
            cursor.execute(sql, arrange(values))
            return cursor.fetchall()
        except connection.dialect.loaded_dbapi.Error as error:
            # The rollback that follows finds out whether the connection is lost.
            raise DBAPIError(sql, None, error) from error


class Bulk(_Statement):
    """A statement run once for each row. `names` gives the order of the values in a row."""

    @classmethod
    def insert(cls, table: Table, *columns: str) -> "Bulk":
        return cls(table.insert().inline().values({name: bindparam(name) for name in columns}), *columns)

    def run(self, connection: Connection, rows: Sequence[Values]) -> None:
        if rows:
            sql, arrange = self._for(connection.dialect)
            connection.exec_driver_sql(sql, list(map(arrange, rows)))


class UpdateById(Bulk):
    """Each row holds the new values, then the id."""

    def __init__(self, table: Table, *columns: str) -> None:
        statement = table.update().where(table.c.id == bindparam("row_id"))
        super().__init__(statement.values({name: bindparam(name) for name in columns}), *columns, "row_id")
        self._table = table.name

    def run(self, connection: Connection, rows: Sequence[Values]) -> None:
        if connection.dialect.name not in ("mysql", "mariadb"):
            super().run(connection, rows)
            return
        # MySQL's drivers batch only inserts, and would make a round trip for each row.
        for batch in _batches(list({row[-1]: row for row in rows}.values())):
            *columns, ids = zip(*batch, strict=True)
            choice = f"CASE id {''.join(f'WHEN {row_id:d} THEN %s ' for row_id in ids)}END"
            changes, values = [], list[Any]()
            for name, column in zip(self._names, columns, strict=False):
                is_uniform = column.count(column[0]) == len(column)
                changes.append(f"`{name}` = {'%s' if is_uniform else choice}")
                values += column[:1] if is_uniform else column
            sql = f"UPDATE {self._table} SET {', '.join(changes)} WHERE id IN ({', '.join(map(str, ids))})"
            connection.exec_driver_sql(sql, tuple(values))


def _batches(rows: Sequence[Values]) -> Iterator[Sequence[Values]]:
    """A large row goes alone, so that no statement outgrows the server's packet for being batched."""
    batch: list[Values] = []
    room = _BYTES_PER_UPDATE
    for row in rows:
        size = sum([len(value) for value in row if isinstance(value, (str, bytes))])
        if batch and (size > room or len(batch) == _ROWS_PER_UPDATE):
            yield batch
            batch, room = [], _BYTES_PER_UPDATE
        batch.append(row)
        room -= size
    if batch:
        yield batch


def claim_row(connection: Connection, table: Table, row: Mapping[str, Any]) -> None:
    """Insert the row unless another writer has just done so, and hold its lock either way."""
    dialect = "mysql" if connection.dialect.name == "mariadb" else connection.dialect.name
    insert = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table).values(row)
    unchanged = {column.name: column for column in table.primary_key}
    connection.execute(
        insert.on_duplicate_key_update(unchanged)
        if dialect == "mysql"
        else insert.on_conflict_do_update(index_elements=list(unchanged), set_=unchanged)
    )
