"""An export to PostgreSQL."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

from msgspec import json

from pyspider_like.export.database.dialects.base import STAGING, WAIT_SECONDS, Batches, Dialect, declared_kind
from pyspider_like.export.database.losses import IN_POSTGRESQL, loss_in
from pyspider_like.export.database.values import SqlColumn, ValueKind

_COPY_NULL = r"\N"
_COPY_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}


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
        return Dialect.allows(name) and len(name.encode(errors="replace")) <= 63  # a longer one is cut

    @staticmethod
    def fold(name: str) -> str:
        return name

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def begin(self) -> None:
        """Leaves nothing in the session, which a pooler such as PgBouncer lends to another client next."""
        self.connection.prepare_threshold = None
        # The crawl ends any session under its own name that seems to be frozen, so an export has another.
        self.run("SET LOCAL application_name = 'pyspider_like export'")
        self.run(f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'")
        self.run("SET LOCAL TIME ZONE 'UTC'")
        # A float's text is then its shortest exact one, whatever the server's default.
        self.run("SET LOCAL extra_float_digits = 1")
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
                declared_kind(base, self._KINDS, ValueKind.OTHER),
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
        """PostgreSQL joins by hashing, and needs only statistics."""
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
