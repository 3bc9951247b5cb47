"""The archive, and reprocessing it."""

import json

import pytest
from sqlalchemy import func, select

from pyspider_like import ResultWorker
from pyspider_like.debugger.debugger import Debugger
from pyspider_like.debugger.runs import RunRequest
from pyspider_like.launch.settings import Settings
from pyspider_like.model.archive import pack_page
from pyspider_like.model.errors import ProjectError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page, Rendering
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.result.sink import Sink
from pyspider_like.result.worker import ResultWriter
from pyspider_like.storage.archive import ArchiveStore
from pyspider_like.storage.tables import Part, archived_bodies, archived_pages
from tests.rigs.pipeline import FOLLOW, conditional, moved, page
from tests.rigs.shop import FORBIDDEN, GONE, Shop, brief, by_sku, watcher

ARCHIVING = f"\n    crawl_config = {{'archive': True, 'age': 0.5}}\n{FOLLOW}"
RIGHT = watcher(archive=True)
WRONG = RIGHT.replace('".price"', '".sku"')
RAISING = RIGHT.replace('response.doc(".price").text()', '1 / (int(response.doc(".price").text()) - 13)')


@pytest.fixture
def shop(site):
    return Shop(site, products=12)


def bodies(pipeline, with_earlier=False):
    store = pipeline.control.results
    entries = list(store.archive.read("p"))
    for step in range(store.state("p").tracking.step) if with_earlier else ():
        entries += [each for each in store.archive.read("p", step) if each not in entries]
    return sorted((each.page.task.url.split("/", 3)[3], each.page.body.decode()) for each in entries)


def rows(pipeline):
    with pipeline.control.results.database.transaction() as connection:
        return [
            connection.scalar(select(func.count()).select_from(table))
            for table in (archived_pages, archived_bodies)
        ]


def test_pages_are_kept_for_keep_runs_and_equal_bodies_once(everywhere, site):
    site.pages.update(
        {"/": page("home", "/a", "/old"), "/old": moved("/b"), "/a": page("0"), "/b": page("0")}
    )
    everywhere.crawl(ARCHIVING.replace("'age': 0.5", "'keep_runs': 2"), url=f"{site.url}/")
    assert rows(everywhere) == [3, 2]
    (entry,) = [each for each in everywhere.control.results.archive.read("p") if "old" in each.page.task.url]
    assert entry.page.url == f"{site.url}/b" and entry.page.head.startswith(b"HTTP/1.1 200") and entry.fetched
    for day in "123":
        site.pages["/a"] = page(day)
        everywhere.again("rerun")
    assert dict(bodies(everywhere))["a"] == page("3")
    assert [body for path, body in bodies(everywhere, with_earlier=True) if path == "a"] == [
        page("2"),
        page("3"),
    ]
    assert rows(everywhere) == [6, 4]
    everywhere.control.reset("p")
    assert rows(everywhere) == [0, 0]


def test_a_mended_script_is_a_run_with_changes_and_no_requests(everywhere, shop):
    config = {"archive": True, "snapshot": True, "result_key": "sku"}
    everywhere.crawl(watcher(**config).replace('doc(".sku").text()', "url"), url=shop.url, rate=5)
    asked, fetched = len(shop.site.requests), everywhere.control.task("p", shop.url).lastcrawltime
    everywhere.save(watcher(**config), rate=0.001)
    run = everywhere.reprocess()
    assert (run.trigger, run.verdict, run.pages, run.new, run.removed) == (
        "reprocess",
        "complete",
        14,
        12,
        12,
    )
    assert by_sku(everywhere.results) == shop.records
    assert len(shop.site.requests) == asked
    assert everywhere.control.task("p", shop.url).lastcrawltime == fetched

    del shop.prices["p11"]
    everywhere.save(watcher(**config))
    assert brief(everywhere.changes(everywhere.again().run)) == [("removed", "p11", None, "21")]
    assert len(bodies(everywhere)) == 13 and "product/p11" not in dict(bodies(everywhere))


def test_a_bad_day_replaces_no_page_and_a_reprocess_does_not_hide_it(everywhere, shop):
    everywhere.crawl(WRONG, url=shop.url)
    good = bodies(everywhere)
    challenge = 403, {"cf-mitigated": "challenge"}, "Just a moment"
    for sku, answer in {"p00": (500, {}, "Oops"), "p01": FORBIDDEN, "p02": GONE, "p03": challenge}.items():
        shop.answer_for_products(answer, [sku])
    assert everywhere.again("rerun").failed == 4
    assert dict(bodies(everywhere)) == dict(good) | {"product/p02": ""}
    assert set(good) <= set(bodies(everywhere, with_earlier=True))
    run = everywhere.reprocess(RIGHT)
    assert (run.verdict, run.pages, run.failed, run.changed, run.new) == ("partial", 13, 0, 11, 0)
    assert "failed to get 3 pages" in run.why
    assert everywhere.status.failed == 4
    shop.site.pages.clear()
    assert everywhere.again("retry_failed").verdict == "complete"
    assert by_sku(everywhere.results) == shop.records


def test_a_page_that_is_blocked_calls_a_block_replaces_nothing(pipeline, shop):
    checking = watcher(
        "\n    def is_blocked(self, response):\n        return 'wait' in response.text", archive=True
    )
    pipeline.crawl(checking, url=shop.url)
    good = bodies(pipeline)
    shop.answer_for_products("Please wait", ["p00"])
    assert pipeline.again("rerun").failures == {Reason.BLOCKED: 1}
    assert bodies(pipeline) == good


def test_limits(pipeline, shop):
    pipeline.crawl(RAISING, url=shop.url)
    run = pipeline.reprocess(callback="listing")
    assert (run.pages, run.verdict) == (2, "partial") and "1 of 12 pages for product failed" in run.why
    run = pipeline.reprocess(failed=True)
    assert (run.pages, run.failed, run.retries) == (1, 1, 0)
    run = pipeline.reprocess(RIGHT, failed=True)
    assert (run.pages, run.verdict) == (1, "complete")
    assert brief(pipeline.changes()) == [("new", "p03", "13", None)]
    for limits in ({"failed": True}, {"callback": "other"}):
        with pytest.raises(ProjectError, match="nothing to reprocess"):
            pipeline.reprocess(**limits)


def test_missing_pages_wait_for_the_next_crawl(everywhere, shop):
    everywhere.crawl(RIGHT.replace("a.next", "a.none"), url=shop.url)
    asked = len(shop.site.requests)
    assert everywhere.reprocess(RIGHT.replace('follow("a.next"', 'crawl("/mistake"')).verdict == "partial"
    run = everywhere.reprocess(RIGHT)
    assert (run.verdict, run.drops[Reason.NOT_ARCHIVED]) == ("partial", 1) and "lacks 1 page" in run.why
    assert len(shop.site.requests) == asked
    run = everywhere.again()
    assert (run.verdict, run.pages, run.new) == ("complete", 3, 2)


def test_pages_from_before_the_archive_keep_their_results(pipeline, shop):
    pipeline.crawl(watcher(), url=shop.url)
    with pytest.raises(ProjectError, match='add "archive": True'):
        pipeline.reprocess()
    pipeline.save(RIGHT.replace("callback=self.listing)", "callback=self.listing, age=0)", 1))
    pipeline.again()
    run = pipeline.reprocess()
    assert (run.pages, run.drops[Reason.NOT_ARCHIVED], run.changes) == (1, 13, 0)
    assert pipeline.status.succeeded == 14


def test_a_page_that_was_read_with_the_archive_off_is_not_brought_back(pipeline, shop):
    pipeline.crawl(RIGHT, url=shop.url)
    pipeline.save(watcher())
    pipeline.again("rerun")
    assert bodies(pipeline) == [] and len(bodies(pipeline, with_earlier=True)) == 14


def test_a_new_save_and_a_new_callback_reach_the_pages_below(pipeline, shop):
    pipeline.crawl(RIGHT, url=shop.url)
    mended = RIGHT.replace("self.product)", "self.item, save=response.url[-1])").replace(
        "def product", "def item"
    )
    run = pipeline.reprocess(mended.replace('{"sku"', '{"list": response.save, "sku"'))
    assert (run.verdict, run.failed, run.changed) == ("complete", 0, 12)
    assert [each["list"] for each in by_sku(pipeline.results)] == list("000000000011")


def test_a_reprocess_and_a_crawl_do_not_mix(pipeline, shop):
    recrawling = watcher(archive=True, age=100, auto_recrawl=True)
    pipeline.save(recrawling, rate=1, url=shop.url)
    pipeline.control.start("p")
    pipeline.finish(for_seconds=2)
    with pytest.raises(ProjectError, match="in the middle of a crawl"):
        pipeline.reprocess()
    pipeline.finish()
    asked = len(shop.site.requests)
    pipeline.rig.now += 1000
    assert pipeline.reprocess(callback="product").pages == 12
    assert len(shop.site.requests) == asked


def test_a_304_runs_the_callback_on_the_archived_page(everywhere, site):
    site.pages.update({"/": conditional(page("home", "/a"), '"1"'), "/a": conditional(page("a"), '"1"')})
    everywhere.crawl(ARCHIVING, url=f"{site.url}/")
    site.pages["/a"] = conditional(page("b"), '"2"')
    everywhere.save(ARCHIVING.replace(".text()", ".text().upper()"))
    assert everywhere.again().verdict == "complete"
    assert sorted(everywhere.results) == ["B", "HOME"]
    assert everywhere.control.task("p", f"{site.url}/").track.status_code == 304

    with everywhere.control.results.database.transaction() as connection:
        connection.execute(archived_pages.delete())
    assert everywhere.again().verdict == "complete"
    assert dict(bodies(everywhere)) == {"": page("home", "/a"), "a": page("b")}


def test_a_login_page_replaces_nothing_and_a_reprocess_does_not_log_in(pipeline, site):
    form = '<form method="post" action="/enter"><input type="password" name="password"></form>'
    site.pages.update({"/login": form, "/enter": page("welcome", "/a"), "/a": page("a")})
    script = """
    crawl_config = {"archive": True, "session": "me"}

    def on_start(self):
        self.crawl(self.args["url"], callback=self.login)

    @logs_in
    def login(self, response):
        self.submit("form", {"password": "x"}, callback=self.page)

    def page(self, response):
        self.follow(callback=self.page)
        return response.doc("h1").text()
    """
    pipeline.crawl(script, url=f"{site.url}/login")
    site.pages["/a"] = moved("/login")
    assert pipeline.again("rerun").failures == {Reason.LOGGED_OUT: 1}
    assert bodies(pipeline) == [("a", page("a")), ("enter", page("welcome", "/a")), ("login", form)]
    asked = len(site.requests)
    assert pipeline.reprocess(script.replace(".text()", ".text().upper()")).changed == 2
    assert len(site.requests) == asked


def test_an_error_page_or_a_login_page_that_a_callback_reads_replaces_nothing(pipeline, site):
    site.pages.update({"/enter": page("welcome", "/a", "/b"), "/a": page("a"), "/b": page("b"), "/login": ""})
    script = """
    crawl_config = {"archive": True, "session": "me"}

    def on_start(self):
        self.crawl(self.args["url"], data={"password": "x"}, callback=self.page)

    @catch_status_code_error
    def page(self, response):
        if response.url.endswith("/login"):
            return self.on_start()
        self.follow(callback=self.page)
        return response.status_code
    """
    pipeline.crawl(script, url=f"{site.url}/enter")
    good = bodies(pipeline)
    site.pages.update({"/a": moved("/login"), "/b": FORBIDDEN})
    assert pipeline.again("rerun").failed == 0
    assert bodies(pipeline) == good
    pipeline.reprocess()
    assert 403 in pipeline.results


def test_an_overtaken_attempt_stores_no_page_and_a_rendering_is_kept(pipeline):
    def outcome(lease, rendering):
        kept = Page(Task("p", "id", "http://a.test/a"), "http://a.test/a", body=b"same", rendering=rendering)
        return Outcome("p", lease, "id", kept.url, archived=pack_page(kept, 0))

    newer = Rendering('"newer"', b"png")
    for each in (outcome(1, None), outcome(3, newer), outcome(2, Rendering()), outcome(3, newer)):
        pipeline.control.results.write([each])
    assert [each.page.rendering for each in pipeline.control.results.archive.read("p")] == [newer]
    assert rows(pipeline) == [1, 1]


def test_a_result_sink_that_saves_nothing_leaves_the_archive_whole(pipeline, shop):
    class Collector(ResultWorker):
        def on_result(self, task, result):
            taken.append(result)

    taken = []
    pipeline._writer = ResultWriter(pipeline.control.results, Sink(Collector))
    pipeline.crawl(WRONG, url=shop.url)
    assert pipeline.reprocess(RIGHT).pages == 14
    assert by_sku(taken[12:]) == shop.records


def test_the_debugger_opens_an_archived_page(pipeline, shop, tmp_path):
    pipeline.crawl(WRONG, url=shop.url)
    shop.prices["p01"] = 99
    debugger = Debugger(Settings(data_path=str(tmp_path)), pipeline.control)
    replay = debugger.replay("p", pipeline.control.task("p", f"{shop.site.url}/product/p01").taskid)
    source = f"from pyspider_like import *\nclass Handler(BaseHandler):{RIGHT}"
    try:
        run = debugger.run("p", RunRequest(source, replay.step, replay.page))
    finally:
        debugger.sandbox.close()
    assert json.loads(bytes(run.results[0])) == {"sku": "p01", "price": "11"}


def test_from_the_command_line_with_a_secret(cli, site):
    def one(script, *options, **checks):
        cli.script(f"class Handler(BaseHandler):{script}")
        arguments = "--data-path", "data", "one", "spider.py", "-a", f"url={site.url}/", *options
        return cli.run(*arguments, env={"PYSPIDER_LIKE_SECRET_KEY": "open-sesame"}, **checks)

    site.pages["/"] = page("open-sesame")
    script = ARCHIVING.replace(".text()", '.text() == self.secrets["KEY"] or "no"')
    assert "has no archive" in one(script, "--reprocess", status=1).stderr
    one(script.replace("==", "!="))
    asked, done = len(site.requests), one(script, "--reprocess")
    assert json.loads(done.stdout)["result"] is True and "1 changed" in done.stderr
    assert len(site.requests) == asked
    with Settings(data_path=str(cli.folder / "data")).databases([Part.RESULTDB]) as databases:
        (entry,) = ArchiveStore(databases[Part.RESULTDB]).read("spider")
    assert b"<secret:KEY" in entry.page.body and b"sesame" not in entry.page.body
    assert "Queued 1 page" in cli.run("project", "reprocess", "spider").stdout
    assert "is being reprocessed" in cli.run("project", "rerun", "spider", status=1).stderr
