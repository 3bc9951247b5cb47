"""pyspider's XML-RPC interfaces, called with Python's own client."""

import http.client
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from xmlrpc import client

import pytest
from msgspec import msgpack

from benchmarks.servers import find_program
from pyspider_like.compat.xmlrpc.server import LARGEST_REQUEST
from pyspider_like.model.urls import md5string
from tests.conftest import require
from tests.rigs.support import Cli, until

SIZE = client.dumps((), "size")
SCRIPT = """
    class Handler(BaseHandler):
        def on_start(self):
            return "started"
        def page(self, response):
            self.follow(callback=self.page)
            return {"title": response.doc("h1").text(), "save": response.save}
        def on_message(self, project, message):
            return [project, message]
"""


def proxy(url):
    return client.ServerProxy(url, allow_none=True)


def fetch(url, task):
    return msgpack.decode(proxy(url).fetch(task).data)


def post(url, body=SIZE, **headers):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        headers = {
            "Content-Type": "text/xml",
            **{key.replace("_", "-"): text for key, text in headers.items()},
        }
        connection.request("POST", "/", body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def fetcher(tmp_path_factory):
    """With no queues to join."""
    with closing(Cli(tmp_path_factory.mktemp("node"))) as cli:
        yield cli.start("fetcher", "--xmlrpc", "--xmlrpc-port", 0).address("XML-RPC is at")
        assert not (cli.folder / "data").exists()


def test_a_fetch_has_pyspiders_shape(fetcher, site):
    site.pages["/a"] = 303, {"Location": "/b", "Set-Cookie": "id=1"}, ""
    site.pages["/b"] = 200, {"X-Kind": "b"}, b"\xff\0body"
    options = {"data": "p=1", "headers": {"X-Mine": "中"}, "save": {"n": None}, "unknown_to_us": 1}
    result = fetch(fetcher, {"url": f"{site.url}/a", "project": "shape", "fetch": options})
    assert result.pop("time") > 0
    assert result.pop("headers")["X-Kind"] == "b"
    assert result == {
        "orig_url": f"{site.url}/a",
        "url": f"{site.url}/b",
        "status_code": 200,
        "cookies": {"id": "1"},
        "content": b"\xff\0body",
        "save": {"n": None},
    }
    assert (site.requests[0].method, site.requests[0].body) == ("POST", b"p=1")
    assert fetch(fetcher, {"url": f"{site.url}/none", "project": "shape"})["error"] == "HTTP 404"
    assert proxy(fetcher).counter("5m", "sum")["shape"] == {"200": 1, "404": 1}
    assert proxy(fetcher).counter("1h", "avg")["shape"]["200"] == pytest.approx(1 / 3600)


def test_no_response_is_599(fetcher, site):
    site.default = lambda _: None
    result = fetch(fetcher, {"url": site.url})
    assert (result["status_code"], result["content"], bool(result["error"])) == (599, b"", True)


def test_fetches_run_side_by_side_and_size_counts_them(fetcher, site):
    release = threading.Event()
    site.default = lambda _: release.wait(30) and "late"
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(fetch, fetcher, {"url": f"{site.url}/{n}"}) for n in range(3)]
        until(lambda: proxy(fetcher).size() == 3)
        release.set()
    assert [answer.result()["content"] for answer in answers] == [b"late"] * 3


def test_a_fetch_can_render(fetcher, site):
    require(find_program("chromium"), "chromium")
    site.pages["/"] = "<body><script>document.body.append('built' + 1)</script>"
    result = fetch(
        fetcher, {"url": site.url, "fetch": {"fetch_type": "js", "js_script": "function() {return 7}"}}
    )
    assert (b"built1" in result["content"], result["js_script_result"]) == (True, 7)


@pytest.mark.parametrize(
    ("method", "arguments", "words"),
    [
        ("fetch", [{"url": "file:///etc/hostname"}], "unsupported_scheme"),
        ("fetch", ["http://a.test/"], 'mapping with a "url"'),
        ("fetch", [{"url": "data:,", "fetch": {"timeout": "soon"}}], "timeout='soon' is not valid"),
        ("fetch", [{"url": "data:,", "fetch": {"client_key": "key.pem"}}], "cannot be set from outside"),
        ("fetch", [], "missing a required argument"),
        ("counter", ["2m", "sum"], "one of 5m, 1h, 1d, all"),
        ("fetch.__globals__", [], "There is no method"),
    ],
)
def test_a_bad_call_is_a_fault_that_says_why(fetcher, method, arguments, words):
    with pytest.raises(client.Fault) as fault:
        getattr(proxy(fetcher), method)(*arguments)
    assert words in fault.value.faultString


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://a.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-origin"}, 403),
        ({"Host": "rebound.test:24444"}, 403),
        ({"Content_Type": "text/plain"}, 415),
    ],
)
def test_web_pages_are_turned_away(fetcher, headers, status):
    assert post(fetcher, **headers)[0] == status


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_of_the_machine_needs_the_secret(fetcher, cli):
    def status_as_nobody(url, **headers):
        os.seteuid(65534)
        try:
            return post(url, **headers)[0]
        finally:
            os.seteuid(0)

    assert post(fetcher)[0] == 200
    assert status_as_nobody(fetcher) == 403
    started = cli.start("--xmlrpc-secret", "open", "fetcher", "--xmlrpc", "--xmlrpc-port", 0)
    assert status_as_nobody(started.address("XML-RPC is at"), Authorization="Basic Om9wZW4=") == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_not_expanded(fetcher, encoding):
    body = '<!DOCTYPE x [<!ENTITY name "size">]><methodCall><methodName>&name;</methodName></methodCall>'
    with pytest.raises(client.Fault, match="DOCTYPE"):
        client.loads(post(fetcher, body.encode(encoding))[1])


@pytest.mark.parametrize("body", ["", "{}", "<methodCall>", SIZE.replace("<params>", "<params><int>x</int>")])
def test_what_is_no_call_is_a_fault(fetcher, body):
    with pytest.raises(client.Fault, match="not an XML-RPC call"):
        client.loads(post(fetcher, body)[1])


def test_a_body_over_the_limit_is_refused(fetcher):
    with pytest.raises(client.ProtocolError, match=r"413 .* 16 MiB"):
        proxy(fetcher).fetch("x" * LARGEST_REQUEST)


@pytest.mark.parametrize("command", [["fetcher", "--xmlrpc"], ["scheduler", "--xmlrpc"]])
def test_another_address_needs_a_secret(cli, command):
    done = cli.run(*command, "--xmlrpc-host", "0.0.0.0", status=1)
    assert "PYSPIDER_LIKE_XMLRPC_SECRET" in done.stderr


def test_a_secret_is_checked_and_never_logged(cli):
    node = cli.start(
        "fetcher", "--xmlrpc", "--xmlrpc-port", 0, env={"PYSPIDER_LIKE_XMLRPC_SECRET": "sésame#1"}
    )
    url = node.address("XML-RPC is at")
    assert proxy(url.replace("://", "://anyone:s%C3%A9same%231@")).size() == 0
    for wrong in (url, url.replace("://", "://anyone:sesame@")):
        with pytest.raises(client.ProtocolError, match="401"):
            proxy(wrong).size()
    assert post(url, Authorization="Basic é")[0] == 401
    assert "same#1" not in node.output


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli.run("fetcher", "--xmlrpc", "--xmlrpc-port", taken.getsockname()[1], status=1)
    assert "already in use. Choose another with --xmlrpc-port" in done.stderr


def test_the_scheduler_takes_tasks_and_reports_on_them(cli, site):
    site.pages["/"] = '<h1>home</h1><a href="/">again</a><a href="/gone">gone</a>'
    cli.run("project", "add", cli.script(SCRIPT), "--start")
    env = {"PYSPIDER_LIKE_SCHEDULER_XMLRPC": "yes", "PYSPIDER_LIKE_SCHEDULER_XMLRPC_PORT": "0"}
    scheduler = proxy(cli.start("all", "--run-in", "thread", env=env).address("XML-RPC is at"))
    task = {
        "taskid": md5string(site.url),  # which lacks the slash that the page's own link has
        "project": "spider",
        "url": site.url,
        "fetch": {"save": {"n": 1}},
        "process": {"callback": "page"},
    }
    later = {**task, "taskid": "later", "schedule": {"exetime": 4e9, "cancel": None}}
    assert scheduler.newtask(task) is scheduler.newtask(task) is True
    cli.run("project", "wait", "spider")
    assert cli.results("export", "spider") == ["started", {"title": "home", "save": {"n": 1}}]
    assert len(site.hits("/")) == 1

    assert scheduler.counter("all", "sum") == {
        "spider": {"pending": 0, "success": 1, "retry": 0, "failed": 1}
    }
    assert scheduler.counter("1d", "sum") == {"spider": {"pending": 2, "success": 1, "retry": 0, "failed": 1}}
    (when, newest), (earlier, _) = scheduler.get_active_tasks("spider", 2)
    assert when >= earlier
    assert (newest["url"], newest["status"]) == (f"{site.url}/gone", 3)
    assert (newest["track"]["fetch"]["ok"], newest["track"]["fetch"]["status_code"]) == (False, 404)
    assert len(scheduler.get_active_tasks()) == 3

    message = {"project": "spider", "url": "data:,on_message", "process": {"callback": "_on_message"}}
    assert scheduler.send_task({**message, "fetch": {"save": ["me", "hello"]}})
    assert scheduler.send_task(task)
    assert scheduler.newtask(later)
    assert scheduler.update_project() is None
    until(lambda: len(site.hits("/")) == 2 and scheduler.size() == 1)
    until(lambda: ["me", "hello"] in cli.results("export", "spider"))
    for bad in ({**task, "project": "nobody"}, {"url": site.url}, {**task, "schedule": {"age": "x"}}, None):
        assert scheduler.newtask(bad) is False
        assert scheduler.newtask([{**later, "taskid": "beside a bad one"}, bad]) is False
    assert scheduler.newtask([{**later, "taskid": name} for name in "ab"]) is True
    until(lambda: scheduler.size() == 3)
