"""The result worker: superseded tasks, and a `--result-cls` that raises for one project."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, closing

import pytest

from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.queues import codec
from pyspider_like.queues.memory import MemoryQueues
from pyspider_like.queues.protocol import Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.result import holds
from pyspider_like.result.sink import Sink
from pyspider_like.result.worker import ResultWriter
from pyspider_like.runtime.stop import Stop
from pyspider_like.script.result_hook import ResultWorker
from pyspider_like.storage.database import open_databases
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.tables import Part
from tests.rigs.queues import asynchronous
from tests.rigs.support import TREE_SCRIPT, until


def attempt(project, lease, *results, **more):
    return Outcome(
        project, lease, f"t{lease}", "http://a.test/", results=list(map(json.dumps, results)), **more
    )


class Rig:
    """The test plays the processor and the scheduler, on queues that hold three items."""

    def __init__(self, store):
        self.store = store
        self.queues = MemoryQueues(Limits(items=3))
        self.broker = self.queues.join(WorkerInfo.new(Role.CLIENT))
        self.offered, self.refused = [], {"bad"}

    @asynccontextmanager
    async def working(self, with_sink=True):
        class Picky(ResultWorker):
            def on_result(sink, task, result):
                self.offered.append(result)
                if result in self.refused:
                    raise ValueError("no")
                super().on_result(task, result)

        writer, stop = ResultWriter(self.store, Sink(Picky) if with_sink else None), Stop()
        broker = self.queues.join(worker_info := writer.worker_info())
        running = asyncio.create_task(writer.run(broker, worker_info, stop))
        try:
            yield
        finally:
            stop.set()
            await running
            await broker.close(died=True)

    async def send(self, *outcomes):
        put = Put(Queue.RESULT, codec.encode(outcomes), len(outcomes), wait=True)
        await asyncio.wait_for(self.broker.send([put]), 5)

    async def reports(self, count):
        found = []
        while len(found) < count:
            (delivery,) = await self.broker.get([Queue.STATUS], 1, 5)
            found += codec.decode(codec.REPORTS, delivery.body)
        return found

    async def until(self, condition):
        deadline = time.monotonic() + 5
        while not condition():
            assert time.monotonic() < deadline
            await asyncio.sleep(0.005)

    def held(self):
        return [project for worker_info in self.queues.workers.values() for project in worker_info.held]

    def kept(self, project):
        return [json.loads(bytes(result.result)) for _, result in self.store.read(project)]


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(holds, "_FIRST_PAUSE", 0.02)
    with closing(open_databases({}, tmp_path, [Part.RESULTDB])[Part.RESULTDB]) as database:
        yield Rig(ResultStore(database))


@pytest.mark.parametrize("with_sink", [False, True])
@asynchronous
async def test_a_success_empties_the_tasks_that_it_supersedes(rig, with_sink):
    rig.store.write(
        [attempt("p", 1, "old"), attempt("q", 1, "other"), attempt("p", 2, "safe"), attempt("p", 9, "newer")]
    )
    async with rig.working(with_sink):
        await rig.send(
            attempt("p", 5, "new", supersedes=["t1", "t3", "t5", "t9"]),
            attempt("p", 6, reason=Reason.TIMEOUT, supersedes=["t2"]),
        )
        await rig.reports(2)
    rig.store.write([attempt("p", 3, "overtaken")])
    assert (rig.kept("p"), rig.kept("q")) == (["safe", "newer", "new"], ["other"])


@asynchronous
async def test_only_the_project_is_held_and_the_same_result_is_offered_again(rig):
    async with rig.working():
        await rig.send(
            attempt("p", 1, "before", "bad", "after"), attempt("q", 2, "q"), attempt("p", 3, "later")
        )
        await rig.send(*(attempt("p", lease, "more") for lease in range(4, 10)))
        await rig.send(
            *(attempt("q", lease, "q") for lease in range(10, 20))
        )  # too large for any but an empty queue
        assert {outcome.project for outcome in await rig.reports(11)} == {"q"}
        await rig.until(lambda: rig.offered.count("bad") >= 3)
        assert (rig.held(), rig.kept("p"), set(rig.offered)) == (["p"], [], {"before", "bad", "q"})
        rig.refused.clear()
        await rig.reports(8)
        await rig.until(lambda: not rig.held())
    assert rig.kept("p") == ["before", "bad", "after", "later", *["more"] * 6]
    assert rig.offered.count("before") == 1
    assert rig.queues.channels[Queue.RESULT].depth.size == 0


@asynchronous
async def test_what_is_held_outlives_the_worker(rig):
    async with rig.working():
        await rig.send(attempt("p", 1, "bad"), attempt("q", 2, "q"))
        await rig.until(lambda: rig.offered.count("bad") >= 2)
    rig.refused.clear()
    async with rig.working():
        await rig.until(lambda: rig.kept("p") == ["bad"])


@asynchronous
async def test_tasks_go_back_to_the_scheduler_once_too_much_is_held(rig):
    async with rig.working():
        await rig.send(attempt("p", 1, "bad"))
        for lease in range(2, 12):
            await rig.send(attempt("p", lease, "x" * 2**20))
        reports = await rig.reports(3)
        await rig.until(lambda: rig.queues.channels[Queue.RESULT].depth.size < 8 * 2**20)
    assert [(each.lease, each.reason, each.charged, each.retry_in > 0) for each in reports] == [
        (lease, Reason.RESULT_SINK, False, True) for lease in (9, 10, 11)
    ]


@asynchronous
async def test_a_reset_ends_a_hold(rig):
    async with rig.working():
        await rig.send(attempt("p", 1, "bad"))
        await rig.until(rig.held)
        rig.store.clear("p", floor=1)
        await rig.until(lambda: not rig.held())
    assert rig.kept("p") == []


def test_other_projects_finish_while_one_is_held(cli, site, other_site, queue_options):
    (cli.folder / "sink.py").write_text(
        "from pyspider.result import ResultWorker\n"
        "class Sink(ResultWorker):\n"
        "    def on_result(self, task, result):\n"
        "        if task['project'] == 'held' and result['page'] == 5:\n"
        "            open('mended').close()\n"
        "        super().on_result(task, result)\n"
    )

    def add(name, where):
        where.tree(120)
        script = cli.script(TREE_SCRIPT, name)
        cli.run("project", "add", script, "--start", "--rate", "inf", "-a", f"url={where.url}/0")

    add("held", site)
    arguments = (*queue_options, "--queue-maxsize", 8, "all", "--renderer-num", 0)
    service = cli.start(*arguments, env={"PYSPIDER_LIKE_RESULT_WORKER_RESULT_CLS": "sink.Sink"})
    until(lambda: "Sink.on_result fails with FileNotFoundError" in cli.status("held")["why"])
    add("free", other_site)
    until(lambda: cli.status("free")["finished"])
    assert cli.status("free")["results"] == 120
    assert cli.status("held")["reason"] == "result_sink"
    assert len(site.hits("/5")) == 1
    assert cli.lines("project", "task", "held", f"{site.url}/5", "--json")[0]["state"] == "leased"
    (cli.folder / "mended").touch()
    if not queue_options:  # Redis takes 8 s to miss a worker
        service.children("result_worker")[0].kill()
    until(lambda: cli.status("held")["finished"])
    assert sorted(result["page"] for result in cli.results("export", "held")) == list(range(120))
