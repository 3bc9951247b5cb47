"""What only an SQLite database has: a file that can shrink, a WAL, one write lock, and perhaps a read-only disk."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from pyspider_like.storage.tables import METADATA, Part

BUSY_SECONDS = 120
WAL_PAGES = 8000  # once the WAL has this many, a commit moves them into the file
WAL_BYTES = 40 * 2**20  # above the size of WAL_PAGES, so only a WAL that a slow reader has let grow is cut
_INCREMENTAL = 2
_BRIEF_WAIT = 0.2
_POLL_SECONDS = 0.0002
_LONGEST_POLLING = 0.5


def _beside(file: Path, suffix: str) -> Path:
    return Path(os.path.realpath(file) + suffix)


def has_wal(file: Path) -> bool:
    return _beside(file, "-wal").exists()


def is_read_only(file: Path) -> bool:
    """Whether it exists and cannot be written. A writer must also create its -wal and -shm, if nobody has."""
    if not os.path.isfile(file):
        return False
    shared = _beside(file, "-shm")
    return not (os.access(file, os.W_OK) and (shared.exists() or os.access(shared.parent, os.W_OK)))


def connect_to_read(file: Path) -> sqlite3.Connection:
    """A connection that changes nothing, and so does not checkpoint a WAL that a crash has left."""
    options, is_alone = "mode=ro", is_unwatched(file)
    if is_alone:
        options += (
            "&immutable=1" if not has_wal(file) else f"&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        )
    uri = f"{file.absolute().as_uri()}?{options}"
    connection = sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True, check_same_thread=False)
    if is_alone:
        connection.execute("PRAGMA locking_mode=EXCLUSIVE")  # which keeps the WAL's index in memory
    return connection


def is_unwatched(file: Path) -> bool:
    """Whether a reader has no -shm file through which a writer would know of it, and cannot make one."""
    return is_read_only(file) and not (has_wal(file) and _beside(file, "-shm").exists())


def stamp(file: Path) -> tuple[int, int]:
    facts = file.stat()
    return facts.st_mtime_ns, facts.st_size


def copy(source: sqlite3.Connection, target: Path) -> None:
    """Copy the snapshot that `source` is reading, if it has begun one."""
    with closing(sqlite3.connect(target)) as connection:
        source.backup(connection, pages=4096, progress=lambda *_: None)  # where Ctrl-C can interrupt it


def poll_for_write_lock(connection: sqlite3.Connection) -> None:
    """Take the write lock in the short gap between two of the scheduler's steps. SQLite's own wait sleeps for
    longer and longer, and so misses most. If this fails, the first write waits, or reports the error, as usual."""
    patience = _pragma(connection, "busy_timeout")
    connection.execute("PRAGMA busy_timeout=0")
    try:
        deadline = time.monotonic() + _LONGEST_POLLING
        while not connection.in_transaction and time.monotonic() < deadline:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    return
                time.sleep(_POLL_SECONDS)
    finally:
        connection.execute(f"PRAGMA busy_timeout={patience}")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def make_shrinkable(connection: sqlite3.Connection) -> bool:
    """Turn on incremental vacuuming, and return whether it is on. An existing file must be rewritten for that, which
    could change rowids, so one that has another program's tables is left alone."""
    names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    if _pragma(connection, "auto_vacuum") == _INCREMENTAL:
        return True
    ours = {
        "sqlite_sequence",
        *(name for part in Part for name in (part.version_table, *METADATA[part].tables)),
    }
    if not ours.issuperset(name for (name,) in names):
        return False
    connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
    if _pragma(connection, "auto_vacuum") != _INCREMENTAL:  # only a new file takes it at once
        connection.execute("VACUUM")
    return True


def shrink(connection: sqlite3.Connection, pages: int) -> bool:
    """Cut up to that many free pages off the file. Returns whether it has more."""
    # As a script, since `execute` would stop after the first page.
    connection.executescript(f"BEGIN IMMEDIATE; PRAGMA incremental_vacuum({pages}); COMMIT")
    return _pragma(connection, "freelist_count") > 0


def empty_wal(file: Path, if_over: int = 0) -> None:
    """Move the WAL into the file and truncate it. If a reader is in the way, later commits do so instead."""
    with suppress(OSError, sqlite3.Error):
        if _beside(file, "-wal").stat().st_size > if_over and not is_read_only(file):
            with closing(sqlite3.connect(file, timeout=_BRIEF_WAIT)) as connection:
                # The first does the bulk of the work, and holds up no writer.
                connection.executescript("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)")
