"""What is particular to PostgreSQL and MariaDB. The stores' own tests run on them too."""

import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

from benchmarks.databases import KINDS, database_options
from pyspider_like.export.database import Destination, TableExport, export_table
from pyspider_like.model.errors import ConfigError, StorageError
from pyspider_like.model.outcome import Outcome, call
from pyspider_like.storage import lock, servers
from pyspider_like.storage.database import open_databases
from pyspider_like.storage.migrations import alembic_config, upgrade
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.tables import HEAD, METADATA, Part
from pyspider_like.storage.tasks import TaskStore
from pyspider_like.storage.urls import parse_url

LEFT_BEHIND = """
    SELECT statement FROM pg_prepared_statements
    UNION ALL SELECT name FROM pg_cursors WHERE name <> ''
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'client_encoding')
    UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""  # PgBouncer itself sets those two for each client
with_pgbouncer = pytest.mark.parametrize("url", [*KINDS, "pgbouncer"], indirect=True)


@pytest.fixture(params=KINDS)
def url(request, shared_server):
    if request.param == "pgbouncer":
        with request.getfixturevalue("pgbouncer")(shared_server("postgresql").new_database()) as pooled:
            yield pooled
    else:
        yield None if request.param == "sqlite" else shared_server(request.param).new_database()


def opened(url, part, folder):
    return open_databases(dict.fromkeys(Part, url), folder, [part])[part]


def test_the_migrations_build_the_tables(url):
    engine = create_engine(url)
    with engine.begin() as connection:
        for part in Part:
            upgrade(connection, part)
        # Types are compared on SQLite, where they read back under the names that they were given.
        ours = {
            "compare_type": False,
            "include_name": lambda name, kind, _: kind != "table" or not name.endswith("db_version"),
        }
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=ours), list(METADATA.values())) == []
        )
    engine.dispose()


@with_pgbouncer
def test_components_may_open_a_new_database_together(url, tmp_path):
    together = threading.Barrier(4, timeout=30)

    def start(_):
        together.wait()
        taskdb = open_databases(dict.fromkeys(Part, url), tmp_path, Part)[Part.TASKDB]
        together.wait()
        TaskStore(taskdb).submit("p", call("on_start"))
        taskdb.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    assert TaskStore(opened(url, Part.TASKDB, tmp_path)).overview().inbox == {"p": 4}


def test_a_creation_that_was_cut_short_is_completed(url, tmp_path):
    with opened(url, Part.TASKDB, tmp_path).transaction() as connection:
        connection.exec_driver_sql("DELETE FROM taskdb_version")
        METADATA[Part.TASKDB].tables["inbox"].drop(connection)
    taskdb = opened(url, Part.TASKDB, tmp_path)
    assert (taskdb.version(), TaskStore(taskdb).overview().inbox) == (HEAD, {})


def test_a_newer_version_is_refused(url, tmp_path):
    with opened(url, Part.RESULTDB, tmp_path).transaction() as connection:
        connection.exec_driver_sql("UPDATE resultdb_version SET version_num = '9999'")
    with pytest.raises(StorageError, match="newer version"):
        opened(url, Part.RESULTDB, tmp_path)


@with_pgbouncer
def test_a_writer_that_freezes_loses_its_lock_and_a_slow_export_goes_on(url, tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "SILENCE_SECONDS", 1)
    taskdb, store = opened(url, Part.TASKDB, tmp_path), ResultStore(opened(url, Part.RESULTDB, tmp_path))
    store.write([Outcome("p", 1, str(n), "u", results=["1"]) for n in range(1000)])
    export = store.read("p")
    next(export)
    with pytest.raises(StorageError), taskdb.transaction() as frozen:
        lock.lock_row(frozen)
        TaskStore(taskdb).submit("p", call("on_start"))
        time.sleep(0.5)  # well past the limit for the export too
        lock.hand_to(frozen, "me", time.time())
    assert not TaskStore(taskdb).overview().scheduler_alive
    assert len(list(export)) == 999


@pytest.mark.parametrize("url", ["postgresql", "pgbouncer"], indirect=True)
def test_a_writer_that_freezes_within_a_batch_loses_its_lock(url, tmp_path, monkeypatch):
    monkeypatch.setattr(servers, "SILENCE_SECONDS", 1)
    taskdb, other = opened(url, Part.TASKDB, tmp_path), opened(url, Part.TASKDB, tmp_path)

    def rows():
        yield (1,)
        frozen.connection.dbapi_connection.pgconn.send_flush_request()
        frozen.connection.dbapi_connection.pgconn.flush()
        pool.submit(TaskStore(other).submit, "p", call("on_start")).result(15)
        yield (2,)

    with ThreadPoolExecutor(1) as pool, pytest.raises(StorageError), taskdb.transaction() as frozen:
        lock.lock_row(frozen)
        frozen.connection.cursor().executemany("UPDATE scheduler_lock SET lease = %s", rows())
    assert TaskStore(other).overview().inbox == {"p": 1}


def test_a_direct_session_keeps_its_settings_and_prepared_statements(shared_server, tmp_path):
    urls = dict.fromkeys(Part, shared_server("postgresql").new_database())
    taskdb = open_databases(urls, tmp_path, [Part.TASKDB], durable=False)[Part.TASKDB]
    for _ in range(10):
        with taskdb.transaction() as connection:
            assert connection.connection.info == {}
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "off"
            prepared = connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()
    assert prepared


def test_all_works_behind_pgbouncer_and_leaves_nothing_in_its_sessions(cli, site, shared_server, pgbouncer):
    site.tree(60)
    script = cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("{site.url}/0", callback=self.page)
            def page(self, response):
                self.follow(callback=self.page)
                return {{"number": int(response.doc("h1").text())}}
    """)
    direct, size = shared_server("postgresql").new_database(), 3
    with create_engine(direct, poolclass=NullPool).begin() as connection:
        for part in Part:
            config = alembic_config()
            config.attributes.update(connection=connection, part=part)
            command.upgrade(config, "0001")  # so the first command has to upgrade it
    with pgbouncer(direct, f"default_pool_size = {size}") as url, ExitStack() as stack:
        options = database_options(url)
        cli.run(*options, "project", "add", script, "--rate", "inf", "--start")
        service = cli.start_all(*options, "all")
        cli.run(*options, "project", "wait", "spider", "--timeout", 40)
        assert service.stop() == 0
        assert "Cannot use" not in service.output
        store = ResultStore(opened(url, Part.RESULTDB, cli.folder))
        assert (store.database.version(), len(list(store.read("spider")))) == (HEAD, 60)
        for _ in range(size + 2):  # so that one meets the session of another
            export_table(store, TableExport("spider", Destination.parse(url, "pages")), False)

        engine = create_engine(url, poolclass=NullPool)
        for session in [stack.enter_context(engine.connect()).exec_driver_sql for _ in range(size)]:
            assert session("SELECT count(*), sum(number) FROM pages").one() == (60, sum(range(60)))
            assert session(LEFT_BEHIND).all() == []


@pytest.mark.parametrize("url", ["sqlite", *KINDS], indirect=True)
def test_an_unrelated_error_is_not_blamed_on_free_space(url, tmp_path):
    database = opened(url, Part.TASKDB, tmp_path)
    with pytest.raises(StorageError, match="missing") as error, database.transaction() as connection:
        connection.exec_driver_sql("SELECT * FROM missing")
    assert "space" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "statements"),
    [
        ("sqlite", ["PRAGMA max_page_count = 1", "CREATE TABLE big AS SELECT zeroblob(1000000)"]),
        ("postgresql", ["DO $$ BEGIN RAISE disk_full; END $$"]),
        ("mariadb", ["SET max_heap_table_size = 16384", "CREATE TABLE big ENGINE=MEMORY SELECT * FROM seq_1_to_99999"]),
    ],
    indirect=["url"],
)  # fmt: skip
def test_a_full_database_is_blamed_on_free_space(url, tmp_path, statements):
    database = opened(url, Part.TASKDB, tmp_path)
    with pytest.raises(StorageError, match="Check the free space"), database.transaction() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_a_postgresql_database_that_cannot_hold_all_text_is_refused(shared_server, tmp_path):
    url = shared_server("postgresql").new_database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StorageError, match=r"is in LATIN1.*ENCODING 'UTF8'"):
        opened(url, Part.RESULTDB, tmp_path)


def test_a_result_too_large_for_mariadb_names_the_setting(shared_server, tmp_path):
    store = ResultStore(opened(shared_server("mariadb").new_database(), Part.RESULTDB, tmp_path))
    with pytest.raises(StorageError, match="max_allowed_packet there"):
        store.write([Outcome("p", 1, "big", "u", results=["1" * 17 * 2**20])])


@pytest.fixture
def url_with_small_packets(shared_server):
    url = shared_server("mariadb").new_database()
    with create_engine(url, poolclass=NullPool).connect() as connection:
        connection.exec_driver_sql(f"SET GLOBAL max_allowed_packet = {2**20}")
        yield url
        connection.exec_driver_sql("SET GLOBAL max_allowed_packet = DEFAULT")


def test_what_is_over_max_allowed_packet_fails_its_page_and_no_other(cli, site, url_with_small_packets):
    site.tree(5)
    script = cli.script(f"""
        import time

        class Handler(BaseHandler):
            def on_start(self):
                self.crawl([f"{site.url}/{{n}}" for n in range(4)], callback=self.page)
            def page(self, response):
                number = int(response.doc("h1").text())
                if number == 0:
                    self.crawl("{site.url}/4", callback=self.page, save=bytes(600_000))
                # The first is too large once it is escaped. The second fits, but not beside its last version.
                text = {{1: "'" * 600_000, 2: "a" * 600_000}}.get(number)
                return {{"number": number, "text": text, "time": time.time()}}
    """)
    options = "--data-path", "data", *database_options(url_with_small_packets)
    for again in ([], ["--rerun"]):
        said = cli.run(*options, "one", script, *again).stderr
        assert f"{site.url}/0 failed (bad_result): The save, data or message of a new task is too" in said
        assert f"{site.url}/1 failed (bad_result): A result is too large" in said
        assert "2 succeeded, 2 failed" in said
    changes = cli.lines(*options, "export", "spider", "--changes")
    assert sorted((each["result"]["number"], each["previous"]["number"]) for each in changes) == [
        (number, number) for number in (0, 2, 3)
    ]


def test_a_mariadb_session_that_is_ended_gives_its_own_error(shared_server, tmp_path):
    database = opened(shared_server("mariadb").new_database(), Part.RESULTDB, tmp_path)
    with pytest.raises(StorageError, match=r"gone away|Lost"), database.transaction() as connection:
        session = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar()
        with database.transaction() as other:
            other.exec_driver_sql(f"KILL {session}")
        ResultState.lock(connection, "p")
    assert ResultStore(database).counts() == {}


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's socket options")
def test_a_mariadb_session_notices_a_host_that_has_vanished(shared_server, tmp_path):
    with opened(shared_server("mariadb").new_database(), Part.TASKDB, tmp_path).transaction() as connection:
        link = connection.connection.dbapi_connection._sock
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 10
        assert link.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 15_000


@pytest.mark.parametrize("password", ["a@hush", "a@b/hush"])
def test_a_password_with_a_bare_at_sign_is_refused_unseen(password):
    with pytest.raises(ConfigError, match="%40") as error:
        parse_url(Part.TASKDB, f"postgresql://me:{password}@db.test/crawl")
    assert "hush" not in str(error.value)


def test_a_crawl_and_its_commands(cli, site, url):
    site.tree(60)
    site.robots = "User-agent: *\nDisallow: /59"
    site.pages["/0"] = 200, {"Set-Cookie": "id=1"}, site.pages["/0"]
    script = cli.script(f"""
        class Handler(BaseHandler):
            crawl_config = {{"session": "me"}}
            def on_start(self):
                self.crawl("{site.url}/0", callback=self.page)
                for taskid in ("aB", "Ab", "中\\0"):
                    self.crawl("data:,x", taskid=taskid, callback=self.odd, save="中😀\\0" * 600_000)
            def page(self, response):
                self.follow(callback=self.page)
                return int(response.doc("h1").text()) + 1
            def odd(self, response):
                return response.save
    """)
    scheme, _, place = url.partition("://")
    spelling = "mysql+{}://" if "mysql" in scheme else "sqlalchemy+postgresql+{}://"  # pyspider's
    options = [f"--{part}={spelling.format(part)}{place}" for part in Part]
    cli.run(*options, "project", "add", script, "--rate", "inf", "--start")
    service = cli.start_all(*options, "all", "--result-worker-num", 2)
    for words in ("retry-failed", "rerun", "reset --yes"):
        cli.run(*options, "project", "wait", "spider", "--timeout", 40)
        results = cli.results(*options, "export", "spider")
        assert sorted(result for result in results if isinstance(result, int)) == list(range(1, 60))
        assert results.count("中😀\0" * 600_000) == 3
        cli.run(*options, "project", *words.split(), "spider")
    assert cli.results(*options, "export", "spider") == []
    assert site.hits("/58")[0].headers["Cookie"] == "id=1"
    assert service.stop() == 0
    assert "is waiting" not in service.output
