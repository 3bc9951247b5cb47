"""Telling challenge pages from pages that resemble them. The samples are written for these tests."""

import html
import json

import pytest

from pyspider_like.http.blocks import challenge_in
from pyspider_like.model.proxies import Rests, proxy_names

HTML = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
MARKS = [
    ("Cloudflare", 403, "<script>(function(){window._cf_chl_opt={cType:'managed'}})()</script>"),
    ("Cloudflare", 403, '<div id="cf-error-details"><h1>Blocked</h1></div>'),
    ("DataDome", 403, '<script src="https://ct.captcha-delivery.com/c.js"></script>'),
    ("HUMAN", 403, '<div id="px-captcha"></div>'),
    ("Amazon", 200, '<form action="/errors/validateCaptcha"></form>'),
    ("Google", 429, '<form id="captcha-form"></form>'),
    ("Imperva", 200, '<iframe src="/_Incapsula_Resource?CWUDNSAI=9"></iframe>'),
    ("Anubis", 200, '<script id="anubis_challenge" type="application/json">{}</script>'),
    ("Sucuri", 200, "<script>var sucuri_cloudproxy_js='';</script>"),
    ("Akamai", 200, '<div id="sec-if-cpt-container"></div>'),
    ("Akamai", 403, "<h1>Access Denied</h1><p>https&#58;&#47;&#47;errors&#46;edgesuite&#46;net&#47;18</p>"),
    ("Kasada", 429, "<script>window.KPSDK={};</script>"),
    ("DDoS-Guard", 403, '<script src="/.well-known/ddos-guard/js-challenge/index.js"></script>'),
]
each_mark = pytest.mark.parametrize(("vendor", "status", "markup"), MARKS)


def document(markup):
    return f"<!doctype html><title>A page</title><body>{markup}".encode()


@each_mark
def test_a_mark_is_recognised(vendor, status, markup):
    assert challenge_in(status, HTML, document(markup)).startswith(vendor)


@pytest.mark.parametrize(
    "line",
    [
        "CF-Mitigated: challenge",
        "x-amzn-waf-action: captcha",
        "X-Vercel-Mitigated: challenge",
        "SG-Captcha: challenge",
    ],
)
def test_a_header_is_recognised(line):
    assert challenge_in(202, HTML + line.encode() + b"\r\n", b"")
    assert not challenge_in(200, HTML + b"Access-Control-Expose-Headers: " + line.encode(), line.encode())


@each_mark
def test_what_only_quotes_it_is_not(vendor, status, markup):
    for quoted in (
        document(f"<h1>Just a moment...</h1><pre>{html.escape(markup)}</pre>"),
        document(f"<textarea>{markup}</textarea><!-- {markup} -->"),
        document(f"<article>{'How sites tell a crawler from a reader. ' * 100}{markup}</article>"),
        json.dumps({"html": markup}).encode(),
    ):
        assert challenge_in(200, HTML, quoted) is None
    assert challenge_in(200, HTML.replace(b"html", b"plain"), document(markup)) is None


@pytest.mark.parametrize(
    ("status", "markup"),
    [
        (200, '<div id="app"></div><script src="/cdn-cgi/challenge-platform/scripts/jsd/main.js"></script>'),
        (200, '<div id="app"></div><script src="/_Incapsula_Resource?SWJIYLWA=1"></script>'),
        (
            200,
            '<form id="captcha-form"><div class="g-recaptcha"></div><div class="cf-turnstile"></div></form>',
        ),
        (200, '<script>document.addEventListener("kpsdk-load", () => KPSDK.configure([]))</script>'),
        (200, "<p>A short note on window._cf_chl_opt</p><script>" + "track();" * 9 + "</script>"),
        (200, '<script type="application/ld+json">{"headline": "What is _cf_chl_opt?"}</script>'),
        (
            200,
            '<div id="app"></div><script>window.state={"post":"sucuri_cloudproxy_js and _cf_chl_opt"}</script>',
        ),
        (522, '<div id="cf-error-details"><h1>Connection timed out</h1></div>'),
    ],
)
def test_a_page_that_is_only_served_or_guarded_by_a_vendor_is_not(status, markup):
    assert challenge_in(status, HTML, document(markup)) is None


def test_proxies_at_one_address_are_told_apart_without_their_credentials():
    pool = ("http://one:hush@gate.test:8000", "http://two:hush@gate.test:8000", "socks5://key:@other.test")
    names = proxy_names(pool)
    assert sorted(names.values()) == sorted(pool)
    assert [name.partition("#")[0] for name in names] == ["gate.test:8000", "gate.test:8000", "other.test"]


def test_a_rest_doubles_while_a_proxy_keeps_failing():
    rests = Rests()
    assert [rests.begin("a", "proxy", now).ends for now in (0, 1, 15, 45)] == [15, 15, 45, 105]
    assert (rests.resting("a", 100), rests.resting("b", 100), rests.resting("a", 105)) == (("proxy",), (), ())
    rests.end("a", "proxy")
    assert rests.begin("a", "proxy", 200).ends == 215
