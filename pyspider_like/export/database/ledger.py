"""A small table beside the user's, which says what earlier exports filled. Nothing else tells the column of a field
that has vanished, which must be emptied, from one of the user's own, which must not."""

from msgspec import DecodeError, Struct, json

from pyspider_like.export.database.dialects.base import Dialect
from pyspider_like.export.database.values import ValueKind

LEDGER = "pyspider_like_exports"


class LedgerEntry(Struct):
    key: tuple[str, ...]
    columns: dict[str, str]  # by field


def definition(database: Dialect) -> str:
    text = database.types[ValueKind.TEXT]
    return f"{LEDGER} (table_name {text}, project {text}, layout {text}) {database.table_options}"


def read(database: Dialect, project: str) -> LedgerEntry | None:
    rows = database.rows(f"SELECT layout FROM {LEDGER} WHERE {_own(database, project)}")
    try:
        return json.decode(rows[0][0], type=LedgerEntry) if rows else None
    except DecodeError:
        return None


def write(database: Dialect, project: str, entry: LedgerEntry) -> None:
    database.run(f"DELETE FROM {LEDGER} WHERE {_own(database, project)}")
    values = map(database.literal, (database.table, project, json.encode(entry).decode()))
    database.run(f"INSERT INTO {LEDGER} VALUES ({', '.join(values)})")


def _own(database: Dialect, project: str) -> str:
    return f"{database.is_named('table_name')} AND project = {database.literal(project)}"
