"""A crawl that is repeated gives what a fresh one would."""

import hashlib
import os
import random

import pytest

from tests.rigs.pipeline import FOLLOW, conditional, moved, page, pipeline_in
from tests.rigs.support import ROOT, until

DAY = 86400
DAILY = f"""
    crawl_config = {{"age": {DAY / 2}}}

    @every(seconds={DAY})
    def on_start(self):
        self.crawl(self.args["url"], callback=self.page)

    def page(self, response):
        self.follow(callback=self.page)
        return response.doc("h1").text()
"""


def test_what_lies_below_an_unchanged_page_is_reached(pipeline, site):
    site.pages = {f"/{n}": conditional(page(n, f"/{n + 1}", "/leaf"), f'"{n}"') for n in range(3)}
    site.pages |= {"/3": conditional(page("old"), '"old"'), "/leaf": conditional(page("leaf"), '"leaf"')}
    pipeline.crawl(DAILY, url=site.url + "/0")
    site.pages["/3"] = conditional(page("new"), '"new"')
    assert sorted(pipeline.finish(after=DAY)) == ["0", "1", "2", "leaf", "new"]
    assert [request.headers["If-None-Match"] for request in site.hits("/leaf")] == [None, '"leaf"']


def test_the_tutorials_script_sees_a_new_price_on_nginx(cli, nginx, tmp_path):
    source = (ROOT / "docs/tutorial.md").read_text().split("```python\n")[1].partition("```")[0]
    source = source.replace('cron="0 6 * * *"', "seconds=2").replace("12 * 60 * 60", "1")
    (tmp_path / "books.py").write_text(source)
    (root := tmp_path / "site").mkdir()

    def book(number, price):
        link = f'<p class="related"><a href="{number + 1}.html">x</a></p>' * (number < 3)
        (root / f"{number}.html").write_text(f'<h1>{number}</h1><b class="price">{price}</b>{link}')
        os.utime(root / f"{number}.html", (price, price))

    def prices():
        return sorted(result["price"] for result in cli.results("export", "books"))

    for number in (1, 2, 3):
        book(number, 10)
    with nginx(tmp_path / "nginx", root) as server:
        cli.run("project", "add", "books.py", "-a", f"url={server.url}/1.html", "--start")
        cli.start_all()
        until(lambda: prices() == [10, 10, 10])
        book(3, 20)
        until(lambda: prices() == [10, 10, 20])


@pytest.mark.parametrize("start", ["/", "/latest"])
def test_validators_belong_to_the_url_that_gave_them(pipeline, site, start):
    site.pages = {f"/{name}": conditional(page(name), '"same"') for name in ("v1", "v2")}
    site.pages |= {"/": '<a href="/latest">x</a>', "/latest": moved("/v1")}
    assert pipeline.crawl(DAILY, url=site.url + start) == pipeline.finish(after=DAY) == ["v1"]
    assert [request.headers["If-None-Match"] for request in site.hits("/v1")] == [None, '"same"']
    site.pages["/latest"] = moved("/v2")
    assert pipeline.finish(after=DAY) == ["v2"]
    site.pages["/latest"] = conditional(page("here"), '"same"')
    assert pipeline.finish(after=DAY) == ["here"]
    site.pages["/latest"] = moved("/v1")
    assert pipeline.finish(after=DAY) == ["v1"]


class ChangingSite:
    """Pages, and addresses that redirect to them. A page's ETag is its content's, which may come back."""

    PAGES = [f"/p{number}" for number in range(18)]
    ALIASES = [f"/r{number}" for number in range(8)]

    def __init__(self, seed, clock):
        self.random, self.clock = random.Random(seed), clock
        self.bodies, self.links, self.targets = {}, {}, {}
        self.outage = None
        self.change(1)

    def change(self, share):
        pick = self.random
        for path in self.PAGES:
            if pick.random() < share:
                count = 5 if path == "/p0" else pick.choice([0, 0, 2, 4])
                self.links[path] = pick.sample(self.PAGES + self.ALIASES, count)
            if pick.random() < share:
                self.bodies[path] = pick.randrange(2)
        for place, path in enumerate(self.ALIASES):
            if pick.random() < share:
                self.targets[path] = pick.choice(self.PAGES[:9] + self.ALIASES[:place])
        if share < 1:  # some pages move, and some come back
            for path in self.PAGES[9:]:
                if pick.random() < share / 2 and self.targets.pop(path, None) is None:
                    self.targets[path] = pick.choice(self.PAGES[:9])

    def plan_outage(self):
        failure = self.random.choice([(500, {}, ""), (429, {}, ""), (503, {"Retry-After": 7}, ""), None])
        self.outage = {
            "after": self.random.randrange(25),
            "seconds": self.random.uniform(0, 50),
            "with": failure,
        }

    def reachable(self):
        found, paths = set(), ["/p0"]
        while paths:
            path = paths.pop()
            while path in self.targets:
                path = self.targets[path]
            if path not in found:
                found.add(path)
                paths += self.links[path]
        return found

    def __call__(self, request):
        if outage := self.outage:
            outage["after"] -= 1
            if outage["after"] < 0 and self.clock() < outage.setdefault(
                "ends", self.clock() + outage["seconds"]
            ):
                return outage["with"]
        if request.path in self.targets:
            return moved(self.targets[request.path])
        if request.path not in self.bodies:
            return 404, {}, ""
        body = page(f"{request.path} {self.bodies[request.path]}", *self.links[request.path])
        # Pages with no links share their ETags, as files of one size and age do.
        version = body if self.links[request.path] else str(self.bodies[request.path])
        return conditional(body, f'"{hashlib.md5(version.encode()).hexdigest()}"')(request)


def recrawl_a_changing_site(seed, site, folder, database_urls=None):
    with pipeline_in(folder / "daily", database_urls) as daily:
        site.default = model = ChangingSite(seed, lambda: daily.now)
        daily.crawl(DAILY, url=site.url + "/p0")
        for day in range(5):
            model.change(0.3)
            model.plan_outage()
            if day == 2:
                daily.rig.restart()
            if day == 3:
                daily.control.rerun("p")
            results, model.outage = daily.finish(after=DAY), None
            with pipeline_in(folder / f"fresh{day}") as fresh:
                expected = sorted(fresh.crawl(FOLLOW, url=site.url + "/p0"))
            reachable = model.reachable()
            assert expected == sorted(f"{path} {model.bodies[path]}" for path in reachable)
            assert sorted(each for each in results if each.split()[0] in reachable) == expected, f"day {day}"
            assert daily.status.failed == 0
        assert any(request.headers["If-None-Match"] for request in site.requests)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RECRAWL_SEEDS", "10"))))
def test_each_pass_over_a_changing_site_equals_a_fresh_crawl(seed, site, tmp_path):
    recrawl_a_changing_site(seed, site, tmp_path)


def test_on_every_database(site, tmp_path, database_urls):
    recrawl_a_changing_site(-1, site, tmp_path, database_urls)
