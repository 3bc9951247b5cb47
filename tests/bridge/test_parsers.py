"""The bridge's protocol and its built-in parsers."""

import json
import re
import subprocess
import time
from contextlib import closing
from urllib.parse import quote

import pytest

from benchmarks.servers import free_port
from tests.project.test_docs import blocks
from tests.rigs.bridge import KEY, REJECTED, Client, dns_server, start_bridge, whois_server
from tests.rigs.support import Cli, Site, until

HTTP, LINKS = "Net::HTTP", "HTML::LinkExtractor"
REGISTERED = """   Domain Name: EXAMPLE.COM\r
   Registrar WHOIS Server: whois.registrar.invalid\r
   Updated Date: 2026-08-14T07:01:34Z\r
   Creation Date: 1995-08-04T04:00:00Z\r
   Registry Expiry Date: 2027-08-13T04:00:00Z\r
   Registrar: Example Names, Inc.\r
   Domain Status: clientDeleteProhibited https://icann.example/epp#clientDeleteProhibited\r
   Name Server: A.NS.EXAMPLE\r
   Name Server: B.NS.EXAMPLE\r
If what you seek is not found here, ask the registrar.\r
"""
ANSWERS = {
    "example.com": REGISTERED,
    "busy.com": "Too many queries.",
    "free.de": "Domain: free.de\nStatus: free\n",
}
ZONE = {
    "example.org.": {"A": ["192.0.2.1"], "MX": ["10 mail.example.org."]},
    "1.2.0.192.in-addr.arpa.": {"PTR": ["example.org."]},
}


@pytest.fixture(scope="module")
def servers(redis_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bridge")
    with (
        redis_server(folder / "redis") as redis,
        whois_server(ANSWERS) as whois,
        dns_server(ZONE) as dns,
        closing(Cli(folder)) as cli,
    ):
        presets = {
            HTTP: {
                "quick": {"timeout": 0.2, "proxyretries": 1},
                "api": {"queryformat": "http://127.0.0.1:$query/", "headers": "X-Api-Key: k"},
                "form": {"queryformat": "http://127.0.0.1:$query/", "body": "key=k"},
            },
            LINKS: {
                "login": {"queryformat": "http://bob:s3cr|t@127.0.0.1:$query/"},
                "key": {"queryformat": "http://127.0.0.1:$query/?key=Zx81+Qm2Lw7Rt5Zk9&sort_key=blue"},
            },
            "Net::Whois": {"default": {"server": whois.address}},
            "Net::DNS": {"default": {"server": dns.address}},
        }
        start_bridge(cli, redis.url, "--allow-private", "--presets", json.dumps(presets))
        public_only = ("--queue-key", "guarded", "--presets", json.dumps(presets))
        (folder / "config.json").write_text('{"fetcher": {"public-network": "127.0.0.2/32"}}')
        start_bridge(cli, redis.url, *public_only, before=("-c", "config.json"))
        yield redis, whois, dns
        assert not (folder / "data").exists()


@pytest.fixture
def client(servers):
    return Client(servers[0].url)


@pytest.fixture
def public_only(servers):
    return Client(servers[0].url, "guarded")


def test_the_transcript_in_the_docs(servers, site):
    site.pages["/"] = "Hello"
    transcript = blocks("docs/bridge.md", "console")[0].replace("https://example.org", site.url)
    for step in transcript.split("$ redis-cli")[1:]:
        command, _, expected = step.partition("\n")
        printed = subprocess.check_output(f"redis-cli -p {servers[0].port}{command}", shell=True, text=True)
        assert re.fullmatch(re.escape(expected).replace("…", ".*"), printed), printed


def test_http_gives_the_page_as_text_and_its_redirects(client, site):
    site.pages["/a"] = (302, {"Location": "/b"}, "")
    site.pages["/b"] = (404, {"Content-Type": "text/html; charset=gbk"}, "爬虫".encode("gbk"))
    reply = client.pop(key := client.push(HTTP, f" {site.url}/a\n"))
    assert (reply["success"], reply["code"], reply["reason"], reply["data"]) == (1, 404, "Not Found", "爬虫")
    assert reply["response"] == {"URI": f"{site.url}/b", "Redirects": [{"URI": f"{site.url}/a"}]}
    assert "Content-Type: text/html; charset=gbk" in reply["headers"].split("\n")
    assert reply["query"]["orig"] == f" {site.url}/a\n"
    assert not client.redis.exists(key) and not site.robots_requests
    assert client.ask(HTTP, f"{site.url}/a", recurse="0")["code"] == 302


def test_a_challenge_is_no_answer_and_is_tried_again(client, site):
    site.default = lambda _: "real" if len(site.requests) > 3 else (200, {"cf-mitigated": "challenge"}, "")
    reply = client.ask(HTTP, site.url, proxyretries=2)
    assert (reply["success"], len(site.requests)) == (0, 2)
    assert "blocked: Cloudflare" in json.dumps(reply)
    assert client.ask(HTTP, site.url, proxyretries=2)["data"] == "real"


def test_http_sends_what_it_is_told_to(client, site):
    site.default = "x" * 5000
    options = {"user-agent": "me", "headers": "X-A: 1\r\nX-B: a:b", "cookies": "a=1; b=2", "engine": "chrome"}
    reply = client.ask(
        HTTP, "a/b&c é", method="post", body="q=1", queryformat=f"{site.url}/?q=$query", **options
    )
    (request,) = site.requests
    assert (request.method, request.path, request.body) == ("POST", "/?q=a%2Fb%26c%20%C3%A9", b"q=1")
    assert [request.headers[name] for name in ("User-Agent", "X-B", "Cookie")] == ["me", "a:b", "a=1; b=2"]
    assert reply["ignored"] == ["engine"]
    head = client.ask(HTTP, site.url, onlyheaders="1", max_size=10)
    assert (head["code"], head["data"]) == (200, "")
    assert "over max_size" in client.error(HTTP, site.url, max_size="100")


def test_a_reply_shows_the_callers_password_but_not_a_presets(client, site):
    site.pages = {"/": (302, {"Location": "/in"}, ""), "/in": '<a href="/a">a</a>'}
    port = site.url.rpartition(":")[2]
    reply = client.ask(LINKS, port, "login")
    assert all(request.headers["Authorization"] for request in site.requests)
    assert "s3cr" not in json.dumps(reply)
    assert reply["intlinks"][0] == f"http://bob:***@127.0.0.1:{port}/a"
    own = f"http://ann:mine@127.0.0.1:{port}/in"
    reply = client.ask(LINKS, own)
    assert reply["query"]["orig"] == reply["query"]["query"] == reply["response"]["URI"] == own


def test_a_reply_lacks_a_presets_key_even_if_the_site_repeats_it(client, site):
    site.default = lambda request: f'<a href="/next?from={quote(request.path)}">a</a>'
    reply = client.ask(LINKS, site.url.rpartition(":")[2], "key")
    assert "Qm2Lw7Rt5Zk9" in site.requests[0].path
    assert "Qm2Lw7Rt5Zk9" not in json.dumps(reply)
    assert reply["query"]["query"] == reply["response"]["URI"] == f"{site.url}/?key=***&sort_key=blue"
    own = f"{site.url}/?api_key=Qm2Lw7Rt5Zk9"
    assert client.ask(LINKS, own)["response"]["URI"] == own


def test_a_request_cannot_send_a_presets_credentials_elsewhere(client, site):
    site.default = "ok"
    port, elsewhere = site.url.rpartition(":")[2], f"{site.url}/other?$query"
    for preset in "api", "form":
        assert "cannot be changed" in client.ask(HTTP, port, preset, queryformat=elsewhere)["error"]
    for parser, preset in (HTTP, "api"), (HTTP, "form"), (LINKS, "key"), (LINKS, "login"):
        assert "proxy cannot be set" in client.ask(parser, port, preset, proxy=site.url)["error"]
    assert "Host cannot be set" in client.ask(LINKS, port, "key", headers="Host: localhost")["error"]
    assert site.requests == []
    assert client.ask(HTTP, port, "api", timeout=20)["success"]
    assert client.ask(HTTP, port, "api", queryformat=elsewhere, headers="X-Mine: 1")["success"]
    assert [request.headers["X-Api-Key"] for request in site.requests] == ["k", None]
    assert client.ask(HTTP, port, "form", queryformat=elsewhere, body="mine=1")["success"]


def test_attempts_are_counted_and_a_failure_is_named(client, site):
    answers = iter([None, (503, {}, "later"), "fine"])
    site.default = lambda _: next(answers)
    reply = client.ask(HTTP, site.url, goodCode={"200": 1})
    assert (reply["data"], reply["info"]) == ("fine", {"success": 1, "retries": 2})
    assert client.error(HTTP, f"127.0.0.1:{free_port()}", "quick").startswith("connect_error")


def test_links_and_texts(client, site):
    site.default = (
        '<head><title>A title</title></head><a href="/a?x=1"> In <b>here</b></a><a href="mailto:a@b.example">m</a>'
        '<a rel="NoFollow x" href="https://other.example/">Out</a><script>a = "not a text at all"</script>'
        "<p>The first <i>long</i> block</p><p>short</p>"
    )
    links = client.ask("HTML::LinkExtractor", site.url)
    assert links["intlinks"] == [f"{site.url}/a?x=1", "In <b>here</b>", "In here", 0, "a"]
    assert links["extlinks"] == ["https://other.example/", "Out", "Out", 1, "a"]
    assert (links["intcount"], links["extcount"], links["code"]) == (1, 1, 200)
    assert client.ask("HTML::TextExtractor", site.url, minblocklength=15)["texts"] == ["The first long block"]
    site.default = (
        200,
        {"Content-Type": "text/html; charset=gbk"},
        "<frameset><frame src=a|b?中>".encode("gbk"),
    )
    assert client.ask("HTML::LinkExtractor", site.url)["intlinks"] == [
        f"{site.url}/a%7Cb?%D6%D0",
        "",
        "",
        0,
        "frame",
    ]
    site.default = ""
    assert client.ask("HTML::TextExtractor", site.url)["texts"] == []


@pytest.mark.parametrize("typed", ["example.com", " https://WWW.Example.com/a?b ", "example.com."])
def test_whois_of_a_domain_as_visitors_type_it(client, typed):
    reply = client.ask("Net::Whois", typed)
    dates = [reply[key] for key in ("creation_date", "expire_date", "updated_date")]
    assert (reply["registered"], reply["registrar"]) == (1, "Example Names, Inc.")
    assert dates == ["04.08.1995", "13.08.2027", "14.08.2026"]
    assert (reply["ns"], reply["statuses"]) == (["a.ns.example", "b.ns.example"], ["clientDeleteProhibited"])


def test_whois_tells_a_free_domain_from_a_refusal(client, servers):
    assert [client.ask("Net::Whois", name)["registered"] for name in ("bücher.com", "free.de")] == [0, 0]
    assert "xn--bcher-kva.com" in servers[1].asked
    assert "does not say" in client.error("Net::Whois", "busy.com", proxyretries=1)
    assert "not a domain name" in client.error("Net::Whois", "-T dn example.com")
    assert "connect_error" in client.error("Net::Whois", "a.com", server=f"127.0.0.1:{free_port()}")


def test_dns(client):
    reply = client.ask("Net::DNS", "example.org", useproxy=1)
    assert (reply["ip"], reply["ips"], reply["server"]) == ("192.0.2.1", ["192.0.2.1"], "127.0.0.1")
    assert reply["ignored"] == ["useproxy"]
    assert client.ask("Net::DNS", "example.org", query_type="mx")["records"] == ["10 mail.example.org."]
    assert client.ask("Net::DNS", "192.0.2.1", query_type="PTR")["records"] == ["example.org."]
    assert client.ask("Net::DNS", "example.org", query_type="TXT")["records"] == []
    assert "no such name" in client.error("Net::DNS", "missing.example.org")
    assert "query_type" in client.error("Net::DNS", "example.org", query_type="MAIL")


@pytest.mark.parametrize(
    ("request_text", "words"),
    [
        ('["bad", "Net::HTTP", "default", "a", {', "not valid JSON"),
        ('["bad", "Net::HTTP"]', "2 parts"),
        ('["bad", "SE::Google", "default", "a"]', "no parser 'SE::Google'"),
        ('["bad", "Net::HTTP", "slow", "a"]', "no preset 'slow'"),
        ('["bad", "Net::HTTP", "default", {"url": 1}]', "query must be a text"),
        ('["bad", "Net::HTTP", "default", "a", "x"]', "overrideOpts must be an object"),
        ('["bad", "Net::HTTP", "default", "file:///etc/passwd"]', "unsupported_scheme"),
        ('["bad", "Net::HTTP", "default", "a", {"timeout": "soon"}]', "timeout='soon'"),
        ('["bad", "Net::HTTP", "default", "a", {"user-agent": [1]}]', "user-agent=[1]"),
        ('["bad", "Net::HTTP", "default", "a", {"user-agent": "a\\r\\nX: 1"}]', "user_agent"),
        ('["bad", "Net::HTTP", "default", "a", {"useproxy": 1}]', "no `proxies`"),
        ('["bad", "Net::HTTP", "default", "a", {"goodCode": "ok"}]', "goodCode"),
        (f'["bad", "Net::HTTP", "default", "a", [], {{"output_queue": "{KEY}"}}]', "output_queue"),
        ('["bad", "Net::HTTP", "default", "a", [], {"output_queue": "pyspider_like:x"}]', "output_queue"),
        ('["bad", "Net::HTTP", "default", "a", [], {"output_queue": "a:start_urls"}]', "output_queue"),
        ('["bad", "Net::HTTP", "default", "%s"]' % ("a" * 2**21), "over 1,048,576 bytes"),
    ],
    ids=lambda value: value[:70],
)
def test_a_bad_request_gets_a_reply_that_names_the_cause(client, request_text, words):
    client.redis.lpush(KEY, request_text)
    assert words in client.pop(f"{KEY}:bad")["error"]


@pytest.mark.parametrize(
    "entry",
    [
        b"\xff\xfe",
        b"{}",
        b'[null, "Net::HTTP", "default", ""]',
        b'["start_urls", "Net::HTTP", "default", ""]',
        b'[1, "Net::HTTP", "default", "", [], {"output_queue": "guarded"}]',
        b'[1, "Net::HTTP", "default", "", [], {"output_queue": "a string"}]',
    ],
)
def test_a_request_with_nowhere_to_reply_is_rejected(client, entry):
    client.redis.pipeline().delete(REJECTED).set("a string", "kept").lpush(KEY, entry).execute()
    assert client.pop(REJECTED)["error"]
    assert (client.redis.get("a string"), client.redis.ttl("a string")) == (b"kept", -1)
    assert not client.redis.exists(f"{KEY}:start_urls", "guarded:1")


def test_the_rejected_list_is_capped_and_replies_expire(client):
    client.redis.lpush(KEY, *["junk"] * 300)
    key = client.push(HTTP, "")
    assert 3500 < until(lambda: max(client.redis.ttl(key), 0)) <= 3600
    assert until(lambda: client.redis.llen(REJECTED) == 200)


def test_private_addresses_are_refused_unless_the_config_names_them(public_only, servers, site):
    _, whois, dns = servers
    with closing(Site("127.0.0.2")) as public:
        public.pages.update({"/": "fine", "/in": (302, {"Location": site.url}, "")})
        assert public_only.ask(HTTP, public.url, allow_private=1)["ignored"] == ["allow_private"]
        errors = [
            public_only.error(HTTP, site.url),
            public_only.error(HTTP, f"localhost:{site.port}"),
            public_only.error(HTTP, f"{public.url}/in"),
            public_only.error(HTTP, public.url, proxy=f"127.0.0.1:{site.port}"),
            public_only.error("Net::Whois", "unasked.com", server=whois.address),
            public_only.error("Net::DNS", "unasked.com", server=dns.address),
        ]
    assert all(error.startswith("private_address") for error in errors), errors
    assert not site.requests and "unasked" not in str(whois.asked + dns.asked)
    assert public_only.ask("Net::Whois", "example.com")["registered"] == 1


def test_retry_after_is_waited_for_unless_it_outlasts_the_request(client, site):
    times = []

    def busy_once(_):
        times.append(time.monotonic())
        return "ok" if times[1:] else (429, {"Retry-After": 1}, "")

    site.pages = {"/soon": busy_once, "/late": (429, {"Retry-After": 3000}, "")}
    assert client.ask(HTTP, f"{site.url}/soon", goodCode=200)["data"] == "ok"
    assert times[1] - times[0] > 0.9
    assert "429" in client.error(HTTP, f"{site.url}/late", goodCode=200)
    assert len(site.hits("/late")) == 1
