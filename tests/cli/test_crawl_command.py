"""`crawl`, and the limits and formats that it shares with `one`."""

import csv
import json
import signal
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pyspider_like.cli import crawl, one
from pyspider_like.model.project import Project
from pyspider_like.renderer.chromium import find_browser
from pyspider_like.runtime.stop import Stop
from pyspider_like.script.loading.loader import load
from pyspider_like.script.loading.source import read_script
from pyspider_like.testing import run_callback
from tests.conftest import require
from tests.document.test_markdown import pdf
from tests.rigs.support import TREE_SCRIPT, until

ARGS = {"allow": "[]", "deny": "[]", "fetch_type": "", "pdf": ""}


def linking(title, *links):
    return f"<title>{title}</title><nav>{''.join(f'<a href={link}>menu</a>' for link in links)}</nav><h1>{title}</h1>"


def results(done, site):
    rows = map(json.loads, done.stdout.splitlines())
    return {row["url"].removeprefix(site.url): row["result"] for row in rows}


def test_a_site_under_the_folder_that_its_start_leads_to(cli, site, other_site):
    links = ["./", "a", "a#part", "sub/b.html", "paper.pdf", "notes.txt", "leaves", "photo", "secret"]
    site.pages = {
        "/start": (302, {"Location": "/docs/"}, ""),
        "/docs/": linking("Home", *links, "logo.PNG?v=1", "/docs-old/x", "/blog", f"{other_site.url}/docs/"),
        "/docs/a": linking("A"),
        "/docs/sub/b.html": linking("B", "../only-from-b"),
        "/docs/only-from-b": linking("C"),
        "/docs/paper.pdf": (200, {"Content-Type": "application/pdf"}, pdf("Paper")),
        "/docs/notes.txt": (200, {"Content-Type": "text/plain"}, "<a href=no>as_is"),
        "/docs/leaves": (302, {"Location": "/login"}, ""),
        "/login": linking("Log in", "/docs/no"),
        "/docs/photo": (200, {"Content-Type": "image/png"}, b"\x89PNG\0"),
    }
    done = cli.run("crawl", f"{site.url}/start", "--deny", "secret", "--rate", "inf")
    assert results(done, site) == {
        "/start": {"title": "Home", "markdown": "# Home"},
        "/docs/a": {"title": "A", "markdown": "# A"},
        "/docs/sub/b.html": {"title": "B", "markdown": "# B"},
        "/docs/only-from-b": {"title": "C", "markdown": "# C"},
        "/docs/paper.pdf": {"title": "paper.pdf", "markdown": "Paper"},
        "/docs/notes.txt": {"title": "notes.txt", "markdown": "<a href=no>as_is"},
    }
    assert {request.path for request in site.requests} == set(site.pages) and not other_site.requests
    assert "is complete" in done.stderr


@pytest.mark.parametrize(
    ("start", "args", "followed"),
    [
        ("/docs", {}, ["/docs/a.html", "/docs/b"]),
        ("/docs/a.html", {}, ["/docs/a.html", "/docs/b"]),
        ("/docs/", {"pdf": "yes"}, ["/docs/a.html", "/docs/b", "/docs/c.pdf"]),
        ("/about", {"allow": '["blog", "b$"]'}, ["/docs/b", "/blog"]),
    ],
)
def test_what_is_followed(start, args, followed):
    html = linking("T", "/docs/a.html", "/docs/b", "/docs/c.pdf", "/blog")
    outcome = run_callback(crawl._SCRIPT, "markdown", html, f"http://s.example{start}", args=ARGS | args)
    assert outcome.links == [f"http://s.example{path}" for path in followed]


def test_its_script_may_run_on_several_cores():
    script = load(Project("p", read_script(crawl._SCRIPT), args=ARGS), lambda _: None)
    script.unload()
    assert script.info.shared_state == ""


def test_a_folder_over_several_days(cli, site):
    site.pages = {"/": linking("Home", "a", "b"), "/a": linking("Apples"), "/b": linking("Pears")}
    command, out = (
        ["--data-path", "data", "crawl", site.url, "-o", "out/", "--rate", "inf"],
        cli.folder / "out",
    )
    cli.run(*command, "--max-pages", 2)
    assert len(list(out.glob("*.md"))) == 2
    cli.run(*command)
    assert len(site.requests) == len(list(out.glob("*.md"))) == 3
    assert f"{site.url}/b" in cli.run("search", "pears").stdout

    site.pages = {"/": linking("Home", "a"), "/a": linking("Plums")}
    cli.run(*command, "--rerun")
    assert sorted(path.name for path in out.glob("*.md")) == ["a.md", "index.md"]

    site.pages, site.default = {}, (403, {}, "No")
    assert "left as they were" in cli.run(*command, "--rerun", status=1).stderr
    assert (out / "a.md").read_text().endswith("# Plums\n")


def test_an_interrupted_rerun_is_still_a_snapshot_when_it_is_resumed(cli, site):
    site.pages = {"/": linking("Home", *"abcdef"), **{f"/{name}": linking(name) for name in "abcdef"}}
    command = ["--data-path", "data", "crawl", site.url, "-o", "out/"]
    cli.run(*command, "--rate", "inf")
    site.pages["/"] = linking("Home", *"abcde")
    rerun = cli.start(*command, "--rerun", "--rate", 2, "--burst", 1)
    until(lambda: len(site.requests) > 8)
    assert rerun.stop(signal.SIGINT) == 130
    assert "1 removed" in cli.run(*command, "--rate", "inf").stderr
    assert sorted(file.stem for file in cli.folder.glob("out/*.md")) == [*"abcde", "index"]


def five_pages():
    return {"/docs/": linking("Home", *"abcd"), **{f"/docs/{name}": linking(name) for name in "abcd"}}


def contents(path):
    return {file: file.read_bytes() for file in (path.rglob("*.md") if path.is_dir() else [path])}


@pytest.mark.parametrize(
    ("output", "kept", "day", "why"),
    [
        ("out/", False, {"/docs/": linking("Down")}, "4 are missing. If that is right, empty the folder"),
        ("out/", False, {f"/docs/{name}": (200, {}, "") for name in "abcd"}, "4 are blank"),
        ("out/", True, {f"/docs/{name}": "<p>No database" for name in "abcd"}, "the same text"),
        ("out/", False, {"/docs/": (302, {"Location": "/login"}, "")}, "redirects to"),
        ("out.jsonl", False, {"/docs/": linking("Down")}, "shrank from 5 in out.jsonl to 1"),
        ("out.xlsx", False, {"/docs/": linking("Down")}, "shrank from 5 in out.xlsx to 1"),
        ("out.xlsx", False, {f"/docs/{name}": "<p>No database" for name in "abcd"}, "the same text"),
        ("out.csv", False, {f"/docs/{name}": "<p>No database" for name in "abcd"}, "the same text"),
    ],
)
def test_a_bad_day_is_broken_and_leaves_the_output(cli, site, output, kept, day, why):
    site.pages = five_pages()
    command = [*["--data-path", "data"] * kept, "crawl", f"{site.url}/docs/", "-o", output, "--rate", "inf"]
    cli.run(*command)
    good = contents(cli.folder / output)
    site.pages |= day
    site.pages["/login"] = linking("Log in", "/blog")
    said = cli.run(*command, *["--rerun"] * kept, status=1).stderr
    assert why in said and "is broken" in said and "is complete" not in said
    assert contents(cli.folder / output) == good


def test_what_the_folder_shows_is_the_stored_verdict(cli, site):
    site.pages, start = five_pages(), f"{site.url}/docs/"
    command, name = (
        ("--data-path", "data", "crawl", start, "-o", "out/", "--rate", "inf"),
        crawl.project_name(start),
    )
    cli.run(*command)
    site.pages |= {f"/docs/{name}": "<p>No database" for name in "abcd"}
    cli.run(*command, "--rerun", status=1)
    for shown in (cli.run("project", "runs", name).stdout, cli.run("project", "status", name).stdout):
        assert "broken" in shown and "the same text" in " ".join(shown.split())
    assert "The last good one is run 1" in cli.run("export", name).stderr
    site.pages = five_pages()
    assert "is complete" in cli.run(*command, "--rerun").stderr
    assert cli.run("export", name, "--changes").stdout == ""


def test_a_partial_run_with_fewer_results_writes_beside_but_not_for_ever(cli, site):
    site.pages = five_pages()
    command, out = (
        ["crawl", f"{site.url}/docs/", "-o", "out.jsonl", "--rate", "inf"],
        cli.folder / "out.jsonl",
    )
    cli.run(*command)
    for _ in range(2):
        assert "out.partial.jsonl" in cli.run(*command, "--max-pages", 1).stderr
    site.pages["/docs/a"] = (400, {}, "No")
    for lines in (5, 4):
        cli.run(*command)
        assert len(out.read_text().splitlines()) == lines


def test_refreshes_frames_and_mislabelled_bodies(cli, site):
    unlabelled = {"Content-Type": "application/octet-stream"}
    site.pages = {
        "/docs/": """<meta http-equiv=Refresh content="0; URL='frames#top'">""",
        "/docs/frames": "<frameset><frame src=a><frame src=/outside></frameset>",
        "/docs/a": linking("A", "photo", "notes.md", "data"),
        "/docs/photo": (200, {"Content-Type": "text/html"}, b"\x89PNG\r\n\0\0"),
        "/docs/notes.md": (200, unlabelled, "<b>as</b> *is*"),
        "/docs/data": (200, unlabelled, "1 2 3"),
    }
    done = cli.run("crawl", f"{site.url}/docs/", "--rate", "inf")
    found = {path: page["markdown"] for path, page in results(done, site).items()}
    assert found == {"/docs/a": "# A", "/docs/notes.md": "<b>as</b> *is*"} and "is complete" in done.stderr
    assert {request.path for request in site.requests} == set(site.pages)
    site.pages["/docs/"] = "<meta http-equiv=refresh content='5;url=/outside'>"
    assert "only leads on to" in cli.run("crawl", f"{site.url}/docs/", status=1).stderr


def test_no_progress_is_shown_while_the_crawl_stops(monkeypatch, tmp_path):
    shown, stop = [], Stop()
    monkeypatch.setattr(one.Display, "show", lambda _, statuses: shown.append(statuses))
    monkeypatch.setattr(one.console, "on_takeover", [])
    monkeypatch.setattr(one, "repeating", lambda refresh, *_: nullcontext(refresh()))
    running = SimpleNamespace(stop=stop, statuses=list, runs_callbacks=False, work=lambda _: stop.set())
    with (tmp_path / "out").open("wb") as stdout:
        for _ in range(2):
            one._watch(running, None, stdout, False)
    assert len(shown) == 1


def test_js(cli, site):
    require(find_browser(), "chromium")
    site.pages = {"/": "<body><script>document.body.innerHTML = '<a href=a>Drawn</a>'</script>", "/a": "<p>A"}
    found = results(cli.run("crawl", site.url, "--js"), site)
    assert {path: page["markdown"] for path, page in found.items()} == {
        "/": f"[Drawn]({site.url}/a)",
        "/a": "A",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ftp://127.0.0.1/"], "not the address of a web page"),
        (["http://127.0.0.1:1/", "--deny", "*.html"], "not a regular expression"),
        (["http://127.0.0.1:1/", "-o", "site"], "write -o site/"),
        (["http://127.0.0.1:1/", "-o", "site/", "--format", "csv"], "Leave --format out"),
    ],
)
def test_mistakes(cli, arguments, message):
    assert message in cli.run("crawl", *arguments, status=2).stderr


def test_the_options_of_one_beat_the_script(cli, site):
    site.tree(40)
    script = cli.script(TREE_SCRIPT + '        crawl_config = {"max_depth": 1, "max_pages": 2}')
    command = ["one", script, "-a", f"url={site.url}/0", "--rate", "inf"]
    done = cli.run(*command, "--max-depth", 2, "--max-pages", 99, "--processor-num", 1, "--format", "csv")
    assert sorted(int(row["page"]) for row in csv.DictReader(done.stdout.splitlines())) == list(range(13))
    cli.run(*command, "--max-depth", 0, "-o", "out.txt", "--format", "json")
    assert [row["result"] for row in json.loads((cli.folder / "out.txt").read_text())] == [{"page": 0}]
