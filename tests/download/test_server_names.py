"""The name in Content-Disposition, and answers that bring no file."""

import os
import re
from pathlib import Path

import pytest
from hypothesis import given, strategies

from pyspider_like.download import Download, get_list, get_one
from pyspider_like.http.disposition import filename_in, with_filename
from tests.download.test_download import BODY, assert_safe, breaking, files, folder  # noqa: F401


def name_in(value, kind="application/pdf"):
    value = value if isinstance(value, bytes) else value.encode()
    return filename_in(
        b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\ncontent-disposition: %s\r\n\r\n" % (kind.encode(), value)
    )


def named(name, body):
    return 200, {"Content-Disposition": f'attachment; filename="{name}"'}, body


def visible(place):
    return {path: body for path, body in files(place).items() if ".server-names/" not in path}


def fetch(site, *paths, **options):
    tasks = [Download(site.url + path, use_server_name=True, **options) for path in paths]
    counts = get_list(tasks, max=1, dir="out", retries=0)
    return counts, [Path(task.local_path).relative_to("out").as_posix() for task in tasks]


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("attachment; filename=a.pdf", "a.pdf"),
        ('INLINE; FILENAME= "an example; 100%.html"', "an example; 100%.html"),
        ("attachment;filename=my report.pdf;size=3", "my report.pdf"),
        ('filename="a \\"b\\".txt"', "a %22b%22.txt"),
        ("attachment; filename=\"EURO rates\"; filename*=utf-8''%e2%82%ac%20rates", "€ rates"),
        ("attachment; filename*=iso-8859-1'en'%A3.txt; filename=pound.txt", "£.txt"),
        ("attachment; filename*=GBK''%B1%A8%B8%E6.pdf", "报告.pdf"),
        ("attachment; filename*=UTF-8''报告.pdf", "报告.pdf"),
        ("attachment; filename*=UTF-8''%FF.pdf; filename=b.pdf", "b.pdf"),
        ("attachment; filename*=odd''a.pdf; filename=b.pdf", "b.pdf"),
        ("attachment; filename=%E6%8A%A5%E5%91%8A.pdf", "报告.pdf"),
        ('attachment; filename="=?UTF-8?B?5oql5ZGKLnBkZg==?="', "报告.pdf"),
        ("attachment; filename=voilà", "voilà"),
        *(
            (f'attachment; filename="{name}"'.encode("gbk"), name)
            for name in ("报告.pdf", "表.xls", "Q1乗.doc")
        ),
        *(
            (f"attachment; filename={name}".encode("latin-1"), name)
            for name in ("Müller.pdf", "Größe", "café")
        ),
        ("attachment; filename=../../etc/passwd", "passwd"),
        ("attachment; filename=C:\\Windows\\a.exe", "a.exe"),
        ("attachment; filename*=UTF-8''..%2F.bashrc", "_bashrc"),
        ("attachment; filename*=UTF-8''a%0A%00%E2%80%AEgpj.exe", "agpj.exe"),
        ("attachment; filename=-rf", "_rf"),
        ("attachment; filename=nul.txt", "%6Eul.txt"),
        ('attachment; filename=".."', None),
        ('attachment; name="filename=a"', None),
        ("attachment", None),
    ],
)
def test_the_name(value, name):
    assert name_in(value) == name


def test_a_raw_name_is_in_the_charset_that_the_answer_declares():
    assert name_in("attachment; filename=отчет".encode("cp1251"), "text/csv; charset=windows-1251") == "отчет"


PIECES = [
    "filename",
    "*",
    "*0",
    "*1",
    "=",
    '"',
    "'",
    "''",
    "utf-8",
    "utf-7",
    "+2AA-",
    ";",
    "\\",
    "/",
    ".",
    " ",
]
PIECES += [
    "%",
    "%2F",
    "%00",
    "=?",
    "?B?",
    "?Q?",
    "?=",
    "\xff",
    "\x81",
    "a" * 300,
    "con",
    "; filename=",
    "; filename*=",
]


@given(strategies.lists(strategies.sampled_from(PIECES), max_size=12).map("".join))
def test_any_name_is_one_safe_file_name_and_survives_being_remembered(value):
    if (name := name_in(f"attachment; filename{value}".encode("latin-1"))) is not None:
        assert_safe(name)
        assert "/" not in name and not name.startswith(".")
        assert filename_in(with_filename(b"", name)) == name


def test_a_program_gets_the_name_on_every_run_and_the_option_then_renames_the_file(site):
    site.default, seen = named("report.pdf", "R"), []
    url = f"{site.url}/file.php?id=7"
    for _ in range(2):
        get_one(
            Download(url, parse_method=lambda task: seen.append((task.filename, task.response.filename))),
            dir="out",
        )
    assert seen == [("report.pdf", "report.pdf")] * 2 and "report.pdf" not in files("out")
    assert fetch(site, "/file.php?id=7") == ((0, 1, 0), ["report.pdf"])
    assert visible("out") == {"report.pdf": b"R"} and len(site.requests) == 1


def test_files_of_one_name_are_all_kept_and_found_again(site):
    names = ["a.tar.gz", "a.tar.gz", "A.TAR.GZ", "mine.txt", "failed-downloads.txt"]
    site.pages = {f"/{n}": named(name, str(n)) for n, name in enumerate(names)} | {"/plain.txt": "5"}
    os.mkdir("out")
    Path("out/mine.txt").write_text("mine")
    counts, paths = fetch(site, *site.pages)
    assert counts == (6, 0, 0)
    assert [re.sub("~[0-9a-f]{8}", "~", path) for path in paths] == [
        *("a.tar.gz", "a~.tar.gz", "A~.TAR.GZ", "mine~.txt", "failed-downloads~.txt"),
        f"127.0.0.1+{site.port}/plain.txt",
    ]
    saved = {path: str(n).encode() for n, path in enumerate(paths)} | {"mine.txt": b"mine"}
    assert fetch(site, *reversed(site.pages)) == ((0, 6, 0), paths[::-1]) and len(site.requests) == 6
    assert fetch(site, *reversed(site.pages), overwrite_exist=True) == ((6, 0, 0), paths[::-1])
    assert visible("out") == saved


@pytest.mark.parametrize("taker", [{"use_server_name": True}, {"local_path": "a.txt"}])
def test_a_deleted_file_is_fetched_again_though_another_has_taken_its_name(site, taker):
    site.default = lambda request: named("a.txt", request.path)
    fetch(site, "/1")
    os.remove("out/a.txt")
    get_one(Download(f"{site.url}/2", **taker), dir="out")
    counts, (path,) = fetch(site, "/1")
    assert counts.saved == 1 and visible("out") == {"a.txt": b"/2", path: b"/1"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_given_path_is_not_confused_with_a_file_that_a_server_named_so(site, caplog, overwrite):
    site.default = lambda request: named("a.txt", request.path)
    fetch(site, "/1")
    assert get_one(Download(f"{site.url}/2", "a.txt", overwrite_exist=overwrite), dir="out") == (0, 0, 1)
    assert "another download has that name" in caplog.text and visible("out") == {"a.txt": b"/1"}
    assert get_one(Download(f"{site.url}/1", "a.txt"), dir="out") == (0, 1, 0)


def test_a_given_name_wins_and_a_folder_is_needed(site, caplog):
    site.default = named("random.py", "x")
    tasks = [Download(site.url, path, use_server_name=True) for path in ("mine.py", "sub/", None)]
    assert get_list(tasks) == (2, 0, 1) and "needs a folder" in caplog.text
    assert set(visible(".")) == {"mine.py", "sub/random.py"}


def test_a_resumed_file_keeps_the_name_that_came_with_its_start(site):
    rest = breaking([('"1"', BODY)] * 2)

    def answer(request):
        status, headers, body = rest(request)
        return status, headers | ({} if status == 206 else named("%E4%B8%AD.bin", "")[1]), body

    site.default = answer
    assert fetch(site, "/get")[0].failed == 1
    assert fetch(site, "/get") == ((1, 0, 0), ["中.bin"])
    assert visible("out") == {"中.bin": BODY} and "Range" in site.requests[1].headers


def test_answers_that_bring_no_file(site, caplog):
    answers = iter([(202, {}, "wait"), "ready"])
    site.pages = {
        "/204": (204, {}, ""),
        "/202": (202, {}, "wait"),
        "/later": lambda _: next(answers),
        "/": "x",
    }
    Path("old").write_text("old")
    statuses, parsed = [], []
    hooks = {
        "callback": lambda _, response: statuses.append(response.status_code),
        "parse_method": parsed.append,
    }
    tasks = [Download(f"{site.url}/{name}", name, **hooks) for name in ("204", "202", "later")]
    tasks += [Download(f"{site.url}/204", "old", overwrite_exist=True)]
    tasks += [Download(site.url, "head", http_method="HEAD"), Download(f"{site.url}/204", http_method="PUT")]
    assert get_list(tasks, retries=1) == (1, 2, 3)
    assert files() == {"old": b"old", "later": b"ready"}
    assert (sorted(statuses), parsed) == ([200, 202, 204], [tasks[2]])
    assert (len(site.hits("/204")), len(site.hits("/202"))) == (3, 2)
    assert "no_file: HTTP 202" in caplog.text and "no_file: HTTP 204" in caplog.text


def test_the_command_lists_the_names_and_saves_under_them(cli, site):
    site.pages = {"/file.php?id=7": named("../a b.pdf", "7"), "/file.php?id=8": (204, {}, "")}
    text = "Link,Name\n" + "".join(f"{site.url}{path},A report\n" for path in site.pages)
    first = cli.run("download", "-", "--dir", "out", input=text, status=1).stderr
    assert "1 saved" in first and "HTTP 204" in first and "'a b.pdf'" in first
    site.pages["/file.php?id=8"] = named("b.pdf", "8")
    for counts in ("1 saved (0.0 MB), 1 skipped", "0 saved (0.0 MB), 2 skipped"):
        assert counts in cli.run("download", "-", "--dir", "out", "--use-server-names", input=text).stderr
    rows = (f"{site.url}/file.php?id={n}\t{name}\t{name}\n" for n, name in ((7, "a b.pdf"), (8, "b.pdf")))
    listed = "url\tlocal_path\tfilename\n" + "".join(rows)
    assert visible(cli.folder / "out") == {
        "a b.pdf": b"7",
        "b.pdf": b"8",
        "server-names.txt": listed.encode(),
    }
    assert len(site.requests) == 3


def test_a_name_that_the_locale_cannot_spell_fails_its_download(cli, site):
    site.default = named("%E4%B8%AD.txt", "x")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli.run(
        "download", "-", "--dir", "out", "--use-server-names", input=site.url, env=ascii_only, status=1
    )
    assert "this locale cannot spell" in done.stderr


def test_in_a_script(cli, site):
    answers = iter([(202, {}, "wait"), named("b.pdf", "B")])
    site.pages = {"/a": named("a.pdf", "A"), "/b": lambda _: next(answers), "/none": (204, {}, "")}
    script = f"""
        class Handler(BaseHandler):
            retry_delay = {{"": 0}}

            def on_start(self):
                self.download("{site.url}/a", "docs/", callback=self.file, use_server_name=True)
                self.download("{site.url}/b", "mine", callback=self.file)
                self.download("{site.url}/none", callback=self.file)

            def file(self, response):
                return {{"name": response.filename, "path": response.local_path}}
    """
    place = cli.folder / "data/downloads/spider"
    for _ in range(2):
        done = cli.run("one", cli.script(script))
        assert "no_file" in done.stderr and len(done.stdout.splitlines()) == 2
        for name, path in (("a.pdf", "docs/a.pdf"), ("b.pdf", "mine")):
            assert f'"name":"{name}","path":"{place / path}"' in done.stdout.replace(" ", "")
    assert visible(place) == {"docs/a.pdf": b"A", "mine": b"B"}
    assert [len(site.hits(path)) for path in site.pages] == [1, 2, 2]


def test_a_verdict_names_failed_downloads_by_their_call(cli, site):
    site.pages["/none"] = 204, {}, ""
    script = f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.download("{site.url}/none")
    """
    assert "for self.download failed" in cli.run("one", cli.script(script), status=1).stderr
