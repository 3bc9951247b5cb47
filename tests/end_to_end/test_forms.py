"""Forms that must not be sent twice, and logins whose cookies must reach the next pages."""

import pytest

from pyspider_like.model.reasons import Reason
from pyspider_like.renderer.chromium import find_browser
from tests.conftest import require
from tests.rigs.pipeline import moved, page

ORDER = "<form method=post action=/do><input name=count value=1></form>"
LOGIN = "<form method=post action=/do><input name=who><input type=password name=pw value=x></form>"
CHECKOUT = LOGIN.replace("<input", "<input name=street><input", 1)
SEARCH = "<form method=post action=/do><input type=search name=q></form>"
SUBMIT = "self.submit(callback=self.done)"
BUSY = 503, {}, ""


def script(send=SUBMIT, then="", config=None):
    return f"""
        crawl_config = {config or {}}
        def on_start(self):
            self.crawl(self.args["url"], callback=self.form)
        def form(self, response):
            {send}
        def done(self, response):
            {then}
            return response.text
        def account(self, response):
            return response.text
    """


def once(first, later="done"):
    answers = [first]
    return lambda _: answers.pop() if answers else later


@pytest.mark.parametrize(
    ("form", "send", "answer", "is_repeated"),
    [
        (ORDER, SUBMIT, BUSY, False),
        (ORDER, SUBMIT, None, False),  # libcurl would repeat it by itself, on a connection that was kept
        (ORDER, SUBMIT.replace(")", ", impersonate='chrome')"), None, False),
        (CHECKOUT, SUBMIT, BUSY, False),
        (ORDER, SUBMIT, (429, {}, ""), True),
        (ORDER, SUBMIT, (503, {"Retry-After": "1"}, ""), True),
        (ORDER, SUBMIT.replace(")", ", retries=1)"), BUSY, True),
        (ORDER, "self.crawl('/do', data='a=1', callback=self.done)", BUSY, True),
        (LOGIN, SUBMIT, BUSY, True),
        (SEARCH, SUBMIT, BUSY, True),
    ],
)
def test_a_form_is_repeated_only_where_that_is_safe(pipeline, site, form, send, answer, is_repeated):
    site.pages = {"/": form, "/do": once(answer)}
    config = {"retries": 5, "retry_statuses": [503], "impersonate": "chrome" * ("chrome" in send)}
    results = pipeline.crawl(script(send, config=config), url=site.url)
    assert (len(site.hits("/do")), results) == ((2, ["done"]) if is_repeated else (1, []))
    assert is_repeated or "not tried again" in pipeline.run.why


def test_a_form_is_retried_if_only_its_robots_txt_failed(pipeline, site, other_site):
    site.pages = {"/": ORDER.replace("/do", f"{other_site.url}/do")}
    other_site.pages = {"/robots.txt": once(None, ""), "/do": "done"}
    assert (pipeline.crawl(script(), url=site.url), len(other_site.hits("/do"))) == (["done"], 1)


def test_neither_an_outage_nor_a_callbacks_error_repeats_it(pipeline, site):
    site.pages = {"/": once(ORDER, BUSY), "/do": BUSY, "/other": "ok"}
    other = SUBMIT + "; self.crawl('/down', callback=self.done)"
    site.default = BUSY
    pipeline.save(script(other), url=site.url)
    pipeline.control.start("p")
    pipeline.finish(for_seconds=120)
    assert len(site.hits("/do")) == 1
    site.pages, site.default = {"/": ORDER, "/do": "done"}, "up"
    pipeline.control.reset("p")
    pipeline.crawl(script(then="1 / 0"), url=site.url)
    assert (len(site.hits("/do")), pipeline.status.failures) == (2, {Reason.SCRIPT_ERROR: 1})


@pytest.mark.parametrize("stumble", [BUSY, (429, {}, "")])
def test_only_the_page_that_a_form_led_to_is_retried(pipeline, site, stumble):
    site.pages = {"/": ORDER, "/do": moved("/thanks", **{"Set-Cookie": "n=7"}), "/thanks": once(stumble)}
    assert pipeline.crawl(script(), url=site.url) == ["done"]
    assert (len(site.hits("/do")), site.hits("/thanks")[1].headers["Cookie"]) == (1, "n=7")
    assert pipeline.again("rerun").verdict == "complete"
    assert len(site.hits("/do")) == 2


def test_actions_are_repeated_unless_they_have_posted(cli, site):
    require(find_browser(), "chromium")
    post = "<button onclick=\"fetch('/{}', {{method: 'POST'}}); this.remove()\">x</button>"
    site.pages = {
        "/order": post.format("placed"),
        "/more": post.format("rows"),
        "/form": "<form method=post action=/sent><button>x</button></form>",
        "/plain": "<button>x</button>",
    }
    site.default = "ok"
    source = f"""
        class Handler(BaseHandler):
            crawl_config = {{"retries": 1}}
            retry_delay = {{"": 0}}
            def on_start(self):
                for path in {list(site.pages)}:
                    click = {{"click": "button", "until_gone": path == "/more"}}
                    self.crawl("{site.url}" + path, callback=self.page, actions=[click])
            def page(self, response):
                1 / 0
    """
    assert "not tried again" in cli.run("one", cli.script(source), status=1).stderr
    assert [len(site.hits(path)) for path in ("/placed", "/sent", "/rows", "/plain")] == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("send", "follow", "config", "is_lost"),
    [
        ("", "", {}, True),
        ("session='me'", "", {}, True),
        ("session='me'", "session='me'", {}, False),
        ("", "cookies=response.cookies", {}, False),
        ("", "", {"session": "me"}, False),
    ],
)
def test_a_login_whose_cookies_would_be_lost_fails(pipeline, site, send, follow, config, is_lost):
    site.pages = {"/": LOGIN, "/do": (200, {"Set-Cookie": "id=1"}, page("in", "/account"))}
    site.default = lambda request: "member" if request.headers["Cookie"] else "guest"
    calls = f"self.submit(callback=self.done, {send})", f"self.follow(callback=self.account, {follow})"
    results = pipeline.crawl(script(*calls, config), url=site.url)
    assert ("guest" in results, "member" in results) == (False, not is_lost)
    assert len(site.hits("/do")) == 1
    assert not is_lost or (pipeline.run.verdict, "session" in pipeline.run.why) == ("broken", True)
