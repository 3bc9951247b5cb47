"""A tab asks for what a link names, as a browser would."""

import pytest

from pyspider_like.model.cookies import JarEntry, entry_of
from pyspider_like.model.task import Hop
from tests.rigs.renderer import running


def test_a_route_is_a_view_of_its_own(rig, site):
    site.pages = {"/": running("p.append(location.hash)"), "/old": (301, {"Location": "/"}, "")}
    for path, route in (("/", "#/a"), ("/", "#!/b"), ("/old", "#/c")):
        response = rig.response(site.url + path + route)
        assert (response.url, response.doc("p").text()) == (f"{site.url}/{route}", route)


def test_a_link_keeps_its_spelling(rig, site):
    site.pages = {
        "/caf%c3%a9/": running("fetch('d%c3%a9j%C3%A0').then(() => location = 'th%c3%a9')"),
        "/caf%c3%a9/th%c3%a9": "<p>",
    }
    assert rig.response(f"{site.url}/caf%c3%a9/").url == f"{site.url}/caf%c3%a9/th%c3%a9"
    assert [each.path.removeprefix("/caf%c3%a9/") for each in site.requests] == [
        "",
        "d%c3%a9j%C3%A0",
        "th%c3%a9",
    ]


def test_the_page_knows_the_referrer_that_was_sent(rig, site, other_site):
    site.pages["/"] = running("p.append(document.referrer); fetch('/own')")
    for given, sent in (
        ({"referrer": f"{site.url}/list?2"}, f"{site.url}/list?2"),
        ({"referrer": f"{other_site.url}/list?2"}, f"{other_site.url}/"),
        (
            {"referrer": site.url + "/", "headers": {"Referer": f"{other_site.url}/own"}},
            f"{other_site.url}/own",
        ),
        ({"referrer": site.url + "/", "hop": Hop(site.url + "/", 1, referrer="")}, ""),
        ({}, ""),
    ):
        assert rig.response(site.url, **given).doc("p").text() == sent
        assert [each.headers["Referer"] or "" for each in site.requests[-2:]] == [sent, f"{site.url}/"]


def test_same_site_goes_to_the_browser_and_back(rig, site):
    site.default = running("for (each of ['a=1', 'b=1; SameSite=Strict']) document.cookie = each")
    jar = (JarEntry("127.0.0.1", False, "/", False, 0, "c", "1", same_site="Strict").line,)
    script = "async function() { return (await cookieStore.get('c')).sameSite }"
    page = rig.render(site.url, jar=jar, session="me", js_script=script)
    assert page.rendering.script_result == '"strict"'
    assert {each.name: each.same_site for each in map(entry_of, page.cookie_changes)} == {
        "a": "",
        "b": "Strict",
    }


def test_large_cookies_are_all_sent(rig, site):
    site.pages["/"] = running("fetch('/own')")
    jar = tuple(JarEntry("127.0.0.1", False, "/", False, 0, name, "x" * 3000).line for name in "abcd")
    rig.response(site.url, jar=jar, session="me")
    assert [each.headers["Cookie"].count("x") for each in site.requests] == [12000, 12000]


@pytest.mark.parametrize(
    ("first", "end"),
    [
        ("<META HTTP-EQUIV=REFRESH CONTENT='0; URL=/home'>", "/home"),
        ((200, {"Refresh": "1; url=/home"}, "<p>"), "/home"),
        ("<meta http-equiv=refresh content=1>", "/"),
        ("<noscript><meta http-equiv=refresh content='0; url=/home'></noscript>", "/"),
    ],
    ids=["tag", "header", "itself", "noscript"],
)
def test_a_prompt_refresh_is_followed(rig, site, first, end):
    site.pages = {"/": first, "/home": "<p>"}
    assert rig.response(site.url).url == site.url + end
