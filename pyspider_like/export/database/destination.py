"""Which table of which database, and connecting to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from pyspider_like.export.database.dialects.base import STAGING, WAIT_SECONDS, Dialect
from pyspider_like.export.database.dialects.mariadb import MariaDb
from pyspider_like.export.database.dialects.postgresql import PostgreSql
from pyspider_like.export.database.dialects.sqlite import Sqlite
from pyspider_like.model.errors import ConfigError, ExportError
from pyspider_like.storage.servers import engine_options
from pyspider_like.storage.urls import parse_url

_DIALECTS: dict[str, type[Dialect]] = {
    "sqlite": Sqlite,
    "postgresql": PostgreSql,
    "mysql": MariaDb,
    "mariadb": MariaDb,
}
_URL = re.compile(
    r"sqlite(\+\w+)?:///(?!:memory:)[^?]|(postgres(ql)?|mysql|mariadb)(\+\w+)?://", re.IGNORECASE
)


@dataclass(frozen=True)
class Destination:
    url: URL
    table: str

    @classmethod
    def parse(cls, url: str, table: str) -> "Destination":
        """Makes every check that needs no connection."""
        if not _URL.match(url):
            raise ConfigError(
                "--table needs a database's URL after -o: sqlite:///FILE, postgresql://USER:PASSWORD@HOST/NAME "
                "or mariadb://USER:PASSWORD@HOST/NAME."
            )
        parsed = parse_url("output", re.sub(r"\A(\w+)\+\w+", r"\1", url))  # the driver is ours to choose
        dialect = _DIALECTS[parsed.get_backend_name()]
        if not parsed.database:
            raise ConfigError("The URL after -o names no database. End it with /NAME.")
        if not all(map(dialect.allows, dialect.parts_of(table))):
            raise ConfigError(f"{table[:80]!r} cannot be the name of a table there. Give --table another.")
        return cls(parsed, table)

    def __str__(self) -> str:
        url = self.url.set(drivername=self.url.get_backend_name(), query={})  # which may hold a password too
        return f"the table {self.table!r} at {url.render_as_string(hide_password=True)}"

    @property
    def file(self) -> Path | None:
        """Only SQLite has one."""
        return Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    @contextmanager
    def connect(self) -> Iterator[Dialect]:
        """The driver's errors are raised as ExportError."""
        dialect, file = _DIALECTS[self.url.get_backend_name()], self.file
        is_new = file is not None and not file.exists()
        options = {"connect_args": {"timeout": WAIT_SECONDS}} if file else engine_options(self.url)
        try:
            engine = create_engine(self.url, poolclass=NullPool, **options)
        except ImportError as error:
            raise ConfigError(
                f"Writing to {self} needs a driver ({error}). "
                f"Install it with: pip install 'pyspider-like[{dialect.extra}]'"
            ) from None
        try:
            connection = engine.connect()
        except (DBAPIError, TypeError, ValueError, OSError) as error:  # the last three from the URL's options
            check = "the path and its permissions" if file else "that its server runs, the URL and the login"
            cause = cause_of(getattr(error, "orig", error))
            raise ExportError(f"Cannot connect for {self}: {cause}. Check {check}.") from None
        try:
            yield dialect(connection.connection.driver_connection, self.table)
        except (engine.dialect.loaded_dbapi.Error, ExportError) as error:
            raise ExportError(f"Nothing was written to {self}. {cause_of(error)}.") from None
        finally:
            connection.invalidate()  # closes it without a rollback, which a lost session would fail
            connection.close()
            if file and is_new and file.exists() and not file.stat().st_size:
                file.unlink()


def cause_of(error: BaseException) -> str:
    """On one line, less the SQL. PyMySQL puts a number first, and PostgreSQL names the column on a later line."""
    text = str(error.args[-1] if error.args else error)
    text = re.sub(rf"\nLINE \d+:.*\n *\^|`[^`]*`\.`{STAGING}`\.|COPY {STAGING}, ", "", text)
    return "; ".join(line.strip().rstrip(".") for line in text.splitlines()[:3] if line.strip())[:1000]
