import json
import sqlite3
import time
from contextlib import closing

import pytest

from pyspider_like.compat import pyspider_import
from pyspider_like.compat.pyspider_folder import PyspiderFolder
from pyspider_like.control.projects import Control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.outcome import Track
from pyspider_like.model.project import ProjectState, ScriptInfo
from pyspider_like.model.task import Fetch, Options, Schedule
from pyspider_like.model.urls import md5string
from pyspider_like.model.values import pack
from pyspider_like.storage.frontier import Frontier, decode_options
from pyspider_like.storage.importing import ImportStore
from pyspider_like.storage.tables import Part

SHOP = "http://shop.example"  # only in projects that are never started
SCRIPT = "from pyspider.libs.base_handler import *\nclass Handler(BaseHandler):\n    pass\n"
ACTIVE, SUCCESS, FAILED, CANCELLED = 1, 2, 3, 4
TABLES = {
    "project": "name PRIMARY KEY, `group`, status, script, comments, rate, burst, updatetime",
    "task": "taskid PRIMARY KEY, project, url, status, schedule, fetch, process, track, lastcrawltime, updatetime",
    "result": "taskid PRIMARY KEY, url, result, updatetime",
}


class OldFolder:
    """A data folder as pyspider writes one."""

    def __init__(self, path):
        self.path = path
        self.then = time.time() - 100
        path.mkdir()
        (path / "scheduler.all").write_bytes(b"not even a pickle")

    def insert(self, part, project, *row):
        table = "projectdb" if part == "project" else f"{part}db_{project}"
        cells = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in row]
        with closing(sqlite3.connect(self.path / f"{part}.db")) as connection, connection:
            connection.execute("PRAGMA synchronous=OFF")
            connection.execute(f"CREATE TABLE IF NOT EXISTS `{table}` ({TABLES[part]})")
            connection.execute(f"INSERT INTO `{table}` VALUES ({','.join('?' * len(row))})", cells)

    def project(self, script=SCRIPT, name="spider"):
        self.insert("project", name, name, "shops", "RUNNING", script, "a note", 50.0, 60, self.then)

    def task(self, url, status=SUCCESS, taskid=None, schedule=None, fetch=None, track=None, callback="page"):
        crawled = None if status == ACTIVE else self.then
        parts = (schedule, fetch, {"callback": callback}, track)
        self.insert(
            "task", "spider", taskid or md5string(url), "spider", url, status, *parts, crawled, self.then
        )

    def result(self, url, result, taskid=None, project="spider"):
        self.insert("result", project, taskid or md5string(url), url, result, self.then)

    def page(self, url, taskid=None, **task):
        self.task(url, taskid=taskid, **task)
        self.result(url, {"by": "pyspider"}, taskid)

    def contents(self, pattern="*"):
        return {file.name: file.read_bytes() for file in self.path.glob(pattern)}


@pytest.fixture
def old(tmp_path):
    return OldFolder(tmp_path / "old #1?")


@pytest.fixture
def databases(tmp_path):
    with Settings(data_path=str(tmp_path / "data")).databases(Part) as databases:
        yield databases


@pytest.fixture
def control(databases):
    return Control(databases)


def run_import(old, databases):
    with PyspiderFolder(old.path) as source:
        return [
            pyspider_import.import_project(source, ImportStore(databases), row) for row in source.projects()
        ]


def counts(control):
    status = control.status("spider")
    return status.pending, status.succeeded, status.failed, status.cancelled, status.results


def test_everything_arrives_stopped_and_no_script_runs(cli, old, control, databases):
    ran = cli.folder / "ran"
    old.project(f"open({str(ran)!r}, 'w')\n{SCRIPT}")
    old.project(name="empty")
    old.task("data:,on_start", taskid="on_start", callback="on_start")
    old.page(
        f"{SHOP}/done",
        taskid="own-id",
        schedule={"age": 60, "itag": 2, "priority": 3, "retries": 5, "force_update": True},
        fetch={"method": "POST", "data": "a=1", "headers": {"X-A": "b"}, "save": {"n": "中"}},
        track={
            "fetch": {"ok": True, "status_code": 200, "time": 0.5},
            "process": {"ok": True, "time": 0.25, "follows": 4, "result": "{'by'", "logs": "hello"},
        },
    )
    failures = {
        "http_4xx": {"fetch": {"status_code": 404, "error": "HTTP 404: Not Found"}},
        "dns_error": {"fetch": {"status_code": 599, "error": "HTTP 599: Could not resolve host: x"}},
        "script_error": {"fetch": {"status_code": 200}, "process": {"ok": False, "exception": "oops"}},
    }
    for reason, track in failures.items():
        old.task(f"{SHOP}/{reason}", FAILED, track=track, schedule={"retried": 2})
    later = time.time() + 3600
    old.task(f"{SHOP}/later", ACTIVE, schedule={"exetime": later})
    old.task(f"{SHOP}/next", ACTIVE, schedule={"exetime": old.then})
    old.task(f"{SHOP}/cancelled", CANCELLED, schedule={"cancel": True})
    before = old.contents()

    done = cli.run("import-pyspider", old.path)

    assert "spider: imported 7 tasks and 1 result." in done.stdout
    assert "empty: imported 0 tasks" in done.stdout
    assert (done.stderr, old.contents(), ran.exists()) == ("", before, False)
    project = control.project("spider")
    assert (project.state, project.info) == (ProjectState.STOP, ScriptInfo())
    assert (project.rate, project.burst, project.group, project.comments) == (50, 60, "shops", "a note")
    assert counts(control) == (2, 1, 3, 1, 1)
    assert control.status("spider").failures == dict.fromkeys(failures, 1)
    failed = control.task("spider", f"{SHOP}/script_error")
    assert (failed.attempts, failed.track.error) == (3, "oops")
    assert control.task("spider", f"{SHOP}/later").due == later
    assert control.task("spider", "own-id").track == Track(200, 0.5, 0.25, 1, 4, None, "hello")
    with databases[Part.TASKDB].transaction() as connection:
        stored = Frontier(connection).known("spider", ["own-id"])["own-id"]
    assert decode_options(stored.options) == Options(
        "page",
        save=pack({"n": "中"}, "save"),
        schedule=Schedule(priority=3, retries=5, age=60, itag="2"),
        fetch=Fetch("POST", b"a=1", (("X-A", "b"),)),
    )
    assert cli.lines("export", "spider") == [
        {"taskid": "own-id", "url": f"{SHOP}/done", "result": {"by": "pyspider"}, "updatetime": old.then}
    ]


def test_the_crawl_resumes_and_a_second_import_leaves_it_alone(cli, old, site, control):
    site.default = "<h1>here</h1>"
    old.project(f"""from pyspider.libs.base_handler import *
class Handler(BaseHandler):
    crawl_config = {{"itag": "v1"}}

    def on_start(self):
        for path in ("done", "x/../odd", "queued", "stale", "emptied", "new"):
            self.crawl("{site.url}/" + path, callback=self.page)
        self.crawl("{site.url}/named", callback=self.page, taskid=7)
        for path in ("posted", "to-post"):
            self.crawl("{site.url}/" + path, callback=self.page, data={{"a": 1}})

    def page(self, response):
        return None if "emptied" in response.url else {{"by": "us", "save": response.save}}
""")
    current, post = {"itag": "v1"}, {"method": "POST", "data": "a=1"}
    old.page(f"{site.url}/done", schedule=current)
    old.page(f"{site.url}/x/../odd", schedule=current)
    old.page(f"{site.url}/named", 7, schedule=current)
    old.page(f"{site.url}/posted", schedule=current, fetch=post)
    old.page(f"{site.url}/stale", schedule={"itag": "v0"})
    old.page(f"{site.url}/emptied", status=ACTIVE, schedule=current)
    old.task(f"{site.url}/queued", ACTIVE, schedule=current, fetch={"save": [1]})
    old.task(f"{site.url}/to-post", ACTIVE, schedule=current, fetch=post)
    cli.start_all()
    cli.run("import-pyspider", old.path)
    assert site.requests == []

    cli.run("project", "start", "spider")
    cli.run("project", "wait", "spider")

    fetched = sorted(request.path for request in site.requests if request.path != "/robots.txt")
    assert fetched == ["/emptied", "/new", "/queued", "/stale", "/to-post"]
    assert site.hits("/to-post")[0].body == b"a=1"
    exported = cli.lines("export", "spider")
    assert sorted((line["url"].rpartition("/")[2], *line["result"].values()) for line in exported) == [
        ("done", "pyspider"),
        ("named", "pyspider"),
        ("new", "us", None),
        ("odd", "pyspider"),
        ("posted", "pyspider"),
        ("queued", "us", [1]),
        ("stale", "us", None),
        ("to-post", "us", None),
    ]
    assert (
        "imported 0 tasks and 0 results. 8 tasks and 6 results" in cli.run("import-pyspider", old.path).stdout
    )
    assert cli.lines("export", "spider") == exported
    assert control.project("spider").state is ProjectState.RUNNING
    assert counts(control) == (0, 9, 0, 0, 8)

    cli.run("project", "rerun", "spider")
    cli.run("project", "wait", "spider")
    assert [result["by"] for result in cli.results("export", "spider")] == ["us"] * 8


def test_a_stand_in_never_takes_the_place_of_a_stored_task(old, databases, control, monkeypatch):
    monkeypatch.setattr(pyspider_import, "_BATCH_ROWS", 1)
    old.project()
    old.task(f"{SHOP}/x/../a")
    old.task(f"{SHOP}/a", ACTIVE)
    run_import(old, databases)
    assert control.task("spider", f"{SHOP}/a").state == "queued"


@pytest.mark.parametrize("method", ["add_tasks", "add_results"])
def test_an_interrupted_import_is_consistent_and_can_be_finished(
    old, databases, control, monkeypatch, method
):
    old.project()
    for number in range(5):
        old.page(f"{SHOP}/{number}")
    real = getattr(ImportStore, method)

    def add_then_stop(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pyspider_import, "_BATCH_ROWS", 2)
        patch.setattr(ImportStore, method, add_then_stop)
        run_import(old, databases)
    assert counts(control) == ((0, 2, 0, 0, 0) if method == "add_tasks" else (0, 5, 0, 0, 2))
    run_import(old, databases)
    assert counts(control) == (0, 5, 0, 0, 5)


def test_reset_and_delete_clear_an_import_and_it_can_be_made_again(old, databases, control):
    old.project()
    old.page(f"{SHOP}/a")
    for clear in (control.delete, control.reset, control.reset):
        run_import(old, databases)
        assert counts(control) == (0, 1, 0, 0, 1)
        clear("spider")
        assert list(control.results.read("spider")) == []


def test_an_edit_survives_a_second_import(cli, old, control):
    old.project()
    cli.run("import-pyspider", old.path)
    cli.run("project", "add", cli.script("class Edited(BaseHandler): pass"))
    old.page(f"{SHOP}/a")
    assert "imported 1 task and 1 result" in cli.run("import-pyspider", old.path).stdout
    assert "Edited" in control.project("spider").script.source


def test_another_project_of_the_same_name_is_left_alone(cli, old, control):
    old.project()
    old.project(name="second")
    old.page(f"{SHOP}/a")
    (cli.folder / "spider.py").write_text(SCRIPT)
    cli.run("project", "add", "spider.py")
    before = control.project("spider")
    assert "already here and was not imported" in cli.run("import-pyspider", old.path, status=1).stderr
    assert (control.project("spider"), counts(control)) == (before, (0, 0, 0, 0, 0))

    elsewhere = OldFolder(cli.folder / "elsewhere")
    elsewhere.project("# another\n" + SCRIPT, name="second")
    assert "imported with another script" in cli.run("import-pyspider", elsewhere.path, status=1).stderr
    assert control.project("second").script.source == SCRIPT


def test_faults_are_counted_and_do_not_stop_the_rest(cli, old, control):
    old.project(SCRIPT + "print 'hello'\n")
    old.task(f"{SHOP}/1", schedule="{cut")
    old.task(f"{SHOP}/2", schedule="{cut")
    old.task(f"{SHOP}/3", status=9)
    old.task("ftp://shop.example/")
    old.task(b"\xff", taskid="bytes")
    old.task(f"{SHOP}/track", track="[1]")
    old.task(f"{SHOP}/options", schedule={"age": "old", "priority": 1}, fetch={"fetch_type": "js", "odd": 1})
    old.result(f"{SHOP}/cut", '{"a":')
    old.result(f"{SHOP}/lenient", {"nan": float("nan"), "half": "\ud83d", "big": 10**30})
    old.result(f"{SHOP}/orphan", {"a": 1}, project="gone")

    said = cli.run("import-pyspider", old.path).stderr

    for remark in (
        f"2 tasks left out, because the schedule is not JSON. For example: '{md5string(f'{SHOP}/1')}' at",
        "1 task left out, because the status is unknown",
        "unsupported_scheme",
        "the URL is not UTF-8",
        "without the record of the last attempt",
        "without the option age",
        "without the option odd",
        "1 result left out",
        "Python 2, or has a syntax error (line 4",
        "gone: its tables were left out",
    ):
        assert remark in said
    assert counts(control) == (0, 2, 0, 0, 1)
    assert cli.results("export", "spider") == [{"nan": None, "half": "?", "big": 10**30}]
    assert "Python 2" in cli.run("project", "start", "spider", status=1).stderr


def test_an_unreadable_file_or_a_bad_name_does_not_stop_the_rest(cli, old, control):
    old.project(name="a`b")
    old.project()
    old.result(f"{SHOP}/a", {"a": 1})
    (old.path / "task.db").write_bytes(b"not a database" * 100)
    said = cli.run("import-pyspider", old.path, status=1).stderr
    assert "a`b: not imported" in said
    assert "task.db: file is not a database" in said
    assert counts(control) == (0, 0, 0, 0, 1)


def test_a_wrong_folder_is_named_and_nothing_is_created(cli, old):
    assert "not a pyspider data folder" in cli.run("import-pyspider", old.path, status=1).stderr
    assert list(old.contents()) == ["scheduler.all"]
    assert not (cli.folder / "data").exists()


def test_an_imported_script_finds_modules_in_the_working_folder(cli, old):
    old.project(f"import my_database\n{SCRIPT}")
    (cli.folder / "my_database.py").write_text("")
    cli.run("import-pyspider", old.path)
    cli.run("project", "start", "spider")


def test_pyspiders_folder_can_be_our_data_folder_too(cli, old):
    old.project()
    old.page(f"{SHOP}/a")
    before = old.contents()
    here = ("--data-path", old.path)
    assert "import-pyspider" in cli.run(*here, "project", "list").stdout
    cli.run(*here, "import-pyspider", old.path)
    service = cli.start(*here, "all")
    service.wait_for("Running")
    assert cli.results(*here, "export", "spider") == [{"by": "pyspider"}]
    cli.run(*here, "project", "delete", "spider", "--yes")
    service.stop()
    assert before.items() <= old.contents().items()


@pytest.mark.parametrize("part", TABLES)
def test_pyspiders_database_urls_are_refused_without_harm(cli, part):
    old = OldFolder(cli.folder / "old")
    old.project()
    old.page(f"{SHOP}/a")
    before = old.contents()
    option = (f"--{part}db", f"sqlite+{part}db:///{old.path / part}.db")
    for command in (["project", "list"], ["import-pyspider", old.path], ["all"]):
        assert "import-pyspider" in cli.run(*option, *command, status=1, timeout=30).stderr
    assert old.contents() == before


def test_a_page_that_kept_another_id_is_crawled_again_under_it(cli, old, site):
    site.default = "x"
    old.project(f"""from pyspider.libs.base_handler import *
class Handler(BaseHandler):
    def on_start(self):
        self.crawl("{site.url}/p", callback=self.page, data={{"a": 1}}, age=50)

    def page(self, response):
        return {{"by": "us"}}
""")
    old.page(f"{site.url}/p", fetch={"method": "POST", "data": "a=1"})
    cli.run("import-pyspider", old.path)
    cli.start_all()
    cli.run("project", "start", "spider")
    cli.run("project", "wait", "spider")
    assert cli.results("export", "spider") == [{"by": "us"}]
