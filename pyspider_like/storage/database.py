"""Opening a database: checking its version, creating or migrating it, and naming what goes wrong."""

import logging
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Column,
    Connection,
    Engine,
    Executable,
    MetaData,
    Row,
    String,
    Table,
    create_engine,
    event,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError, NoSuchModuleError
from sqlalchemy.pool import NullPool

from pyspider_like.model.errors import StorageError
from pyspider_like.model.open_files import about_limit, is_out_of_files
from pyspider_like.model.urls import mask_password
from pyspider_like.storage import permissions, servers, sqlite_files
from pyspider_like.storage.advice import what_to_check
from pyspider_like.storage.tables import HEAD, METADATA, Part, fit_to_postgresql
from pyspider_like.storage.urls import parse_url

log = logging.getLogger(__name__)

Value = TypeVar("Value")

LARGEST_PACKET = "largest_packet"  # in a connection's `info`
_MOST_PARAMETERS = 900
_FORMATS = {f"{number:04}" for number in range(1, int(HEAD) + 1)}


class Database:
    """`durable` makes each commit wait for the disk. Without it a commit outlives the process but may
    not outlive the machine, which for the scheduler only means fetching a few pages again."""

    def __init__(self, part: Part, url: URL, durable: bool = True) -> None:
        self.part = part
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.place = str(self.file or mask_password(url.render_as_string()))
        self._durable = durable
        self.largest_packet: int | None = None  # only MySQL and MariaDB have one: see `packets`
        self._versions = Table(
            part.version_table, MetaData(), Column("version_num", String(32), primary_key=True)
        )
        self.is_read_only = self.file is not None and sqlite_files.is_read_only(self.file)
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        if self.file and self.is_read_only:
            self.engine = _reading_engine(self.file)
            return
        try:
            waits = {"connect_args": {"timeout": sqlite_files.BUSY_SECONDS}}
            options = waits if self.file else servers.engine_options(url)
            self.engine = create_engine(url, **options)
        except (ImportError, NoSuchModuleError) as error:
            driver = "'psycopg[binary]'" if url.get_driver_name() == "psycopg" else url.get_driver_name()
            raise StorageError(
                f"--{part} needs a driver ({error}). Install it: pip install {driver}"
            ) from None
        tune = (
            self._tune_sqlite if self.file else partial(servers.tune_session, url.get_backend_name(), durable)
        )
        event.listen(self.engine, "connect", tune)
        if url.get_backend_name() == "postgresql":
            fit_to_postgresql()
            servers.watch_for_frozen(self.engine)
        elif not self.file:
            event.listen(self.engine, "connect", self._read_largest_packet)

    def _read_largest_packet(self, connection: Any, record: Any) -> None:
        self.largest_packet = record.info[LARGEST_PACKET] = servers.max_allowed_packet(connection)

    def _tune_sqlite(self, connection: Any, _record: object) -> None:
        connection.execute(f"PRAGMA synchronous={'FULL' if self._durable else 'NORMAL'}")
        connection.execute("PRAGMA cache_size=-16000")
        connection.execute(f"PRAGMA wal_autocheckpoint={sqlite_files.WAL_PAGES}")
        connection.execute(f"PRAGMA journal_size_limit={sqlite_files.WAL_BYTES}")

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A transaction that writes must start with a write: SQLite waits for a busy writer only then."""
        checked = self._unchanged if self.is_read_only else nullcontext
        with checked(), self._as_storage_errors(), self.engine.begin() as connection:
            yield connection

    @contextmanager
    def sqlite_connection(self) -> Iterator[sqlite3.Connection]:
        """The driver's own connection, for work on the file as a whole."""
        try:
            with self._unchanged(), closing(self.engine.raw_connection()) as pooled:
                assert isinstance(pooled.driver_connection, sqlite3.Connection)
                yield pooled.driver_connection
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """A reader with no locks has no snapshot either, if someone who can write the file begins to."""
        file = self.file if self.file and not self._copies and sqlite_files.is_unwatched(self.file) else None
        before = file and sqlite_files.stamp(file)
        yield
        if file and sqlite_files.stamp(file) != before:
            raise StorageError(
                f"{self.place} is read-only here, and was written while it was read. Try again."
            )

    @contextmanager
    def streaming(self, query: Executable, at_once: int = 200) -> Iterator[Iterable[Row[*tuple[Any, ...]]]]:
        """The rows of one snapshot, a few at a time, for as long as the reader likes."""
        try:
            with (
                self.transaction() as connection,
                nullcontext() if self.file else servers.without_idle_timeout(connection),
                connection.execute(query.execution_options(yield_per=at_once)) as rows,
            ):
                yield rows
        finally:
            if self.file:  # the WAL has grown by all that was written meanwhile
                sqlite_files.empty_wal(self.file, if_over=sqlite_files.WAL_BYTES)

    @contextmanager
    def _as_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._unusable(error.orig) from None

    def _unusable(self, error: BaseException | None) -> StorageError:
        if is_out_of_files():
            return StorageError(f"Cannot use {self.part}. {about_limit()}")
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        advice = what_to_check(error, is_file=bool(self.file))
        return StorageError(f"Cannot use {self.part} at {self.place}: {cause}. Check {advice}.")

    def version(self) -> str | None:
        """None for an empty database. Writes nothing, and refuses one that we must not write to."""
        try:
            if self.file and not self.file.exists():
                return None
        except OSError as error:
            raise self._unusable(error) from None
        with self._read_only_connection() as connection:
            return self._version_in(connection)

    def _version_in(self, connection: Connection) -> str | None:
        names = inspect(connection).get_table_names()
        if self.part.version_table not in names:
            self._refuse_foreign(names)
            return None
        version: str | None = connection.scalar(select(self._versions.c.version_num))
        if version is not None and version not in _FORMATS:
            writer = "a newer" if str(version).isdigit() and str(version) > HEAD else "an unknown"
            raise StorageError(
                f"{self.part} at {self.place} was written by {writer} version (format {version}; this one reads "
                f"up to {HEAD}). It has not been changed. Upgrade pyspider-like, or use another --data-path."
            )
        return version

    @contextmanager
    def _read_only_connection(self) -> Iterator[Connection]:
        """Closing an ordinary connection would checkpoint the WAL that a crash left behind. A read-only
        one does not, but where there is no WAL it leaves an empty one."""
        engine = _reading_engine(self.file) if self.file and sqlite_files.has_wal(self.file) else self.engine
        with self._as_storage_errors(), engine.connect() as connection:
            yield connection

    def _refuse_foreign(self, names: Sequence[str]) -> None:
        if self.file and any(
            name == "projectdb" or name.startswith(("taskdb_", "resultdb_"))
            for name in set(names) - {part.version_table for part in Part}
        ):
            raise StorageError(
                f"{self.place} is one of pyspider's own databases, and has not been changed. Leave --{self.part} "
                f"out or name a new file, then bring the data over with `import-pyspider {self.file.parent}`."
            )
        if clashes := sorted(set(names) & set(METADATA[self.part].tables)):
            raise StorageError(
                f"{self.place} already has another program's table {clashes[0]!r}. "
                f"Give --{self.part} a database of its own."
            )

    def prepare(self) -> None:
        """Create the tables, or migrate them."""
        from filelock import FileLock

        try:
            if self.is_read_only:
                return self._read_upgraded_copy()
            if self.file:
                permissions.make_folder(self.file.parent)
                permissions.create_database_file(self.file)
            # Components that start together must not create the tables together.
            with FileLock(self.file.with_name(".migration.lock")) if self.file else nullcontext():
                if self.file and self.version() != HEAD:
                    self._make_shrinkable()
                self._create_or_upgrade()
        except OSError as error:
            raise self._unusable(error) from None
        finally:
            self.close()  # which frees MySQL's lock

    def _read_upgraded_copy(self) -> None:
        copies = tempfile.TemporaryDirectory(prefix="pyspider-like-")  # deleted with this object
        copy = default_file(Path(copies.name), self.part)
        try:
            with self.sqlite_connection() as source:
                sqlite_files.copy(source, copy)
            Database(self.part, URL.create("sqlite", database=str(copy)), durable=False).prepare()
        except StorageError as error:
            copies.cleanup()
            raise StorageError(
                f"{error} A read-only database of an older format is copied to TMPDIR."
            ) from None
        self._copies, self.engine = copies, _reading_engine(copy)

    def _make_shrinkable(self) -> None:
        """Done at an upgrade, while no crawl can be waiting. If there is no room for a copy, the upgrade goes on."""
        try:
            with self.sqlite_connection() as connection:
                sqlite_files.make_shrinkable(connection)
        except StorageError as error:
            log.debug("The next reset or delete tries again to make it shrinkable. %s", error)

    def _create_or_upgrade(self) -> None:
        with self.transaction() as connection:
            if self.file:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver opens no transaction for DDL
            else:
                servers.lock_schema(connection)
            version = self._version_in(connection)
            if version is None:
                self._create(connection)
            elif version != HEAD:
                from pyspider_like.storage.migrations import upgrade

                upgrade(connection, self.part)

    def _create(self, connection: Connection) -> None:
        """The same tables as the migrations build, without the time it takes to import Alembic."""
        if encoding := servers.narrow_encoding(connection):
            raise StorageError(
                f"{self.place} is in {encoding}, which cannot hold every page's text. "
                f"Give --{self.part} a database created with ENCODING 'UTF8'."
            )
        # MySQL commits each table by itself. The version table claims the others, and its row completes them.
        resuming = inspect(connection).has_table(self.part.version_table)
        for table in (self._versions, *METADATA[self.part].sorted_tables):
            table.create(connection, checkfirst=resuming)
            for index in table.indexes if resuming else ():
                index.create(connection, checkfirst=True)
        connection.execute(self._versions.insert().values(version_num=HEAD))

    def close(self) -> None:
        self.engine.dispose()


def _reading_engine(file: Path) -> Engine:
    """With no pool, since how a read-only file must be opened changes as writers come and go."""
    return create_engine("sqlite://", creator=partial(sqlite_files.connect_to_read, file), poolclass=NullPool)


def default_file(folder: Path, part: Part) -> Path:
    return folder / f"{part}.sqlite"


def url_of(part: Part, given: str | None, folder: Path) -> URL:
    return parse_url(part, given) if given else URL.create("sqlite", database=str(default_file(folder, part)))


def open_databases(
    urls: Mapping[str, str | None], folder: Path, parts: Iterable[Part], durable: bool = True
) -> dict[Part, Database]:
    """Open `parts`, each at its URL or else in `folder`. Nothing is written until all have been checked."""
    wanted = set(parts)
    databases = {}
    for part in Part:
        given = urls.get(part)
        url = url_of(part, given, folder)
        if part in wanted or not given:
            databases[part] = Database(part, url, durable)
    try:
        versions = {part: database.version() for part, database in databases.items()}
        permissions.protect_data_folder(folder)
        for part in wanted:
            if file := databases[part].file:
                permissions.protect_database_file(file)
            if versions[part] != HEAD:
                databases[part].prepare()
    finally:
        for database in databases.values():
            database.close()
    return {part: databases[part] for part in wanted}


def in_chunks(values: Sequence[Value]) -> Iterator[Sequence[Value]]:
    """Pieces short enough for an IN list on every dialect."""
    for start in range(0, len(values), _MOST_PARAMETERS):
        yield values[start : start + _MOST_PARAMETERS]
