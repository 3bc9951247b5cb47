"""`pyspider_like.run`."""

import asyncio
import logging
import signal
import subprocess
import sys
import tempfile
import threading

import psutil
import pytest

from pyspider_like import BaseHandler, run
from pyspider_like.model.errors import ConfigError, ScriptError
from tests.rigs.support import ROOT, TREE_SCRIPT, until


class Tree(BaseHandler):
    def on_start(self):
        self.crawl(self.args["url"], callback=self.page)

    async def page(self, response):
        print("seen")
        self.follow(callback=self.page)
        return {"page": int(response.doc("h1").text())}


def crawl(site, handler=Tree, **settings):
    return run(handler, args={"url": f"{site.url}/0"}, rate=float("inf"), **settings)


def pages(results):
    return sorted(result["page"] for result in results)


@pytest.fixture(autouse=True)
def nothing_left_behind(tmp_path, monkeypatch):
    def state():
        return [signal.getsignal(number) for number in signal.Signals], sys.stdin, list(sys.meta_path)

    folder = tmp_path / "working"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    before, threads = state(), set(threading.enumerate())
    yield
    assert state() == before
    assert list(folder.iterdir()) == []
    assert [file.path for file in psutil.Process().open_files() if str(tmp_path) in file.path] == []
    until(lambda: set(threading.enumerate()) <= threads, timeout=5)


def test_results_and_status(site):
    site.tree(10)
    del site.pages["/9"]
    before = sys.stdout, list(logging.root.handlers)
    results = crawl(site)
    assert results.status is None
    assert pages(results) == list(range(9))
    assert results.status is not None
    assert (sys.stdout, logging.root.handlers) == before


def test_a_script_by_its_path_with_records(site, cli):
    site.tree(1)
    (record,) = crawl(site, cli.script(TREE_SCRIPT), records=True)
    assert record.keys() == {"taskid", "url", "result", "updatetime"}
    assert (record["url"], record["result"]) == (f"{site.url}/0", {"page": 0})


def test_inside_a_running_loop_with_a_class_from_a_function():
    seen = []

    class Local(BaseHandler):
        def on_start(self):
            self.args["into"].append(1)
            return "done"

    async def notebook():
        return list(run(Local, args={"into": seen}))

    assert (asyncio.run(notebook()), seen) == (["done"], [1])


def test_leaving_early_stops_a_callback_that_never_ends():
    spinning = threading.Event()

    class Endless(BaseHandler):
        def on_start(self):
            self.crawl("data:,", callback=self.spin)
            return "first"

        def spin(self):
            spinning.set()
            while True:
                pass

    for result in run(Endless):
        assert result == "first"
        assert spinning.wait(30)
        break


def test_data_path_resumes(site, tmp_path):
    site.tree(4)
    site.pages["/3"] = (503, {}, "")
    results = crawl(site, data_path=tmp_path / "state")
    assert next(results) == {"page": 0}
    results.close()
    site.tree(4)
    assert pages(crawl(site, data_path=tmp_path / "state")) == [0, 1, 2, 3]
    assert len(site.hits("/0")) == 1


def test_mistakes():
    with pytest.raises(ScriptError, match="class itself"):
        run(Tree())
    with pytest.raises(ConfigError, match="pool_size"):
        run(Tree, pool_size=1)
    with pytest.raises(ConfigError, match="-1"):
        run(Tree, rate=-1)
    with pytest.raises(ScriptError, match="no on_start"):
        list(run(BaseHandler))
    with pytest.raises(ScriptError, match=r"on_start failed: KeyError: 'url' \(test_library\.py"):
        list(run(Tree))
    with pytest.warns(UserWarning, match="Nothing was crawled"):
        run(Tree)


def test_a_program_may_end_in_the_midst_of_a_crawl(tmp_path):
    program = """
import pyspider_like

class Handler(pyspider_like.BaseHandler):
    def on_start(self):
        self.crawl([f"data:,{n}" for n in range(10_000)])

    def __call__(self):
        return "page"

results = pyspider_like.run(Handler)
print(next(results))
"""
    environment = {"PYTHONPATH": str(ROOT), "TMPDIR": tempfile.gettempdir()}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "page\n", "")
