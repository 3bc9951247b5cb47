"""Days on which a site must not be taken at its word, and ordinary days that look like them."""

import json

import pytest

from pyspider_like.cli.crawl import project_name
from pyspider_like.export.provenance import read_provenance
from tests.rigs.pipeline import moved, page
from tests.rigs.shop import BLOCK_PAGE, brief, by_sku, list_watcher, watcher

HOUR = 3600
LISTS = """
    crawl_config = {"result_key": "sku"}

    def on_start(self):
        self.crawl(self.args["url"] + "/new", callback=self.arrivals, age=1)
        self.crawl(self.args["url"] + "/a", callback=self.catalog, age=3 * 3600)
        self.crawl(self.args["url"] + "/b", callback=self.catalog, age=5 * 3600)

    def arrivals(self, response):
        return [{"sku": sku, "price": "1"} for sku in response.text.split()]

    def catalog(self, response):
        return self.arrivals(response)
"""


def test_a_record_stays_until_the_pages_that_were_not_due_have_been_read(everywhere, site):
    site.pages = {"/new": "1 2 3", "/a": "4 5", "/b": "6 7"}
    everywhere.crawl(LISTS, url=site.url)
    everywhere.again(after=60)
    site.pages |= {"/new": "1", "/b": "2 6 7"}
    for pages in (1, 2):  # no run reads all three
        run = everywhere.again(after=2 * HOUR)
        assert (run.pages, run.verdict, run.changes, run.results) == (pages, "complete", 0, 7)
        assert "keeps 2 results that may have moved to a page which was not due" in run.why
    assert everywhere.again(after=2 * HOUR).pages == 2
    assert brief(everywhere.changes()) == [("removed", "3", None, "1")]


def test_products_that_are_not_due_hold_no_removal_back(pipeline, shop):
    both = """@config(age=1)
    def listing(self, response):
        self.follow("a.product", callback=self.product)
        return [{"sku": "offer " + each.text(), "price": "1"} for each in response.doc("li a").items()]"""
    pipeline.crawl(watcher(both, result_key="sku"), url=shop.url)
    del shop.prices["p02"]
    assert (pipeline.again().verdict, pipeline.run.removed) == ("complete", 1)


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_list_that_has_gone_blank_is_believed_when_it_is_read_again(pipeline, shop, comes_back):
    shop.prices.update({f"q{number}": 1 for number in range(5)})
    pipeline.crawl(list_watcher(result_key="sku", age=HOUR), url=shop.url)
    shop.prices["p01"] = shop.prices.pop("p01")
    shop.site.pages["/list/2"] = BLOCK_PAGE
    for run in (pipeline.again(), pipeline.again(after=1)):
        assert (run.verdict, run.changes, run.results) == ("partial", 0, 25)
    if comes_back:
        shop.site.pages.clear()
    assert (pipeline.again().verdict, pipeline.run.removed) == ("complete", 0 if comes_back else 5)
    del shop.prices["p03"]  # a page that stays blank holds nothing back
    assert (pipeline.again().verdict, pipeline.run.removed) == ("complete", 1)


def test_a_kept_crawl_drops_what_is_no_longer_linked(cli, site):
    site.pages = {"/": page("home", *"abcde"), **{f"/{name}": page(name) for name in "abcde"}}
    command = ("--data-path", "data", "crawl", site.url, "-o", "out/", "--rate", "inf")
    cli.run(*command)
    site.pages |= {"/": page("home", *"abcd"), "/d": moved("/a")}
    assert "is complete" in cli.run(*command, "--rerun").stderr
    assert sorted(file.stem for file in cli.folder.glob("out/*.md")) == ["a", "b", "c", "index"]
    site.pages["/"] = page("Back soon")
    assert "shrank from 4" in cli.run(*command, "--rerun", status=1).stderr
    assert len(cli.lines("export", project_name(f"{site.url}/"))) == 4


def test_a_reprocess_passes_over_the_error_pages_of_a_broken_run(everywhere, shop):
    everywhere.crawl(watcher(archive=True, age=1), url=shop.url)
    shop.prices["p00"] = 1
    shop.answer_for_products(BLOCK_PAGE, list(shop.prices)[1:])
    assert [everywhere.again().verdict for _ in range(2)] == ["broken"] * 2
    for _ in range(2):
        run = everywhere.reprocess()
        assert (run.verdict, by_sku(everywhere.results)) == ("partial", shop.records)
        assert "19 pages" in run.why
    shop.site.pages.clear()
    assert (everywhere.again().verdict, everywhere.reprocess().verdict) == ("complete", "complete")


def test_a_reprocess_reads_the_new_pages_of_a_site_that_was_redesigned(pipeline, shop):
    script = watcher(archive=True, age=1)
    pipeline.crawl(script, url=shop.url)
    shop.site.pages = {f"/product/{sku}": f'<p class="sku">{sku}</p><i>7</i>' for sku in shop.prices}
    assert pipeline.again().verdict == "broken"
    assert pipeline.reprocess(script.replace('".price"', '"i"')).verdict == "complete"
    assert {each["price"] for each in pipeline.results} == {"7"}


def test_a_workbook_stands_for_yesterday(cli, site):
    output = "out.xlsx"
    script = cli.script("""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(self.args["url"], callback=self.page)

            def page(self, response):
                return response.json
    """)

    def day(count, price, *more, status=0):
        site.pages["/"] = json.dumps([{"tags": [], "sku": n, "price": price} for n in range(count)])
        return cli.run("one", script, "-a", f"url={site.url}/", "-o", output, *more, status=status).stderr

    day(30, "9")
    assert "is complete" in day(16, "8")
    good = (cli.folder / output).read_bytes()
    assert "'price' has gone empty" in day(16, "", status=1)
    assert f"shrank from 16 in {output} to 7" in day(7, "8", status=1)
    assert (cli.folder / output).read_bytes() == good
    if read_provenance(cli.folder / output):  # not every file system can hold it
        assert "is complete" in day(7, "8", "-a", "shelf=small")
