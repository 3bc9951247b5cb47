import shlex
import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pyspider_like.http.curl_command import parse_curl
from pyspider_like.http.options import make_fetch
from pyspider_like.http.shell_words import split_words
from pyspider_like.model.errors import ScriptError
from tests.conftest import require

URL = "https://shop.example/a?q=1%20b&ids[]=2"
BODY = '{"note":"it\'s 100% \\"中\\"!"}\nend'.encode()
COPIED = {
    "chrome": r"""curl 'https://shop.example/a?q=1%20b&ids\[\]=2' \
  -H 'sec-ch-ua: "Chromium";v="130"' \
  -b 'a=1; b=x=y' \
  -H 'if-none-match: "abc"' \
  -H 'user-agent: Mozilla/5.0 (X11)' \
  --data-raw $'{"note":"it\'s 100% \\"中\\"\u0021"}\nend'""",
    "firefox": r"""curl 'https://shop.example/a?q=1%20b&ids[]=2' --globoff -X POST
  -H 'User-Agent: Mozilla/5.0 (X11)' -H 'sec-ch-ua: "Chromium";v="130"' -H 'Cookie: a=1; b=x=y'
  --data-raw $'{"note":"it\'s 100% \\"\u4e2d\\"\041"}\nend'""",
    "safari": r"""curl 'https://shop.example/a?q=1%20b&ids\[\]=2' \
-X 'POST' \
-H ':authority: shop.example' \
-H 'Cookie: a=1; b=x=y' \
-H 'sec-ch-ua: "Chromium";v="130"' \
-H 'User-Agent: Mozilla/5.0 (X11)' \
--data-binary $'{"note":"it\'s 100% \\"\xe4\xb8\xad\\"!"}\nend'""",
    "chrome cmd": r'''curl ^"https://shop.example/a?q=1^%^20b^&ids^\^[^\^]=2^" ^
  -H ^"sec-ch-ua: ^\^"Chromium^\^";v=^\^"130^\^"^" ^
  -b ^"a=1; b=x=y^" ^
  -H ^"user-agent: Mozilla/5.0 (X11)^" ^
  --data-raw ^"^{^\^"note^\^":^\^"it's 100^% ^\^\^\^"^中^\^\^\^"^!^\^"^}^

end^"''',
    "firefox cmd": r'''curl.exe "https://shop.example/a?q=1"%"20b&ids[]=2" -g -H "Cookie: a=1; b=x=y"
  -H "sec-ch-ua: ""Chromium"";v=""130""" -A "Mozilla/5.0 (X11)"
  --data-raw "{""note"":""it's 100"%" \\""中\\""!""}"^

"end"'''.replace('"^\n\n"', "^\n\n"),
}


@pytest.mark.parametrize("browser", COPIED)
def test_each_browser_gives_the_same_request(browser):
    assert parse_curl(COPIED[browser], {}) == (
        URL,
        {
            "method": "POST",
            "data": BODY,
            "headers": (("sec-ch-ua", '"Chromium";v="130"'),),
            "cookies": {"a": "1", "b": "x=y"},
            "user_agent": "Mozilla/5.0 (X11)",
        },
    )


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("-sSLk --compressed", {"allow_redirects": True, "validate_cert": False, "use_gzip": True}),
        ("-vXPUT -o page.html -w '%{http_code}' --http2 ;", {"method": "PUT"}),
        ("-I", {"method": "HEAD"}),
        ("--data-raw ''", {"method": "POST"}),
        ("--data-raw @me", {"method": "POST", "data": b"@me"}),
        (r"-d $'\xff\0\ud83d\ude00'", {"method": "POST", "data": b"\xff\0" + "😀".encode()}),
        ("""-d 'a ^"b"'""", {"method": "POST", "data": b'a ^"b"'}),
        (
            "-m 2.5 --connect-timeout=3 --max-redirs 4",
            {"timeout": 2.5, "connect_timeout": 3, "max_redirects": 4},
        ),
        ("-x http://proxy.example:8 -U me:p@ss", {"proxy": "http://me:p%40ss@proxy.example:8"}),
        ("-e x -H Referer: -H 'Empty;'", {"headers": (("Empty", ""),)}),
        ("\\\r\n -A x", {"user_agent": "x"}),
    ],
)
def test_options(options, keywords):
    assert parse_curl(f"curl --url shop.example/?a&b {options}", {}) == ("http://shop.example/?a&b", keywords)


def test_the_scripts_keywords_win_and_headers_and_cookies_merge():
    own = {"headers": {"x-b": "own"}, "cookies": "b=own", "user_agent": "own", "data": {"k": 1}, "save": 7}
    before = dict(own)
    command = "curl shop.example -H 'X-A: 1' -H 'X-B: 2' -H 'User-Agent: u' -b 'a=1; b=2' -F c=3"
    _, keywords = parse_curl(command, own)
    fetch = make_fetch(keywords)
    assert fetch.headers == (("X-A", "1"), ("x-b", "own"))
    assert fetch.cookies == (("a", "1"), ("b", "own"))
    assert (fetch.user_agent, fetch.data, keywords["save"]) == ("own", b"k=1", 7)
    assert own == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            (options, "reads a file")
            for options in (
                *("-d @f", "--data-binary @-", "--json @f", "--data-urlencode a@f", "-H @f"),
                *("-F a=@f", "-F 'a=<f'", "-b f", "-T f", "-K f"),
            )
        ),
        *(
            (options, "needs a shell")
            for options in ("| jq .", "> out", '-d "$(date)"', "-d `date`", "&& ls")
        ),
        ("--heder x", "'--heder' is not supported.*Did you mean '--header'"),
        ("-sZ", "'-Z' is not supported"),
        ("-H", "-H needs a value"),
        ("-H nothing", "no colon"),
        (r"-H $'A: b\r\nC: d'", "line break"),
        ("-d 'open", "unclosed quote"),
        (r"-d $'\ud83d'", "UTF-8"),
        ("-m soon", "needs a number"),
        ("-F a", "name=value"),
        ("-F 'a=b;type=text/x'", "attributes"),
        ("-F a=b -d c", "one body"),
        ("other.example", "2 URLs"),
    ],
)
def test_refusals_name_the_cause(options, cause):
    with pytest.raises(ScriptError, match=cause):
        parse_curl(f"curl shop.example {options}", {})


def test_a_command_needs_a_url():
    with pytest.raises(ScriptError, match="no URL"):
        parse_curl("curl -s", {})


FRAGMENTS = st.sampled_from(
    [
        *(
            f" {option} "
            for option in ("-H", "-b", "-d", "-F", "-G", "-u", "-x", "-U", "-m", "-X", "-A", "--")
        ),
        *(" --data-urlencode ", " --max-redirs ", " --json ", " -", "$'", '^"', "^\n", "^%^", "\ud800"),
        *(r"$'\xff'", r"$'\ud800'", r"$'\Uffffffff'", r"$'\777'", r"$'\0'", "a=b", "a: b", "9"),
        *"'\"\\^@=;:\n ",
    ]
)


@seed(3)
@settings(max_examples=1500, deadline=None, database=None)
@given(st.sampled_from(["curl ", "curl x ", "curl.exe x "]), st.lists(FRAGMENTS | st.text(max_size=3)))
def test_only_script_errors_escape(start, fragments):
    with suppress(ScriptError):
        url, keywords = parse_curl(start + "".join(fragments), {"headers": {"a": "b"}})
        url.encode()
        make_fetch(keywords)


@seed(3)
@settings(deadline=None, database=None)
@given(st.lists(st.text(st.characters(codec="utf-8"))))
def test_quoted_words_come_back(words):
    words = ["curl", "a b", *words]
    assert split_words(shlex.join(words)) == [word.encode() for word in words]


def as_received(request):
    body, kind = request.body, request.headers["Content-Type"] or ""
    kind, _, boundary = kind.partition("; boundary=")
    if boundary:
        body = body.replace(boundary.encode(), b"")
    names = ("Accept", "Authorization", "Cookie", "Referer", "User-Agent", "X-Empty", "X-Note")
    return request.method, request.path, kind, body, [request.headers[name] for name in names]


def test_the_site_receives_what_curl_itself_sends(cli, site):
    require(shutil.which("curl"), "curl")
    site.default = "ok"
    commands = [
        rf"curl -q -A agent '{site.url}/{number}?a=\[1\]' {options}"
        for number, options in enumerate(
            [
                "-u me:secret -e http://shop.example/ -b 'a=1; b=2' -H 'X-Empty;' -H \"X-Note: \\\"a\\\"\"",
                "-d a=1 --data-urlencode 'b=x y&z~' --data-urlencode '=c@d' --data-urlencode 中",
                r"-XPUT --data-binary $'one\r\ntwo\'\xff\041'",
                """--json '{"a":' --json '1}'""",
                "-G -d c=1 -d d=2",
                """-F a=1 -F 'b="x;y"' --form-string 'c=@z'""",
                "-sI",
                "--data-raw ''",
            ]
        )
    ]
    subprocess.run(
        ["bash", "-ec", "\n".join(f"{command} --noproxy '*'" for command in commands)],
        check=True,
        capture_output=True,
        timeout=60,
    )
    expected = sorted(map(as_received, site.requests))
    site.requests.clear()
    script = cli.script(f"""
        class Handler(BaseHandler):
            def on_start(self):
                for command in {commands!r}:
                    self.crawl(command, callback=self.page)

            def page(self, response):
                pass
    """)
    cli.run("one", script)
    assert sorted(as_received(each) for each in site.requests if each.path != "/robots.txt") == expected
