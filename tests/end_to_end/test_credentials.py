"""A project's private headers and cookies go to its own sites, and to no others."""

import ssl
from contextlib import closing

import pytest
import trustme

from pyspider_like.control.outside_tasks import outside_tasks
from pyspider_like.model.credentials import OwnSites
from pyspider_like.model.errors import ScriptError
from tests.rigs.pipeline import moved, page
from tests.rigs.support import Site

HEADERS = {"Authorization": "Bearer s", "X-Api-Key": "s", "Accept-Language": "fr"}
ALL, ORDINARY = {*HEADERS, "Cookie"}, {"Accept-Language"}


def script(extra="", **config):
    return f"""
        crawl_config = {{"headers": {HEADERS}, "cookies": {{"id": "s"}}, **{config}}}
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)
        def page(self, response):
            self.follow(callback=self.page, same_host=False)
            {extra}
    """


def received(site):
    """The distinct sets of those headers that its requests carried."""
    sets = {frozenset(ALL.intersection(request.headers)) for request in site.requests + site.robots_requests}
    return list(map(set, sets))


@pytest.fixture
def stranger():
    with closing(Site("127.0.0.2")) as site:
        site.default = "x"
        yield site


def test_links_redirects_downloads_and_robots_txt_take_none_elsewhere(pipeline, site, stranger, caplog):
    site.pages = {
        "/": page("home", stranger.url + "/link", "/moved"),
        "/moved": moved(stranger.url + "/there"),
    }
    site.robots = moved(stranger.url + "/rules")
    pipeline.crawl(script(f"self.download('{stranger.url}/file')"), url=site.url)
    assert {request.path for request in stranger.requests} == {"/link", "/there", "/file", "/rules"}
    assert (received(site), received(stranger)) == ([ALL], [ORDINARY])
    assert caplog.text.count(f"Authorization, X-Api-Key, cookies withheld from {stranger.url}") == 1


def test_a_redirect_within_the_site_or_back_to_it_carries_them(pipeline, site, other_site, stranger):
    site.default, stranger.default, other_site.default = moved(stranger.url), moved(other_site.url), "x"
    pipeline.crawl(script(), url=site.url)
    assert [received(each) for each in (site, stranger, other_site)] == [[ALL], [ORDINARY], [ALL]]


def test_params_go_to_no_stranger(pipeline, site, stranger, caplog):
    site.default = page("home", stranger.url + "/link?key=theirs", stranger.url + "/bare#x")
    site.pages = {"/next?key=s&a+b=1&a+b=2": "x"}
    extra = f"""self.crawl('{site.url}/next', callback=self.page)
            self.crawl('{stranger.url}/call', callback=self.page, params={{'a b': 3, 'n': 4}})
            self.download('{stranger.url}/file')"""
    pipeline.crawl(script(extra, params={"key": "s", "a b": [1, 2]}), url=site.url)
    assert {request.path for request in site.requests} == {"/?key=s&a+b=1&a+b=2", "/next?key=s&a+b=1&a+b=2"}
    paths = {request.path for request in stranger.requests}
    assert paths == {"/link?key=theirs", "/bare", "/call?a+b=3&n=4", "/file"}
    assert f"cookies, params withheld from {stranger.url}" in caplog.text


@pytest.mark.parametrize(
    ("config", "path", "body"),
    [
        ({"params": "key=a b&x"}, "/", b""),
        ({"data": {"key": "s"}}, "/", b""),
        ({"params": {"k": "s"}, "data": {"key": "s"}, "credentials_for": "127.0.0.2"}, "/?k=s", b"key=s"),
    ],
)
def test_params_and_data_are_private_by_themselves(pipeline, site, stranger, config, path, body):
    site.default = page("home", stranger.url)
    pipeline.crawl(script(headers={}, cookies={}, **config), url=site.url)
    assert [(request.path, request.body) for request in stranger.requests] == [(path, body)]
    assert [request.body for request in site.requests] == [b"key=s" if "data" in config else b""]


def test_data_follows_no_redirect_to_a_stranger_unless_the_call_gave_it(pipeline, site, stranger):
    site.default = lambda request: (307, {"Location": stranger.url + request.path}, "")
    extra = f"self.crawl('{site.url}/own', callback=self.page, data='mine')"
    pipeline.crawl(script(extra, data="key=s"), url=site.url)
    sent = {(request.method, request.path, request.body) for request in stranger.requests}
    assert sent == {("GET", "/", b""), ("POST", "/own", b"mine")}


@pytest.mark.parametrize("named", ["127.0.0.2", ["HTTP://127.0.0.2:1/"]])
def test_credentials_for_names_further_hosts(pipeline, site, stranger, named):
    site.default = page("home", stranger.url)
    pipeline.crawl(script(credentials_for=named), url=site.url)
    assert received(stranger) == [ALL]


@pytest.mark.parametrize("named", ["*", "a.test, b.test", [None], True, "ftp://a.test"])
def test_a_bad_credentials_for_is_refused(pipeline, named):
    with pytest.raises(ScriptError, match=r"credentials_for has .*not a host"):
        pipeline.save(script(credentials_for=named))


def test_the_operators_tasks_count_and_on_finisheds_do_not(pipeline, site, stranger):
    site.default = "x"
    calls = f"""
        def on_finished(self):
            self.crawl("{stranger.url}/hook", callback=self.page)
        def on_message(self, project, url):
            self.crawl(url, callback=self.page)
    """
    pipeline.crawl(script() + calls, url=site.url)
    assert received(stranger) == [ORDINARY]
    stranger.requests, stranger.robots_requests = [], []
    pipeline.control.submit(
        outside_tasks({"project": "p", "url": stranger.url, "process": {"callback": "page"}})
    )
    pipeline.rig.restart()
    pipeline.finish()
    with closing(Site("127.0.0.3")) as third:
        pipeline.control.send_message("p", third.url)
        pipeline.finish()
    assert received(stranger) == received(third) == [ALL]


def test_a_reset_forgets_the_sites(pipeline, site, stranger):
    pipeline.crawl(script(), url=stranger.url)
    pipeline.control.reset("p")
    site.default, stranger.requests, stranger.robots_requests = page("home", stranger.url), [], []
    pipeline.crawl(script(), url=site.url)
    assert received(stranger) == [ORDINARY]


def test_they_never_go_from_https_to_http(pipeline, site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with closing(Site(tls=context)) as secure:
        secure.pages = {"/": page("home", site.url + "/link", "/moved"), "/moved": moved(site.url)}
        pipeline.crawl(script(validate_cert=False, credentials_for=["127.0.0.1"]), url=secure.url)
    assert (received(secure), received(site), len(site.requests)) == ([ALL], [ORDINARY], 2)


def test_a_calls_own_headers_stay_with_its_origin(pipeline, site, other_site, caplog):
    site.pages, other_site.default = {"/": moved("/next"), "/next": moved(other_site.url)}, "x"
    source = f"""
        def on_start(self):
            self.crawl(self.args["url"], headers={HEADERS}, cookies={{"id": "s"}}, callback=self.page)
        def page(self, response): pass
    """
    pipeline.crawl(source, url=site.url)
    assert (received(site), received(other_site)) == ([ALL], [ORDINARY])
    assert f"withheld from {other_site.url}" in caplog.text


@pytest.mark.parametrize(
    ("starts", "named", "url", "is_own"),
    [
        ("https://www.shop.co.uk", "", "https://api.shop.co.uk:8443/", True),
        ("https://www.shop.co.uk", "", "https://other.co.uk/", False),
        ("https://shop.com", "", "https://shop.com.evil.com/", False),
        ("https://shop.com", "", "https://shop.com@evil.com/", False),
        ("https://shop.com", "", "https://shop.com./", True),
        ("https://ann.github.io", "", "https://bob.github.io/", False),
        ("https://a.shop.test", "", "https://b.shop.test/", True),
        ("https://shop.test", "", "https://other.test/", False),
        ("http://10.0.0.1", "", "http://10.1.0.1/", False),
        ("http://[::1]:81", "", "http://[::1]:82/", True),
        ("https://shop.com", "", "http://shop.com/", False),
        ("http://shop.com", "", "https://www.shop.com/", True),
        ("http://blog.shop.com https://api.shop.com", "", "http://api.shop.com/", False),
        ("http://blog.shop.com https://api.shop.com", "", "http://blog.shop.com/", True),
        ("https://shop.com", "cdn.net", "https://a.cdn.net/", True),
        ("https://shop.com", "cdn.net", "https://acdn.net/", False),
        ("https://shop.com", "a.cdn.net", "https://b.cdn.net/", False),
        ("https://shop.com", "cdn.net", "http://cdn.net/", False),
        ("https://shop.com", "http://cdn.net", "http://cdn.net/", True),
        ("http://shop.com", "https://cdn.net", "http://cdn.net/", False),
    ],
)
def test_which_sites_are_its_own(starts, named, url, is_own):
    assert OwnSites(starts.split(), named.split()).includes(url) is is_own


@pytest.mark.parametrize("is_named", [False, True])
def test_a_configs_go_only_to_sites_that_the_script_has_chosen(pipeline, site, stranger, is_named, caplog):
    site.pages = {"/": page("home", stranger.url + "/link?key=theirs", "/own", "/moved")}
    site.default = lambda request: (307, {"Location": stranger.url}, "") if "moved" in request.path else "x"
    source = f"""
        API = "{stranger.url if is_named else ""}"
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)
        def page(self, response):
            self.crawl(response.links(), callback=self._item, params={{"n": 1}}, headers={{"X-Call": "1"}})
        @config(params={{"key": "s"}}, data="pin=s", headers={HEADERS}, cookies={{"id": "s"}})
        def _item(self, response):
            pass
    """
    pipeline.crawl(source, url=site.url)
    (own,), (linked,) = site.hits("/own?key=s&n=1"), [each for each in stranger.requests if each.path != "/"]
    assert (own.body, ALL.intersection(own.headers), linked.headers["X-Call"]) == (b"pin=s", ALL, "1")
    assert (linked.path, linked.body, stranger.hits("/")[0].body, ALL.intersection(linked.headers)) == (
        ("/link?key=theirs&key=s&n=1", b"pin=s", b"pin=s", ALL)
        if is_named
        else ("/link?key=theirs&n=1", b"", b"", ORDINARY)
    )
    assert ("data, params withheld" in caplog.text) is not is_named


def test_another_sites_links_and_forms_get_cookies_by_same_site(pipeline, site, stranger):
    cookies = ["strict=1; SameSite=Strict", "lax=1; samesite=lax", "plain=1"]
    form = f"<form method=post action={site.url}/form></form>"
    site.pages, site.default = {"/": (200, {"Set-Cookie": cookies}, page("home", "/own", stranger.url))}, "x"
    links = page("theirs", site.url + "/link", "/moved")
    stranger.pages = {"/": (200, {"Referrer-Policy": "no-referrer"}, links + form)}
    stranger.default = moved(site.url + "/redirected")
    source = """
        crawl_config = {"session": "me"}
        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)
        def page(self, response):
            self.follow(callback=self.page, same_host=False)
            if response.css("form"):
                self.submit(callback=self.page)
                self.crawl(self.args["url"] + "/chosen", callback=self.page)
    """
    pipeline.crawl(source, url=site.url)
    assert {request.path: request.headers["Cookie"] for request in site.requests[1:]} == {
        **dict.fromkeys(("/own", "/chosen"), "strict=1; lax=1; plain=1"),
        **dict.fromkeys(("/link", "/redirected"), "lax=1; plain=1"),
        "/form": "plain=1",
    }
