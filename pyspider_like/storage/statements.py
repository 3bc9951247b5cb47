"""Statements of the hot path, built with SQLAlchemy Core and compiled once for each dialect.

Core spends more time on a row's parameters than SQLite spends on the row, so these hand the driver plain
tuples. Only for columns whose values need no conversion: text, numbers, bytes and booleans.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam
from sqlalchemy.engine import Dialect
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler

Values = tuple[Any, ...]


class Bulk:
    """A statement run once for each row. `names` gives the order of the values in a row."""

    def __init__(self, statement: ClauseElement, *names: str) -> None:
        self._statement = statement
        self._names = names
        self._compiled: dict[tuple[str, str], tuple[str, Callable[[Values], Any]]] = {}

    @classmethod
    def insert(cls, table: Table, *columns: str) -> "Bulk":
        return cls(table.insert().inline().values({name: bindparam(name) for name in columns}), *columns)

    @classmethod
    def update_by_id(cls, table: Table, *columns: str) -> "Bulk":
        """Each row holds the new values, then the id."""
        statement = table.update().where(table.c.id == bindparam("row_id"))
        return cls(statement.values({name: bindparam(name) for name in columns}), *columns, "row_id")

    def run(self, connection: Connection, rows: Sequence[Values]) -> None:
        if not rows:
            return
        dialect = connection.dialect
        key = dialect.name, dialect.driver
        if key not in self._compiled:
            self._compiled[key] = self._compile(dialect)
        sql, arrange = self._compiled[key]
        connection.exec_driver_sql(sql, list(map(arrange, rows)))

    def _compile(self, dialect: Dialect) -> tuple[str, Callable[[Values], Any]]:
        compiled = self._statement.compile(dialect=dialect)
        assert isinstance(compiled, SQLCompiler)
        if compiled.positiontup is None:
            return str(compiled), lambda row: dict(zip(self._names, row, strict=True))
        return str(compiled), itemgetter(*map(self._names.index, compiled.positiontup))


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
