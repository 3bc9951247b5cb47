"""Keeping the data folder and SQLite files for their owner alone. They hold scripts, cookies and passwords."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")
_DATABASES = ("taskdb.sqlite", "projectdb.sqlite", "resultdb.sqlite", "search.sqlite")
_OUR_ENTRIES = {
    *(name + suffix for name in _DATABASES for suffix in _SQLITE_SUFFIXES),
    *("downloads", ".migration.lock", "supervisor.lock", "supervisor.queues", "webui.token", "webui.logins"),
}


def make_folder(folder: Path) -> None:
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)


def create_database_file(path: Path) -> None:
    """Create the file, for its owner alone, before SQLite does. SQLite gives -wal and -shm the same mode."""
    # Never open one that exists: closing it would drop the locks that SQLite holds on it in this process.
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def protect_database_file(path: Path) -> None:
    for suffix in _SQLITE_SUFFIXES:
        if os.path.isfile(file := os.path.realpath(path) + suffix):
            _restrict(file)


def protect_data_folder(folder: Path) -> None:
    """A folder that has other uses keeps its mode, and only our files in it are protected."""
    for name in _DATABASES:
        protect_database_file(folder / name)
    with suppress(OSError):
        is_shared = folder.stat().st_mode & stat.S_ISVTX or folder.samefile(".")
        if not is_shared and _OUR_ENTRIES.issuperset(os.listdir(folder)):
            _restrict(folder)


def _restrict(path: str | Path) -> None:
    with suppress(OSError):  # another user's, or on a disk that is read-only or has no modes
        if (mode := stat.S_IMODE(os.stat(path).st_mode)) & _OTHERS:
            os.chmod(path, mode & ~_OTHERS)
