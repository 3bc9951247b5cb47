"""An export to MariaDB or MySQL."""

import re
from collections.abc import Sequence
from typing import Any

from pyspider_like.export.database.dialects.base import STAGING, WAIT_SECONDS, Dialect, declared_kind
from pyspider_like.export.database.losses import IN_MARIADB, loss_in
from pyspider_like.export.database.values import SqlColumn, ValueKind
from pyspider_like.model.errors import ExportError
from pyspider_like.storage.column_types import exact_collation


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
        # Outside strict mode, the server cuts or zeroes a value that does not fit.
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
                else declared_kind(declared, self._KINDS, ValueKind.OTHER),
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
