"""No query of the scheduler's reads more as the backlog grows."""

import pytest
from sqlalchemy import event

from pyspider_like.storage.database import open_databases
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.tables import Part

BACKLOG = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    INSERT INTO tasks (project, taskid, url, host, kind, state, rank, options, depth, run, updatetime)
    SELECT 'p', n, '', 'a.test', 0, 1, 0, x'80', 0, 0, 0 FROM numbers
"""
QUERIES = {
    "known": (["p", [str(n) for n in range(500)]], "tasks_identity (project=? AND taskid=?)"),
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
        event.listen(connection, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
        getattr(Frontier(connection), query)(*arguments)
        sql, parameters = statements[0]
        (step,) = connection.exec_driver_sql(
            f"EXPLAIN QUERY PLAN {sql}", parameters
        )  # a sort would be a second
    assert step.detail.startswith("SEARCH")
    assert index in step.detail
