"""The debugger sends what a crawl sends, and gets what a crawl gets."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pyspider_like.renderer.chromium import find_browser
from tests.conftest import require
from tests.rigs.support import Site, until
from tests.rigs.web import running_web, script

SHOP = """
    class Handler(BaseHandler):
        crawl_config = {"headers": {"X-Project": "p"}}

        def on_start(self):
            self.seen = []
            self.crawl(self.args["url"] + "/login", callback=self.login, session="me")

        def login(self, response):
            self.seen.append("login")
            self.submit("form", {"user": "ann"}, callback=self.listing)

        def listing(self, response):
            self.seen.append("listing")
            self.follow("a", callback=self.item, session="me", save={"n": 1}, headers={"X-Call": "c"})

        @config(user_agent="one")
        def item(self, response):
            self.seen.append("item")
            return {"text": response.text, "save": response.save, "seen": self.seen}
"""


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with running_web(tmp_path_factory.mktemp("like"), env={"PYSPIDER_LIKE_SECRET_KEY": "Zq7hidden"}) as web:
        yield web


@pytest.fixture
def shop(site):
    form = '<form method="post" action="/enter"><input name="user"><input name="token" value="t"></form>'
    site.pages["/login"] = (200, {"Set-Cookie": "visit=1"}, form)
    site.pages["/enter"] = (303, {"Set-Cookie": "user=ann", "Location": "/list"}, "")
    site.pages["/list"] = '<a href="/item">x</a>'
    site.pages["/logout"] = (200, {"Set-Cookie": "user=; Max-Age=0"}, "Bye")
    site.default = lambda request: "Welcome" if "user=ann" in request.headers.get("Cookie", "") else "Log in"
    return site


def taken(site):
    seen = [(each.method, each.path, sorted(each.headers.items()), each.body) for each in site.requests]
    site.requests.clear()
    return seen


def run(web, name, step, page=None, source=None):
    return web.post(f"/projects/{name}/debug", step=step, page=page, source=source and script(source))


def again(web, name, done, source):
    return run(web, name, done["step"], done["page"]["id"], source)


def walk(web, name):
    runs = [run(web, name, {})]
    while runs[-1]["links"]:
        runs.append(run(web, name, runs[-1]["links"][0]["step"]))
    return runs


def test_steps_and_stored_tasks_against_a_crawl(web, shop):
    web.add("both", "# rate: 100" + SHOP.replace("\n    ", "\n"), args={"url": shop.url})
    results, sent = walk(web, "both")[-1]["results"], taken(shop)
    assert results == [{"text": "Welcome", "save": {"n": 1}, "seen": ["login", "listing", "item"]}]
    web.post("/projects/both/start")
    (stored,) = web.results("both", 1)
    assert ([stored["result"]], taken(shop)) == (results, sent)

    # A stored task has the crawl's cookies, and what the debugger does to them stays in the debugger.
    replay = web.post("/projects/both/replay", id=stored["taskid"])
    source = SHOP.replace('self.seen.append("item")', "self.seen = None")
    done = run(web, "both", **replay, source=source)
    assert (done["results"][0]["text"], taken(shop)) == ("Welcome", sent[-1:])
    left = run(web, "both", {**done["step"], "url": f"{shop.url}/logout"}, source=source)
    assert run(web, "both", {**left["step"], "url": f"{shop.url}/item"}, source=source)["results"][0] == {
        "text": "Log in",
        "save": {"n": 1},
        "seen": None,
    }
    assert run(web, "both", **replay, source=source)["results"][0]["text"] == "Welcome"

    # Only the POST could show what an edit to its callback would ask for.
    taken(shop)
    done = again(web, "both", done, source.replace('"n": 1', '"n": 2'))
    assert "only if you step to it" in done["notes"][0] and not shop.requests


def test_edits_reach_the_step(web, shop):
    web.add("edits", SHOP, args={"url": shop.url})
    *_, posted, done = walk(web, "edits")
    taken(shop)
    source = SHOP.replace('"n": 1', '"n": 2')
    done = again(web, "edits", done, source)
    assert done["results"] == [{"text": "Welcome", "save": {"n": 2}, "seen": ["login", "listing", "item"]}]
    assert (done["request"]["options"]["save"], shop.requests) == ("{'n': 2}", [])

    source = source.replace('"one"', '"two"').replace('"X-Project": "p"', '"X-Project": "q"')
    done = again(web, "edits", done, source)
    (sent,) = shop.requests
    assert (sent.headers["User-Agent"], sent.headers["X-Project"]) == ("two", "q")
    assert "differs in headers, user_agent" in " ".join(done["notes"])
    posted = again(web, "edits", posted, source)
    assert "only Fetch again sends it" in posted["warnings"][0] and len(shop.requests) == 1

    # A typed URL gets no body, and on another site no credentials.
    run(web, "edits", {**posted["step"], "url": f"{shop.url}/other"})
    assert (shop.requests[-1].method, "user=ann" in shop.requests[-1].headers["Cookie"]) == ("GET", True)
    with closing(Site("127.0.0.2")) as stranger:
        run(web, "edits", {**done["step"], "url": stranger.url})
    assert not {"Cookie", "X-Call", "X-Project"} & set(stranger.requests[0].headers)


def test_edits_reach_a_stored_task(web, site):
    source = """
        # rate: 100
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"] + "/0", callback=self.listing, save="start")
            def listing(self, response):
                self.follow(callback=self.item, save="link")
                return response.save
            def item(self, response):
                return response.save
    """
    site.tree(2)
    web.add("stored", source, args={"url": site.url}, start=True)
    for row in web.results("stored", 2):
        done = run(web, "stored", **web.post("/projects/stored/replay", id=row["taskid"]))
        taken(site)
        done = again(web, "stored", done, source.replace('save="', 'save="new '))
        assert done["results"] == [f"new {row['result']}"]
        assert [each.path for each in site.requests] == (["/0"] if row["result"] == "link" else [])


def test_a_stored_task_goes_back_to_the_task_that_found_it(web, shop):
    """The form's page and its POST share a URL."""
    shop.pages["/login"] = lambda request: '<a href="/item">x</a>' if request.body else "<form method=post>"
    web.add("finder", "# rate: 100" + SHOP.replace("\n    ", "\n"), args={"url": shop.url}, start=True)
    (stored,) = web.results("finder", 1)
    taken(shop)
    done = run(
        web,
        "finder",
        **web.post("/projects/finder/replay", id=stored["taskid"]),
        source=SHOP.replace('"n": 1', '"n": 2'),
    )
    assert "only if you step to it" in done["notes"][0]
    assert [each.path for each in shop.requests] == ["/item"]


def test_earlier_steps_run_again_only_for_their_values_or_after_an_edit(web, site, tmp_path):
    source = f"""
        import collections, sqlite3
        SEEN = collections.defaultdict(list)
        class Handler(BaseHandler):
            def __init__(self):
                self.database = sqlite3.connect({str(tmp_path / "own.db")!r}, isolation_level=None)
                self.database.execute("create table if not exists calls (n)")
            def on_start(self):
                self.crawl(self.args["url"] + "/0", callback=self.keeps, save="old")
            def keeps(self, response):
                SEEN["saves"].append(response.save)
                self.follow(callback=self.writes)
            def writes(self, response):
                if self.is_debugger():  # so it is trusted to run again
                    self.database.execute("insert into calls values (1)")
                self.follow(callback=self.item)
            def item(self, response):
                self.crawl(self.args["url"] + "/0", callback=self.keeps)
                return [*SEEN["saves"], len(self.database.execute("select * from calls").fetchall()), "a"]
    """
    site.tree(3, fanout=1)
    web.add("values", source, args={"url": site.url})
    done = run(web, "values", {})
    for _ in range(3):
        done = run(web, "values", done["links"][0]["step"])
    assert (done["results"], done["links"][0]["dropped"]) == ([["old", 1, "a"]], "duplicate")
    for old, new, result, names in [
        ('"a"', '"b"', ["old", 1, "b"], "keeps"),
        ('"old"', '"new"', ["new", 2, "b"], "on_start, keeps, writes"),
        ('"b"', '"c"', ["new", 2, "c"], "on_start, keeps"),
    ]:
        done = again(web, "values", done, source := source.replace(old, new))
        assert (done["results"], done["notes"]) == ([result], [f"Earlier steps ran again first: {names}."])


def test_an_earlier_step_that_writes_is_not_repeated_and_its_values_last(web, site, tmp_path):
    source = f"""
        import threading
        TITLES = []
        def log(line):
            with open({str(tmp_path / "log")!r}, "a") as file:
                file.write(line)
        class Handler(BaseHandler):
            urls = []
            def on_start(self):
                self.crawl(self.args["url"] + "/0", callback=self.first, save="old")
            def first(self, response):
                self.count, self.lock = 1, threading.Lock()
                self.urls.append(response.url[-2:])
                TITLES.append(response.doc("h1").text())
                log("once")
                self.follow(callback=self.item)
            def item(self, response):
                return [self.count, self.urls, TITLES]
    """
    site.tree(2)
    web.add("writer", source, args={"url": site.url})
    done = walk(web, "writer")[-1]
    for each in (done, again(web, "writer", done, source.replace('"old"', '"new"'))):
        assert each["results"] == [[1, ["/0"], ["0"]]] and "lock" in each["warnings"][0]
    assert (tmp_path / "log").read_text() == "once"


def test_a_login_page_is_no_result(web, site):
    source = """
        # rate: 100
        from pyspider_like import logs_in
        class Handler(BaseHandler):
            crawl_config = {"session": "me", "result_key": "n"}
            def on_start(self):
                self.crawl(self.args["url"] + "/login", callback=self.login)
            @logs_in
            def login(self, response):
                self.submit("form", {"password": "right"}, callback=self.home)
            def home(self, response):
                self.follow(callback=self.item)
            def item(self, response):
                yield from ({"n": response.text}, {"other": 1})
    """
    form, valid = "<form method=post><input type=password name=password></form>", {"id=1"}
    enter = 303, {"Set-Cookie": "id=1", "Location": "/home"}, ""
    site.pages["/login"] = lambda request: enter if b"right" in request.body else form
    site.pages["/home"] = '<a href="/item">x</a>'
    site.default = lambda each: "In" if each.headers["Cookie"] in valid else (302, {"Location": "/login"}, "")
    web.add("login", source, args={"url": site.url})
    *_, posted, done = walk(web, "login")
    assert (done["results"], done["warnings"]) == (
        [{"n": "In"}],
        ["A crawl would set aside 1 record. The log says why."],
    )
    assert (
        run(web, "login", posted["step"], source=source.replace("right", "wrong"))["reason"] == "logged_out"
    )

    web.post("/projects/login/start")
    (stored,) = web.results("login", 1)
    valid.clear()
    done = run(web, "login", **web.post("/projects/login/replay", id=stored["taskid"]))
    assert (done["reason"], done["results"]) == ("logged_out", [])
    (first,) = web.get("/projects/login/tasks", callback="login")["items"]
    run(web, "login", **web.post("/projects/login/replay", id=first["taskid"]))
    assert (site.requests[-1].path, site.requests[-1].headers["Cookie"]) == ("/login", None)


def test_rendering_and_local_storage(web, site):
    require(find_browser(), "chromium")
    site.pages["/"] = "<body><script>localStorage.k = 'kept'; document.write('<a href=/next>x</a>')</script>"
    site.pages["/next"] = "<h1></h1><script>document.querySelector('h1').append(localStorage.k)</script>"
    source = """
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"], callback=self.page, session="me")
            def page(self, response):
                self.follow(callback=self.page, session="me")
                return response.css("h1").text()
    """
    web.add("rendered", source, args={"url": site.url})
    source = source.replace('"me"', '"me", fetch_type="js"')
    (link,) = again(web, "rendered", walk(web, "rendered")[1], source)["links"]
    assert run(web, "rendered", link["step"], source=source)["results"] == ["kept"]


def test_the_log_has_all_output_in_order(web):
    web.add("log", "class Handler(BaseHandler): pass")
    source = """
        import logging, os, sys, warnings
        print("1 top")
        logging.getLogger("library").warning("2 logged")
        class Handler(BaseHandler):
            def on_start(self):
                print("3 error", file=sys.stderr)
                warnings.warn("4 warned")
                os.write(1, b"5 " + self.secrets["KEY"].encode() + b"\\n")
                logger.debug("6 own")
                print("x" * 300_000)
                print("7 end")
    """
    log = run(web, "log", {}, source=source)["log"]
    parts = "1 top", "WARNING: 2", "3 error", "4 warned", "5 <secret:KEY>", "DEBUG: 6", "left out", "7 end"
    assert sorted(parts, key=log.index) == list(parts) and len(log) < 101_000
    assert run(web, "log", {}, source="print('loading')\n1 / 0")["log"] == "loading\n"


@pytest.mark.parametrize(
    ("kind", "line"),
    [("def", "time.sleep(99)"), ("async def", "await asyncio.sleep(99)"), ("def", "sum(range(10**15))")],
    ids=["asleep", "awaiting", "in-c"],
)
def test_a_stopped_run_gives_its_line_and_its_prints(web, tmp_path, request, kind, line):
    name, mark = request.node.callspec.id, tmp_path / "mark"
    web.add(name, "class Handler(BaseHandler): pass")
    source = f"""import asyncio, os, time
class Handler(BaseHandler):
    {kind} on_start(self):
        print("so far", end="")
        os.mkdir({json.dumps(str(mark))}); {line}
"""
    with ThreadPoolExecutor() as threads:
        running = threads.submit(web.post, f"/projects/{name}/debug", source=script(source), id="a")
        until(mark.exists)
        web.post(f"/projects/{name}/debug/stop", id="a")
    done = running.result()
    assert "stopped while running on_start" in done["error"]
    assert (done["line"], done["log"][:6]) == (6, "so far")
