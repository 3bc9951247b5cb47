"""Which run's results are kept."""

import gc
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.storage.database import open_databases
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.tables import Part


@pytest.fixture
def open_store(tmp_path, database_urls):
    with ExitStack() as stack:
        yield lambda: ResultStore(
            stack.enter_context(
                closing(open_databases(database_urls, tmp_path, [Part.RESULTDB])[Part.RESULTDB])
            )
        )


@pytest.fixture
def store(open_store):
    return open_store()


def run(lease, *results, task="t", project="p", **more):
    texts = [json.dumps(result, ensure_ascii=False) for result in results]
    return Outcome(project, lease, task, f"http://a.test/{task}", results=texts, **more)


def failed(lease, *results, **more):
    return run(lease, *results, reason=Reason.SCRIPT_ERROR, **more)


def kept(store, project="p", **more):
    return [json.loads(bytes(each.result)) for _, each in store.read(project, **more)]


RULES = {
    "replay": ([run(1, "a", "b"), run(1, "a", "b")], ["a", "b"]),
    "a later run replaces every row": ([run(1, "a", "b"), run(2, "c")], ["c"]),
    "overtaken": ([run(2, "new"), run(1, "old")], ["new"]),
    "overtaken by a run that changed nothing": ([run(1, "a"), run(3, "a"), run(2, "b")], ["a"]),
    "failure never replaces success": ([run(1, "whole"), failed(2, "part")], ["whole"]),
    "a late success replaces failure": ([failed(2, "part"), run(1, "whole")], ["whole"]),
    "a later failure replaces failure": ([failed(1, "a"), failed(2, "b")], ["b"]),
    "an empty failure changes nothing": ([failed(1, "a"), failed(2)], ["a"]),
    "304": ([run(1, "a"), run(2, keeps_results=True)], ["a"]),
    "overtaken by a 304": ([run(1, "a"), run(3, keeps_results=True), run(2, "b")], ["a"]),
    "an overtaken 304": ([run(3, "a"), run(1, keeps_results=True), run(2, "b")], ["a"]),
    "a 304 makes no success of a failure": (
        [failed(1, "a"), run(3, keeps_results=True), failed(2, "b")],
        ["b"],
    ),
    "an empty success clears": ([run(1, "a"), run(2)], []),
    "an empty success is not undone": ([run(2), run(1, "old"), failed(3, "part")], []),
}


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_rule(store, rule, batched):
    outcomes, expected = RULES[rule]
    for batch in [outcomes] if batched else [[outcome] for outcome in outcomes]:
        store.write(batch)
    assert kept(store) == expected
    assert store.counts() == {"p": len(expected)}


def test_a_reset_ignores_earlier_leases_in_that_project_alone(store):
    store.write([run(1, "old"), run(11, "newer", task="u"), run(2, "other", project="q")])
    store.clear("p", floor=10)
    store.clear("p", floor=5)  # an earlier reset, arriving late
    store.write([run(10, "late")])
    assert (kept(store), kept(store, "q"), store.counts()) == (["newer"], ["other"], {"p": 1, "q": 1})


def test_a_follower_gets_only_what_has_changed(store):
    store.write([run(1, "same"), run(2, "old", task="u")])
    place = max(place for place, _ in store.read("p"))
    store.write([run(3, "same"), run(4, "new", task="u"), failed(5, "part", task="v")])
    assert kept(store, after=place, succeeded=True) == ["new"]
    assert kept(store, succeeded=False) == ["part"]


def test_large_and_unusual_results_come_back_whole(store):
    results = [{"text": "中😀\0end"}, "中" * 1_750_000]
    store.write([run(1, *results, task="中😀")])
    assert kept(store) == results


def test_two_writers_work_through_a_long_export(store, open_store):
    store.write([run(1, n, task=str(n)) for n in range(2000)])
    export = store.read("p")
    exported = [next(export)]

    def write(half):
        own = open_store()
        for start in range(half * 1000, half * 1000 + 1000, 50):
            own.write([run(2, "x", "y", task=str(n)) for n in range(start, start + 50)])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [0, 1]))
    assert [json.loads(bytes(each.result)) for _, each in [*exported, *export]] == list(range(2000))
    assert store.counts() == {"p": 4000}


def test_an_abandoned_export_does_not_pin_its_connection_to_the_past(store, open_store):
    store.write([run(1, n, task=str(n)) for n in range(1000)])
    gc.disable()  # a collection would close the cursor by luck
    try:
        export = store.read("p")
        next(export)
        export.close()
        open_store().write([run(2, "a")])
        store.write([run(3, "b", "c")])
    finally:
        gc.enable()
    assert store.counts() == {"p": 1002}


def test_ids_that_look_alike_are_different_tasks(store):
    ids = ["a", "A", "a ", "á", "😀", "😁"]
    for lease, taskid in enumerate(ids):
        store.write([run(lease, taskid, task=taskid)])
    assert kept(store) == ids


def test_writers_may_begin_a_project_together(open_store):
    stores, together = [open_store() for _ in range(4)], threading.Barrier(4, timeout=30)

    def write(number):
        for project in "abcdefgh":
            together.wait()
            stores[number].write([run(1, number, task=str(number), project=project)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert stores[0].counts() == dict.fromkeys("abcdefgh", 4)


def test_a_304_counts_for_since_and_is_not_fed_again(store):
    store.write([run(5, "a", "b"), run(6, "other", task="u")])
    place, moment = max(place for place, _ in store.read("p")), time.time()
    store.write([run(4, keeps_results=True), run(7, task="unknown", keeps_results=True)])
    assert kept(store, since=moment) == []
    store.write([run(8, keeps_results=True)])
    assert kept(store, since=moment) == ["a", "b"]
    assert (kept(store, after=place), store.counts()) == ([], {"p": 3})
    store.clear("p", floor=10)
    store.write([run(9, keeps_results=True)])
    assert kept(store) == []
