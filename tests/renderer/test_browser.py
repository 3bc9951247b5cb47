"""The browser's life: found, started when needed, replaced, and never left behind."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import closing, suppress

import psutil
import pytest

from pyspider_like.model.errors import INSTALL_A_BROWSER
from pyspider_like.model.reasons import Reason
from pyspider_like.renderer.chromium import find_browser
from pyspider_like.runtime import loop
from tests.conftest import require
from tests.rigs.renderer import Rig
from tests.rigs.support import until

BUILT = "<p></p><script>document.querySelector('p').append('built')</script>"


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def browsers():
    """Those that this process has started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            line = " ".join(process.cmdline())
            if "--remote-debugging-pipe" in line and "--type=" not in line:
                found.append(process)
    return found


def script(cli, url, fetch_type="js"):
    return cli.script(f"""
        import sys
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("{url}", callback=self.page, errback=self.failed, fetch_type="{fetch_type}")
            def page(self, response):
                return [response.doc("p").text(), "playwright" in sys.modules]
            def failed(self, response):
                return response.error
    """)


@pytest.fixture
def temporary(monkeypatch):
    """The browser's temporary folder. pytest's own have paths too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield folder


def test_a_browser_is_replaced_after_its_share_of_pages(site, temporary):
    site.pages = {"/": "<script src=/who></script>", "/who": lambda _: seen.append(browsers()) or ""}
    seen = []
    with closing(Rig(recycle_pages=2)) as rig:
        assert browsers() == []
        rig.response(site.url)
        rig.response(site.url)
        until(lambda: not browsers())
        rig.response(site.url)
    assert seen[0] == seen[1] != seen[2]
    assert (browsers(), os.listdir(temporary)) == ([], [])


@pytest.mark.skipif(os.geteuid() != 0, reason="it is about root")
def test_roots_browser_is_sandboxed_as_nobody_or_else_the_log_says_so(cli, site):
    require(find_browser(), "chromium")
    if subprocess.call(["unshare", "--user", "true"], user=65534):
        pytest.skip("this system allows no sandbox")
    seen = []

    def who(_):
        (browser,) = browsers()
        seen.append((browser.uids().real, "--no-sandbox" in " ".join(browser.cmdline())))
        return ""

    site.pages = {"/": "<script src=/who></script>", "/who": who}
    assert "sandbox" not in cli.run("one", script(cli, site.url)).stderr
    with tempfile.TemporaryDirectory() as closed_to_others:
        assert (
            "as root without one"
            in cli.run("one", script(cli, site.url), env={"TMPDIR": closed_to_others}).stderr
        )
    assert seen == [(65534, False), (0, True)]


def test_a_browser_is_replaced_when_it_is_too_large(site):
    site.default = BUILT
    with closing(Rig(recycle_megabytes=1)) as rig:
        assert rig.response(site.url).doc("p").text() == "built"
        until(lambda: not browsers())


def test_a_page_that_takes_all_the_memory_is_ended(site):
    site.default = "<script>held = [1, 2, 3].map(() => new Uint8Array(4e8).fill(1))</script>"
    with closing(Rig(recycle_megabytes=500)) as rig:
        page = rig.render(site.url, wait_for="table")
    assert (page.reason, "memory" in page.error) == (Reason.RENDER_ERROR, True)


@pytest.mark.parametrize(
    "victim", [lambda browser: browser, psutil.Process.parent], ids=["browser", "driver"]
)
def test_a_death_costs_one_attempt(site, victim):
    site.pages = {
        "/": BUILT,
        "/fatal": "<script src=/kill></script>",
        "/kill": lambda _: victim(browsers()[0]).kill(),
    }
    with closing(Rig()) as rig:
        assert rig.render(f"{site.url}/fatal").reason is Reason.RENDER_ERROR
        assert rig.response(site.url).doc("p").text() == "built"


def test_sessions_span_rendered_and_plain_pages_but_not_projects(cli, site):
    require(find_browser(), "chromium")
    site.pages["/login"] = "<script>document.cookie = location.hash.slice(1) + '=1'</script>"
    site.default = "<p>"
    cli.start_all()
    for name in "first", "second":
        source = f"""
            class Handler(BaseHandler):
                crawl_config = {{"session": "me"}}
                def on_start(self):
                    self.crawl("{site.url}/login#{name}", callback=self.inside, fetch_type="phantomjs")
                def inside(self, response):
                    self.crawl("{site.url}/{name}", callback=self.end, fetch_type="js")
                    self.crawl("{site.url}/{name}#plain", callback=self.end)
                def end(self):
                    pass
        """
        cli.run("project", "add", cli.script(source, name), "--start")
        until(lambda name=name: len(site.hits(f"/{name}")) == 2)
        assert [hit.headers["Cookie"] for hit in site.hits(f"/{name}")] == [f"{name}=1"] * 2


def test_one_renders_and_loads_playwright_only_then(cli, site):
    require(find_browser(), "chromium")
    site.default = BUILT
    done = cli.run("one", script(cli, site.url))
    assert json.loads(done.stdout)["result"] == ["built", True]
    assert "Traceback" not in done.stderr
    assert cli.results("one", script(cli, site.url, "http")) == [["", False]]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_renderer(cli, site, number):
    require(find_browser(), "chromium")
    site.pages["/"] = "<script>fetch('/running'); setTimeout(() => { for (;;); })</script>"
    crawl = cli.start("one", script(cli, site.url))
    until(lambda: site.hits("/running"))
    started = psutil.Process(crawl.process.pid).children(recursive=True)
    crawl.stop(number)
    until(lambda: not any(map(is_alive, started)), timeout=60)
    assert "Traceback" not in crawl.output


@pytest.mark.parametrize("lacking", ["playwright", "browser", "a browser that starts"])
def test_without_a_browser_it_says_what_to_install(cli, site, tmp_path, lacking):
    site.default = BUILT
    (hiding := tmp_path / "hiding").mkdir()
    (hiding / "playwright.py").write_text("raise ImportError")
    env = {
        "playwright": {"PYTHONPATH": str(hiding)},
        "browser": {"PYSPIDER_LIKE_RENDERER_BROWSER": str(tmp_path / "nothing")},
        "a browser that starts": {"PYSPIDER_LIKE_RENDERER_BROWSER": "false"},
    }[lacking]
    (error,) = cli.results("one", script(cli, site.url), env=env, status=1)
    assert INSTALL_A_BROWSER in error


def test_a_loop_that_starts_no_programs_is_refused_as_on_windows(rig, site, monkeypatch):
    monkeypatch.setattr(loop, "CAN_START_PROGRAMS", False)
    site.default = BUILT
    page = rig.render(site.url)
    assert page.reason is Reason.NO_BROWSER
    assert "Windows cannot render" in page.error
