"""What an export asks of a database, with the SQL that most of them share.

The driver is used directly: a statement that holds users' names has no parameters, so that a `%`, `?` or `:`
in a name means nothing.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from pyspider_like.export.database.losses import Losses
from pyspider_like.export.database.values import SqlColumn, ValueKind

WAIT_SECONDS = 120  # for another writer
STAGING = "pyspider_like_staging"

Batches = Iterable[list[list[Any]]]  # a few rows at a time, as the cells of each column


class Dialect(ABC):
    """A connection to the destination. In its statements, `t` is the table and `s` the staged rows."""

    extra = ""  # the package extra that installs its driver
    types: Mapping[ValueKind, str]
    mark = "%s"  # a parameter's placeholder
    table_options = ""
    staging_options = ""
    commits_ddl = False
    holds_nul = True
    has_time_zones = False
    has_fast_outer_join = True  # even to a table that the user gave no index
    text_cast = "TEXT"
    losses: Losses = ()
    reserved: frozenset[str] = frozenset()  # names of columns, folded

    def __init__(self, connection: Any, table: str) -> None:
        self.connection = connection
        self.table = ".".join(map(self.quote, self.parts_of(table)))

    @staticmethod
    def parts_of(table: str) -> list[str]:
        return [table]

    @staticmethod
    def allows(name: str) -> bool:
        return bool(name) and "\0" not in name

    @staticmethod
    def fold(name: str) -> str:
        """Names that fold alike are one name."""
        return name.lower()

    @staticmethod
    def quote(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def run(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows that it touched."""
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql, *([parameters] if parameters else []))
            return int(cursor.rowcount)

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql, *([parameters] if parameters else []))
            return list(cursor.fetchall())

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def key_type(self, count: int) -> str:
        """The type of each text column in a primary key of `count` columns."""
        return self.types[ValueKind.TEXT]

    @abstractmethod
    def begin(self) -> None:
        """Start the transaction, after any other export has ended."""

    @abstractmethod
    def columns(self, table: str) -> list[SqlColumn]:
        """`table` is quoted. Empty if there is no such table."""

    @abstractmethod
    def is_named(self, expression: str) -> str:
        """The condition that this SQL text is the table's quoted name, in any of its spellings."""

    def differs(self, names: Sequence[str]) -> str:
        """The condition that a row may need its update."""
        return "TRUE"

    def load(self, table: str, batches: Batches) -> None:
        with closing(self.connection.cursor()) as cursor:
            for columns in batches:
                marks = ", ".join([self.mark] * len(columns))
                cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", list(zip(*columns, strict=True)))

    def index_staging(self, key: Sequence[SqlColumn]) -> None:
        self.run(
            f"CREATE INDEX temp.{STAGING}_key ON {STAGING} ({', '.join(self.quote(c.name) for c in key)})"
        )

    def staged_tasks(self) -> str:
        """A table with the staged rows' `_taskid`, for a statement that also reads the rows themselves."""
        return STAGING

    def add_columns(self, definitions: Sequence[str]) -> None:
        self.run(f"ALTER TABLE {self.table} {', '.join(f'ADD COLUMN {each}' for each in definitions)}")

    def update(self, names: Sequence[str], match: str) -> None:
        values = ", ".join(f"{name} = s.{name}" for name in names)
        self.run(f"UPDATE {self.table} AS t SET {values} FROM {STAGING} AS s WHERE {match}")

    def insert_new(self, names: Sequence[str], key: str, match: str) -> int:
        return self.run(
            f"INSERT INTO {self.table} ({', '.join(names)}) SELECT {', '.join(f's.{name}' for name in names)} "
            f"FROM {STAGING} AS s LEFT JOIN {self.table} AS t ON {match} WHERE t.{key} IS NULL"
        )

    def delete(self, condition: str) -> int:
        return self.run(f"DELETE FROM {self.table} AS t WHERE {condition}")


def declared_kind(
    declared: str, patterns: Iterable[tuple[str, ValueKind]], otherwise: ValueKind
) -> ValueKind:
    return next(
        (kind for pattern, kind in patterns if re.search(pattern, declared, re.IGNORECASE)), otherwise
    )
