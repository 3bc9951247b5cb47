"""Runs from the command line, REST and the library."""

import csv
import json
import signal

import openpyxl
import pyarrow.parquet
import pytest
import requests
from msgspec import Raw

import pyspider_like
from pyspider_like.export import FORMATS, ExportJob
from pyspider_like.export.earlier_file import measures_of_file
from pyspider_like.model.errors import MissingError
from pyspider_like.storage.results import Result
from tests.rigs.shop import BLOCK_PAGE, FORBIDDEN, GONE, brief, by_sku, watcher
from tests.rigs.support import until

KEPT = ("--data-path", "data")
DAY_TWO = [("changed", "p01", "=1", "11"), ("new", "p20", "3", None), ("removed", "p03", None, "13")]


def save(cli, more="", **config):
    return cli.script(f"class Handler(BaseHandler):{watcher(more, **config)}")


def one(cli, shop, *options, kept=KEPT, **checks):
    return cli.run(*kept, "one", "spider.py", "-a", f"url={shop.url}", "--rate", "inf", *options, **checks)


def printed(done):
    return by_sku(json.loads(line)["result"] for line in done.stdout.splitlines())


@pytest.fixture
def two_days(cli, shop):
    save(cli, "search_fields = ('sku',)", result_key="sku")
    one(cli, shop)
    shop.prices.update(p01="=1", p20=3)
    shop.answer_for_products(GONE, ["p03"])
    return one(cli, shop, "--rerun")


def test_the_summary_and_the_list_of_runs(cli, two_days):
    assert "pages     23 succeeded, 1 failed" in two_days.stderr
    assert "changes   1 new, 1 changed, 1 removed" in two_days.stderr
    assert "verdict   Run 2 is complete." in two_days.stderr
    second, first = cli.lines("project", "runs", "spider", "--json")
    assert first["started"] < first["ended"] <= second["started"]
    names = "run", "trigger", "verdict", "pages", "failed", "new", "changed", "removed"
    assert [second[name] for name in names] == [2, "rerun", "complete", 24, 1, 1, 1, 1]
    assert cli.run("project", "runs", "spider").stdout.splitlines()[2].split()[:2] == ["1", "start"]
    assert "has no run 3. Its latest is run 2" in cli.run("export", "spider", "--run", 3, status=1).stderr
    assert "Give one of them" in cli.run("export", "spider", "--changes", "--since", "1h", status=1).stderr


def test_changes_and_earlier_runs_in_every_format(cli, shop, two_days):
    def exported(ending, *options):
        cli.run("export", "spider", "-o", path := cli.folder / f"out.{ending}", *options)
        if ending == "xlsx":
            header, *rows = openpyxl.load_workbook(path).active.values
            return [dict(zip(header, row, strict=True)) for row in rows]
        if ending == "parquet":
            return pyarrow.parquet.read_table(path).to_pylist()
        text = path.read_text(encoding="utf-8-sig")
        if ending == "csv":
            return list(csv.DictReader(text.splitlines()))
        if ending == "txt":
            return [json.loads(line.split("\t")[1]) for line in text.splitlines()]
        return json.loads(text) if ending == "json" else [json.loads(line) for line in text.splitlines()]

    for ending in ("jsonl", "json", "txt"):
        assert brief(exported(ending, "--changes")) == DAY_TWO
    for ending in ("csv", "xlsx", "parquet"):
        rows = {row["key"]: row for row in exported(ending, "--changes")}
        assert list(rows["p01"])[:5] == ["change", "key", "url", "result", "previous"]
        assert (rows["p01"]["result.price"], rows["p01"]["previous.price"]) == (
            "'=1" if ending == "csv" else "=1",
            "11",
        )
        assert (len(rows), rows["p03"]["change"], json.loads(rows["p03"]["previous"])["sku"]) == (
            3,
            "removed",
            "p03",
        )
        assert [row["sku"] for row in exported(ending) if row["gone"] in (True, "true")] == ["p03"]
        first = exported(ending, "--run", 1)
        assert (len(first), "gone" in first[0]) == (20, False)
    assert [row["result"]["sku"] for row in exported("jsonl") if row.get("gone")] == ["p03"]
    assert "gone" in exported("csv", "--fields", "price")[0]
    assert cli.run("export", "spider", "--format", "txt").stdout.count("\tgone\n") == 1
    assert [each["change"] for each in exported("jsonl", "--changes", "--fields", "sku")].count(
        "changed"
    ) == 0
    assert len(exported("jsonl", "--changes", "--run", 1)) == 20
    assert [hit["gone"] for word in ("p03", "p04") for hit in cli.lines("search", word, "--json")] == [
        True,
        False,
    ]


def test_from_rest(cli, shop, two_days):
    service = cli.start("webui")
    service.wait_for("http://")
    token = (cli.folder / "data" / "webui.token").read_text().strip()
    root = service.output[service.output.index("http://") :].split("/")[2]

    def call(method, path):
        url, headers = f"http://{root}/api/projects/spider{path}", {"Authorization": f"Bearer {token}"}
        return requests.request(method, url, headers=headers)

    assert [run["run"] for run in call("GET", "/runs").json()] == [2, 1]
    assert call("GET", "").json()["status"]["run"]["verdict"] == "complete"
    assert brief(call("GET", "/export?changes=true&format=json").json()) == DAY_TWO
    assert len(call("GET", "/export?run=1&format=json").json()) == 20
    assert (call("GET", "/export?run=9").status_code, call("GET", "/rejected").json()) == (404, [])
    assert "nothing to accept" in call("POST", "/accept").text


def test_from_the_library(cli, shop):
    script, kept = save(cli, result_key="sku", snapshot=True), {"data_path": cli.folder / "data"}

    def crawl(**options):
        return pyspider_like.run(script, args={"url": shop.url}, rate=1000, **kept, **options)

    first = by_sku(crawl())
    shop.prices.update(p01="=1", p20=3)
    del shop.prices["p03"]
    assert by_sku(second := crawl(rerun=True)) == shop.records
    assert (second.last_run.verdict, second.last_run.changed) == ("complete", 1)
    assert brief(pyspider_like.changes("spider", **kept)) == DAY_TWO
    assert by_sku(pyspider_like.results("spider", run=1, **kept)) == first
    shop.answer_for_products(BLOCK_PAGE)
    with pytest.warns(pyspider_like.BrokenRunWarning, match="Run 3 of spider is broken"):
        list(crawl())
    assert [run.verdict for run in pyspider_like.runs("spider", **kept)] == ["broken", "complete", "complete"]
    assert len(list(pyspider_like.rejected("spider", **kept))) == 20
    assert cli.run("project", "rejected", "spider").stdout.count("it has no 'sku'") == 20
    with pytest.raises(MissingError):
        list(pyspider_like.changes("spider", run=4, **kept))


@pytest.mark.parametrize(
    ("kept", "answer"), [((), FORBIDDEN), ((), BLOCK_PAGE), (KEPT, FORBIDDEN), (KEPT, BLOCK_PAGE)]
)
def test_a_broken_run_exits_1_and_leaves_the_good_file(cli, shop, kept, answer):
    save(cli, snapshot=True)
    one(cli, shop, "-o", "out.csv", kept=kept)
    good = (cli.folder / "out.csv").read_bytes()
    shop.answer_for_products(answer, list(shop.prices)[1:])
    done = one(cli, shop, "-o", "out.csv", kept=kept, status=1)
    assert ((cli.folder / "out.csv").read_bytes(), "out.broken.csv" in done.stderr) == (good, True)
    assert "p00" in (cli.folder / "out.broken.csv").read_text()
    assert ("`project " in done.stderr) == bool(kept)
    if kept:
        assert "Run 2 is broken" in cli.run("project", "wait", "spider", status=1).stderr
        assert "The last good one is run 1" in cli.run("export", "spider").stderr
        assert "out.broken.csv" in cli.run("export", "spider", "-o", "out.csv", status=1).stderr
        assert (cli.folder / "out.csv").read_bytes() == good
        cli.run("export", "spider", "-o", "out.csv", "--force")
        assert (cli.folder / "out.csv").read_bytes() == (cli.folder / "out.broken.csv").read_bytes()


@pytest.mark.parametrize("ending", ["jsonl", "json", "txt", "csv", "parquet", "xlsx"])
def test_an_earlier_file_of_any_format_stands_for_yesterday(tmp_path, ending):
    path, chosen = tmp_path / f"out.{ending}", FORMATS[ending]
    assert measures_of_file(path, chosen) is None
    path.write_bytes(b"".join(chosen.chunks(ExportJob([]))))
    assert measures_of_file(path, chosen) is None
    results = [Result("t", "http://a.test/", Raw(b'{"price":"1\\n2","note":null}'), 0)] * 3
    path.write_bytes(b"".join(chosen.chunks(ExportJob(results))))
    earlier = measures_of_file(path, chosen)
    assert (earlier.whole.rate("price"), earlier.whole.rate("note"), earlier.results) == (1, 0, 3)
    path.write_bytes(b"\xff not an export")
    assert measures_of_file(path, chosen) is None


def test_ctrl_c_leaves_the_good_file(cli, shop):
    save(cli)
    (cli.folder / "out.csv").write_text("yesterday")
    crawl = cli.start("one", "spider.py", "-a", f"url={shop.url}", "--rate", 1, "--burst", 2, "-o", "out.csv")
    until(lambda: shop.site.requests[1:])
    assert crawl.stop(signal.SIGINT) == 130
    assert ((cli.folder / "out.csv").read_text(), (cli.folder / "out.partial.csv").exists()) == (
        "yesterday",
        True,
    )


def test_no_results_do_not_replace_a_file_that_has_some(cli, shop):
    save(cli)
    one(cli, shop, "-o", "out.jsonl", kept=())
    shop.site.pages["/list/0"] = BLOCK_PAGE
    assert (
        "no results, and there are some in out.jsonl"
        in one(cli, shop, "-o", "out.jsonl", kept=(), status=1).stderr
    )
    assert len((cli.folder / "out.jsonl").read_text().splitlines()) == 20
    save(cli, expect={"results": 0})
    one(cli, shop, "-o", "out.jsonl", kept=())
    assert (cli.folder / "out.jsonl").read_text() == ""


@pytest.mark.parametrize("config", [{}, {"result_key": "sku"}])
def test_standard_output_has_each_result_once_as_the_run_leaves_it(cli, shop, config):
    save(
        cli,
        "def on_result(self, result): __import__('time').sleep(0.02); super().on_result(result)",
        snapshot=True,
        **config,
    )
    assert printed(one(cli, shop)) == shop.records
    shop.prices["p18"] = 1
    del shop.prices["p19"]
    assert printed(one(cli, shop)) == shop.records
    assert "give --data-path" in one(cli, shop, "--rerun", kept=(), status=2).stderr


def test_under_all_a_timer_makes_runs_and_wait_tells_a_broken_one(cli, shop, queue_options):
    save(cli, "on_start = every(seconds=2)(on_start)", snapshot=True)
    service = cli.start_all(*queue_options, "all")
    cli.run("project", "add", "spider.py", "-a", f"url={shop.url}", "--rate", "inf", "--start")
    cli.run("project", "wait", "spider")
    shop.answer_for_products(FORBIDDEN)
    service.wait_for("is broken. 20 of 20")
    cli.run("project", "wait", "spider", status=1)
    runs = cli.lines("project", "runs", "spider", "--json")
    assert (runs[0]["trigger"], runs[-1]["trigger"], runs[-1]["verdict"]) == ("timer", "start", "complete")
