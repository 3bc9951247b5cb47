"""Whether a run is complete, partial or broken, and why."""

from contextlib import ExitStack, closing

import pytest

from benchmarks.servers import free_port
from pyspider_like.control.dashboard import project_views
from pyspider_like.model.errors import ProjectError, ScriptError
from tests.rigs.pipeline import FOLLOW, page
from tests.rigs.shop import BLOCK_PAGE, FORBIDDEN, GONE, Shop, watcher
from tests.rigs.support import Site


def test_a_run_has_its_own_counts(everywhere, shop):
    shop.answer_for_products(FORBIDDEN, ["p00", "p01"])
    everywhere.crawl(watcher(age=3600), url=shop.url)
    run = everywhere.run
    assert (run.run, run.trigger, run.verdict, run.pages, run.failed) == (1, "start", "partial", 22, 2)
    assert run.why.startswith("2 of 20 pages for product failed: HTTP 403.")
    assert "`project retry-failed p`" in run.why
    assert everywhere.status.label == "Partial"
    del shop.site.pages["/product/p00"]
    run = everywhere.again("retry_failed", after=1)
    assert (run.trigger, run.verdict, run.pages, run.failed, run.new) == ("repair", "partial", 2, 1, 1)
    shop.site.pages.clear()
    run = everywhere.again()
    assert (run.verdict, run.pages, run.failed, run.failures, run.ended > run.started) == (
        "complete",
        22,
        0,
        {},
        True,
    )


def test_most_of_a_callbacks_pages_failing_breaks_it(pipeline, shop):
    shop.answer_for_products(FORBIDDEN, list(shop.prices)[:10])
    pipeline.crawl(watcher(age=1), url=shop.url)
    assert pipeline.run.verdict == "partial"
    shop.answer_for_products(FORBIDDEN, ["p10"])
    assert pipeline.again().verdict == "broken"
    assert pipeline.status.why.startswith("Finished, but run 2 is broken. 11 of 20 pages for product failed")


def test_an_outage_breaks_it(pipeline, site):
    shop = Shop(site, 10)
    site.default = lambda request, answer=site.default: answer(request) if len(site.requests) < 4 else None
    pipeline.crawl(watcher(), url=shop.url)
    assert (pipeline.run.verdict, pipeline.run.failed) == ("broken", 8)


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("def product(self, response): 1 / 0", "20 of 20 pages for product failed: ZeroDivisionError"),
        ("def on_start(self): 1 / 0", "on_start failed: ZeroDivisionError"),
        ("def on_finished(self): 1 / 0", "on_finished failed: ZeroDivisionError"),
        ("def on_start(self): pass", "on_start asked for no valid page."),
        ("def on_start(self): self.crawl('htp://a.test/')", "on_start asked for no valid page: 1 URL cannot"),
    ],
)
def test_a_script_that_fails_breaks_it_on_every_day(pipeline, shop, more, why):
    pipeline.crawl(watcher(more), url=shop.url)
    for run in (pipeline.run, pipeline.again()):
        assert (run.verdict, run.why[: len(why)]) == ("broken", why)
    pipeline.save(watcher(), url=shop.url)
    assert pipeline.again("rerun").verdict == "complete"


def test_on_start_failing_on_a_later_day_breaks_that_run_alone(pipeline, shop):
    pipeline.crawl(watcher(), url=shop.url)
    pipeline.save(watcher("def on_start(self): 1 / 0"), url=shop.url)
    assert pipeline.again().verdict == "broken"
    pipeline.save(watcher(), url=shop.url)
    assert pipeline.again().why.startswith("No page was due to be fetched. So the results are the earlier")


def test_skipping_yesterdays_failures_is_no_success(pipeline, shop):
    shop.answer_for_products(FORBIDDEN)
    script = watcher().replace("    def listing", "    @config(age=3600)\n    def listing")
    pipeline.crawl(script, url=shop.url)
    assert [(run.pages, run.verdict) for run in (pipeline.again(after=1), pipeline.again())] == [
        (0, "broken"),
        (2, "broken"),
    ]


def test_a_few_old_failures_among_pages_that_are_not_due_do_not_break_it(pipeline, shop):
    shop.answer_for_products(FORBIDDEN, ["p00"])
    script = watcher().replace("    def listing", "    @config(age=3600)\n    def listing")
    pipeline.crawl(script, url=shop.url)
    run = pipeline.again()
    assert (run.verdict, run.failed, run.why[:30]) == ("partial", 0, "1 of 20 pages for product fail")
    del shop.prices["p00"]
    assert pipeline.again().verdict == "complete"


def test_dead_links_and_bans_do_not_break_an_ordinary_crawl(pipeline, site):
    site.robots = "User-agent: *\nDisallow: /private"
    site.pages["/"] = page("home", *(f"/{folder}/{n}" for folder in ("dead", "private") for n in range(6)))
    pipeline.crawl(url=site.url)
    assert (pipeline.run.verdict, pipeline.run.failed) == ("complete", 12)
    assert "6 links answered 404 or 410, and robots.txt forbids 6 pages" in pipeline.run.why


@pytest.mark.parametrize("robots", ["", "User-agent: *\nDisallow: /"])
def test_a_start_url_that_is_dead_or_forbidden_breaks_it(pipeline, site, robots):
    site.robots = robots
    pipeline.crawl(url=site.url)
    assert pipeline.run.verdict == "broken"
    assert pipeline.run.why.startswith("The callback 'page' had nothing to read:")


def test_every_product_being_dead_breaks_even_a_first_run(pipeline, shop):
    shop.answer_for_products(GONE)
    pipeline.crawl(watcher(), url=shop.url)
    assert pipeline.run.verdict == "broken"


@pytest.mark.parametrize(("alive", "verdict"), [(4, "partial"), (1, "broken")])
def test_a_few_dead_hosts_do_not_break_a_broad_crawl(pipeline, alive, verdict):
    with ExitStack() as stack:
        sites = [stack.enter_context(closing(Site())) for _ in range(alive)]
        for site in sites:
            site.default = page("alive")
        dead = f"http://127.0.0.1:{free_port()}"
        urls = [site.url for site in sites] + [f"{dead}/{number}" for number in range(10)]
        pipeline.crawl(FOLLOW.replace('self.args["url"]', repr(urls)))
    assert (pipeline.run.verdict, pipeline.run.failed) == (verdict, 10)


@pytest.mark.parametrize(
    ("product", "why"),
    [
        ("{'sku': 'x', 'price': None}", "'price' has gone empty or missing: it is filled in 0 of 20 records"),
        ("{'sku': 'x'}", "'price' has gone empty or missing"),
        ("None", "The results shrank from 20 in run"),
    ],
)
def test_a_lost_field_breaks_every_run_until_it_is_back(pipeline, shop, product, why):
    pipeline.crawl(watcher(age=1), url=shop.url)
    for _ in range(2):
        pipeline.save(watcher(f"def product(self, response): return {product}", age=1), url=shop.url)
        for run in (pipeline.again(), pipeline.again(), pipeline.again(after=0)):
            assert (run.verdict, run.why[: len(why)]) == ("broken", why)
        assert project_views(pipeline.control)[0].gone_empty == ["price"] * (product != "None")
        pipeline.save(watcher(age=1), url=shop.url)
        assert (pipeline.again().verdict, project_views(pipeline.control)[0].gone_empty) == ("complete", [])


def test_a_block_that_spreads_over_days_is_measured_against_the_last_whole_run(pipeline, shop):
    pipeline.crawl(watcher(age=1), url=shop.url)
    verdicts = []
    for blocked in (5, 9, 13):
        shop.answer_for_products(BLOCK_PAGE, list(shop.prices)[:blocked])
        verdicts.append(pipeline.again().verdict)
    assert (verdicts, "was in 20 of 20 in run 1" in pipeline.run.why) == (
        ["partial", "partial", "broken"],
        True,
    )


def test_a_start_page_that_leads_nowhere_any_more_breaks_it(pipeline, shop):
    pipeline.crawl(watcher(age=1), url=shop.url)
    shop.site.pages["/list/0"] = BLOCK_PAGE
    for run in (pipeline.again(), pipeline.again()):
        assert (run.verdict, run.why[:51]) == (
            "broken",
            "1 of 1 page for listing gave no link and no result,",
        )


def test_a_callback_whose_pages_are_all_forbidden_breaks_no_quiet_day(pipeline, shop):
    shop.site.robots = "User-agent: *\nDisallow: /reviews"
    more = "@config(age=1)\n    def listing(self, response):\n        self.follow('a.product', callback=self.product)\n"
    more += "        self.crawl([f'/reviews/{n}' for n in range(5)], callback=self.review)\n    def review(self): pass"
    pipeline.crawl(watcher(more), url=shop.url)
    assert [run.verdict for run in (pipeline.run, pipeline.again())] == ["complete"] * 2


def test_results_that_robots_txt_keeps_from_being_read_again_are_named(pipeline, shop):
    pipeline.crawl(watcher(), url=shop.url)
    shop.site.robots = "User-agent: *\nDisallow: /product/p0"
    run = pipeline.again("rerun")
    assert (run.verdict, run.why) == ("partial", "robots.txt now forbids 10 pages, whose results are old.")


def test_a_field_that_the_script_renames_is_not_lost(pipeline, shop):
    pipeline.crawl(watcher(age=1), url=shop.url)
    pipeline.save(watcher(age=1).replace('"price":', '"cost":'), url=shop.url)
    assert [pipeline.again().verdict for _ in range(2)] == ["complete"] * 2


def test_a_field_that_only_the_new_pages_have_lost(pipeline, site):
    shop = Shop(site, 60)
    script = watcher().replace("    def listing", "    @config(age=1)\n    def listing")
    pipeline.crawl(script, url=shop.url)
    shop.prices["one without"] = ""
    assert pipeline.again().verdict == "complete"
    shop.prices.update({f"q{number}": "" for number in range(6)})
    assert [pipeline.again().verdict for _ in range(2)] == ["broken"] * 2


def test_a_field_that_few_results_have_may_come_and_go(pipeline, shop):
    product = (
        "def product(self, response): return {'n': 1, 'sale': response.doc('.price').text() == '10' or None}"
    )
    pipeline.crawl(watcher(product, age=1), url=shop.url)
    shop.prices["p00"] = 11
    assert pipeline.again().verdict == "complete"


def test_a_single_page_that_loses_its_price(pipeline, shop):
    pipeline.crawl(
        watcher("def listing(self, response): return self.product(response)", age=1),
        url=f"{shop.site.url}/product/p00",
    )
    shop.answer_for_products(BLOCK_PAGE)
    assert pipeline.again().verdict == "broken"


def test_a_snapshot_that_shrinks_by_over_half_removes_nothing_until_that_is_accepted(everywhere, shop):
    everywhere.crawl(watcher(snapshot=True), url=shop.url)
    with pytest.raises(ProjectError, match="nothing to accept"):
        everywhere.control.runs.store.accept("p")
    shop.prices = dict(list(shop.prices.items())[:9])
    for run in (everywhere.again(), everywhere.again()):
        assert (run.verdict, run.removed, len(everywhere.results)) == ("broken", 0, 20)
        assert run.why.startswith("The results shrank from 20 in run 1 to 9.")
    assert everywhere.control.runs.store.accept("p") == 3
    run = everywhere.again()
    assert (run.verdict, run.removed, len(everywhere.results)) == ("complete", 11, 9)


def test_a_blank_start_page_breaks_a_snapshot(pipeline, shop):
    pipeline.crawl(watcher(snapshot=True), url=shop.url)
    shop.site.pages["/list/0"] = BLOCK_PAGE
    assert [(pipeline.again().verdict, len(pipeline.results)) for _ in range(2)] == [("broken", 20)] * 2


@pytest.mark.parametrize(
    ("expect", "why"),
    [
        ({"results": 20, "fields": {"price": 0.9}}, None),
        ({"results": 21}, "It has 20 results, and expect asks for 21."),
        ({"fields": {"price": 0.95}}, "'price' is filled in 90% of the results, and expect asks for 95%."),
        ({"fields": {"prize": 0.1}}, "'prize' is filled in 0% of the results, and expect asks for 10%."),
    ],
)
def test_expect(pipeline, shop, expect, why):
    shop.prices.update(p00="", p01="")
    pipeline.crawl(watcher(expect=expect), url=shop.url)
    assert (pipeline.run.verdict, pipeline.run.why) == (
        ("broken", why) if why else ("complete", "It read 22 pages.")
    )


def test_expect_takes_the_place_of_the_comparison(pipeline, shop):
    pipeline.crawl(watcher(snapshot=True, expect={"results": 1, "fields": {"price": 0}}), url=shop.url)
    shop.prices = {"p00": ""}
    assert pipeline.again().verdict == "complete"


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"expect": 500}, "expect=500 is not valid"),
        ({"expect": {"result": 5}}, "unknown field `result`"),
        ({"expect": {"fields": {"price": 90}}}, "<= 1"),
        ({"expect": {"fields": ["price"]}}, 'as in {"results": 500'),
        ({"keep_runs": 0}, "keep_runs=0 is not valid"),
        ({"snapshot": "daily"}, "snapshot='daily' is not valid"),
        ({"result_key": 1}, "result_key=1 is not valid"),
        ({"result_schema": {"price": "float"}}, "Give a dataclass"),
        ({"notify": "hooks.example/hush"}, "which is not a URL"),
        ({"notify": ["https://[hush"]}, "which is not a URL"),
        ({"notify": ["pigeon://hush"]}, "Apprise has no such service"),
        ({"notify": {"url": "https://a.test/hush", "on": "failed"}}, "The events are broken, stalled"),
    ],
)
def test_a_bad_setting_is_refused_when_it_is_saved(pipeline, config, words):
    with pytest.raises(ScriptError) as caught:
        pipeline.save(watcher(**config))
    assert words in str(caught.value)
    assert "hush" not in str(caught.value)
    assert pipeline.control.projects.names() == []


def test_raising_max_pages_goes_on_from_where_it_stopped(everywhere, site):
    site.tree(30)
    for most, verdict in ((10, "partial"), (10, "partial"), (25, "partial"), (100, "complete")):
        everywhere.crawl(f"    crawl_config = {{'max_pages': {most}}}\n{FOLLOW}", url=f"{site.url}/0")
        assert (everywhere.run.verdict, len(site.requests)) == (verdict, min(most, 30))
        assert ("max_pages left" in everywhere.status.why) == (verdict == "partial")
        assert everywhere.rig.tally().pages == min(most, 30)
    assert sorted(map(int, everywhere.results)) == list(range(30))


def test_pages_that_robots_txt_forbids_do_not_count_against_max_pages(pipeline, site):
    site.robots, site.default = "User-agent: *\nDisallow: /private", page("x")
    site.pages["/"] = page("home", *(f"/{folder}/{n}" for folder in ("private", "open") for n in range(8)))
    pipeline.crawl(f"    crawl_config = {{'max_pages': 5}}\n{FOLLOW}", url=site.url)
    assert (len(site.requests), pipeline.run.why[:33]) == (5, "max_pages left 4 pages unfetched.")


@pytest.mark.parametrize(("usual", "verdict"), [("Product {}", "broken"), ("In stock", "complete")])
def test_results_that_differed_and_are_now_one_text(pipeline, site, usual, verdict):
    paths = [f"/{number}" for number in range(10)]
    site.pages = {"/": page("shop", *paths)}
    site.default = lambda request: page(usual.format(request.path))
    pipeline.crawl(url=site.url)
    site.default = page("Back soon")
    assert pipeline.again("rerun").verdict == verdict
    assert ("10 of 11 results differed in run 1" in pipeline.run.why) is (verdict == "broken")
    site.default = lambda request: page(f"New {request.path}")
    assert pipeline.again("rerun").verdict == "complete"
