"""`self.crawl` and `self.follow`: options, defaults, task ids and URLs."""

import io
import math
from datetime import UTC, datetime, timedelta

import pytest

from pyspider_like import BaseHandler, config, md5string
from pyspider_like.model.reasons import Reason
from pyspider_like.testing import run_callback

URL = "http://example.com/"


def run(body, html="<p>", check=True, **workers):
    """Run `body(self)` as the callback of a page."""
    workers = {"page": lambda self: body(self), "a": lambda self: None, "b": lambda self: None, **workers}
    return run_callback(type("Handler", (BaseHandler,), workers), "page", html, URL + "dir/", check=check)


def task(url=URL, **options):
    (made,) = run(lambda self: self.crawl(url, **options)).tasks
    return made


def callbacks(outcome):
    return {each["url"].removeprefix(URL): each["process"]["callback"] for each in outcome.tasks}


@pytest.mark.parametrize(
    ("part", "options"),
    [
        (
            "schedule",
            {"priority": 2, "age": 60, "itag": "v1", "exetime": 5, "retries": 0, "auto_recrawl": True},
        ),
        ("schedule", {"force_update": True, "cancel": True}),
        ("fetch", {"method": "PUT", "data": "a b", "headers": {"X-A": "1"}, "cookies": {"c": "2"}}),
        ("fetch", {"user_agent": "me", "connect_timeout": 1, "timeout": 2.5, "proxy": "u:p@host:1"}),
        ("fetch", {"allow_redirects": False, "max_redirects": 0, "validate_cert": False, "use_gzip": False}),
        ("fetch", {"etag": False, "last_modified": "then", "save": {"k": [1, None]}, "max_body_size": 9}),
        ("process", {"callback": "a", "process_time_limit": 3}),
    ],
)
def test_options_reach_the_task(part, options):
    assert task(**options)[part] == options


@pytest.mark.parametrize(
    ("options", "part", "expected"),
    [
        ({"age": timedelta(hours=1)}, "schedule", {"age": 3600}),
        ({"age": math.inf, "retries": 2**63}, "schedule", {"age": 1e12, "retries": 2**31 - 1}),
        ({"exetime": datetime.fromtimestamp(1e9, UTC)}, "schedule", {"exetime": 1e9}),
        ({"itag": 7, "priority": "3", "age": None}, "schedule", {"itag": "7", "priority": 3}),
        ({"itag": "\ud83d"}, "schedule", {"itag": "\\ud83d"}),
        ({"cancel": True}, "schedule", {"cancel": True, "force_update": True}),
        ({"data": {"a": [1, 2], "b": None, "c": "中 "}}, "fetch", {"data": "a=1&a=2&c=%E4%B8%AD+", "method": "POST"}),
        ({"method": "post", "data": {}}, "fetch", {"method": "POST"}),
        ({"headers": [(":path", "/"), (b"A", 1), ("B", None)]}, "fetch", {"headers": {"A": "1"}}),
        ({"cookies": "a=1; b=x=y"}, "fetch", {"cookies": {"a": "1", "b": "x=y"}}),
        ({"cookies": {"a": "1;b=2"}}, "fetch", {"cookies": {"a": "1%3Bb=2"}}),
        ({"fetch_type": "plain", "load_images": 1}, "fetch", {"fetch_type": "plain", "load_images": True}),
        ({}, "process", {"callback": "__call__"}),
    ],
)  # fmt: skip
def test_the_other_forms_of_an_option(options, part, expected):
    assert task(**options)[part] == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"calback": "a"}, "Did you mean 'callback'"),
        ({"callback": "missing"}, "no such method"),
        ({"callback": lambda response: None}, "use save="),
        ({"errback": 3}, "errback must be"),
        ({"priority": "high"}, "priority='high'"),
        ({"retries": -5}, "retries=-5"),
        ({"age": math.nan}, "age=nan"),
        ({"js_script": "\ud83d"}, "surrogate"),
        ({"timeout": (1, 2)}, "timeout=(1, 2)"),
        ({"process_time_limit": -1}, "process_time_limit=-1"),
        ({"max_depth": "deep"}, "max_depth='deep'"),
        ({"method": "GET /"}, "method='GET /'"),
        ({"headers": "A: b"}, "headers must be a dict"),
        ({"headers": {"A b": "c"}}, "cannot name a header"),
        ({"headers": {"A": "b\r\nC: d"}}, "line break"),
        ({"headers": {"A": "\ud83d"}}, "surrogate"),
        ({"user_agent": "a\nb"}, "line break"),
        ({"cookies": {"a": "b\nc"}}, "line break"),
        ({"params": 3}, "params must be"),
        ({"data": [1, 2]}, "data must be"),
        ({"files": {"f": "text"}}, "(file name, content)"),
        ({"save": object()}, "save cannot be stored"),
        ({"max_pages": 3}, "move it from self.crawl to crawl_config"),
        ({"url": 3}, "takes a URL"),
        ({"url": [3]}, "as text"),
    ],
)
def test_a_bad_value_is_named_with_the_scripts_line(options, words):
    class Handler(BaseHandler):
        def on_start(self):
            self.crawl(**{"url": URL, **options})

    error = run_callback(Handler, "on_start", check=False).error
    assert words in error
    assert f"test_crawl.py, line {Handler.on_start.__code__.co_firstlineno + 1}: self.crawl(" in error


@pytest.mark.parametrize(
    ("url", "params", "expected"),
    [
        ("/a", {"z": [1, 2], "n": None, "a": "x y"}, "a?z=1&z=2&a=x+y"),
        ("/a?q=1#f", [("q", 2)], "a?q=1&q=2#f"),
        (" /a? ", "raw=1", "a?raw=1"),
        ("/a", {"n": None}, "a"),
    ],
)
def test_params_are_appended_in_order(url, params, expected):
    assert task(url, params=params)["url"] == URL + expected


def test_files_make_a_multipart_body_with_a_steady_id():
    first, second = (task(data={"a": 1}, files={"f": ("x.txt", io.BytesIO(b"hi"))}) for _ in range(2))
    boundary = first["fetch"]["headers"]["Content-Type"].removeprefix("multipart/form-data; boundary=")
    assert first["fetch"]["data"].endswith(
        f'"x.txt"\r\nContent-Type: text/plain\r\n\r\nhi\r\n--{boundary}--\r\n'
    )
    assert 'name="a"\r\n\r\n1\r\n' in first["fetch"]["data"]
    assert first["taskid"] == second["taskid"]


def test_the_call_beats_config_which_beats_crawl_config_and_dicts_merge():
    @config(priority=2, age=2, headers={"a": "config", "B": "config"}, save={"y": 2})
    def a(self): ...

    (made,) = run(
        lambda self: self.crawl(URL, callback=self.a, age=3, headers=[("A", "call")], save={"z": 3}),
        a=a,
        crawl_config={"priority": 1, "age": 1, "itag": "v", "save": {"x": 1}, "timeout": 9, "odd": 1},
    ).tasks
    assert made["schedule"] == {"priority": 2, "age": 3, "itag": "v"}
    assert made["fetch"] == {"headers": {"B": "config", "A": "call"}, "save": {"x": 1, "y": 2, "z": 3}}


@pytest.mark.parametrize("place", ["call", "config", "crawl_config"])
def test_a_dict_is_read_anew_at_each_call(place):
    shared = {"save": {}, "params": {}}

    def page(self):
        for number in (1, 2, 1):
            shared["save"]["n"] = shared["params"]["n"] = number
            self.crawl(f"/{number}", callback=self.a, **shared if place == "call" else {})

    def a(self): ...

    workers = {"config": {"a": config(**shared)(a)}, "crawl_config": {"crawl_config": shared}}
    made = [(each["url"], each["fetch"]["save"]) for each in run(page, **workers.get(place, {})).tasks]
    assert made == [(f"{URL}1?n=1", {"n": 1}), (f"{URL}2?n=2", {"n": 2})]


def test_crawl_config_may_change_between_calls():
    def page(self):
        for number in (1, 2):
            self.crawl_config["priority"] = number
            self.crawl(f"/{number}")

    assert [each["schedule"]["priority"] for each in run(page, crawl_config={}).tasks] == [1, 2]


@pytest.mark.parametrize(("part", "option"), [("fetch", "save"), ("schedule", "itag")])
def test_values_that_only_compare_equal_are_kept_apart(part, option):
    def page(self):
        for value in (1, True, 1.0):
            self.crawl(f"/{value}", **{option: value})

    assert [str(each[part][option]) for each in run(page).tasks] == ["1", "True", "1.0"]


def test_alternating_options_stay_with_their_urls():
    def page(self):
        for number, name in enumerate("aabab"):
            self.crawl(f"/{number}", callback=getattr(self, name))

    assert callbacks(run(page)) == dict(zip("01234", "aabab", strict=True))


@pytest.mark.parametrize("options", [{}, {"save": {}}, {"method": "POST"}])
def test_the_first_call_for_a_url_decides_its_options(options):
    def page(self):
        self.crawl("/next", callback=self.a)
        self.crawl("/item", callback=self.b, **options)
        self.crawl("/item", callback=self.a, **{key: options[key] for key in options.keys() - {"save"}})

    outcome = run(page)
    assert (callbacks(outcome), len(outcome.tasks)) == ({"next": "a", "item": "b"}, 2)


def test_task_ids_are_those_of_pyspider():
    assert task("http://example.com")["taskid"] == "a6bf1757fff057f266b697df9cf176fd"
    assert task("http://example.com/a#x")["taskid"] == "d2f226ac8b72253ce8b955aaff7210ce"
    assert task(method="GET")["taskid"] == "a6bf1757fff057f266b697df9cf176fd"
    assert task(taskid=12)["taskid"] == "12"


def test_the_method_and_the_body_are_in_the_id():
    def page(self):
        for options in ({}, {"data": "p=1"}, {"data": {"p": 1}}, {"data": "p=2"}, {"method": "HEAD"}):
            self.crawl("/api", **options)

    ids = [each["taskid"] for each in run(page).tasks]
    assert len(ids) == len(set(ids)) == 4


def test_get_taskid_sees_the_encoded_task():
    def get_taskid(self, task):
        return f"{task['url']} {task['fetch'].get('data')} {BaseHandler.get_taskid(self, task)}"

    def page(self):
        self.crawl("/a", params={"q": 1})
        self.crawl("/a", data={"p": 1})
        self.crawl("/a", taskid="mine")

    assert {each["taskid"] for each in run(page, get_taskid=get_taskid).tasks} == {
        f"{URL}a?q=1 None {md5string(URL + 'a?q=1')}",
        f"{URL}a p=1 {task('/a', data='p=1')['taskid']}",
        "mine",
    }
    assert "get_taskid returned None" in run(page, check=False, get_taskid=lambda self, task: None).error


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (None, []),
        (["/id/aB", None, b"/id/Ab"], [URL + "id/aB", URL + "id/Ab"]),
        (["HTTP://Host:80/a/../b", "http://host:/b", "http://host/b"], ["http://host/b"]),
        ("http://bücher.example/中 x", ["http://xn--bcher-kva.example/%E4%B8%AD%20x"]),
        (URL + "x" * 9000, [URL + "x" * 9000]),
        (iter(["x?b=1&a=2", "curl.html", "data:,step"]), [URL + "dir/x?b=1&a=2", URL + "dir/curl.html", "data:,step"]),
    ],
    ids=range(6),
)  # fmt: skip
def test_urls(given, expected):
    assert run(lambda self: self.crawl(given)).links == expected


def test_links_that_cannot_be_crawled_are_counted():
    def page(self):
        for link in self.response.doc("a").items():
            self.crawl(link.attr.href)

    hrefs = ("http://[x", "javascript:go()", "mailto:a@b", "/" + "x" * 40_000, "/ok")
    outcome = run(page, "<a>" + "".join(f'<a href="{href}">x</a>' for href in hrefs))
    assert outcome.links == [URL + "ok"]
    assert outcome.drops == {Reason.INVALID_URL: 1, Reason.UNSUPPORTED_SCHEME: 2, Reason.URL_TOO_LONG: 1}


def test_on_no_page_a_bare_host_is_a_url_and_a_bad_one_is_logged(caplog):
    class Handler(BaseHandler):
        def on_start(self):
            self.crawl(["example.com/a", "localhost:81", "/lost"])

    assert run_callback(Handler, "on_start").links == [URL + "a", "http://localhost:81/"]
    assert "cannot crawl '/lost'" in caplog.text


LINKS = '<a href="/a#1">x</a><p><a href="/b">x</a></p><a href="https://example.com/c">x</a><a href="//other/">x</a>'


@pytest.mark.parametrize(
    ("options", "paths", "drops"),
    [
        ({}, "abc", {Reason.OTHER_HOST: 1}),
        ({"same_host": False}, "abc/", {}),
        ({"css": "p"}, "b", {}),
        ({"allow": "example", "deny": ["/b"]}, "ac", {Reason.FILTERED: 2}),
        ({"css": "p", "max_depth": 0}, "", {Reason.MAX_DEPTH: 1}),
    ],
)
def test_follow(options, paths, drops):
    outcome = run(lambda self: self.follow(callback=self.a, **options), LINKS)
    assert ("".join(url[-1] for url in outcome.links), outcome.drops) == (paths, drops)
    assert set(callbacks(outcome).values()) <= {"a"}


def test_urls_that_a_scripts_own_crawl_adds_to_a_follow_are_resolved():
    def crawl(self, urls, **options):
        urls.append("extra")
        BaseHandler.crawl(self, urls, **options)

    outcome = run(lambda self: self.follow(callback=self.a), '<a href="/1">', crawl=crawl)
    assert callbacks(outcome) == {"1": "a", "dir/extra": "a"}


def test_follow_needs_a_page():
    class Handler(BaseHandler):
        def on_start(self):
            self.follow()

    assert "Use self.crawl" in run_callback(Handler, "on_start", check=False).error


def test_auto_recrawl_without_an_age_is_ignored_with_one_warning():
    class Handler(BaseHandler):
        crawl_config = {"auto_recrawl": True}

        def on_start(self):
            self.crawl("http://a.example/", age=5)
            self.crawl("http://b.example/")
            self.crawl("http://c.example/", priority=1)

    outcome = run_callback(Handler, "on_start")
    schedules = [task["schedule"] for task in outcome.tasks]
    assert schedules == [{"age": 5, "auto_recrawl": True}, {}, {"priority": 1}]
    assert outcome.log.count("auto_recrawl needs age") == 1


def test_many_calls_cannot_add_up_to_endless_links():
    class Handler(BaseHandler):
        def page(self, response):
            for number in range(20_000):
                self.crawl(f"{number}", callback=self.page, taskid=number)

    done = run_callback(Handler, "page", url=f"http://a.test/{'x' * 30_000}/")
    assert done.drops == {Reason.URL_TOO_LONG: 20_000 - len(done.links)}
    assert 2000 < len(done.links) < 2200
