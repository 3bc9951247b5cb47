"""What a database server's sessions need, so that a client which freezes or is cut off holds no one up.

A pooler such as PgBouncer lends a PostgreSQL session for one transaction, so nothing there may outlast one.
"""

import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, QueuePool, create_engine, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.pool import ConnectionPoolEntry

# A session that falls silent inside a transaction is ended after this long, which frees its locks.
SILENCE_SECONDS = 10
_DAY = 86_400
_SCHEMA_LOCK = "pyspider_like.schema"
_TCP_OPTIONS = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 2, "TCP_USER_TIMEOUT": 15_000}
_LOCAL_SETTINGS = "local_settings"  # the SQL that begins each transaction of a connection to a pooler
_CONNECT_ARGUMENTS: dict[str, dict[str, Any]] = {
    "psycopg": {
        "application_name": "pyspider_like",
        "client_encoding": "utf8",
        "keepalives_idle": 10,
        "keepalives_interval": 2,
        "tcp_user_timeout": 15_000,
    },
}
_END_FROZEN = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = current_setting('application_name')
        AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < now() - make_interval(secs => :seconds)
        AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
""")


def engine_options(url: URL) -> dict[str, Any]:
    arguments = {"connect_timeout": 10, **_CONNECT_ARGUMENTS.get(url.get_driver_name(), {})}
    return {
        "connect_args": {name: value for name, value in arguments.items() if name not in url.query},
        # Writers take turns at one row, and must then see what the last one wrote. MySQL's default would not.
        "isolation_level": "READ COMMITTED",
        "pool_pre_ping": True,
        "pool_events": [(_apply_local_settings, "checkout")],
    }


def _postgresql_timeout(seconds: int) -> str:
    return f"idle_in_transaction_session_timeout = '{seconds}s'"


def _mysql_timeout_sql(seconds: int) -> str:
    return f"SET SESSION wait_timeout = {seconds}, net_write_timeout = {max(seconds, 60)}"


def _set_keepalive(sock: socket.socket) -> None:
    """Without this, a client waits two hours for the answer of a host that has vanished."""
    for name, value in _TCP_OPTIONS.items():
        with suppress(AttributeError, OSError):  # a system that lacks it, or a Unix socket
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def tune_session(backend: str, durable: bool, connection: Any, record: ConnectionPoolEntry) -> None:
    if sock := getattr(connection, "_sock", None):  # PyMySQL's, which has no options for it
        _set_keepalive(sock)
    settings = [_postgresql_timeout(SILENCE_SECONDS), *([] if durable else ["synchronous_commit = off"])]
    with closing(connection.cursor()) as cursor:
        if backend != "postgresql":
            cursor.execute(_mysql_timeout_sql(SILENCE_SECONDS))
        elif _is_pooler(connection, cursor):
            if hasattr(connection, "prepare_threshold"):  # psycopg2 prepares nothing
                connection.prepare_threshold = None
            record.info[_LOCAL_SETTINGS] = "; ".join(f"SET LOCAL {setting}" for setting in settings)
        else:
            cursor.execute("; ".join(f"SET {setting}" for setting in settings))
    connection.commit()


def max_allowed_packet(connection: Any) -> int:
    with closing(connection.cursor()) as cursor:
        cursor.execute("SELECT @@max_allowed_packet")
        return int(cursor.fetchone()[0])


def _is_pooler(connection: Any, cursor: Any) -> bool:
    """PostgreSQL greets a client with its session's process id. A pooler has to make one up."""
    cursor.execute("SELECT pg_backend_pid()")
    greeting = getattr(getattr(connection, "info", None), "backend_pid", None)  # not every driver tells
    return bool(cursor.fetchone()[0] != greeting)


def _apply_local_settings(connection: Any, record: ConnectionPoolEntry, _proxy: object) -> None:
    """A connection is checked out for one transaction, which this begins."""
    if sql := record.info.get(_LOCAL_SETTINGS):
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql)


def watch_for_frozen(engine: Engine) -> None:
    """PostgreSQL's idle timeout does not run in the midst of a batch of statements. So while this engine
    has a session in use, which may be waiting, end those of ours that have stopped there holding a lock."""
    watched = weakref.ref(engine)
    own = create_engine(engine.url, poolclass=NullPool, **engine_options(engine.url))

    def is_in_use() -> bool:
        pool = getattr(watched(), "pool", None)
        return isinstance(pool, QueuePool) and pool.checkedout() > 0

    def watch() -> None:
        while watched() is not None:
            time.sleep(SILENCE_SECONDS / 3)
            if is_in_use():
                with suppress(SQLAlchemyError), own.connect() as connection:  # its own calls report an outage
                    connection.execute(_END_FROZEN, {"seconds": SILENCE_SECONDS})

    threading.Thread(target=watch, name="frozen sessions", daemon=True).start()


@contextmanager
def without_idle_timeout(connection: Connection) -> Iterator[None]:
    """For a transaction that goes at the pace of whoever takes its rows."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL {_postgresql_timeout(_DAY)}")
        yield
        return
    connection.exec_driver_sql(_mysql_timeout_sql(_DAY))
    try:
        yield
    finally:
        with suppress(SQLAlchemyError):  # the session is lost
            connection.exec_driver_sql(_mysql_timeout_sql(SILENCE_SECONDS))


def lock_schema(connection: Connection) -> None:
    """The lock lasts for the transaction. MySQL commits each change of a table, so there it lasts for the session."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock(hashtext('{_SCHEMA_LOCK}'))")
    else:
        connection.exec_driver_sql(f"SELECT GET_LOCK('{_SCHEMA_LOCK}', {_DAY})")


def narrow_encoding(connection: Connection) -> str | None:
    """A PostgreSQL database's encoding, if it cannot hold all text. Our MySQL columns each name their own."""
    if connection.dialect.name != "postgresql":
        return None
    encoding: str = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    return None if encoding in ("UTF8", "SQL_ASCII") else encoding
