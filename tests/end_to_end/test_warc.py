"""WARC files, out and in."""

import gzip
import json
import random
import shutil
import subprocess
import sys
from base64 import b64encode
from contextlib import closing

import pytest
from warcio import ArchiveIterator

from pyspider_like.http.guard import Guard
from pyspider_like.http.transport import Transport
from pyspider_like.http.warc.client import WarcClient
from pyspider_like.http.warc.index import WarcIndex, build_index
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.runtime import loop
from pyspider_like.script.strip_params import is_tracking
from tests.conftest import require
from tests.end_to_end.test_logins import EVERYTHING, Members
from tests.end_to_end.test_logins import SCRIPT as LOGGING_IN
from tests.rigs.pipeline import moved, page

SCRIPT = """
    class Handler(BaseHandler):
        crawl_config = {"archive": True}

        def on_start(self):
            self.crawl(self.args["url"], callback=self.page)

        def page(self, response):
            self.follow(callback=self.page)
            return {"text": response.doc("h1").text()}
"""
PRIVATE = """
    class Handler(BaseHandler):
        crawl_config = {"archive": True, "headers": {"X-Key": "header-value"}, "deliver": ["run{run}.warc.gz"]}

        def on_start(self):
            url = self.args["url"]
            self.crawl(f"{url}/start", callback=self.page)
            self.crawl(f"{url}/keyed", params={"key": self.secrets["KEY"]}, callback=self.page)
            self.crawl(f"{url}/keyed?api_key=literal-value", callback=self.page)
            self.crawl(f"{url}/token", data='{"password": "json-value"}', callback=self.token)
            for number in "12":
                self.crawl(f"{url}/find", data={"page": number, "password": "form-value"}, callback=self.page)

        def token(self, response):
            pass

        def page(self, response):
            self.follow(callback=self.page)
            return {"text": response.doc("h1").text()}
"""


def texts(results):
    return sorted(result["text"] for result in results)


def test_an_export_is_valid_has_no_credentials_and_replays(cli, site):
    private = {"Set-Cookie": "sid=cookie-value", "X-Auth-Token": "token-value", "Content-Encoding": "gzip"}
    site.pages = {
        "/start": (301, {"Location": "/home"}, ""),
        "/home": (200, private, gzip.compress(b'<h1>home</h1><a href="/caf%C3%A9">x</a>')),
        "/caf%C3%A9": "<h1>café</h1>",
        "/keyed?key=secret-value": "<h1>keyed</h1> secret-value",
        "/keyed?api_key=literal-value": "<h1>literal</h1>",
        "/token": (200, {"Content-Type": "text/html"}, '{"token": "issued-value"}'),
        "/find": lambda request: f"<h1>{request.body.decode()[:6]}</h1>",
    }
    url, env = site.url.replace("//", "//bob:url-value@"), {"PYSPIDER_LIKE_SECRET_KEY": "secret-value"}
    one = "one", cli.script(PRIVATE), "-a", f"url={url}"
    crawled = texts(cli.results("--data-path", "data", *one, "-o", "a.warc", env=env))
    assert crawled == ["café", "home", "keyed", "literal", "page=1", "page=2"]
    site.pages["/caf%C3%A9"] = "<h1>changed</h1>"
    cli.run("--data-path", "data", *one, "--rerun", env=env)
    cli.run("export", "spider", "-o", "a.warc.gz", "--run", 1)
    assert b"<h1>changed" in gzip.decompress((cli.folder / "run2.warc.gz").read_bytes())

    for name in ("a.warc", "a.warc.gz"):
        check = [sys.executable, "-c", "from warcio.cli import main; main()", "check", "-v", name]
        assert b"digest pass" in subprocess.check_output(check, cwd=cli.folder)
    written = gzip.decompress((cli.folder / "a.warc.gz").read_bytes())
    assert written.startswith(b"WARC/1.1\r\n") and b"<secret:KEY>" in written
    assert b"-value" not in written and b64encode(b"bob:url-value") not in written

    records = [b"WARC/1.1\r\n" + each for each in written.split(b"WARC/1.1\r\n")[1:]]
    (scratch := cli.folder / "scratch").mkdir()
    for content, words in [
        (written * 2, None),
        (written.replace(b"/home\r\nWARC", b"/hume\r\nWARC"), "header is not whole"),
        (b"".join(records[:-2]), "ends before the last record"),
        (b"".join(map(gzip.compress, records[:-2])), "ends before the last record"),
        (b"".join(records[:-2]) + written, "lacks its end"),
        (
            b"".join(records[:1] + records[2:]),
            f"wrote {len(records) - 1} records, and {len(records) - 2} are",
        ),
    ]:
        assert [words in note for note in indexed(scratch, content)[1]] == ([True] if words else [])

    asked = len(site.requests), len(site.robots_requests)
    done = cli.run(*one, "--replay", "a.warc.gz", "--rate", "0.001", env=env, status=1)
    assert texts(json.loads(line)["result"] for line in done.stdout.splitlines()) == crawled
    assert "1 of 1 page for token failed: the WARC has no response to this POST" in done.stderr
    assert (len(site.requests), len(site.robots_requests)) == asked


def test_a_replay_of_an_export_ends_as_its_crawl_did(cli, site):
    found = []
    links = "/a", "/old", "/dead", "/to-dead", "/private", "/to-private"
    site.robots = "User-agent: *\nDisallow: /private"
    site.pages = {
        "/": page("home", *links),
        "/a": page("a"),
        "/old": moved("/a"),
        "/dead": (404, {}, "Nothing for the key quoted-value"),
        "/to-dead": moved("/nowhere"),
        "/to-private": moved("/private/2"),
        "/find": lambda request: found.append(request.body.decode()) or moved("/found"),
        "/found": lambda _: page(found.pop() if found else "nothing"),
    }
    posts = """
            self.crawl(self.args["url"] + "found", callback=self.find, save=1)

        def find(self, response):
            if (number := response.save) < 3:
                self.crawl(response.urljoin("/find"), data={"q": number}, callback=self.find, save=number + 1)
            return {"text": response.doc("h1").text()}

        def page"""
    one = "one", cli.script(SCRIPT.replace("\n        def page", posts)), "-a", f"url={site.url}/"

    def run(folder, *more):
        results = cli.results("--data-path", folder, *one, *more)
        last = cli.lines("--data-path", folder, "project", "runs", "spider", "--json")[0]
        return texts(results), last["verdict"], last["why"], last["failures"]

    crawled = run("data", "-o", "a.warc.gz")
    assert crawled[:2] == (["a", "home", "nothing", "q=1", "q=2"], "complete")
    assert "2 links answered 404 or 410, and robots.txt forbids 2 pages" in crawled[2]
    assert run("replayed", "--replay", "a.warc.gz") == crawled
    assert b"-value" not in gzip.decompress((cli.folder / "a.warc.gz").read_bytes())

    site.pages["/a"], site.pages["/dead"] = (400, {}, "A stumble"), page("back")
    cli.run("--data-path", "data", *one, "--rerun", "-o", "b.warc.gz")
    assert texts(cli.results(*one, "--replay", "b.warc.gz")) == sorted([*crawled[0], "back"])


def test_a_login_is_replayed_without_its_tokens(cli, site):
    Members(site, lasts=20)
    site.pages["/session"] = (200, {"Content-Type": "application/json"}, '{"a": {"token": "issued-value"}}')
    site.pages["/me?access_token=issued-value"] = page("me")
    api = """
    @logs_in
    def api(self, response):
        self.crawl(response.urljoin("/me?access_token=" + response.json["a"]["token"]), callback=self.order)

    def on_start(self):
        self.crawl(self.args["url"] + "/session", data={"password": "form-value"}, callback=self.api, session="b")
"""
    body = LOGGING_IN.replace('"age": 0', '"archive": True').replace("    def on_start(self):\n", api)
    one = "one", cli.script(f"class Handler(BaseHandler):{body}"), "-a", f"url={site.url}"
    done = cli.run(*one, "-o", "a.warc")
    assert "withholds 1 answer to a login" in done.stderr
    crawled = sorted(json.loads(line)["result"] for line in done.stdout.splitlines())
    assert crawled == sorted([*EVERYTHING, "me"]) and b"-value" not in (cli.folder / "a.warc").read_bytes()
    done = cli.run(*one, "--replay", "a.warc")
    assert sorted(json.loads(line)["result"] for line in done.stdout.splitlines()) == crawled
    assert "partial" not in done.stderr


def test_a_replay_leaves_real_data_alone(cli, site):
    site.pages.update({"/": page("old"), "/hook": "ok"})
    config = f'True, "snapshot": True, "deliver": ["out.jsonl"], "notify": "{site.url}/hook"}}'
    one = "one", cli.script(SCRIPT.replace("True}", config)), "-a", f"url={site.url}/"
    cli.run(*one, "-o", "old.warc.gz")
    site.pages["/"] = page("new")
    cli.run("--data-path", "data", *one)
    asked = len(site.requests)
    assert texts(cli.results(*one, "--replay", "old.warc.gz")) == ["old"]
    assert '"new"' in (cli.folder / "out.jsonl").read_text() and len(site.requests) == asked
    refused = cli.run("--data-path", "data", *one, "--replay", "old.warc.gz", status=1)
    assert "a replay would overwrite" in refused.stderr
    assert texts(cli.results("export", "spider")) == ["new"]


def test_error_pages_do_not_make_a_partial_warc_as_good_as_the_last(cli, site):
    site.pages.update({"/": page("home", "/a", "/b"), "/a": page("a"), "/b": page("b")})
    one = "one", cli.script(SCRIPT), "-a", f"url={site.url}/", "-o", "a.warc.gz"
    cli.run(*one)
    site.pages["/a"] = 400, {}, "A stumble"
    assert "a.partial.warc.gz" in cli.run(*one).stderr


def test_the_archive_keeps_no_password_of_a_url(pipeline, site):
    site.pages["/"] = '<h1>home</h1><a href="/a">x</a>'
    site.pages["/a"] = "<h1>a</h1>"
    pipeline.crawl(
        SCRIPT.split("BaseHandler):")[1].replace("\n    ", "\n"), url=site.url.replace("//", "//bob:hunter2@")
    )
    entries = list(pipeline.control.results.archive.read("p"))
    assert len(entries) == 2 and "hunter2" not in repr(entries)
    run = pipeline.reprocess()
    assert (run.verdict, run.pages, run.changes) == ("complete", 2, 0)


def test_a_warc_of_wget_is_replayed_and_what_it_lacks_is_a_failure(cli, site):
    require(shutil.which("wget"), "wget")
    paths = "old", "a b", "t?utm_source=x", "busy", "gone", "same"
    site.pages = {
        "/": "<h1>home</h1>" + "".join(f'<a href="/{path}">x</a>' for path in paths),
        "/old": (302, {"Location": "/new"}, ""),
        "/new": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"<h1>new</h1>")),
        "/a%20b": "<h1>space</h1>",
        "/t?utm_source=x": "<h1>tracked</h1>",
        "/busy": (503, {"Retry-After": "3000"}, "Busy"),
        "/same": "<h1>same</h1>",
        "/file": bytes(range(256)) * 1000,
    }
    wget = ["wget", "-q", "--no-config", "--no-proxy", "-r", "-t1", f"{site.url}/", f"{site.url}/file"]
    (cli.folder / "warcs").mkdir()
    subprocess.run([*wget, "--warc-file=warcs/1", "--warc-cdx"], cwd=cli.folder)
    site.pages["/"] = site.pages["/"].replace("home", "later") + '<form><a href="/lacking">x</a></form>'
    again = ["--warc-file=warcs/2", "--no-warc-compression", "--warc-dedup=warcs/1.cdx", "-X/x", "-Rlacking"]
    subprocess.run([*wget, *again], cwd=cli.folder)
    with (cli.folder / "warcs" / "2.warc").open("rb") as file:
        assert "revisit" in {record.rec_type for record in ArchiveIterator(file)}

    asked = len(site.requests)
    download = '            self.download(self.args["url"] + "file", "file.bin")\n\n        def page'
    script = cli.script(SCRIPT.replace("\n        def page", download))
    done = cli.run("one", script, "-a", f"url={site.url}/", "--replay", "warcs")
    results = [json.loads(line)["result"] for line in done.stdout.splitlines()]
    assert texts(each for each in results if "text" in each) == ["later", "new", "same", "space", "tracked"]
    assert "1 not_in_warc" in done.stderr and "is partial" in done.stderr and "retries" not in done.stderr
    assert next(cli.folder.rglob("file.bin")).read_bytes() == site.pages["/file"]
    assert len(site.requests) == asked


def test_a_rendered_page_is_replayed_as_it_was_or_rendered_from_its_parts(cli, site):
    require(shutil.which("wget") and shutil.which("chromium"), "chromium")
    site.pages["/"] = '<h1>a</h1><script src="/add.js"></script>'
    site.pages["/add.js"] = (
        200,
        {"Content-Type": "text/javascript"},
        'document.querySelector("h1").append("b")',
    )
    script = SCRIPT.replace("True}", 'True, "fetch_type": "js", "js_script": "function() { return 7 }"}')
    script = script.replace(".text()}", '.text(), "js": response.js_script_result}')
    one = "one", cli.script(script), "-a", f"url={site.url}/"
    assert cli.results(*one, "-o", "ours.warc.gz") == [{"text": "ab", "js": 7}]
    subprocess.run(["wget", "-q", "--no-proxy", "-p", "--warc-file=wget", site.url], cwd=cli.folder)
    asked = len(site.requests)
    for name in ("ours.warc.gz", "wget.warc.gz"):
        assert cli.results(*one, "--replay", name) == [{"text": "ab", "js": 7}]
    assert len(site.requests) == asked


URL = "http://127.0.0.1:1"


def record(path, block, kind="response", *fields):
    lines = ["WARC/1.0", f"WARC-Type: {kind}", f"WARC-Target-URI: <{URL}{path}>", *fields]
    return "\r\n".join([*lines, f"Content-Length: {len(block)}", "", ""]).encode() + block + b"\r\n\r\n"


def ok(body, *headers):
    return "\r\n".join(["HTTP/1.1 200 OK", *headers, "", ""]).encode() + body


def indexed(folder, content):
    (folder / "a.warc").write_bytes(content)
    (index := folder / "index").unlink(missing_ok=True)
    return str(index), build_index(index, [folder / "a.warc"], is_tracking)


def test_bodies_and_requests_as_other_tools_record_them(tmp_path):
    packed, chunked = gzip.compress(b"both"), "Transfer-Encoding: chunked"
    in_chunks = b"1\r\n%s\r\n%x;x=y\r\n%s\r\n0\r\nA: b\r\n\r\n" % (packed[:1], len(packed) - 1, packed[1:])
    records = [
        record("/both", b"HTTP/1.1 100 Continue\r\n\r\n" + ok(in_chunks, chunked, "Content-Encoding: gzip")),
        record("/decoded", ok(b"decoded", chunked, "Content-Encoding: gzip")),
        record("/cut", ok(b"9\r\nabc", chunked)),
        record("/short", ok(b"abc", "Content-Length: 9")),
        record("/marked", ok(b"abc"), "response", "WARC-Truncated: length"),
        record("/%7euser", ok(b"good"), "response", "WARC-Date: 2020-01-01T00:00:00Z"),
        record("/~user", b"HTTP/1.1 500 Oops\r\n\r\n", "response", "WARC-Date: 2021-01-01T00:00:00Z"),
        record("/orphan", ok(b""), "revisit", "WARC-Payload-Digest: sha1:X"),
        record("/form", b"POST /form HTTP/1.1\r\n\r\nq=1", "request", "WARC-Record-ID: <a>"),
        record("/form", ok(b"posted"), "response", "WARC-Concurrent-To: <a>"),
    ]
    index, notes = indexed(tmp_path, b"".join(records))
    expected = {
        ("/both", None): b"both",
        ("/decoded", None): b"decoded",
        ("/~user#top", None): b"good",
        ("/form", b"q=1"): b"posted",
        **dict.fromkeys([("/cut", None), ("/short", None), ("/marked", None)], "truncated_body"),
        **dict.fromkeys([("/form", b"q=2"), ("/form", None), ("/orphan", None)], "not_in_warc"),
    }
    answers = {}

    async def fetch_all():
        with Transport(1, make_client=lambda *more: WarcClient(index, Guard(), *more)) as transport:
            for path, data in expected:
                page = await transport.fetch(Task("p", "t", URL + path, Options(fetch=Fetch(data=data))))
                answers[path, data] = page.reason or page.body

    loop.run(fetch_all())
    assert (answers, notes) == (expected, [])


@pytest.mark.parametrize("packing", ["plain", "by record", "whole"])
def test_a_damaged_file_gives_what_is_whole_and_says_where_it_broke(tmp_path, packing):
    records = [record(f"/{number}", ok(random.Random(number).randbytes(3000))) for number in range(4)]
    records = [gzip.compress(each) for each in records] if packing == "by record" else records
    content = gzip.compress(b"".join(records)) if packing == "whole" else b"".join(records)

    def read(content):
        path, notes = indexed(tmp_path, content)
        with closing(WarcIndex(path)) as index:
            return [n for n in range(4) if index.find("GET", f"{URL}/{n}", None)], " ".join(notes)

    assert read(content) == ([0, 1, 2, 3], "")
    found, note = read(content[:-1000])
    assert found == [0, 1, 2] and f"at byte {sum(map(len, records[:3])):,}" in note
    if packing != "whole":
        start = len(records[0])
        found, note = read(content[: start + 1000] + content[start + 1500 :])
        assert found == [0, 2, 3] and f"at byte {start:,}, after 1 whole record" in note
    if packing == "plain":
        for garbled in (b"WARC-Tar\0\0\0-URI", b"URI", b"WARC-Type: request\r\nWARC-Target-URI"):
            found, note = read(content.replace(b"WARC-Target-URI", garbled, 1))
            assert found == [1, 2, 3] and "at byte 0" in note
        request = record("/4", b"GET /4 HTTP/1.1", "request", "WARC-Record-ID: <a>")
        typed = "WARC-Concurrent-To: <a>", "Content-Type: application/http;msgtype=response"
        assert read(content + request + record("/4", ok(b""), "response", *typed))[1] == ""
        assert "different URLs" in read(content + request + record("/5", ok(b""), "response", *typed))[1]
        assert "not whole" in read(content + request + record("/4", ok(b""), "respunse", *typed))[1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b'{"a": 1}\n', "not a WARC file"),
        (gzip.compress(b"<html>"), "not a WARC file"),
        (record("/", b"a", "warcinfo"), "no HTTP response"),
        (record("/", ok(b"a" * 99))[:-50], "damaged at byte 0"),
    ],
    ids=range(5),
)
def test_a_file_with_nothing_to_replay_is_refused(tmp_path, content, words):
    with pytest.raises(ConfigError, match=words):
        indexed(tmp_path, content)


def test_a_warc_needs_an_archive(cli, site):
    site.pages["/"] = "<h1>home</h1>"
    one = "--data-path", "data", "one", cli.script(SCRIPT.replace("True", "False")), "-a", f"url={site.url}/"
    assert '"archive": True' in cli.run(*one, "-o", "a.warc.gz", status=1).stderr and not site.requests
    cli.run(*one)
    assert '"archive": True' in cli.run("export", "spider", "-o", "a.warc.gz", status=1).stderr
    assert not list(cli.folder.glob("*.warc*"))
