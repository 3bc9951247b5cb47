"""`self.crawl_sitemap`."""

import gzip
from datetime import datetime, timedelta

import pytest

from pyspider_like import BaseHandler
from pyspider_like.model.reasons import Reason
from pyspider_like.testing import run_callback

URL = "http://example.com/"


def urlset(*entries):
    urls = "".join(f"<url>{entry}</url>" for entry in entries)
    return f'<?xml version="1.0"?><urlset xmlns="urn:any">{urls}</urlset>'


def index(*paths):
    return f"<sitemapindex>{''.join(f'<sitemap><loc>{URL}{path}</loc></sitemap>' for path in paths)}</sitemapindex>"


def crawl(files, defaults=None, **options):
    """The tasks of the pages, the sitemaps that were read, and the failures."""

    class Handler(BaseHandler):
        crawl_config = defaults or {}

        def on_start(self):
            self.crawl_sitemap(URL + next(iter(files)), callback=self.page, **options)

        def page(self): ...

    tasks, pages, read, failures = run_callback(Handler, "on_start").tasks, [], [], []
    for task in tasks:
        callback = task["process"]["callback"]
        if callback == "page":
            pages.append(task)
            continue
        read.append(task)
        body = files[task["url"].removeprefix(URL)]
        outcome = run_callback(Handler, callback, body, task["url"], save=task["fetch"]["save"], check=False)
        tasks += outcome.tasks
        failures += [outcome.reason] if outcome.reason else []
    return pages, read, failures


def test_from_robots_txt_through_an_index_that_loops():
    files = {
        "robots.txt": f"\ufeffSITEMAP: {URL}index\r\nDisallow: /x".encode(),
        "index": index("a.gz", "index", "inner"),
        "inner": index("index", "list.txt"),
        "a.gz": gzip.compress(urlset(f"<loc> {URL}1?a&b&amp;c </loc><lastmod>2020</lastmod>", "").encode()),
        "list.txt": f"{URL}2\r\n{URL}3\n",
    }
    pages, read, failures = crawl(files)
    assert [(page["url"], page["schedule"].get("itag")) for page in pages] == [
        (URL + "1?a&b&c", "2020"),
        (URL + "2", None),
        (URL + "3", None),
    ]
    assert (len(read), failures) == (len(files), [])


def test_the_options_are_the_pages():
    then = datetime(2020, 1, 2)
    (page,), (sitemap,), _ = crawl(
        {"map": urlset(f"<loc><![CDATA[{URL}?a&b]]></loc>")},
        {"auto_recrawl": True},
        age=timedelta(minutes=1),
        exetime=then,
        save=1,
        headers={"A": "b"},
    )
    assert page["url"] == URL + "?a&b"
    assert page["schedule"] == {"age": 60, "exetime": then.timestamp(), "auto_recrawl": True}
    assert page["fetch"] == {"save": 1, "headers": {"A": "b"}}
    assert (sitemap["schedule"], sitemap["fetch"]["headers"]) == ({"age": 0}, {"A": "b"})


def test_a_location_is_never_a_curl_command():
    (page,), _, _ = crawl({"map": urlset(f"<loc>curl -d x {URL}</loc>")})
    assert page["fetch"] == {}


@pytest.mark.parametrize("body", ["<html></html>", "<urlset><url>", b"\x1f\x8bjunk"])
def test_what_is_not_a_sitemap_fails(body):
    assert crawl({"map": body})[2] == [Reason.BAD_PAGE]


@pytest.mark.parametrize("options", [{"taskid": "x"}, {"age": "old"}, {"odd": 1}])
def test_a_bad_option_fails_at_the_call(options):
    with pytest.raises(Exception, match=f"on_start failed.*{next(iter(options))}"):
        crawl({"map": ""}, **options)
