"""What differs between the three databases.

The driver is used directly: a statement that holds users' names has no parameters, so that a `%`, `?` or `:`
in a name means nothing.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from types import NoneType
from typing import Any

from msgspec import json

from pyspider_like.export.database.losses import IN_MARIADB, IN_POSTGRESQL, Losses, loss_in
from pyspider_like.export.database.values import SqlColumn, ValueKind
from pyspider_like.model.errors import ExportError
from pyspider_like.storage.column_types import exact_collation

WAIT_SECONDS = 120  # for another writer
STAGING = "pyspider_like_staging"

_COPY_NULL = r"\N"
_COPY_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}

Batches = Iterable[list[list[Any]]]  # a few rows at a time, as the cells of each column


class Dialect(ABC):
    """A connection to the destination. In its statements, `t` is the table and `s` the staged rows."""

    extra = ""  # that installs its driver
    types: Mapping[ValueKind, str]
    mark = "%s"  # of a parameter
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
        """For each of that many text columns in a primary key."""
        return self.types[ValueKind.TEXT]

    @abstractmethod
    def begin(self) -> None:
        """Start the transaction, after any other export has ended."""

    @abstractmethod
    def columns(self, table: str) -> list[SqlColumn]:
        """Of the table with this quoted name. Empty if there is no such table."""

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
            SqlColumn(name, declared, _kind(declared, self._KINDS, ValueKind.NUMERIC), bool(not_null))
            for _, name, declared, not_null, *_ in self.rows(f"PRAGMA table_info({table})")
        ]

    def is_named(self, expression: str) -> str:
        return f"{expression} = {self.literal(self.table)} COLLATE NOCASE"

    def add_columns(self, definitions: Sequence[str]) -> None:
        for each in definitions:
            super().add_columns([each])


class PostgreSql(Dialect):
    extra = "postgresql"
    staging_options = "ON COMMIT DROP"
    holds_nul = False
    has_time_zones = True
    losses = IN_POSTGRESQL
    reserved = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
    types = {
        ValueKind.TEXT: "text",
        ValueKind.INTEGER: "bigint",
        ValueKind.FLOAT: "double precision",
        ValueKind.BOOLEAN: "boolean",
        ValueKind.JSON: "jsonb",
        ValueKind.TIME: "timestamptz",
    }
    _KINDS = (
        (r"\[\]$", ValueKind.OTHER),
        ("^jsonb?$", ValueKind.JSON),
        ("^boolean$", ValueKind.BOOLEAN),
        (r"^(smallint|integer|bigint|numeric\(\d+,0\))$", ValueKind.INTEGER),
        ("^(text$|citext$|character)", ValueKind.TEXT),
        ("^(real|double precision)$", ValueKind.FLOAT),
        (r"^numeric\b", ValueKind.DECIMAL),
    )

    @staticmethod
    def parts_of(table: str) -> list[str]:
        return table.split(".", 1)

    @staticmethod
    def allows(name: str) -> bool:
        return Dialect.allows(name) and len(name.encode(errors="replace")) <= 63  # it would cut a longer one

    @staticmethod
    def fold(name: str) -> str:
        return name

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def begin(self) -> None:
        """It leaves nothing in the session, which a pooler such as PgBouncer lends to another client next."""
        self.connection.prepare_threshold = None
        # By their name, the crawl's own sessions end each other when one seems to be frozen.
        self.run("SET LOCAL application_name = 'pyspider_like export'")
        self.run(f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'")
        self.run("SET LOCAL TIME ZONE 'UTC'")
        self.run(
            "SET LOCAL extra_float_digits = 1"
        )  # a float's shortest exact text, whatever the server's default
        self.run("SET LOCAL jit = off")  # compiling a statement takes longer than it saves
        self.run("SELECT pg_advisory_xact_lock(hashtext('pyspider_like.export'))")

    def columns(self, table: str) -> list[SqlColumn]:
        """A domain behaves as the type that it is based on."""
        query = """
            WITH RECURSIVE c (number, type, modifier) AS (
                SELECT attnum, atttypid, atttypmod FROM pg_attribute
                WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
                UNION ALL
                SELECT number, typbasetype, typtypmod FROM c JOIN pg_type ON oid = type WHERE typtype = 'd'
            )
            SELECT attname, format_type(atttypid, atttypmod), format_type(type, modifier), attnotnull
            FROM c JOIN pg_type ON oid = type JOIN pg_attribute ON attrelid = to_regclass(%s) AND attnum = number
            WHERE typtype <> 'd' ORDER BY number
        """
        return [
            SqlColumn(
                name,
                declared,
                _kind(base, self._KINDS, ValueKind.OTHER),
                not_null,
                loss=loss_in(base, self.losses),
            )
            for name, declared, base, not_null in self.rows(query, table, table)
        ]

    def is_named(self, expression: str) -> str:
        query = """
            SELECT nspname, relname, pg_table_is_visible(c.oid)
            FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace WHERE c.oid = to_regclass(%s)
        """
        [(schema, name, is_visible)] = self.rows(query, self.table)
        spellings = [f"{self.quote(schema)}.{self.quote(name)}", *[self.quote(name)] * is_visible]
        return f"{expression} IN ({', '.join(map(self.literal, spellings))})"

    def load(self, table: str, batches: Batches) -> None:
        """The table is new in this transaction. FREEZE spares its first reader from rewriting every page."""
        with self.connection.cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN (FREEZE)") as copy:
            for columns in batches:
                if lines := "\n".join(map("\t".join, zip(*map(_copy_texts, columns), strict=True))):
                    copy.write(f"{lines}\n".encode())

    def index_staging(self, key: Sequence[SqlColumn]) -> None:
        """It joins by hashing, and needs only statistics."""
        self.run(f"ANALYZE {STAGING} ({', '.join(self.quote(column.name) for column in key)})")

    def differs(self, names: Sequence[str]) -> str:
        """`*<>` compares bytes: not every type has `=`."""
        old, new = (f"ROW({', '.join(f'{side}.{name}' for name in names)})::record" for side in "ts")
        return f"{old} *<> {new}"

    def update(self, names: Sequence[str], match: str) -> None:
        """Rewriting a row that is the same would leave a dead one."""
        super().update(names, f"{match} AND {self.differs(names)}")


def _copy_texts(cells: list[Any]) -> list[str]:
    """A column in COPY's text format. A few calls for all its cells take half the time of psycopg's `write_row`."""
    types = set(map(type, cells))
    if str not in types:  # as JSON, numbers, booleans and times have no comma, and PostgreSQL reads them
        encoded = json.encode(cells)[1:-1].decode().replace('"', "").replace("null", _COPY_NULL)
        return encoded.split(",") if cells else []
    texts = cells if len(types) == 1 else list(map(str, cells))
    joined = escaped = "\0".join(texts)  # which no text holds by now
    for character, escape in _COPY_ESCAPES.items():
        if character in joined:
            escaped = escaped.replace(character, escape)
    texts = texts if escaped is joined else escaped.split("\0")
    if NoneType not in types:
        return texts
    return [_COPY_NULL if cell is None else text for cell, text in zip(cells, texts, strict=True)]


class MariaDb(Dialect):
    extra = "mysql"
    commits_ddl = True
    has_fast_outer_join = False
    text_cast = "CHAR"
    losses = IN_MARIADB
    table_options = staging_options = "ENGINE=InnoDB ROW_FORMAT=DYNAMIC"
    reserved = frozenset({"db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"})
    types = {
        ValueKind.INTEGER: "BIGINT",
        ValueKind.FLOAT: "DOUBLE",
        ValueKind.BOOLEAN: "BOOLEAN",
        ValueKind.TIME: "DATETIME(6)",
    }
    _KINDS = (
        (r"^tinyint\(1\)", ValueKind.BOOLEAN),
        (r"^((tiny|small|medium|big)?int|decimal\(\d+,0\))", ValueKind.INTEGER),
        (r"^(\w*text|\w*char)\b", ValueKind.TEXT),
        ("^(float|double)", ValueKind.FLOAT),
        ("^decimal", ValueKind.DECIMAL),
        ("^json", ValueKind.JSON),  # MySQL's
    )
    _KEY_CHARACTERS = 760  # an index holds 3,072 bytes, at four a character
    _NO_SUCH_TABLE = 1146

    def __init__(self, connection: Any, table: str) -> None:
        super().__init__(connection, table)
        # The server's own defaults may be Latin-1, and take "a", "A" and "a " for one key.
        is_mariadb = "MariaDB" in self.rows("SELECT VERSION()")[0][0]
        self._exact = f"COLLATE {exact_collation(is_mariadb)}"
        text = f"LONGTEXT {self._exact}"
        nested = "JSON" if is_mariadb else f"{text} COMMENT 'JSON'"  # MySQL's own type rounds numbers
        self.types = {**self.types, ValueKind.TEXT: text, ValueKind.JSON: nested}

    @staticmethod
    def allows(name: str) -> bool:
        return Dialect.allows(name) and len(name) <= 64 and not name[-1].isspace() and max(name) <= "\uffff"

    @staticmethod
    def quote(name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return str(self.connection.escape(text))

    def key_type(self, count: int) -> str:
        return f"VARCHAR({self._KEY_CHARACTERS // count}) {self._exact}"

    def begin(self) -> None:
        # Unless it is strict, it cuts or zeroes a value that does not fit.
        self.run(
            "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', "
            f"lock_wait_timeout = {WAIT_SECONDS}, innodb_lock_wait_timeout = {WAIT_SECONDS}"
        )
        lock = f"SELECT GET_LOCK(MD5(CONCAT('pyspider_like.export.', DATABASE())), {WAIT_SECONDS})"
        if not self.rows(lock)[0][0]:
            raise ExportError(
                "Another export is still writing to that database. Try again when it has ended."
            )

    def columns(self, table: str) -> list[SqlColumn]:
        try:
            definition = self.rows(f"SHOW CREATE TABLE {table}")[0][1]
        except self.connection.Error as error:
            if error.args[0] == self._NO_SUCH_TABLE:
                return []
            raise
        if table == self.table and re.search(
            r"^\) ENGINE=(MyISAM|Aria|MEMORY|CSV|ARCHIVE)", definition, re.M
        ):
            raise ExportError(
                "Its engine cannot undo a failed export. Change it with ALTER TABLE … ENGINE=InnoDB."
            )
        return [
            SqlColumn(
                name,
                f"{declared} COLLATE {collation}" if collation else declared,
                # MariaDB's JSON is only a text with this check.
                ValueKind.JSON
                if comment == "JSON" or f"json_valid({self.quote(name)})" in definition
                else _kind(declared, self._KINDS, ValueKind.OTHER),
                nullable == "NO",
                needs_value=nullable == "NO"
                and default is None
                and not extra
                and not declared.startswith("enum"),
                loss=loss_in(declared, self.losses),
            )
            for name, declared, collation, nullable, _, default, extra, _, comment in self.rows(
                f"SHOW FULL COLUMNS FROM {table}"
            )
        ]

    def is_named(self, expression: str) -> str:
        name = self.literal(self.table)
        return f"IF(@@lower_case_table_names, LOWER({expression}) = LOWER({name}), {expression} = {name})"

    def index_staging(self, key: Sequence[SqlColumn]) -> None:
        most, parts = self._KEY_CHARACTERS // len(key), []
        for column in key:
            text = re.match(r"\w*char\((\d+)|(tiny)?\w*text", column.declared, re.IGNORECASE)
            prefix = f"({min(most, int(text[1] or (63 if text[2] else most)))})" if text else ""
            parts.append(self.quote(column.name) + prefix)
        self.run(f"ALTER TABLE {STAGING} ADD INDEX ({', '.join(parts)})")

    def staged_tasks(self) -> str:
        """MySQL cannot open a temporary table twice in one statement."""
        self.run(f"CREATE TEMPORARY TABLE {STAGING}_tasks AS SELECT DISTINCT _taskid FROM {STAGING}")
        return f"{STAGING}_tasks"

    def update(self, names: Sequence[str], match: str) -> None:
        values = ", ".join(f"t.{name} = s.{name}" for name in names)
        self.run(f"UPDATE {self.table} AS t JOIN {STAGING} AS s ON {match} SET {values}")

    def insert_new(self, names: Sequence[str], key: str, match: str) -> int:
        """Not by an outer join, which would read a table with no index again for each row."""
        self.run(f"DELETE s FROM {self.table} AS t JOIN {STAGING} AS s ON {match}")
        listed = ", ".join(names)
        return self.run(f"INSERT INTO {self.table} ({listed}) SELECT {listed} FROM {STAGING}")

    def delete(self, condition: str) -> int:
        return self.run(f"DELETE t FROM {self.table} AS t WHERE {condition}")


def _kind(declared: str, patterns: Iterable[tuple[str, ValueKind]], otherwise: ValueKind) -> ValueKind:
    return next(
        (kind for pattern, kind in patterns if re.search(pattern, declared, re.IGNORECASE)), otherwise
    )
