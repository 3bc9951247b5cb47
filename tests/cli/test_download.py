"""`download`, and `self.download` in scripts."""

import resource
import signal
import socket
import subprocess
import sys

import pytest

from pyspider_like.download.lists import read_list
from pyspider_like.model.errors import ConfigError
from tests.download.test_download import BODY, breaking, files
from tests.rigs.support import ROOT, until

A, B = "http://h.example/a,b;c=1", "http://h.example/é"
SCRIPT = """
    class Handler(BaseHandler):
        crawl_config = {"timeout": 0.001}

        def on_start(self):
            url = self.args["url"]
            self.download(None)
            self.download(f"{url}/big.bin")
            self.download(f"{url}/big.bin", "../C:/what?.bin")
            self.download(f"{url}/missing")
            self.download(f"{url}/page", "page.html", callback=self.page, convert_to_utf8=True)

        def page(self, response):
            self.download(response.url + "?again", "page.html", callback=self.page)
            return {"title": response.doc("h1").text(), "path": response.local_path}
"""


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\tx y.txt\n{B}".encode(),
        f"\ufeff# mine\r\n\r\n  {A}\t\tx y.txt \r\n{B}  # the second\r\n".encode(),
        f"My links\r{A}\tx y.txt\r{B}\t\r".encode("utf-16"),
        f'#,url,local_path\n#1,"{A}",x y.txt\n# a comment, with a comma\n#2,{B}'.encode(),
        f'url,local_path\n"{A}",x y.txt\n{B},\n,\n'.encode(),
        f'sep=;\r\nMy links;;\r\nName;Local_Path; URL\r\n"two\r\nlines";x y.txt;"{A}"\r\n#\r\nb;;{B}'.encode(
            "utf-8-sig"
        ),
        f'"Name", "URL", "Local Path"\na, "{A}", x y.txt\nb, {B}'.encode(),
        f"Exported 01/02/2024 by v1.2\n{A}\tx y.txt\n{B}".encode(),
        f"URL\tlocal_path\r\n{A}\tx y.txt\r\n{B}\r\n".encode("utf-16"),
    ],
)
def test_lists_as_people_save_them(content):
    assert [line[1:] for line in read_list(content).lines] == [(A, "x y.txt", None), (B, "", None)]


def test_bad_lines_have_numbers_and_the_rest_go_on():
    rows = [
        "url,local_path",
        f'"{B},a',
        f"{B},../a",
        f"{B},C:\\a",
        A + ",x",
        "not a url",
        "ftp://h/",
        "h.example/a",
    ]
    lines = read_list("\n".join(rows).encode() + b"\nhttp://h/caf\xe9").lines
    assert [(line.number, bool(line.problem)) for line in lines] == [(n, n != 8) for n in range(2, 10)]
    assert [line.url for line in read_list(f"url\n{A};\n{B};".encode()).lines] == [A, B]
    for content in (f"{B};a.txt\n{B};b.txt".encode(), b"http://h/a.png,b.png", b"PK\3\4\0\0"):
        with pytest.raises(ConfigError):
            read_list(content)


def test_any_number_of_lines_may_be_bad_csv():
    lines = read_list(("url,local_path\n" + f'"{B}"x,a\n' * 2000 + B).encode()).lines
    assert len(lines) == 2001 and lines[-1] == (2002, B, "", None)


def test_a_path_may_name_only_a_folder(cli, site):
    site.pages.update({"/a.txt": "A", "/b.txt": "B"})
    text = "".join(f"{site.url}/{name}.txt\t{path}\n" for name in "abc" for path in ("img/", "."))
    cli.run("download", "-", "--dir", "out", input=text, status=1)
    site.pages["/c.txt"] = "C"
    cli.run("download", "out/failed-downloads.txt", "--dir", "out")
    wanted = {f"127.0.0.1+{site.port}/{name}.txt": name.upper().encode() for name in "abc"}
    assert files(cli.folder / "out") == wanted | {f"img/{path}": body for path, body in wanted.items()}
    script = f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.download("{site.url}/a.txt", "img/")
    """
    cli.run("one", cli.script(script))
    assert files(cli.folder / "data/downloads/spider") == {f"img/127.0.0.1+{site.port}/a.txt": b"A"}


def test_only_its_owner_can_read_the_list_of_failures_which_keeps_passwords(cli, site):
    site.default = (404, {}, "")
    cli.run("download", "-", "--dir", "out", input=site.url.replace("://", "://bob:s3cret@"), status=1)
    listed = cli.folder / "out/failed-downloads.txt"
    assert (listed.stat().st_mode & 0o777, listed.read_text().count("s3cret")) == (0o600, 1)


def test_a_full_disk_leaves_no_litter_and_spares_the_list_of_failures(cli, site):
    site.default = (200, {"ETag": '"1"'}, BODY)
    listed = cli.folder / "out/failed-downloads.txt"
    listed.parent.mkdir()
    listed.write_text(text := f"{site.url}/big\tbig\n")
    done = subprocess.run(
        [sys.executable, "-B", ROOT / "run.py", "download", listed, "--dir", listed.parent],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert done.returncode == 1 and b"Cannot write" in done.stderr
    assert files(listed.parent) == {listed.name: text.encode()}


def test_failures_are_listed_to_be_fed_back_and_a_repeat_makes_no_request(cli, site):
    site.pages.update({"/a": "A", "/a/b": "B"})
    text = f"{site.url}/a\n{site.url}/a/b\n{site.url}/a\nnonsense\n{site.url}/late\tsub/late.txt\n"
    done = cli.run("download", "-", "--dir", "out", input=text, status=1)
    assert (
        "Line 4: 'nonsense' is not" in done.stderr and "Line 5:" in done.stderr and "HTTP 404" in done.stderr
    )
    assert "2 saved (0.0 MB), 0 skipped, 2 failed" in done.stderr
    site.pages["/late"] = "L"
    cli.run("download", "out/failed-downloads.txt", "--dir", "out", "--interval", "0-0.1")
    saved = files(cli.folder / "out")
    assert sorted(saved.values()) == [b"A", b"B", b"L"] and saved["sub/late.txt"] == b"L"
    site.requests.clear()
    again = cli.run("download", "-", "--dir", "out", input=text.replace("nonsense", ""))
    assert "3 skipped" in again.stderr and not site.requests and not site.robots_requests
    assert "3 saved" in cli.run("download", "-", "--dir", "out", "--overwrite", input=text, status=1).stderr
    assert not (cli.folder / "data").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(cli, site, number):
    with socket.create_server(("127.0.0.1", 0)) as stalling:
        site.default = (302, {"Location": f"http://127.0.0.1:{stalling.getsockname()[1]}/"}, "")
        (cli.folder / "list").write_text(f"{site.url}\ta")
        run = cli.start("download", "list", "--dir", "out")
        stalling.settimeout(30)
        with stalling.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(
                b'HTTP/1.1 200 OK\r\nETag: "1"\r\nContent-Length: 300000\r\n\r\n' + BODY[:1234]
            )
            until(lambda: BODY[:1234] in files(cli.folder / "out").values())
            site.default = BODY  # a second process meanwhile leaves the first one's part alone
            cli.run("download", "list", "--dir", "out")
            (cli.folder / "out/a").unlink()
            assert run.stop(number) == (130 if number == signal.SIGINT else -number)
    site.default = breaking([('"1"', BODY)])
    cli.run("download", "list", "--dir", "out")
    assert files(cli.folder / "out") == {"a": BODY} and site.requests[-1].headers["Range"] == "bytes=1234-"


def test_a_disk_that_takes_no_more_is_named_and_leaves_no_half_file(cli, site):
    site.pages.update({"/big": (200, {"ETag": '"1"'}, BODY), "/small": "fits"})
    done = subprocess.run(
        [sys.executable, ROOT / "run.py", "download", "-", "--dir", cli.folder / "out"],
        input=f"{site.url}/big\tbig\n{site.url}/small\tsmall",
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(BODY) - 1,) * 2),
    )
    assert done.returncode == 1 and "big cannot be written: File too large" in done.stderr
    assert set(files(cli.folder / "out")) == {"small", "failed-downloads.txt"}


def test_in_a_script(cli, site, queue_options):
    big = BODY * 120  # over the limit for a page
    site.pages.update(
        {"/big.bin": big, "/page": (200, {"Content-Type": "text/html; charset=gbk"}, b"<h1>\xc5\xc0")}
    )
    folder = cli.folder / "data/downloads/spider"
    for _ in range(2):
        results = cli.results(*queue_options, "one", cli.script(SCRIPT), "-a", f"url={site.url}")
        assert results == [{"title": "爬", "path": str(folder / "page.html")}]
    derived = f"127.0.0.1+{site.port}/big.bin"
    assert files(folder) == {derived: big, ".%2E/C%3A/what%3F.bin": big, "page.html": "<h1>爬".encode()}
    assert sorted(request.path for request in site.requests) == ["/big.bin"] * 2 + ["/missing"] * 2 + [
        "/page"
    ]


def test_a_line_whose_path_is_taken_fails(cli, site):
    site.default = "text"
    (cli.folder / "list.txt").write_text("".join(f"{site.url}/{name}\tone.txt\n" for name in "aab"))
    assert f"is taken by {site.url}/a" in cli.run("download", "list.txt", "--dir", "out", status=1).stderr
    (failures,) = cli.folder.rglob("failed-downloads.txt")
    assert f"{site.url}/b\tone.txt" in failures.read_text()


def versioned(contents, header="ETag", condition="If-None-Match"):
    """Answers with `contents[path]`, or with 304 if the request names its version."""

    def answer(request):
        version = f'"{contents[request.path]}"'
        is_same = request.headers[condition] == version
        return (304, {}, "") if is_same else (200, {header: version}, contents[request.path])

    return answer


def test_a_download_that_is_due_again_is_fetched_if_it_has_changed(cli, site):
    contents = dict.fromkeys(["/same", "/edited", "/dated", "/kept", "/deleted", "/v1", "/v2"], "old")
    site.default = versioned(contents)
    site.pages["/dated"] = versioned(contents, "Last-Modified", "If-Modified-Since")
    site.pages |= {"/bare": "old", "/latest": (302, {"Location": "/v1"}, "")}
    script = f"""
        # rate: 100
        class Handler(BaseHandler):
            crawl_config = {{"snapshot": True}}

            def on_start(self):
                for name in "same edited dated deleted bare latest".split():
                    self.download("{site.url}/" + name, name, callback=self.saved)
                self.download("{site.url}/kept", "kept", callback=self.saved, overwrite_exist=False)

            def saved(self, response):
                return {{"name": response.local_path.rpartition("/")[2], "text": response.text}}
    """
    one, folder = ("--data-path", "data", "one", cli.script(script)), cli.folder / "data/downloads/spider"
    cli.run(*one)
    untouched = {name: (folder / name).stat().st_ino for name in ("same", "dated")}
    (folder / "deleted").unlink()
    contents.update({"/edited": "new", "/kept": "new"})
    # Two files may have one ETag, as nginx's have if their sizes and times are equal.
    site.pages |= {"/bare": "new", "/latest": (302, {"Location": "/v2"}, "")}
    site.pages["/v2"] = lambda request: (304, {}, "") if request.headers["If-None-Match"] else "new"
    for flags in ([], ["--rerun"]):
        read = {each["name"]: each["text"] for each in cli.results(*one, *flags)}
        assert read == {name: content.decode() for name, content in files(folder).items()}
        assert len(read) == 7 and {name for name in read if read[name] == "new"} == {
            "edited",
            "bare",
            "latest",
        }
        assert untouched == {name: (folder / name).stat().st_ino for name in untouched}
    assert len(site.hits("/kept")) == 1
    site.pages["/same"] = "<!DOCTYPE html><title>Home</title>"  # as for a withdrawn file
    assert "web page in place of the file" in cli.run(*one).stderr
    assert {name: content.decode() for name, content in files(folder).items()} == read
