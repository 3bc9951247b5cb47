"""No query of the scheduler's reads more as the backlog grows."""

from contextlib import closing

import pytest
from sqlalchemy import select

from pyspider_like.model.errors import StorageError
from pyspider_like.storage.database import open_databases
from pyspider_like.storage.frontier import Frontier, NewRow
from pyspider_like.storage.statements import UpdateById
from pyspider_like.storage.tables import Part, tasks

BACKLOG = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    INSERT INTO tasks (project, taskid, url, host, kind, state, rank, options, depth, enqueued, updatetime)
    SELECT 'p', n, '', 'a.test', 0, 1, 0, x'80', 0, 0, 0 FROM numbers
"""
QUERIES = {
    "known": (["p", [str(n) for n in range(500)]], "tasks_identity (taskid=?)"),
    "queued": (["p", "a.test", 10], "tasks_frontier (project=? AND state=? AND host=?)"),
    "revoke_leases": (["p"], "tasks_frontier (project=? AND state=?)"),
    "due": ([1.0, 10], "tasks_due"),
    "next_due": ([], "tasks_due"),
    "lease": ([[(1, 1)]], "PRIMARY KEY"),
}


@pytest.fixture(scope="module", params=[1, 200_000])
def taskdb(request, tmp_path_factory):
    database = open_databases({}, tmp_path_factory.mktemp("data"), [Part.TASKDB], False)[Part.TASKDB]
    with database.transaction() as connection:
        connection.exec_driver_sql(BACKLOG, (request.param,))
    yield database
    database.close()


@pytest.mark.parametrize("query", QUERIES)
def test_query_uses_its_index(taskdb, query):
    arguments, index = QUERIES[query]
    statements = []
    with taskdb.transaction() as connection:
        driver = connection.connection.driver_connection
        driver.set_trace_callback(statements.append)
        getattr(Frontier(connection), query)(*arguments)
        driver.set_trace_callback(None)
        sql = next(each for each in statements if "tasks" in each)
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}").all()
    (step,) = [
        step for step in plan if "tasks" in step.detail or "B-TREE" in step.detail
    ]  # a sort is a second
    assert step.detail.startswith("SEARCH")
    assert index in step.detail


def filled(urls, folder, count):
    database = open_databases(urls, folder, [Part.TASKDB], False)[Part.TASKDB]
    with database.transaction() as connection:
        rows = [NewRow("p", str(n), "", "a.test", 0, 1, 0, b"", 0, None, 0, None, 0) for n in range(count)]
        Frontier(connection).insert(rows)
    return closing(database)


def test_each_row_of_a_bulk_update_gets_its_own_values(database_urls, tmp_path):
    columns = ("state", "url", "lease", "due", "track")
    rows = [
        (2, f"%s '✓ {n}", 2**62 + n, n / 7 if n % 3 else None, b"\xff%" * (200_000 if n == 9 else n), n)
        for n in range(1, 251)
    ]
    with filled(database_urls, tmp_path, 251) as database, database.transaction() as connection:
        UpdateById(tasks, *columns).run(connection, [(3, "overwritten", 0, 0, None, 1), *rows])
        stored = connection.execute(select(*tasks.c[columns], tasks.c.id).order_by(tasks.c.id)).all()
    assert stored == [*rows, (1, "", None, None, None, 251)]


def test_a_lookup_that_fails_is_a_storage_error(database_urls, tmp_path):
    with filled(database_urls, tmp_path, 0) as database:
        with database.transaction() as connection:
            tasks.drop(connection)
        with pytest.raises(StorageError, match="tasks"), database.transaction() as connection:
            Frontier(connection).queued("p", "a.test", 1)


def test_postgresql_finds_a_project_newer_than_its_statistics_by_identity(
    shared_server, tmp_path, direct_statements
):
    urls = {Part.TASKDB: shared_server("postgresql").new_database()}
    with filled(urls, tmp_path, 5000) as database, database.transaction() as connection:
        connection.exec_driver_sql("ANALYZE tasks")
        frontier = Frontier(connection)
        frontier.known("new", [str(n) for n in range(20)])
        sql, (parameters,) = direct_statements[-1]
        plan = connection.exec_driver_sql(f"EXPLAIN {sql}", parameters).scalars().all()
    assert any("Index Cond" in line and "taskid" in line for line in plan)
