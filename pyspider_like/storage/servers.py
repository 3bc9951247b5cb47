"""What a database server's sessions need, so that a client which freezes or is cut off holds no one up."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection
from sqlalchemy.exc import SQLAlchemyError

# A session that falls silent inside a transaction is ended after this long, which frees its locks.
SILENCE_SECONDS = 10
_DAY = 86_400
_SCHEMA_LOCK = "pyspider_like.schema"
_CONNECT_ARGUMENTS: dict[str, dict[str, Any]] = {
    "psycopg": {
        "client_encoding": "utf8",
        "keepalives_idle": 10,
        "keepalives_interval": 2,
        "tcp_user_timeout": 15_000,
    },
}


def engine_options(url: URL) -> dict[str, Any]:
    arguments = {"connect_timeout": 10, **_CONNECT_ARGUMENTS.get(url.get_driver_name(), {})}
    return {
        "connect_args": {name: value for name, value in arguments.items() if name not in url.query},
        # Writers take turns at one row, and must then see what the last one wrote. MySQL's default would not.
        "isolation_level": "READ COMMITTED",
        "pool_pre_ping": True,
    }


def _silence_limit(backend: str, seconds: int) -> str:
    if backend == "postgresql":
        return f"SET idle_in_transaction_session_timeout = '{seconds}s'"
    return f"SET SESSION wait_timeout = {seconds}, net_write_timeout = {max(seconds, 60)}"


def tune_session(backend: str, durable: bool, connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    cursor.execute(_silence_limit(backend, SILENCE_SECONDS))
    if backend == "postgresql" and not durable:
        cursor.execute("SET synchronous_commit = off")
    cursor.close()
    connection.commit()


@contextmanager
def unhurried(connection: Connection) -> Iterator[None]:
    """For a read that goes at the pace of whoever takes its rows."""
    backend = connection.dialect.name
    connection.exec_driver_sql(_silence_limit(backend, _DAY))
    try:
        yield
    finally:
        with suppress(SQLAlchemyError):  # the session is lost, or the rollback will undo it
            connection.exec_driver_sql(_silence_limit(backend, SILENCE_SECONDS))


def lock_schema(connection: Connection) -> None:
    """Until the session ends."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_lock(hashtext('{_SCHEMA_LOCK}'))")
    else:
        connection.exec_driver_sql(f"SELECT GET_LOCK('{_SCHEMA_LOCK}', {_DAY})")


def narrow_encoding(connection: Connection) -> str | None:
    """PostgreSQL fixes it for a whole database. Our MySQL columns each name their own."""
    if connection.dialect.name != "postgresql":
        return None
    encoding: str = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    return None if encoding in ("UTF8", "SQL_ASCII") else encoding
