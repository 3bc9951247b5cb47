"""The transaction. The rows are first staged in a temporary table of the same types, where the database refuses what
does not fit before anything of the user's has changed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pyspider_like.export.database import ledger
from pyspider_like.export.database.destination import cause_of
from pyspider_like.export.database.dialects.base import STAGING, Dialect
from pyspider_like.export.database.dialects.postgresql import PostgreSql
from pyspider_like.export.database.layout import PROJECT, REMOVED, Layout
from pyspider_like.export.database.ledger import LEDGER, LedgerEntry
from pyspider_like.export.database.values import SqlColumn, ValueKind, misfit_error
from pyspider_like.export.table import Table
from pyspider_like.model.errors import ExportError, StorageError
from pyspider_like.model.measures import FEW
from pyspider_like.model.wording import counted, some_of
from pyspider_like.storage.tables import METADATA, Part


@dataclass(frozen=True)
class UpsertRules:
    project: str
    key: tuple[str, ...]
    fields: tuple[str, ...]
    is_whole: bool  # all results are here, so any other row of the project has been removed
    has_whole_tasks: bool  # all results of these tasks are here, so any other row of theirs has been removed
    has_gaps: bool  # the project's only run has missed pages, so the results are not whole
    deletes: bool
    force: bool
    known_removals: int  # how many results the project's runs have removed
    was_compared: bool  # the latest run was judged against an earlier one


class _RowComparison(NamedTuple):
    """How the staged rows differ from the table's, found in one pass. The checks use it, and so does the merge, to
    skip statements that would read both tables again and change nothing."""

    may_add: bool
    may_change: bool
    may_remove: bool
    other_project: str | None  # that has rows with the same keys
    live: int  # the project's rows that are not marked as removed
    lost: int  # of those, the ones that are not staged
    newly_gone: int


class Upsert:
    def __init__(self, database: Dialect, table: Table, rules: UpsertRules, notes: list[str]) -> None:
        self._database, self._rules, self._table, self._notes = database, rules, table, notes
        self._undo: list[str] = []
        database.begin()
        self._refuse_own_tables()
        self._existing = database.columns(database.table)
        self._has_ledger = bool(database.columns(LEDGER))
        self._was_exported = {PROJECT, REMOVED} <= {database.fold(column.name) for column in self._existing}
        earlier = ledger.read(database, rules.project) if self._has_ledger and self._was_exported else None
        if earlier and earlier.key != rules.key:
            before, now = (some_of(key) or "task and position" for key in (earlier.key, rules.key))
            raise ExportError(
                f"Its rows are matched by {before}, and the results now by {now}. Export to a new table."
            )
        columns = earlier.columns if earlier else {}
        self._filled = set(map(database.fold, columns.values()))
        self._layout = Layout(database, table, self._existing, columns, rules.key, rules.fields, notes)
        self._names = [database.quote(column.name) for column in self._layout.columns]
        self._key = [database.quote(column.name) for column in self._layout.key]
        self._values = [name for name in self._names if name not in self._key]
        self._match = " AND ".join(f"t.{name} = s.{name}" for name in self._key)
        self._both = f"{database.table} AS t JOIN {STAGING} AS s ON {self._match}"
        self._ours = f"t.{PROJECT} = {database.literal(rules.project)}"

    def run(self) -> tuple[int, int]:
        """Returns how many rows are new, and how many were removed."""
        database = self._database
        try:
            if not self._existing and isinstance(database, PostgreSql):
                counts = self._copy_into_new_table()
            else:
                self._stage()
                comparison = self._compare()
                self._check(comparison)
                self._change_schema()
                counts = self._merge(comparison)
            ledger.write(database, self._rules.project, LedgerEntry(self._rules.key, self._layout.names))
        except BaseException:
            with suppress(database.connection.Error):  # a lost session is rolled back by its server
                database.connection.rollback()
                for statement in reversed(self._undo) if database.commits_ddl else ():
                    database.run(statement)
            raise
        try:
            database.connection.commit()
        except database.connection.OperationalError as error:  # only its answer may have been lost
            raise StorageError(
                f"The database did not confirm the commit: {cause_of(error)}. "
                "The table has all of the export or none of it. Export again."
            ) from None
        return counts

    def _refuse_own_tables(self) -> None:
        database = self._database
        own = [LEDGER, STAGING]
        for part in Part:
            own += (
                [part.version_table, *METADATA[part].tables] if database.columns(part.version_table) else []
            )
        if database.fold(database.table).rpartition(".")[2] in map(database.quote, own):
            raise ExportError("That table is one of pyspider-like's own. Give --table another name.")

    def _definitions(self, columns: Sequence[SqlColumn]) -> list[str]:
        return [
            f"{self._database.quote(column.name)} {column.declared}"
            + " DEFAULT FALSE" * (column.name == REMOVED)
            for column in columns
        ]

    def _copy_into_new_table(self) -> tuple[int, int]:
        """There is nothing to merge with, and the index is built faster afterwards."""
        database = self._database
        self._create_ledger()
        database.run(f"CREATE TABLE {database.table} ({', '.join(self._definitions(self._layout.columns))})")
        database.load(database.table, self._layout.batches(self._rules.project))
        database.run(f"ALTER TABLE {database.table} ADD PRIMARY KEY ({', '.join(self._key)})")
        return self._table.row_count, 0

    def _stage(self) -> None:
        """A value whose column may round or trim it is staged a second time, as text."""
        database, layout = self._database, self._layout
        narrow = {at: column for at, column in enumerate(layout.field_columns) if column.loss}
        definitions = self._definitions(layout.columns)
        definitions += [f"{STAGING}_{at} {database.types[ValueKind.TEXT]}" for at in narrow]
        database.run(
            f"CREATE TEMPORARY TABLE {STAGING} ({', '.join(definitions)}) {database.staging_options}"
        )
        batches = layout.batches(self._rules.project)
        database.load(STAGING, ([*batch, *(batch[at] for at in narrow)] for batch in batches))
        for at, column in narrow.items():
            stored, given = self._names[at], f"{STAGING}_{at}"
            is_changed = column.loss.format(stored=f"s.{stored}", given=given)
            pair = f"{given}, CAST({stored} AS {database.text_cast})"
            if changed := database.rows(f"SELECT {pair} FROM {STAGING} AS s WHERE {is_changed} LIMIT 1"):
                raise misfit_error(column, *changed[0])
        database.index_staging(layout.key)

    def _compare(self) -> _RowComparison | None:
        """None if no export has filled the table by this key."""
        database, layout, ours = self._database, self._layout, self._ours
        if not self._was_exported or any(each in layout.added for each in layout.key):
            return None
        differs = "TRUE" if layout.added else database.differs(self._values)
        conditions = [
            f"t.{self._key[0]} IS NULL",
            f"t.{self._key[0]} IS NOT NULL AND {differs}",
            ours,
            f"{ours} AND NOT t.{REMOVED}",
            f"s.{REMOVED} AND NOT t.{REMOVED}",
        ]
        counts = ", ".join(f"count(CASE WHEN {each} THEN 1 END)" for each in conditions)
        join = "LEFT JOIN" if database.has_fast_outer_join else "JOIN"
        [(other, new, changed, kept, kept_live, newly_gone)] = database.rows(
            f"SELECT min(CASE WHEN NOT {ours} THEN t.{PROJECT} END), {counts} "
            f"FROM {STAGING} AS s {join} {database.table} AS t ON {self._match}"
        )
        [(rows, live)] = database.rows(
            f"SELECT count(*), count(CASE WHEN NOT t.{REMOVED} THEN 1 END) FROM {database.table} AS t WHERE {ours}"
        )
        return _RowComparison(
            may_add=new > 0 or not database.has_fast_outer_join,
            may_change=changed > 0,
            may_remove=rows > kept if self._rules.deletes else live > kept_live,
            other_project=other,
            live=live,
            lost=live - kept_live,
            newly_gone=newly_gone,
        )

    def _check(self, comparison: _RowComparison | None) -> None:
        rules = self._rules
        if comparison is None or comparison.may_add or comparison.may_change:
            self._refuse_equal_keys()
        if rules.force or comparison is None:
            return
        if comparison.other_project is not None:
            raise ExportError(
                f"Rows with the same keys came from the project {comparison.other_project}. "
                "Export to another table, or add --force to replace them."
            )
        self._refuse_users_columns()
        # A project that was reset, or has a new data folder, has had no earlier run to be judged against.
        live, lost = comparison.live, comparison.lost
        if rules.is_whole and 2 * lost > live and lost > rules.known_removals:
            raise ExportError(
                f"It would lose {lost:,} of its {live:,} rows, which no run of {rules.project} has removed. "
                "If that is right, add --force."
            )
        if rules.has_gaps and lost:
            self._notes.append(f"It keeps {counted(lost, 'row')} that a missed page may have led to.")
        if comparison.may_change and not rules.was_compared:
            self._refuse_emptied_columns()

    def _refuse_equal_keys(self) -> None:
        key = ", ".join(self._key)
        query = f"SELECT {key} FROM {STAGING} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        if twice := self._database.rows(query):
            raise ExportError(
                f"Two results have the key {some_of(list(map(str, twice[0])))}, as that table compares keys. "
                "Give its key columns an exact type or collation, or export to a new table."
            )

    def _refuse_users_columns(self) -> None:
        """A new field may happen to have the name of a column that the user has filled."""
        database, layout = self._database, self._layout
        for column in layout.field_columns if self._filled else ():
            if column in layout.added or database.fold(column.name) in self._filled:
                continue
            filled = f"{self._ours} AND t.{database.quote(column.name)} IS NOT NULL"
            if database.rows(f"SELECT 1 FROM {self._both} WHERE {filled} LIMIT 1"):
                raise ExportError(
                    f"A new field would overwrite its column {column.name!r}, whose values no export wrote. "
                    "Rename one of them, leave the field out with --fields, or add --force."
                )

    def _refuse_emptied_columns(self) -> None:
        database, layout = self._database, self._layout
        columns = [each for each in layout.field_columns if each not in layout.added]
        counts = ["count(*)"]
        for column in columns:
            old, new = (f"{side}.{database.quote(column.name)}" for side in "ts")
            if column.kind is ValueKind.TEXT:
                old, new = f"NULLIF({old}, '')", f"NULLIF({new}, '')"
            counts.append(f"count(CASE WHEN {new} IS NULL THEN {old} END)")
        [(rows, *emptied)] = database.rows(f"SELECT {', '.join(counts)} FROM {self._both} WHERE {self._ours}")
        names = [each.name for each, count in zip(columns, emptied, strict=True) if 2 * count > rows >= FEW]
        if names:
            raise ExportError(
                f"Most of its rows would lose their {some_of(names)}, and {self._rules.project} has no earlier "
                "run to compare with. If that is right, add --force."
            )

    def _create_ledger(self) -> None:
        if not self._has_ledger:
            self._database.run(f"CREATE TABLE {ledger.definition(self._database)}")
            self._undo.append(f"DROP TABLE {LEDGER}")

    def _change_schema(self) -> None:
        database, added = self._database, self._layout.added
        self._create_ledger()
        if not self._existing:
            parts = ", ".join([*self._definitions(added), f"PRIMARY KEY ({', '.join(self._key)})"])
            database.run(f"CREATE TABLE {database.table} ({parts}) {database.table_options}")
            self._undo.append(f"DROP TABLE {database.table}")
        elif added:
            database.add_columns(self._definitions(added))
            drops = ", ".join(f"DROP COLUMN {database.quote(column.name)}" for column in added)
            self._undo.append(f"ALTER TABLE {database.table} {drops}")

    def _merge(self, comparison: _RowComparison | None) -> tuple[int, int]:
        """Removed rows go first, since one may hold a value that another unique column needs."""
        database, new, removed = self._database, 0, 0
        if self._existing and (comparison is None or comparison.may_remove):
            removed = self._remove_absent()
        if self._existing and (comparison is None or comparison.may_change):
            database.update(self._values, self._match)
        if comparison is None or comparison.may_add:
            new = database.insert_new(self._names, self._key[0], self._match)
        return new, removed + (comparison.newly_gone if comparison else 0)

    def _remove_absent(self) -> int:
        database, rules = self._database, self._rules
        lost = f"{self._ours} AND NOT EXISTS (SELECT 1 FROM {STAGING} AS s WHERE {self._match})"
        if rules.is_whole and rules.deletes:
            return database.delete(lost)
        if not rules.is_whole:
            if not rules.has_whole_tasks:
                return 0
            lost += f" AND t._taskid IN (SELECT _taskid FROM {database.staged_tasks()})"
        return database.run(
            f"UPDATE {database.table} AS t SET {REMOVED} = TRUE WHERE NOT t.{REMOVED} AND {lost}"
        )
