"""No page takes minutes or gigabytes to read, and no real page is refused for fear of that."""

import json
import random
import re
import signal
from collections import Counter

import pytest
from lxml import etree

from pyspider_like.debugger.preview import asset_of, preview
from pyspider_like.document import limits
from pyspider_like.document.response import Response
from pyspider_like.document.sitemap import parse_sitemap
from pyspider_like.download import Download, get_list
from pyspider_like.http import decoding
from pyspider_like.model.errors import PageError
from pyspider_like.model.page import JsonResponse, Page, Rendering
from pyspider_like.model.reasons import Reason
from pyspider_like.model.resolving import resolve_all
from tests.document.test_response import TASK, URL, anchors, respond
from tests.rigs.bridge import Client, start_bridge
from tests.rigs.support import until

LONG_URL = f"http://example.com/{'a' * 30_000}/"
LINKS = anchors(*range(3_000))


def tag(count, value=""):
    return "<p " + " ".join(f"a{n}{value}" for n in range(count)) + ">"


def page(body, kind="text/html", url=URL):
    return Page(TASK, url, head=f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n".encode(), body=body.encode())


@pytest.mark.parametrize(
    "markup",
    [
        tag(30_000),
        tag(30_000, '="><b>"'),
        tag(30_000, " = '><b c=\"'"),
        tag(15_000) * 3,
        "<script/>" + tag(30_000),
        '<script><!--<script></script><a b="--></script>' + tag(30_000),
        "<rss><script>" + tag(30_000),
    ],
    ids=["plain", "brackets", "quotes", "several", "closed script", "escaped script", "feed"],
)
def test_a_tag_of_too_many_attributes_is_refused(markup):
    response = respond(markup)
    with pytest.raises(PageError, match="over 20,000 attributes"):
        response.links()
    assert response.text == markup


@pytest.mark.parametrize(
    ("piece", "times", "words"),
    [("<p>x", 1_000_001, "1,000,000 elements"), (tag(500), 4_001, "2,000,000 attributes")],
    ids=["elements", "attributes"],
)
def test_a_page_of_too_many_nodes_is_refused(piece, times, words):
    with pytest.raises(PageError, match=words):
        _ = respond(piece * times).doc


@pytest.mark.parametrize(
    "filler",
    [
        "<script>if (a<b) x = " + json.dumps([f"word {n}" for n in range(100_000)]) + "</script>",
        "<script>" + "a<b;" * 1_100_000 + "</script>",
        f"<img src='data:,{'a b ' * 500_000}'>",
        f"<!-- {tag(30_000)} --><textarea>{tag(30_000)}</textarea>",
        "a = 'b' " * 100_000,
    ],
    ids=["json", "script", "data url", "not tags", "text"],
)
def test_large_pages_with_few_nodes_are_read(filler):
    assert respond(f"<div>{filler}</div>{anchors('/x')}").links() == ["http://example.com/x"]


def test_real_pages_need_no_counting(python_docs):
    assert not any(limits._may_have_long_tag(path.read_bytes()) for path in python_docs.rglob("*.html"))


def test_the_quick_test_and_the_count_find_every_long_tag_that_libxml2_does(monkeypatch):
    monkeypatch.setattr(limits, "_PROBE_BYTES", 32)
    monkeypatch.setattr(limits, "_REST_OF_TAG", limits._REST_OF_TAG.replace(b"1000", b"5"))
    pieces = (
        "< > <a <b/ </a / = =\" =' \" ' x <! <? <!-- --> --!> - <script> <script/> </script> <style> </style>"
    )
    pieces = [*pieces.split(), " ", "\0", "<title ", "</title ", "<xmp>", "<noscript>", "<svg>", "<![CDATA["]
    rng, found = random.Random(1), 0
    for _ in range(5_000):
        long_tag = tag(30, rng.choice(["", '=">"', "='><a \"'", "=a'b"]))
        markup = ("".join(rng.choices(pieces, k=rng.randrange(14))) + long_tag).encode()
        root = etree.HTML(markup)
        if root is not None and any(len(element.attrib) >= 30 for element in root.iter(etree.Element)):
            found += 1
            counts = limits._attribute_counts(markup, limits._HOLDS_TEXT)
            assert limits._may_have_long_tag(markup) and max(counts) >= 30, markup
    assert found > 1_000


@pytest.mark.parametrize("read", [lambda r: r.links(), lambda r: r.doc, lambda r: (r.etree, r.doc)])
@pytest.mark.parametrize(
    ("base", "url"), [(f'<base href="{LONG_URL}">', URL), ("", LONG_URL)], ids=["base", "url"]
)
def test_a_long_base_is_not_copied_into_thousands_of_links(read, base, url):
    with pytest.raises(PageError, match="30,020 characters long"):
        read(respond(base + LINKS, url=url))
    read(respond(base + anchors("a", *(f"/{n}" for n in range(3_000))), url=url))


def test_a_base_that_is_longer_than_any_url_is_refused():
    with pytest.raises(PageError, match="<base href>"):
        respond(f'<base href="/{"a" * 40_000}/">').links()


def test_a_scripts_relative_urls_stop_growing_at_the_limit():
    drops = Counter()
    urls = resolve_all([*map(str, range(3_000)), URL], LONG_URL, drops)
    assert urls[-1] == URL and len(urls) < 2_200 and drops == {Reason.URL_TOO_LONG: 3_001 - len(urls)}


def test_a_preview_is_bounded():
    styles = "url(a)" * 3_000
    with pytest.raises(PageError, match="pictures and styles"):
        preview(page(f"<style>{styles}</style>", url=LONG_URL), str)
    with pytest.raises(PageError, match="pictures and styles"):
        asset_of(page(styles, "text/css", LONG_URL), str)
    assert asset_of(page("url(" * 200_000, "text/css"), str)
    assert len(preview(page("[" * 500 + "1," * 2_000_000 + "1" + "]" * 500), str)) < 2**21


def test_a_sitemap_is_bounded():
    def entries(text):
        return parse_sitemap(respond(text)).entries

    with pytest.raises(PageError, match="elements and attributes"):
        entries("<urlset>" + "<a/>" * 3_000_000 + "</urlset>")
    assert entries("<urlset>" + "<![CDATA[" * 200_000) == []
    assert entries("x" + "\n" * 500_000 + f"x\r\n {URL} \r\n") == [(URL, None, False)]


@pytest.mark.parametrize(
    ("body", "text"),
    [(b"<meta", "<meta"), ("é<META".encode(), "é<META"), (b"\xef\xbb\xbf<meta", "<meta")],
)
def test_a_body_that_ends_in_an_open_meta_is_decoded(body, text, capfd):
    assert respond(body).text == text
    assert not capfd.readouterr().err


class PanicException(BaseException):
    pass


def panic(*_, **__):
    raise PanicException("out of range")


@pytest.mark.parametrize("place", ["http.decoding.html_to_unicode", "http.recoding.recode_file"])
def test_a_panic_fails_its_download(place, site, tmp_path, monkeypatch):
    monkeypatch.setattr(f"pyspider_like.{place}", panic)
    site.default, errors = "text", []
    download = Download(site.url, "a", convert_to_utf8=True, errback=lambda _, error: errors.append(error))
    assert get_list([download], dir=tmp_path).failed == 1
    assert errors[0].reason is Reason.BAD_PAGE and not list(tmp_path.iterdir())


def test_a_panic_in_the_decoder_is_the_pages_error(monkeypatch):
    monkeypatch.setattr(decoding, "html_to_unicode", panic)
    with pytest.raises(PageError, match="out of range"):
        _ = respond("a").text


def test_the_bridge_answers_for_such_pages(cli, site, redis_url):
    site.pages = {
        "/meta": (200, {"Content-Type": "text/html"}, "<meta"),
        "/tag": tag(30_000),
        "/base": f'<base href="{LONG_URL}">{LINKS}',
        "/nested": "<a href=a><div>" * 500 + "x" * 500_000,
    }
    start_bridge(cli, redis_url, "--allow-private")
    client = Client(redis_url)
    assert client.ask("Net::HTTP", f"{site.url}/meta")["data"] == "<meta"
    assert re.match("bad_page: .* attributes", client.error("HTML::TextExtractor", f"{site.url}/tag"))
    for path in ("/base", "/nested"):
        assert re.match("bad_page: .* links", client.error("HTML::LinkExtractor", site.url + path))


@pytest.mark.parametrize(
    "numbers", [[signal.SIGINT, signal.SIGTERM], [signal.SIGTERM]], ids=["twice", "once"]
)
def test_signals_end_one_while_a_callback_is_stuck_in_c(cli, numbers):
    script = cli.script("""
        class Handler(BaseHandler):
            def on_start(self):
                import itertools, os
                # It says so from within the one call, which then holds the interpreter's lock.
                sum(itertools.chain(map(os.write, [2], [b"stuck now"]), itertools.repeat(0)))
    """)
    crawl = cli.start("one", script, env={"TMPDIR": str(cli.folder)})
    crawl.wait_for("stuck now")
    for number in numbers:
        crawl.process.send_signal(number)
    until(lambda: crawl.process.poll() is not None)
    assert "cannot be interrupted" in crawl.output


@pytest.mark.parametrize("item", ["[]", "{}", '{"\\"": [[0]]}'])
def test_json_of_too_many_arrays_and_objects_is_refused(item):
    response = Response(page(f" [{f'{item},' * 3_000_000}0]", "application/json"))
    with pytest.raises(PageError, match="over 3,000,000 arrays and objects"):
        _ = response.json


def test_json_ld_has_the_same_limit():
    block = f'<script type="application/ld+json"><!-- [{"[]," * 1_000_000}0]</script>'
    with pytest.raises(PageError, match="arrays and objects"):
        _ = Response(page(block * 3)).structured


def test_brackets_in_a_string_or_in_another_format_do_not_count():
    text = '\\"[{' * 3_000_000
    assert len(Response(page(f'["{text}"]')).json[0]) == 9_000_000
    assert Response(page(f'["{text}')).json is None
    assert Response(page("<p>" + "[]" * 3_000_001)).json is None


@pytest.mark.parametrize("name", ["json_responses", "js_script_result"])
def test_the_json_of_a_rendered_page_has_the_same_limit(name):
    third = f"[{'[],' * 1_000_000}0]"
    rendering = Rendering(f"[{third},{third},{third}]", json_responses=(JsonResponse(URL, 200, third),) * 3)
    with pytest.raises(PageError, match="arrays and objects"):
        getattr(Response(Page(TASK, URL, rendering=rendering)), name)
