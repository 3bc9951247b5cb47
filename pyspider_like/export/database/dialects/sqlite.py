"""An export to SQLite."""

from collections.abc import Sequence

from pyspider_like.export.database.dialects.base import Dialect, declared_kind
from pyspider_like.export.database.values import SqlColumn, ValueKind


class Sqlite(Dialect):
    mark = "?"
    # Plain JSON would be a numeric type to SQLite, which would round a long integer.
    types = {
        ValueKind.TEXT: "TEXT",
        ValueKind.INTEGER: "INTEGER",
        ValueKind.FLOAT: "REAL",
        ValueKind.BOOLEAN: "BOOLEAN",
        ValueKind.JSON: "JSON TEXT",
        ValueKind.TIME: "TIMESTAMP",
    }
    _KINDS = (
        ("JSON", ValueKind.JSON),
        ("BOOL", ValueKind.BOOLEAN),
        ("INT", ValueKind.INTEGER),
        ("CHAR|CLOB|TEXT", ValueKind.TEXT),
        ("REAL|FLOA|DOUB", ValueKind.FLOAT),
        ("NUM|DEC", ValueKind.INTEGER_OR_FLOAT),
        ("^$|BLOB", ValueKind.ANY),
    )

    def begin(self) -> None:
        self.run("BEGIN IMMEDIATE")

    def columns(self, table: str) -> list[SqlColumn]:
        return [
            SqlColumn(name, declared, declared_kind(declared, self._KINDS, ValueKind.NUMERIC), bool(not_null))
            for _, name, declared, not_null, *_ in self.rows(f"PRAGMA table_info({table})")
        ]

    def is_named(self, expression: str) -> str:
        return f"{expression} = {self.literal(self.table)} COLLATE NOCASE"

    def add_columns(self, definitions: Sequence[str]) -> None:
        for each in definitions:
            super().add_columns([each])
