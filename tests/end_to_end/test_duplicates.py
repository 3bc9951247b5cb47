"""What counts as the same page, message or file, and what is said when something is dropped."""

from collections import Counter

import pytest

from pyspider_like.model.reasons import Reason
from tests.end_to_end.test_recrawls import DAILY, DAY
from tests.rigs.pipeline import FOLLOW, moved, page


@pytest.mark.parametrize("direct", [[], ["/page"]])
def test_links_that_land_on_one_page_run_one_callback(pipeline, site, direct, capsys):
    site.pages = {"/": page("home", "/a", "/b", "/c", *direct), "/page": page("page", "/page", "/a")}
    site.pages |= {"/a": moved("/page"), "/b": moved("/page#top"), "/c": moved("/a")}
    script = FOLLOW.replace("self.follow", "print('ran', response.url); self.follow")
    assert sorted(pipeline.crawl(script, url=site.url)) == ["home", "page"]
    assert "".join(capsys.readouterr()).count("ran http") == 2
    pipeline.control.rerun("p")
    assert sorted(pipeline.finish()) == ["home", "page"]


def test_so_does_a_link_to_where_the_start_url_landed(pipeline, site):
    site.pages = {"/": moved("/en/"), "/en/": page("home", "/en/")}
    assert pipeline.crawl(url=site.url) == ["home"]
    pipeline.control.rerun("p")
    assert pipeline.finish() == ["home"]


def test_self_crawl_keeps_each(pipeline, site):
    site.pages = {
        "/": page("home", "/a", "/b"),
        "/page": page("page"),
        "/a": moved("/page"),
        "/b": moved("/page"),
    }
    script = FOLLOW.replace("self.follow(", "self.crawl(response.links(), ")
    assert sorted(pipeline.crawl(script, url=site.url)) == ["home", "page", "page"]


def test_pages_that_pass_through_one_address_are_not_duplicates(pipeline, site):
    site.default = lambda request: (
        page(request.path)
        if request.headers["Cookie"]
        else moved("/gate", **{"Set-Cookie": f"to={request.path}"})
    )
    site.pages = {"/": page("/", "/a", "/b"), "/gate": lambda request: moved(request.headers["Cookie"][3:])}
    assert sorted(pipeline.crawl(url=site.url)) == ["/", "/a", "/b"]


def test_a_redirect_loop_still_fails(pipeline, site):
    site.pages = {"/": page("home", "/a", "/b"), "/a": moved("/b"), "/b": moved("/a")}
    pipeline.crawl(url=site.url)
    assert pipeline.status.failures == {Reason.TOO_MANY_REDIRECTS: 2}


def test_a_page_stays_fresh_when_the_link_that_had_it_is_gone(pipeline, site):
    site.pages = {"/": page("home", "/a"), "/page": page("old"), "/a": moved("/page"), "/b": moved("/page")}
    pipeline.crawl(DAILY, url=site.url)
    site.pages |= {"/": page("home", "/b"), "/page": page("new")}
    assert sorted(pipeline.finish(after=DAY)) == ["home", "new"]


@pytest.mark.parametrize(("start", "expected"), [("/", ["home", "there"]), ("/out", ["deeper", "there"])])
def test_only_a_start_urls_redirect_moves_a_crawl(pipeline, site, other_site, start, expected):
    site.pages = {"/": page("home", "/out"), "/out": moved(other_site.url)}
    other_site.pages = {"/": page("there", "/deeper"), "/deeper": page("deeper")}
    assert sorted(pipeline.crawl(url=site.url + start)) == expected


def test_one_url_is_a_task_in_each_session(pipeline, site):
    site.default = lambda request: (200, {"Set-Cookie": f"who={request.path[1:]}"}, "")
    site.pages["/account"] = lambda request: request.headers["Cookie"]
    script = """
        crawl_config = {"session": "ann"}
        def on_start(self):
            for who in ("ann", "bob"):
                self.crawl(self.args["url"] + "/" + who, session=who, save=who, callback=self.home)
        def home(self, response):
            self.crawl("/account", session=response.save, callback=self.account)
            self.crawl("/account", callback=self.account)
        def account(self, response):
            return response.text
    """
    assert sorted(pipeline.crawl(script, url=site.url)) == ["who=ann", "who=bob"]


def test_repeats_within_a_callback_are_counted_and_other_options_named_once(pipeline, site, caplog):
    site.default = "x"
    script = """
        def on_start(self):
            url = self.args["url"]
            self.crawl([url + "/a", url + "/a", url + "/b"], callback=self.page)
            self.crawl([url + "/a", url + "/b"], callback=self.page, save=2)
            for _ in range(2):
                self.crawl(url, data="x", callback=self.page)
        def page(self, response):
            pass
    """
    pipeline.crawl(script, url=site.url)
    assert (len(site.requests), pipeline.status.drops) == (3, {Reason.DUPLICATE: 4})
    assert caplog.text.count("twice, with different options") == 1


def test_each_message_has_a_result_which_the_next_crawl_replaces(pipeline, site):
    script = DAILY.replace(
        "self.follow(callback=self.page)", "[self.send_message('p', [response.text, n]) for n in range(5)]"
    )
    script += "    def on_message(self, project, message): return message"
    site.default = "old"
    assert sorted(pipeline.crawl(script, url=site.url)) == [["old", n] for n in range(5)]
    site.default = "new"
    assert sorted(pipeline.finish(after=DAY)) == [["new", n] for n in range(5)]
    for word in ("a", "b"):
        pipeline.control.send_message("p", word)
    assert len(pipeline.finish()) == 7


def test_downloads_that_want_one_path_are_named(pipeline, site, caplog):
    site.default = lambda request: request.path
    script = """
        def on_start(self):
            for name in "abca":
                self.download(self.args["url"] + "/" + name, "file")
            self.crawl(self.args["url"], callback=self.page)
        def page(self, response):
            self.download("/d", "file")
    """
    pipeline.crawl(script, url=site.url)
    assert Counter(request.path for request in site.requests) == {"/": 1, "/a": 1}
    assert pipeline.status.drops == {Reason.PATH_TAKEN: 3, Reason.DUPLICATE: 1}
    assert f"{site.url}/d is not downloaded (path_taken): file is the file of {site.url}/a" in caplog.text


def test_a_link_that_lands_on_another_callbacks_page_hides_nothing(pipeline, site):
    site.default = lambda request: page(request.path)
    site.pages = {
        f"/{n}": f'<a class="item" href="/item{n}">x</a><a class="next" href="/{n + 1}">x</a>'
        for n in range(4)
    }
    site.pages["/item0"] = moved("/2")
    script = """
        def on_start(self):
            self.crawl(self.args["url"], callback=self.listing)
        def listing(self, response):
            self.follow(".item", callback=self.item)
            self.follow(".next", callback=self.listing)
        def item(self, response):
            return response.doc("h1").text()
    """
    assert sorted(pipeline.crawl(script, url=site.url + "/0")) == ["/item1", "/item2", "/item3"]


def test_a_failed_attempt_leaves_no_stale_copy(pipeline, site):
    site.pages = {"/": page("home", "/x"), "/x": moved("/page"), "/page": page("old")}
    pipeline.crawl(DAILY, url=site.url)
    site.pages["/x"] = moved("/gone")
    pipeline.finish(after=DAY)
    site.pages |= {"/": page("home", "/page"), "/page": page("new")}
    assert sorted(pipeline.finish(after=DAY)) == ["home", "new"]
