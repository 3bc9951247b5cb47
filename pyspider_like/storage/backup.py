"""Copying the SQLite databases into a new data folder, as they all were at one moment."""

import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Executable

from pyspider_like.model.errors import ConfigError, StorageError
from pyspider_like.storage import permissions, sqlite_files
from pyspider_like.storage.database import Database, default_file
from pyspider_like.storage.searching import new_edition
from pyspider_like.storage.tables import Part, result_counts, scheduler_lock

_SECONDS_TO_BEGIN = 30


def back_up(files: Mapping[Part, Path], target: Path) -> None:
    """The copy is what a crash at that moment would have left, so a crawl goes on from it as after one.
    `target` appears whole or not at all."""
    if os.path.lexists(target):
        raise ConfigError(f"{target} exists already, and is left as it is. Name a new folder for the backup.")
    with ExitStack() as reading:
        sources = {part: reading.enter_context(_opened(part, file)) for part, file in files.items()}
        with _naming(target), _whole_folder(target) as folder:
            _begin_together(sources.values())
            for part, source in sources.items():
                permissions.create_database_file(copy := default_file(folder, part))
                sqlite_files.copy(source, copy)
                _detach(part, copy)
            reading.close()  # which may still find that a snapshot was spoilt


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StorageError(
            f"Cannot back up to {target}: {cause}. Check the path, its permissions and the free space."
        ) from None


@contextmanager
def _opened(part: Part, file: Path) -> Iterator[sqlite3.Connection]:
    """An older format is copied as it is, so that a backup can precede an upgrade."""
    with closing(Database(part, URL.create("sqlite", database=str(file)))) as database:
        if database.version() is None:
            raise StorageError(f"There is no {part} at {file} to back up. Check --data-path.")
        with database.sqlite_connection() as connection:
            yield connection
    sqlite_files.empty_wal(file, if_over=sqlite_files.WAL_BYTES)


def _begin_together(sources: Collection[sqlite3.Connection]) -> None:
    """Begin a snapshot of each, with no commit to any in between. That takes no lock, so no crawl waits."""

    def versions() -> list[object]:
        return [source.execute("PRAGMA data_version").fetchall() for source in sources]

    deadline = time.monotonic() + _SECONDS_TO_BEGIN
    while time.monotonic() < deadline:
        before = versions()
        for source in sources:
            source.execute("BEGIN")
        if versions() == before:  # so each was unchanged from before the first began
            return
        for source in sources:
            source.rollback()
    raise StorageError(
        "The databases never paused between two commits. Lower a project's rate, and try again."
    )


def _detach(part: Part, copy: Path) -> None:
    """The copy's lock is held by nobody. Its search index must be built anew, since one on a server goes on
    following the original."""
    changes: dict[Part, Executable] = {
        Part.TASKDB: scheduler_lock.update().values(holder=None),
        Part.RESULTDB: result_counts.update().values(search_edition=new_edition()),
    }
    if part in changes:
        database = Database(part, URL.create("sqlite", database=str(copy)))
        with closing(database), database.transaction() as connection:
            connection.execute(changes[part])


@contextmanager
def _whole_folder(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(".part", f".{target.name[:100]}.", target.parent))  # for its owner alone
    try:
        yield folder
        _sync(folder)
        folder.rename(target)
        _sync(target.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sync(folder: Path) -> None:
    with suppress(OSError):  # not every system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
