"""Every format, read back with another library."""

import csv
import io
import json
import sys
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import duckdb
import openpyxl
import pytest
from msgspec import Raw
from openpyxl.utils.escape import unescape

from pyspider_like.export import FORMATS, ExportJob, format_for, parse_fields, parse_since, xlsx
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import ExportError, FieldError, StorageError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.project import Script
from pyspider_like.storage.results import Result
from tests.rigs.web import script, start_web

TABLES = ("csv", "xlsx", "parquet")
URL = "http://a.test/"
TEXTS = ["中文 😀", "a\0b\x01\x1f\uffff", 'a,"b"\r\nc\n', " padded ", "_x0041_", "<r><t>&</t></r>", "007"]
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\0=1", "'=1"]
TOO_WIDE = {f"k{number}": number for number in range(xlsx.MOST_COLUMNS)}


def job_of(values, fields=()):
    return ExportJob((Result("t", URL, Raw(json.dumps(value)), 1e9) for value in values), fields)


def written(name, job):
    return b"".join(FORMATS[name].chunks(job))


def sheets_of(data):
    return [
        [[unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in sheet.values]
        for sheet in openpyxl.load_workbook(io.BytesIO(data))
    ]


def grid_of(name, data):
    """The header, then the rows."""
    if name == "csv":
        return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    if name == "xlsx":
        return sheets_of(data)[0]
    with tempfile.NamedTemporaryFile(suffix=".parquet") as file, duckdb.connect() as database:
        file.write(data)
        file.flush()
        table = database.read_parquet(file.name)
        if "updatetime" in table.columns:
            table = table.select("* replace (epoch(updatetime) as updatetime)")
        kinds = [json.loads if str(kind) == "JSON" else lambda cell: cell for kind in table.types]
        rows = [
            [cell and read(cell) for read, cell in zip(kinds, row, strict=True)] for row in table.fetchall()
        ]
        return [table.columns, *rows]


def column(name, values):
    return [row[1] for row in grid_of(name, written(name, job_of({"v": value} for value in values)))[1:]]


def test_the_json_formats_hold_what_was_stored():
    values = [*TEXTS, {"a": [{"b": 10**30}]}, [{"a": 1}], None] * 2000
    lines = [json.loads(line) for line in written("jsonl", job_of(values)).splitlines()]
    assert lines == [{"taskid": "t", "url": URL, "result": value, "updatetime": 1e9} for value in values]
    assert json.loads(written("json", job_of(values))) == lines
    tabbed = [line.split(b"\t") for line in written("txt", job_of(values)).splitlines()]
    assert [(url.decode(), json.loads(text)) for url, text in tabbed] == [(URL, value) for value in values]
    assert written("txt", ExportJob([Result("t", "data:,a\tb\n", Raw("1"), 0)])) == b"data:,a%09b%0A\t1\n"


def test_no_results():
    assert written("jsonl", job_of([])) == written("txt", job_of([])) == b""
    assert json.loads(written("json", job_of([]))) == []
    for name in TABLES:
        assert grid_of(name, written(name, job_of([]))) == [["url", "taskid", "updatetime"]]


@pytest.mark.parametrize("name", TABLES)
def test_columns_are_the_union_of_all_keys(name):
    count = 3000 if name == "xlsx" else 100_000
    header, *rows = grid_of(
        name, written(name, job_of([*[{"a": 1}] * count, {"b": 2, "a": 3}, {"url": "own"}]))
    )
    assert header == ["_url", "a", "b", "url", "taskid", "updatetime"]
    assert len(rows) == count + 2
    assert [str(cell) for cell in rows[-2][:3]] == [URL, "3", "2"]
    assert (rows[-1][0], rows[-1][3]) == (URL, "own")
    times = {
        "csv": "2001-09-09T01:46:40.000000+00:00",
        "xlsx": datetime(2001, 9, 9, 1, 46, 40),
        "parquet": 1e9,
    }
    assert rows[0][-1] == times[name]


@pytest.mark.parametrize("name", TABLES)
def test_a_list_of_records_becomes_rows(name):
    grid = grid_of(name, written(name, job_of([[{"a": "x"}, {"a": "y"}], "bare"], ("result", "a"))))
    assert [[cell or None for cell in row] for row in grid] == [
        ["result", "a"],
        [None, "x"],
        [None, "y"],
        ["bare", None],
    ]


@pytest.mark.parametrize("name", TABLES)
def test_text_survives(name):
    assert column(name, TEXTS) == TEXTS


def test_types_survive():
    values = [-5, 0.1 + 0.2, True, "1", 2**53 + 1, -(10**30), {"a": [1, None]}, None]
    texts = ["9007199254740993", str(-(10**30)), '{"a": [1, null]}']
    assert column("csv", values) == ["-5", "0.30000000000000004", "true", "1", *texts, ""]
    assert column("xlsx", values) == [*values[:4], *texts, None]
    for same in (values, [2**63 - 1, None], [2**53 + 1, 0.5], [2**63, 1], [True, 1], [None]):
        assert repr(column("parquet", same)) == repr(same)
    assert column("parquet", [1, 0.5]) == [1.0, 0.5]


def test_crawled_text_is_never_a_formula_or_a_link():
    data = written("csv", job_of([dict(zip(FORMULAS, FORMULAS, strict=True))]))
    assert data.startswith(b"\xef\xbb\xbf")
    assert [row[1:-2] for row in grid_of("csv", data)] == [[f"'{text}" for text in FORMULAS]] * 2
    texts = [*FORMULAS, "{=1+1}", URL, "mailto:a@a.test"]
    data = written("xlsx", job_of([dict(zip(texts, texts, strict=True))]))
    for row in openpyxl.load_workbook(io.BytesIO(data)).active:
        assert [(unescape(cell.value), cell.data_type, cell.hyperlink) for cell in row[1:-2]] == [
            (text, "s", None) for text in texts
        ]


def test_excel_gets_further_sheets_and_columns(monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 2)
    texts = ["x" * 32_767, "x" * 32_768, "a" + "😀" * 40_000, "short"]
    job = job_of({"text": text, "text (2)": "mine"} for text in texts)
    first, second = sheets_of(written("xlsx", job))
    assert first[0] == second[0]
    assert first[0][1:5] == ["text", "_text (2)", "text (3)", "text (2)"]
    assert ["".join(filter(None, row[1:4])) for row in first[1:] + second[1:]] == texts
    assert "2 sheets" in job.notes[0] and "'text'" in job.notes[1]


@pytest.mark.parametrize("value", [TOO_WIDE, {"k" * 40_000: 1}], ids=["columns", "name"])
def test_what_excel_cannot_hold_is_named_before_the_first_byte(value):
    with pytest.raises(ExportError, match="Excel"):
        next(FORMATS["xlsx"].chunks(job_of([value])))


def test_fields():
    assert parse_fields(' b, a,b,"c,d",') == ("b", "a", "c,d")
    for text in ("", " , ", '"a', "a\nb"):
        with pytest.raises(FieldError):
            parse_fields(text)
    job = job_of([{"a": 1, "b": 2, "c": 3}, [{"a": 4, "c": 5}], "bare"], ("b", "a", "typo"))
    assert [each["result"] for each in json.loads(written("json", job))] == [
        {"b": 2, "a": 1},
        [{"a": 4}],
        None,
    ]
    assert job.notes == ["No exported result has the field 'typo'."]
    job = job_of([{"url": "own", "a": 1}], ("url", "_url", "taskid"))
    assert grid_of("csv", written("csv", job))[1] == ["own", URL, "t"]
    assert job.notes == []


NOW = datetime(2026, 7, 10, 12)


@pytest.mark.parametrize(
    ("moment", "texts"),
    [
        (datetime(2026, 3, 1), "2026-03-01|2026/3/1|20260301|1 March 2026|Mar 1, 2026|2026-03"),
        (datetime(2026, 3, 1, 14, 30), "2026-03-01 14:30|2026-03-01T14:30:00|1 Mar 2026 2:30 PM"),
        (
            datetime(2026, 3, 1, 14, 30, tzinfo=UTC),
            "2026-03-01T14:30Z|2026-03-01 14:30 UTC|2026-03-01T16:30:00+02:00|2026-03-01T16:30:00 02:00"
            "|2026-03-01T09:30:00.000-0500|1772375400|1772375400.0|1772375400000",
        ),
        (NOW - timedelta(minutes=90), "90m|1.5h|1h30m|1 hour and 30 minutes ago|-90min|10:30|today 10:30am"),
        (NOW - timedelta(days=1), "1d|a day ago|24 Hours|yesterday 12pm"),
        (datetime(2026, 7, 9, 23), "23:00|11pm"),
        (datetime(2026, 7, 9), "yesterday"),
    ],
)
def test_since(moment, texts):
    for text in texts.split("|"):
        assert parse_since(text, NOW) == moment.timestamp(), text


@pytest.mark.parametrize(
    "text", ["", "7", "3600", "nan", "soon", "2026-13-01", "25:00", "3/4/2026", "2 ages"]
)
def test_since_refuses_to_guess(text):
    with pytest.raises(FieldError, match="is not a time"):
        parse_since(text)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(FieldError, match=r"\[parquet\]"):
        format_for(tmp_path / "out.parquet")


def test_an_unusable_temporary_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(StorageError, match="TMPDIR"):
        written("csv", job_of([1]))


@contextmanager
def project(folder, values):
    with open_control(Settings(data_path=str(folder / "data")), waking=False) as control:
        draft = control.draft(
            "p", Script(script("class Handler(BaseHandler):\n    def on_start(self): pass"))
        )
        control.save(draft, control.load(draft))
        store(control, 1, values)
        yield control


def store(control, lease, values):
    control.results.write(
        [Outcome("p", lease, f"t{n}", URL, results=[json.dumps(value)]) for n, value in enumerate(values)]
    )


@pytest.mark.parametrize("name", FORMATS)
def test_one_snapshot_while_the_crawl_writes(name, tmp_path):
    with project(tmp_path, [{"a": n} for n in range(1000)]) as control:

        def interrupted():
            results = control.results.snapshot(["p"])
            yield next(results)
            store(control, 2, [{"late": n} for n in range(1100)])
            yield from results

        data = written(name, ExportJob(interrupted()))
    if name in TABLES:
        assert [str(row[1]) for row in grid_of(name, data)] == ["a", *map(str, range(1000))]
    else:
        assert data.count(b'"a"') == 1000 and b"late" not in data


def test_the_command_and_the_web_agree(cli):
    with project(cli.folder, [{"a": "old"}]) as control:
        since = datetime.now(UTC).isoformat()
        control.results.write([Outcome("p", 1, "new", URL, results=['{"a":"中文","b":2}'])])
    web = start_web(cli)
    query = f"since={since}&fields=a,n%C3%B6ne"
    for name in FORMATS:
        done = cli.run("export", "p", "-o", f"out.{name}", "--since", since, "--fields", "a,nöne")
        assert "'nöne'" in done.stderr
        data = (cli.folder / f"out.{name}").read_bytes()
        for path in (f"/api/projects/p/export?format={name}&", f"/results/dump/p.{name}?style=full&"):
            answer = web.page(path + query)
            assert answer.headers["Content-Disposition"].endswith(f"p.{name}")
            if name in TABLES:
                assert grid_of(name, answer.body) == grid_of(name, data)
                assert [row[0] for row in grid_of(name, data)] == ["a", "中文"]
                assert "No exported result" in answer.headers["Export-Note"]
            else:
                assert answer.body == data and b"old" not in data
    assert web.get("/projects/p/export", status=400, since="soon")["field"] == "since"
    assert "format=xlsx" in web.page("/results/p").text
    assert web.send("HEAD", "/results/dump/p.xlsx", headers=web.bearer).status == 200


def test_a_refusal_leaves_the_old_file_and_is_an_error_over_http(cli):
    with project(cli.folder, [TOO_WIDE]):
        (cli.folder / "out.xlsx").write_text("before")
    assert "16,384" in cli.run("export", "p", "-o", "out.xlsx", status=1).stderr
    assert [path.read_text() for path in cli.folder.glob("*out.xlsx*")] == ["before"]
    assert "16,384" in start_web(cli).get("/projects/p/export", status=400, format="xlsx")["error"]


def test_one_writes_by_the_ending_and_keeps_what_excel_refuses(cli):
    cli.script("""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("data:,x", callback=self.page)

            def page(self, response):
                return {f"k{n}": n for n in range(int(self.args["n"]))}
    """)
    cli.run("one", "spider.py", "-a", "n=2", "-o", "out.parquet")
    assert grid_of("parquet", (cli.folder / "out.parquet").read_bytes())[1][1:3] == [0, 1]
    assert "out.xlsx.jsonl" in cli.run("one", "spider.py", "-a", "n=17000", "-o", "out.xlsx", status=1).stderr
    assert len(json.loads((cli.folder / "out.xlsx.jsonl").read_text())["result"]) == 17000
    assert not (cli.folder / "out.xlsx").exists()
