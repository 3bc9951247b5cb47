"""Pages that reach their callback without all of their content."""

import json

import pytest

from pyspider_like.document.response import Response
from pyspider_like.model.reasons import Reason
from tests.renderer.test_throttling import LOAD, in_turn
from tests.rigs.renderer import running

ERROR = (500, {}, "oops")
ROWS = """
    const rows = [], row = () => list.appendChild(document.createElement('li'));
    const put = (li, n) => {
        li.style = `position: absolute; top: ${n * 40}px`;
        li.innerHTML ||= '<b></b> Buy';
        li.firstChild.textContent = 'Row ' + n;
    };
    const fill = (count, first, get) => { for (let n = 0; n < count; n++) put(get(n), first + n) };
    const draw = () => { const first = Math.floor(box.scrollTop / 40); DRAW };
    box.onscroll = draw; draw();
"""
BOX = "<div id=box style='height: 400px; overflow: auto'><ul id=list style='position: relative; height: 1200px'>"


def test_json_is_bounded_by_its_size_and_says_when_it_is(rig, site):
    site.pages["/"] = running("for (let n = 0; n < location.search.slice(1); n++) fetch('/json?' + n)")
    site.default = (200, {"Content-Type": "application/json"}, json.dumps("x" * 400))
    site.pages["/?201"] = site.pages["/?3"] = site.pages["/"]
    whole = rig.render(f"{site.url}/?201").rendering
    assert (len(whole.json_responses), whole.gaps) == (201, ())
    cut = rig.render(f"{site.url}/?3", max_body_size=1000).rendering
    assert (len(cut.json_responses), cut.gaps) == (2, (Reason.JSON_LIMIT,))
    assert cut.warnings == ("json_responses leaves out answers past max_body_size (1,000 bytes).",)


@pytest.mark.parametrize(
    ("draw", "target", "is_lost"),
    [
        ("list.replaceChildren(); fill(11, Math.min(first, 19), row)", "end", True),
        ("fill(11, Math.min(first, 19), n => rows[n] ??= row())", "#box", True),
        ("list.replaceChildren(); fill(30, 0, row)", "end", False),
        (
            "fill(30, 0, n => rows[n] ??= row()); rows.forEach(li => li.firstChild.firstChild.data += ' ' + first)",
            "end",
            False,
        ),
    ],
    ids=["removed", "reused", "drawn anew", "live prices"],
)
def test_a_list_that_loses_its_rows_is_noticed(rig, site, draw, target, is_lost):
    site.pages["/"] = running(ROWS.replace("DRAW", draw), f"{BOX}</ul></div>")
    page = rig.render(site.url, actions=[{"scroll": target, "timeout": 0.05}])
    assert len(Response(page).css("li")) == (11 if is_lost else 30)
    assert page.rendering.gaps == (Reason.ROWS_REMOVED,) * is_lost
    assert ["the page then removed" in each for each in page.rendering.warnings] == [True] * is_lost


def test_a_failure_that_is_made_up_for_or_not_of_its_data_leaves_no_gap(rig, site, other_site):
    site.default = other_site.default = ERROR
    script = f"""navigator.sendBeacon('/beacon'); fetch('{other_site.url}'); fetch('/none');
        const post = () => fetch('/post', {{method: 'POST'}}); post().then(post);"""
    site.pages = {
        "/": running(LOAD + script),
        "/api": in_turn(ERROR, "data"),
        "/post": in_turn(ERROR, "done"),
        "/none": (404, {}, ""),
    }
    page = rig.render(site.url)
    assert (Response(page).doc("p").text(), page.rendering.gaps, page.rendering.warnings) == ("data", (), ())


def test_a_request_that_stays_open_is_a_gap(rig, site, never):
    site.pages = {"/": running(LOAD), "/api": never}
    rendering = rig.render(site.url, timeout=6).rendering
    assert rendering.gaps == (Reason.DATA_UNANSWERED,)
    assert rendering.warnings == (
        f"The page may lack data: its request for {site.url}/api had no answer when the page was read.",
        "The page was still making requests when it was read.",
    )


def test_wait_for_says_what_the_page_needs(rig, site):
    site.pages = {"/": running(LOAD + "fetch('/counter')"), "/api": "data", "/counter": ERROR}
    rendering = rig.render(site.url, wait_for="p").rendering
    assert (rendering.gaps, len(rendering.warnings)) == ((), 1)
    scroll = {"scroll": "end", "timeout": 0.05}
    assert rig.render(site.url, wait_for="p", actions=[scroll]).rendering.gaps == (Reason.DATA_UNANSWERED,)
    assert rig.render(site.url, actions=[scroll, {"wait_for": "p"}]).rendering.gaps == ()


def test_a_page_without_its_data_is_stored_and_the_run_is_partial(rig, cli, site):
    script = "fetch('/post', {method: 'POST'})"
    site.pages = {"/": running(LOAD + script), "/api": ERROR, "/post": ERROR}
    done = cli.run(
        "one",
        cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                self.crawl("{site.url}/", fetch_type="js", callback=self.page)
            def page(self, response):
                return sorted(response.render_warnings)
        """),
    )
    assert json.loads(done.stdout)["result"] == [
        f"The page may lack data: its request for {site.url}/api was answered 500.",
        f"The page may lack data: its request for {site.url}/post was answered 500.",
    ]
    assert (done.returncode, len(site.hits("/api")), len(site.hits("/post"))) == (0, 2, 1)
    assert "partial. A request for data failed or got no answer on 1 page." in done.stderr
