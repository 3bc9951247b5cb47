"""A secret reaches its site, and is in nothing that is stored or shown."""

import json
import re
import sqlite3
import xmlrpc.client
import zlib
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

import pyspider_like
from pyspider_like.model.identity import request_id
from pyspider_like.renderer.chromium import find_browser
from tests.conftest import PROXY_PASSWORD, require
from tests.rigs.support import ROOT, Cli, Site, until
from tests.rigs.web import start_web

pytestmark = pytest.mark.xdist_group("secrets")  # so that its slow fixtures are made once

OLD, NEW = "Zq7oldkey", "Zq7 new/k+y="
SCRIPT = """
    import logging
    from pyspider_like import secret

    class Handler(BaseHandler):
        search_fields = ("url",)
        crawl_config = {
            "headers": {"X-Key": secret("KEY")},
            "params": {"api_key": secret("KEY")},
            "notify": {"url": secret("HOOK"), "on": ["changes", "partial"]},
            "session": "me",
        }

        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)

        def page(self, response):
            logging.warning("reading %s", response.url)
            print("with", self.secrets["KEY"])
            if "/bad" in response.url:
                raise ValueError(response.text)
            self.follow(callback=self.page, retries=0)
            return {"url": response.url, "text": response.css("p::text").get()}
"""


def key_of(request):
    return parse_qs(urlsplit(request.path).query).get("api_key", [None])[-1]


def answer(request):
    path, _, query = request.path.partition("?")
    if request.method == "POST":
        return ""
    if key_of(request) != request.headers["X-Key"]:
        return 400, {}, ""
    if path == "/moved":
        return 302, {"Location": f"/landed?{query}"}, ""
    cookie = {"Set-Cookie": f"echo={query.rpartition('=')[2]}"}
    return 200, cookie, f'<p>Your key is {key_of(request)}</p><a href="/moved">x</a><a href="/bad">x</a>'


def stored_bytes(folder):
    """All that the data folder holds, with its kept pages unpacked."""
    with closing(sqlite3.connect(folder / "taskdb.sqlite")) as database:
        pages = [zlib.decompress(row[0]) for row in database.execute("select page from samples")]
    assert pages
    return b"".join([*pages, *(path.read_bytes() for path in folder.iterdir() if path.is_file())])


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    """Two days of it, with the key changed between them."""
    with closing(Site()) as site, closing(Cli(tmp_path_factory.mktemp("secrets"))) as cli:
        site.default, cli.site, cli.days = answer, site, []
        config = {"secrets": {"KEY": OLD, "HOOK": f"{site.url}/hooks/Zq7hook"}}
        (cli.folder / "config.json").write_text(json.dumps(config))
        command = (
            "-c",
            "config.json",
            "--data-path",
            "data",
            "one",
            cli.script(SCRIPT),
            "-a",
            f"url={site.url}/",
        )
        for more, env in (((), {}), (("--rerun",), {"PYSPIDER_LIKE_SECRET_KEY": NEW})):
            cli.days.append((cli.run(*command, *more, env=env), site.requests.copy()))
            site.requests.clear()
        yield cli


def test_the_site_gets_each_days_value(crawl):
    for (_, requests), key in zip(crawl.days, (OLD, NEW), strict=True):
        pages = [request for request in requests if request.method == "GET"]
        assert {request.path.partition("?")[0] for request in pages} == {"/", "/moved", "/landed", "/bad"}
        assert {(key_of(request), request.headers["X-Key"]) for request in pages} == {(key, key)}
        assert any("echo=Zq7" in (request.headers["Cookie"] or "") for request in pages)
        assert "secret" not in str([(request.path, request.headers.items()) for request in pages])


def test_nothing_holds_or_shows_it(crawl):
    assert b"Zq7" not in stored_bytes(crawl.folder / "data")
    for done, _ in crawl.days:
        assert "Zq7" not in done.stdout + done.stderr and "with <secret:KEY>" in done.stderr
    (hook,) = (request for request in crawl.days[0][1] if request.method == "POST")
    assert hook.path == "/hooks/Zq7hook" and b"Zq7" not in hook.body
    url = f"{crawl.site.url}/?api_key=<secret:KEY>"
    assert {"url": url, "text": "Your key is <secret:KEY>"} in crawl.results("export", "spider")
    assert "reading" in crawl.run("project", "task", "spider", url).stdout


def test_a_new_value_changes_no_result(crawl):
    second, first = crawl.lines("project", "runs", "spider", "--json")
    assert (first["new"], second["new"], second["changed"], second["removed"]) == (2, 0, 0, 0)


def test_the_debugger_sends_it_and_does_not_show_it(crawl):
    web = start_web(crawl, "-c", "config.json", "webui", "--port", "0")
    start = web.post("/projects/spider/debug")
    run = web.post("/projects/spider/debug", step=start["links"][0]["step"])
    assert run["results"][0]["text"] == "Your key is <secret:KEY>" and key_of(crawl.site.requests[-1]) == OLD
    (failed,) = web.get("/projects/spider/tasks", state="failed")["items"]
    replay = web.post("/projects/spider/replay", id=failed["taskid"])
    again = web.post("/projects/spider/debug", **replay)
    assert again["page"]["replayed"] and "Your key is <secret:KEY>" in again["error"]
    shown = [start, run, failed, replay, again, web.service.output]
    for page in (run["page"]["id"], replay["page"]):
        shown += [web.get(f"/pages/{page}/source"), web.page(f"/preview/{page}/").text]
    assert "Zq7" not in str(shown)


def test_a_task_from_rest_or_xml_rpc_is_stored_like_a_link(cli, site):
    site.default = lambda request: request.path + request.body.decode()
    env = {"PYSPIDER_LIKE_SECRET_KEY": OLD}
    web = start_web(cli, env=env)
    until((cli.folder / "data" / "supervisor.queues").exists)
    standby = cli.start("scheduler", "--xmlrpc", "--xmlrpc-port", "0", env=env)
    rpc = xmlrpc.client.ServerProxy(standby.address("XML-RPC is at"), allow_none=True)
    script = """
        class Handler(BaseHandler):
            search_fields = ("text",)

            def __call__(self, response):
                return {"text": response.text, "is_right": self.secrets["KEY"] in response.text}
    """
    web.add("p", script, start=True)
    web.post("/projects/p/tasks", url=f"{site.url}/rest?key={OLD}")
    assert rpc.newtask({"project": "p", "url": f"{site.url}/rpc?", "fetch": {"data": f"key={OLD}"}})
    results = sorted((each["result"]["text"], each["result"]["is_right"]) for each in web.results("p", 2))
    assert results == [("/rest?key=<secret:KEY>", True), ("/rpc?key=<secret:KEY>", True)]
    tasks = web.get("/projects/p/tasks")["items"]
    assert request_id(f"{site.url}/rpc?", "POST", b"key=<secret:KEY>") in [task["taskid"] for task in tasks]
    export = web.page("/api/projects/p/export?format=csv").text
    assert "/rest?key=<secret:KEY>" in export
    assert "Zq7" not in str([tasks, rpc.get_active_tasks(), export, web.service.output, standby.output])
    assert not any(b"Zq7" in path.read_bytes() for path in (cli.folder / "data").glob("*.sqlite*"))


def test_a_link_that_lands_on_another_links_page_is_a_duplicate_whatever_secrets_they_hold(cli, site):
    site.pages = {"/": "<a href=/old>x</a><a href=/new>x</a>", "/old": (302, {"Location": "/new"}, "")}
    site.default = ""
    script = """
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"], callback=self.index)

            def index(self, response):
                self.follow(session=self.secrets["KEY"], callback=self.page)

            def page(self, response):
                return response.url
    """
    command = "one", cli.script(script), "-a", f"url={site.url}"
    assert cli.results(*command, env={"PYSPIDER_LIKE_SECRET_KEY": OLD}) == [f"{site.url}/new"]


def test_only_the_scheduler_and_the_processor_need_it(cli, site, redis_url):
    site.default = answer
    script = """
        class Handler(BaseHandler):
            def on_start(self):
                key = self.secrets["KEY"]
                self.crawl(self.args["url"], params={"api_key": key}, headers={"X-Key": key})

            def __call__(self, response):
                return response.url
    """
    queues, env = ("--message-queue", redis_url), {"PYSPIDER_LIKE_SECRET_KEY": NEW}
    cli.run(*queues, "project", "add", cli.script(script), "-a", f"url={site.url}/moved")
    cli.run(*queues, "project", "start", "spider")
    parts = [cli.start(*queues, "processor", env=env), cli.start(*queues, "scheduler", "--no-xmlrpc")]
    parts += [cli.start(*queues, role) for role in ("fetcher", "result_worker")]
    parts[0].wait_for("(missing_secret), giving up: The secret KEY is not set for the scheduler")
    assert not site.requests
    parts[1].stop()
    cli.run(*queues, "project", "retry-failed", "spider")
    parts.append(cli.start(*queues, "scheduler", "--no-xmlrpc", env=env))
    assert until(lambda: cli.results("export", "spider")) == [f"{site.url}/landed?api_key=<secret:KEY>"]
    assert not any("Zq7" in part.output for part in parts)


def test_the_example_in_the_docs_from_a_program(site, tmp_path):
    site.default = "<title>Orders</title>"
    source = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/secrets.md").read_text(encoding="utf-8"))[1]
    (path := tmp_path / "orders.py").write_text(source)
    results = pyspider_like.run(path, args={"url": site.url}, secrets={"API_KEY": OLD, "TOKEN": NEW})
    assert list(results) == [{"url": f"{site.url}/?api_key=<secret:API_KEY>", "title": "Orders"}]
    (request,) = site.requests
    assert (key_of(request), request.headers["Authorization"]) == (OLD, f"Bearer {NEW}")


def test_a_rendered_page_through_a_proxy(cli, site, tinyproxy):
    require(find_browser(), "chromium")
    site.default = lambda request: f"<p>{request.headers['Via']}</p>"
    script = """
        class Handler(BaseHandler):
            def __init__(self):
                self.crawl_config = {"proxy": self.secrets["PROXY"]}

            def on_start(self):
                code = f"function () {{ return {self.secrets['KEY']!r}.length }}"
                self.crawl(self.args["url"], fetch_type="js", js_script=code)

            def __call__(self, response):
                return ["tinyproxy" in response.text, response.js_script_result]
    """
    env = {"PYSPIDER_LIKE_SECRET_KEY": NEW, "PYSPIDER_LIKE_SECRET_PROXY": tinyproxy()[0]}
    command = "--data-path", "data", "one", cli.script(script), "-a", f"url={site.url}"
    assert cli.results(*command, env=env) == [[True, len(NEW)]]
    stored = b"".join(path.read_bytes() for path in (cli.folder / "data").glob("*.sqlite*"))
    assert b"Zq7" not in stored and PROXY_PASSWORD.encode() not in stored


def test_a_screenshot_covers_a_field_that_holds_a_secret_and_no_other(cli, site):
    require(find_browser(), "chromium")
    site.default = "<input>"
    script = cli.script(f"""
        from hashlib import md5
        class Handler(BaseHandler):
            def on_start(self):
                for text in self.secrets["A"], self.secrets["B"], "teapot", "kettle":
                    self.crawl("{site.url}", actions=[{{"fill": ["input", text]}}], screenshot=True, callback=self.page)
            def page(self, response):
                return md5(response.screenshot).hexdigest()
    """)
    images = cli.results("one", script, env={"PYSPIDER_LIKE_SECRET_A": OLD, "PYSPIDER_LIKE_SECRET_B": NEW})
    assert (len(images), len(set(images))) == (4, 3)


def test_arguments_messages_and_redirects_reach_the_script_and_are_stored_masked(cli, site):
    site.pages["/moved"] = 302, {"Location": "/landed?key=Zq7third"}, ""
    site.default = lambda request: request.path
    values = {"ARG": NEW, "SENT": OLD, "ADDED": "Zq7third"}
    env = {f"PYSPIDER_LIKE_SECRET_{name}": value for name, value in values.items()}
    script = """
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"] + "/arg", params={"key": self.args["key"]})
                self.crawl("data:,<a href=%s/moved>" % self.args["url"], callback=self.index)

            def index(self, response):
                self.follow(same_host=False)

            def on_message(self, project, message):
                self.crawl(self.args["url"] + "/" + message)

            def __call__(self, response):
                return [response.text, self.secrets["ADDED"] in response.url]
    """
    cli.run(
        "project", "add", cli.script(script), "-a", f"url={site.url}", "-a", f"key={NEW}", "--start", env=env
    )
    cli.run("send_message", "spider", f"cli?key={OLD}", env=env)
    web = start_web(cli, env=env)
    until((cli.folder / "data" / "supervisor.queues").exists)
    standby = cli.start("scheduler", "--xmlrpc", "--xmlrpc-port", "0", env=env)
    web.post("/projects/spider/messages", message=f"rest?key={OLD}")
    task = {"project": "spider", "url": f"data:,{OLD}", "process": {"callback": "_on_message"}}
    rpc = xmlrpc.client.ServerProxy(standby.address("XML-RPC is at"), allow_none=True)
    assert rpc.newtask(task | {"fetch": {"save": ["me", f"rpc?key={OLD}"]}})
    assert sorted(each["result"] for each in web.results("spider", 5)) == [
        ["/arg?key=<secret:ARG>", False],
        ["/cli?key=<secret:SENT>", False],
        ["/landed?key=<secret:ADDED>", True],
        ["/rest?key=<secret:SENT>", False],
        ["/rpc?key=<secret:SENT>", False],
    ]
    sent = {key for request in site.requests for key in parse_qs(urlsplit(request.path).query).get("key", ())}
    assert sent == set(values.values())
    project = web.get("/projects/spider")
    assert project["args"]["key"] == "<secret:ARG>"
    assert "Zq7" not in str([project, web.get("/projects/spider/tasks"), web.service.output])
    assert not any(b"Zq7" in path.read_bytes() for path in (cli.folder / "data").glob("*.sqlite*"))
