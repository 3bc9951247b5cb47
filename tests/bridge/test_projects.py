"""What a request leaves of the crawl's own task for its URL."""

import threading
import time
from contextlib import closing

import pytest

from tests.bridge.test_service import run_shop
from tests.rigs.bridge import REJECTED, Client, start_bridge
from tests.rigs.support import Site, until

SCRIPT = """
    class Handler(BaseHandler):
        crawl_config = {"session": "a"}
        retry_delay = {"": 0}

        def on_start(self):
            if "url" in self.args:
                self.crawl(self.args["url"], callback=self.product, exetime=float(self.args.get("at", 0)))

        def product(self, response):
            return {"title": response.text}

        def size(self, response):
            return {"size": len(response.text)}

        def again(self, response):
            self.crawl(response.text, callback=self.product, force_update=True)

        @config(timeout=0.2)
        def hasty(self, response):
            pass
"""


@pytest.fixture
def shop(cli, redis_url):
    def start(*arguments):
        cli.run("project", "add", cli.script(SCRIPT, "shop"), "--start", *arguments)
        run_shop(cli, redis_url)
        return Client(redis_url)

    return start


def test_a_rerun_has_the_projects_options_and_not_the_requests(cli, site, shop):
    site.default = (200, {"Set-Cookie": "s=1"}, "page")
    assert shop().ask("shop", f"{site.url}/a", headers="X-Key: secret")["success"]
    answers = iter([(500, {}, ""), "again"])
    site.default = lambda _: next(answers)
    cli.run("project", "rerun", "shop")
    until(lambda: cli.results("export", "shop")[0]["title"] == "again")
    sent = [(hit.headers["X-Key"], hit.headers["Cookie"]) for hit in site.hits("/a")]
    assert sent == [("secret", None), (None, "s=1"), (None, "s=1")]


def test_a_request_takes_the_projects_credentials_to_its_own_sites_alone(cli, site, redis_url):
    source = """
        class Handler(BaseHandler):
            crawl_config = {"headers": {"Authorization": "Bearer s"}}
            def on_start(self):
                self.crawl(self.args["url"], callback=self.product)
            @config(headers={"X-Api-Key": "s"}, data="key=s")
            def product(self, response):
                self.follow(callback=self.product)
    """
    site.default = "x"
    cli.run("project", "add", cli.script(source, "shop"), "--start", "-a", f"url={site.url}")
    run_shop(cli, redis_url)
    cli.run("project", "wait", "shop")
    with closing(Site("127.0.0.2")) as stranger:
        stranger.default = '<a href="/linked">x</a>'
        for each in (site, stranger):
            assert Client(redis_url).ask("shop", f"{each.url}/a", headers="X-Mine: 1")["success"]
        until(lambda: stranger.hits("/linked"))
        assert "proxy cannot be set" in Client(redis_url).error("shop", f"{site.url}/b", proxy=stranger.url)
    hits = *site.hits("/a"), *stranger.requests
    sent = [[hit.headers[name] for name in ("Authorization", "X-Api-Key", "X-Mine")] for hit in hits]
    assert sent == [["Bearer s", "s", "1"], [None, None, "1"], [None, None, None]]
    assert [hit.body for hit in hits] == [b"key=s", b"", b""]


def test_another_callback_leaves_the_crawls_result_alone(cli, site, shop):
    site.default = "page"
    client = shop("-a", f"url={site.url}/a")
    until(lambda: cli.status("shop")["results"])
    assert [client.ask("shop", f"{site.url}/a", "size")["size"] for _ in range(2)] == [4, 4]
    assert sorted(result.get("title") or "" for result in cli.results("export", "shop")) == ["", "page"]
    site.default = lambda _: time.sleep(1) or "late"
    assert client.error("shop", site.url, "hasty", proxyretries=1).startswith("timeout")


def test_a_failed_request_does_not_end_the_crawls_task(cli, site, shop):
    site.default = "page"
    client = shop("-a", f"url={site.url}/a", "-a", f"at={time.time() + 3600}")
    until(lambda: cli.status("shop")["reason"] and "a" in client.ask("shop", site.url)["title"])
    assert "body_too_large" in client.error("shop", f"{site.url}/a", max_size=1)
    until(lambda: cli.status("shop")["results"] == 2)


def test_one_fetch_answers_two_bridges_though_a_link_starts_it_over(cli, site, shop, redis_url):
    gate = threading.Event()
    site.pages.update({"/a": lambda _: gate.wait(60) and "page", "/link": f"{site.url}/a"})
    clients = [shop("--rate", 0.001, "--burst", 1), Client(redis_url, "other")]
    start_bridge(cli, redis_url, "--queue-key", "other", "--projects", "shop", "--allow-private")
    keys = []
    for client in clients:
        keys.append(client.push("shop", f"{site.url}/a"))
        until(lambda: len(site.hits("/a")) == len(keys))
    assert client.ask("shop", f"{site.url}/link", "again")["success"]
    until(lambda: len(site.hits("/a")) == 3)
    gate.set()
    assert [client.pop(key)["title"] for key in keys] == ["page", "page"]
    assert len(site.hits("/a")) == 3


def test_start_urls_in_a_set_do_not_stop_the_bridge(cli, site, redis_url):
    client = Client(redis_url)
    client.redis.sadd("shop:start_urls", site.url)
    bridge = start_bridge(cli, redis_url, "--projects", "shop", "--allow-private")
    bridge.wait_for("shop:start_urls is not a list")
    assert client.ask("Net::HTTP", site.url)["code"] == 404


def test_the_log_holds_no_options_of_an_unreadable_request(cli, redis_url):
    client = Client(redis_url)
    start_bridge(cli, redis_url)
    client.redis.lpush(client.key, '[null, "Net::HTTP", "default", "a", {"cookies": "a=secret"}]')
    assert client.pop(REJECTED)["query"] == '[null, "Net::HTTP", "default", "a", '
