"""The browsers that are logged in. They are stored, since a signed cookie alone cannot be revoked."""

import hashlib
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from pyspider_like.model.errors import StorageError
from pyspider_like.storage.permissions import make_folder

LIFETIME = timedelta(days=30)


class SessionStore:
    """An empty file for each login session, so that the web UIs on one data folder agree without a lock."""

    def __init__(self, data_folder: Path) -> None:
        self._folder = data_folder / "webui.logins"

    def open(self) -> str:
        session_id = secrets.token_urlsafe(24)
        with self._reporting():
            make_folder(self._folder)
            self._path(session_id).touch(0o600)
            for path in self._folder.iterdir():
                if not _is_current(path):
                    with suppress(OSError):
                        path.unlink()
        return session_id

    def is_open(self, session_id: str | None) -> bool:
        return session_id is not None and _is_current(self._path(session_id))

    def close(self, session_id: str | None) -> None:
        if session_id is not None:
            with self._reporting():
                self._path(session_id).unlink(missing_ok=True)

    def _path(self, session_id: str) -> Path:
        return self._folder / hashlib.sha256(session_id.encode()).hexdigest()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot record logins in {self._folder}: {error.strerror}.") from None


def _is_current(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime < LIFETIME.total_seconds()
    except OSError:
        return False
