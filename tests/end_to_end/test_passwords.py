"""The password in a URL reaches its site, and nothing that is shown or exported."""

import io
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from html import unescape
from urllib.parse import urlencode

import pytest

import pyspider_like
from pyspider_like.compat.xmlrpc.scheduler import scheduler_methods
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.outcome import Outcome
from pyspider_like.search.index import Entry, open_index
from pyspider_like.search.indexer import catch_up
from tests.rigs.support import Cli, Site
from tests.rigs.web import start_web

SECRET = "hunter2"
SCRIPT = """
    import logging

    class Handler(BaseHandler):
        search_fields = ("title", "url")

        def get_taskid(self, task):
            return task["url"] if task["url"].endswith("/own-id") else super().get_taskid(task)

        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)

        def page(self, response):
            logging.warning("reading %s", response.url)
            print("reading", response.url)
            if response.url.endswith("/bad"):
                raise ValueError(response.url)
            links = [each.attr.href for each in response.doc("a").items()]
            self.crawl(links, callback=self.page, retries=0)
            return {"title": "Shop", "url": response.url, "links": links, response.url: 1}
"""


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    with closing(Site()) as site, closing(Cli(tmp_path_factory.mktemp("passwords"))) as cli:
        body = '<a href="/bad">x</a><a href="/own-id">x</a><img src="/logo.png">'
        site.default = lambda request: body if request.headers["Authorization"] else (401, {}, "")
        cli.site, cli.url = site, site.url.replace("//", f"//bob:{SECRET}@")
        cli.shown = cli.url.replace(SECRET, "***")
        cli.done = cli.run("--data-path", "data", "one", cli.script(SCRIPT), "-a", f"url={cli.url}/")
        yield cli


@pytest.fixture(scope="module")
def web(crawl):
    return start_web(crawl, "webui")


def test_commands(crawl):
    commands = [
        ("project", "tasks", "spider", "--json"),
        ("project", "task", "spider", f"{crawl.url}/bad", "--json"),
        ("project", "task", "spider", f"{crawl.shown}/bad", "--json"),
        ("search", "shop", "--json"),
    ]
    for done in (crawl.done, *(crawl.run(*command) for command in commands)):
        assert crawl.shown in done.stdout
        assert SECRET not in done.stdout + done.stderr
    assert SECRET.encode() not in (crawl.folder / "data" / "search.sqlite").read_bytes()


def test_the_library_and_xml_rpc(crawl):
    records = list(pyspider_like.run(crawl.folder / "spider.py", args={"url": crawl.url}, records=True))
    with open_control(Settings(data_path=str(crawl.folder / "data")), waking=False) as control:
        active = scheduler_methods(lambda: control)["get_active_tasks"]()
    for text in map(json.dumps, (records, active)):
        assert crawl.shown in text
        assert SECRET not in text


def test_pages_the_api_and_exports(crawl, web):
    paths = [
        *(f"/api/projects/spider{end}" for end in ("", "/tasks", "/failures", "/results", "/fields")),
        *(f"/api/projects/spider/export?format={name}" for name in ("jsonl", "json", "csv", "txt", "xlsx")),
        *(f"/task/spider?{urlencode({'id': crawl.shown + end})}" for end in ("/", "/bad", "/own-id")),
        *("/tasks/spider", "/tasks/spider/latest", "/results/spider", "/api/search?q=shop"),
    ]
    for path in paths:
        body = web.page(path).body
        if path.endswith("xlsx"):
            body = zipfile.ZipFile(io.BytesIO(body)).read("xl/worksheets/sheet1.xml")
        assert crawl.shown.encode() in body, path
        assert SECRET.encode() not in body, path
    assert "Shop" in web.page(f"/task/spider?{urlencode({'id': f'{crawl.shown}/own-id'})}").text


def test_the_debugger_fetches_with_the_password_and_does_not_show_it(crawl, web):
    typed = {"url": f"{crawl.shown}/", "callback": "page"}
    runs = [web.post("/projects/spider/debug", step=typed)]
    replay = web.post("/projects/spider/replay", id=f"{crawl.shown}/own-id")
    runs += [web.post("/projects/spider/debug", step=each["step"]) for each in (replay, runs[0]["links"][0])]
    assert [run["page"]["status_code"] for run in runs] == [200] * 3
    frame = web.page(f"/preview/{runs[0]['page']['id']}/").text
    assert SECRET not in json.dumps([replay, runs, frame])
    web.page(unescape(re.search(r'src="([^"]*logo[^"]*)"', frame)[1]))
    assert (
        crawl.site.hits("/logo.png")[0].headers["Authorization"]
        == crawl.site.hits("/")[0].headers["Authorization"]
    )
    web.post("/projects/spider/debug", 400, step={**typed, "url": "http://bob:***@127.0.0.1:1/"})


def test_args_that_come_back_masked_keep_their_password(crawl, web):
    web.patch("/projects/spider", args={**web.get("/projects/spider")["args"], "more": "1"})
    with open_control(Settings(data_path=str(crawl.folder / "data")), waking=False) as control:
        assert control.project("spider").args == {"url": f"{crawl.url}/", "more": "1"}


@pytest.fixture
def control(tmp_path, database_urls):
    urls = {part.value: url for part, url in database_urls.items()}
    with open_control(Settings(data_path=str(tmp_path), **urls), waking=False) as control:
        yield control


def test_only_passwords_change(control):
    innocent = [
        *("http://a.test/?forgot_password=1", "http://a.test:8080/@name", "http://a.test:8080?to=a@b.test"),
        *("http://a.test:8080", "ann@a.test", "http://ann@a.test:80/", "the shop", "http://[::1]:80/@x"),
        *("http://a.test:80\nann@a.test", "<i>http://a.test:80</i>@ann", "[a](http://a.test:80)[@ann]"),
    ]
    secret = [
        "http://bob:shop@a.test/shop",
        "see 'ftp://:p%40'ss@a.test:21/@x'",
        "http://a@b.test:x@y@a.test",
    ]
    shown = ["http://bob:***@a.test/shop", "see 'ftp://:***@a.test:21/@x'", "http://a@b.test:***@a.test"]
    text = json.dumps(innocent + secret, separators=(",", ":"))
    control.results.write([Outcome("p", 1, secret[0], secret[0], results=[text])])
    (result,) = control.results.of_task("p", shown[0], 1)
    assert (result.url, json.loads(bytes(result.result))) == (shown[0], innocent + shown)


def test_an_older_index_is_erased_and_built_again(tmp_path):
    url, index = f"http://bob:{SECRET}@a.test/", open_index(None, tmp_path)
    with open_control(Settings(data_path=str(tmp_path)), waking=False) as control:
        control.search.declare("p", ("url",))
        control.results.write([Outcome("p", 1, "t", url, results=[json.dumps({"url": url})])])
        index.write(control.search.editions()[0], 0, [Entry("t", url, 1, 0, [(url, "")])])
        with closing(sqlite3.connect(tmp_path / "search.sqlite")) as connection:
            connection.execute("PRAGMA user_version=1")
        assert catch_up(control.search, index) == 1
    assert all(SECRET.encode() not in path.read_bytes() for path in tmp_path.glob("search.sqlite*"))


def test_a_sites_own_text_stays_exact_and_the_scripts_password_does_not(pipeline, site):
    site.default = "Connect to postgresql://user:example@localhost/db"
    source = """
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)
        def page(self, response):
            return [response.text, self.args["login"]]
    """
    results = pipeline.crawl(source, url=site.url, login=f"http://bob:{SECRET}@a.test/")
    assert results == [[site.default, "http://bob:***@a.test/"]]
