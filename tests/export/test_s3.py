"""s3:// for exports and downloads, against moto on loopback."""

import gzip
import io
import json
import os
import sys
import threading

import boto3
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

from benchmarks.servers import free_port
from pyspider_like import BaseHandler, run
from pyspider_like.export.objects import whole_object
from pyspider_like.model.errors import BrokenRunWarning, ConfigError, CrawlError
from pyspider_like.storage.s3 import S3Error, S3Path
from tests.cli.test_download import versioned
from tests.download.test_download import BODY, breaking
from tests.rigs.shop import FORBIDDEN, Shop, watcher

KEY_ID, SECRET = "AKIADUMMYKEYID", "dummy-secret-key"
ODD = "a b+c%41#?é=&"


class Service:
    """moto, with a bucket. `refuses` gives the error code for a request, if any, from its method and its URL."""

    def __init__(self, bucket):
        self.bucket, self.refuses = bucket, lambda method, url: None
        self._moto = create_backend_app("s3")
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        self.endpoint = f"http://127.0.0.1:{self.server.port}"
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=SECRET,
        )
        self.client.create_bucket(Bucket=bucket)
        self.url = f"s3://{bucket}"

    def _answer(self, environ, respond):
        if not (code := self.refuses(environ["REQUEST_METHOD"], environ["RAW_URI"])):
            return self._moto(environ, respond)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        respond("503 Slow Down" if code == "SlowDown" else "403 Forbidden", [])
        return [f"<Error><Code>{code}</Code><AWSAccessKeyId>{KEY_ID}</AWSAccessKeyId></Error>".encode()]

    def objects(self):
        assert not self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads")
        keys = [each["Key"] for each in self.client.list_objects_v2(Bucket=self.bucket).get("Contents", [])]
        return {
            key: self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()
            for key in keys
            if "/.server-names/" not in key
        }


@pytest.fixture
def s3(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    service = Service(f"bucket-{os.urandom(4).hex()}")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setenv("AWS_ENDPOINT_URL", service.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    yield service
    service.server.shutdown()
    service.server.server_close()


def title_script(cli, site):
    site.pages["/"] = "<h1>中文</h1>"
    return cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("{site.url}/", callback=self.page)

            def page(self, response):
                return {{"title": response.doc("h1").text()}}
    """)


def test_an_object_holds_what_a_file_would(s3, cli, site):
    cli.run("--data-path", "data", "one", title_script(cli, site), "-o", f"{s3.url}/{ODD}/{ODD}.csv.gz")
    cli.run("export", "spider", "-o", f"{s3.url}/out.parquet")
    cli.run("export", "spider", "-o", "out.parquet")
    objects = s3.objects()
    assert objects.pop("out.parquet") == (cli.folder / "out.parquet").read_bytes()
    assert "中文" in gzip.decompress(objects.pop(f"{ODD}/{ODD}.csv.gz")).decode()
    assert not objects
    assert not list((cli.folder / "tmp").iterdir())


def test_a_crawl_loses_neither_the_earlier_results_nor_its_own(s3, cli, site):
    command = "one", title_script(cli, site), "-o", f"{s3.url}/day/out.jsonl"
    assert "no bucket absent" in cli.run(*command[:3], "s3://absent/out.jsonl", status=1).stderr
    assert not site.requests
    cli.run(*command)
    good = s3.objects()
    s3.refuses = lambda method, url: method == "PUT" and "AccessDenied"
    assert "The results are in out.unsent.jsonl" in cli.run(*command, status=1).stderr
    assert json.loads((cli.folder / "out.unsent.jsonl").read_text())["result"] == {"title": "中文"}
    s3.refuses = lambda method, url: None
    del site.pages["/"]
    assert f"results are in {s3.url}/day/out.broken.jsonl" in cli.run(*command, status=1).stderr
    assert s3.objects() == {**good, "day/out.broken.jsonl": b""}


def test_without_state_a_delivery_is_judged_by_the_earlier_object(s3, cli, site):
    shop = Shop(site, 6)
    body = watcher(deliver=[f"{s3.url}/prices.csv", f"{s3.url}/pages.warc.gz"], archive=True)
    command = (
        "one",
        cli.script(f"class Handler(BaseHandler):{body}"),
        "-a",
        f"url={shop.url}",
        "--rate",
        "inf",
    )
    cli.run(*command)
    good = s3.objects()
    assert gzip.decompress(good["pages.warc.gz"]).count(b"WARC-Type: response") == 7
    shop.answer_for_products(FORBIDDEN, ["p05"])
    assert f"Run 1 is delivered to {s3.url}/prices.partial.csv" in cli.run(*command).stderr
    shop.prices = dict.fromkeys(shop.prices, "")
    assert "has gone empty" in cli.run(*command, status=1).stderr
    objects = s3.objects()
    assert objects.pop("prices.partial.csv").count(b"/product/") == 5
    assert objects.pop("pages.partial.warc.gz") and objects == good


def test_a_bad_destination_is_named_before_any_work(s3, monkeypatch):
    def refusal(url=f"{s3.url}/out.csv"):
        with pytest.raises(CrawlError) as caught, whole_object(S3Path.parse(url)):
            pytest.fail("the work began")
        assert KEY_ID not in str(caught.value) and SECRET not in str(caught.value)
        return str(caught.value)

    assert "has no bucket absent" in refusal("s3://absent/out.csv")
    assert "no login or port" in refusal(f"s3://{KEY_ID}:{SECRET}@{s3.bucket}/out.csv")
    assert "names no object" in refusal(f"{s3.url}/folder/")
    assert "has //" in refusal(f"{s3.url}/a//out.csv")
    s3.refuses = lambda method, url: "InvalidAccessKeyId"
    assert "refuses the login" in refusal()
    s3.refuses = lambda method, url: None
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert "cannot be reached" in refusal()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:{SECRET}@127.0.0.1:{s3.server.port}")
    assert "AWS_ENDPOINT_URL must be" in refusal()
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "pyspider-like[s3]" in refusal()
    assert not s3.objects()


def test_without_credentials_no_client_is_made(s3, monkeypatch):
    monkeypatch.setattr("pyspider_like.storage.s3._open", lambda *_: pytest.fail("it would look for a login"))
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"):
        monkeypatch.delenv(name)
        with pytest.raises(ConfigError, match=f"needs credentials. Set {name}"):
            S3Path(s3.bucket, "out.csv").check_writable()


def test_a_large_upload_is_whole_or_aborted(s3):
    target, content = S3Path(s3.bucket, "large"), os.urandom(17 * 2**20)
    target.upload(io.BytesIO(b"earlier"))
    s3.refuses = lambda method, url: "partNumber=2" in url and "AccessDenied"
    with pytest.raises(S3Error, match="denies access"):
        target.upload(io.BytesIO(content))
    s3.refuses = lambda method, url: None
    file = io.BytesIO(content)
    with pytest.raises(S3Error, match="was stopped"):
        target.upload(file, is_cancelled=lambda: file.tell() > 3 * 2**20)
    assert s3.objects() == {"large": b"earlier"}
    troubles = ["SlowDown"]
    s3.refuses = lambda method, url: "partNumber=2" in url and troubles and troubles.pop()
    target.upload(file)
    assert not troubles
    assert s3.objects() == {"large": content}


def test_downloads_are_stored_once_and_found_again(s3, cli, site):
    named = {"Content-Type": "text/plain", "Content-Disposition": 'attachment; filename="report.txt"'}
    site.pages = {"/odd": "odd", "/flaky": "flaky", "/never": "never"}
    site.pages |= {f"/{name}": (200, named, name) for name in ("one", "two")}
    script = cli.script(f"""
        class Handler(BaseHandler):
            retry_delay = {{"": 0}}

            def on_start(self):
                self.download("{site.url}/odd", "a b+c%41#é.txt", callback=self.saved)
                for name in ("flaky", "never", "absent"):
                    self.download("{site.url}/" + name, name, callback=self.saved, retries=1)
                for name in ("one", "two"):
                    self.download("{site.url}/" + name, "docs/", callback=self.saved, use_server_name=True)

            def saved(self, response):
                return [response.text, response.local_path, response.filename]
    """)
    config = cli.folder / "config.json"
    config.write_text(json.dumps({"fetcher": {"download-dir": "s3://absent/files"}}))
    assert "no bucket absent" in cli.run("-c", config, "one", script, status=1).stderr
    assert not site.requests
    config.write_text(json.dumps({"fetcher": {"download-dir": f"{s3.url}/files/"}}))

    def refuses(method, url):
        is_refused = url.endswith("/never") or (url.endswith("/flaky") and len(site.hits("/flaky")) == 1)
        return method == "PUT" and is_refused and "AccessDenied"

    s3.refuses = refuses
    done = cli.run("-c", config, "one", script)
    assert f"Cannot write {s3.url}/files/spider/never" in done.stderr and KEY_ID not in done.stderr
    first = sorted(json.loads(line)["result"] for line in done.stdout.splitlines())
    assert [(text, name) for text, _, name in first] == [
        ("flaky", None),
        ("odd", None),
        ("one", "report.txt"),
        ("two", "report.txt"),
    ]
    objects = s3.objects()
    assert {f"{s3.url}/{key}": body.decode() for key, body in objects.items()} == {
        path: text for text, path, _ in first
    }
    assert {"files/spider/a b+c%41#é.txt", "files/spider/docs/report.txt"} < objects.keys()
    assert not [path for path in (cli.folder / "tmp").rglob("*") if path.is_file()]

    site.requests.clear()
    assert sorted(cli.results("-c", config, "one", script)) == first
    assert {request.path for request in site.requests} == {"/never", "/absent"}


def test_a_broken_download_goes_on_and_later_takes_its_servers_name(s3, site):
    def download(**options):
        class Handler(BaseHandler):
            def on_start(self):
                self.download(f"{site.url}/get", "docs/", callback=self.saved, retries=0, **options)

            def saved(self, response):
                return response.local_path

        return list(run(Handler, name="p", download_dir=s3.url))

    def answer(request):
        status, headers, body = in_parts(request)
        return status, {**headers, "Content-Disposition": "attachment; filename=report.bin"}, body

    in_parts, site.pages["/get"] = breaking([('"1"', BODY)] * 2), answer
    with pytest.warns(BrokenRunWarning):
        assert download() == []
    (stored,) = download()
    assert s3.objects() == {stored.removeprefix(f"{s3.url}/"): BODY}
    for _ in range(2):
        assert download(use_server_name=True) == [f"{s3.url}/p/docs/report.bin"]
    assert s3.objects() == {"p/docs/report.bin": BODY}
    assert [request.headers["Range"] for request in site.hits("/get")] == [None, "bytes=100000-"]


def test_a_rerun_replaces_only_the_objects_that_have_changed(s3, site, tmp_path, caplog):
    class Handler(BaseHandler):
        def on_start(self):
            for name in "ab":
                self.download(f"{site.url}/{name}", name)

    site.default = versioned(contents := {"/a": "old", "/b": "old"})
    for rerun in (False, True):
        list(run(Handler, name="p", download_dir=s3.url, data_path=tmp_path / "data", rerun=rerun))
        contents["/b"] = "new"
    assert s3.objects() == {"p/a": b"old", "p/b": b"new"}
    assert [request.headers["If-None-Match"] for request in site.hits("/a")] == [None, '"old"']
    contents["/b"] = "<html><title>Home</title>"  # as for a withdrawn file
    list(run(Handler, name="p", download_dir=s3.url, data_path=tmp_path / "data", rerun=True))
    assert "web page in place of the file" in caplog.text
    assert s3.objects() == {"p/a": b"old", "p/b": b"new"}
