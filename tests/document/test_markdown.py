"""`response.markdown`."""

import sys

import pytest

from pyspider_like.document.response import Response
from pyspider_like.model.errors import PageError
from pyspider_like.model.page import Page
from pyspider_like.model.task import Options, Task

URL = "http://site.example/a/b.html"
MENU = '<a href="/">Home</a> <a href="/about">About</a>'
STORY = "A sentence of the story. " * 30


def page(body, content_type="text/html; charset=utf-8"):
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n".encode()
    body = body.encode() if isinstance(body, str) else body
    return Response(Page(Task("p", "id", URL, Options()), URL, 200, head, body))


def pdf(*pages, trailer=""):
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for text in pages:
        stream = f"BT /F 12 Tf 20 50 Td ({text}) Tj ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode()


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        (
            '<h2>T<a class="headerlink" href="#t">¶</a></h2><ol><li>a<ul><li>b</ul></ol>',
            "## T\n\n1. a\n   - b",
        ),
        ('<h2><a href="#t">T</a></h2>', f"## [T]({URL}#t)"),
        ('<a href=" ../c d" title=tip>x</a>', "[x](http://site.example/c%20d)"),
        ('<base href="//cdn.example/x/"><img src=i.png alt=I>', "![I](http://cdn.example/x/i.png)"),
        ('<img src="data:image/gif;base64,R0" data-src="/i.png">', "![](http://site.example/i.png)"),
        ('<img src="data:image/gif;base64,R0" alt=Chart> <a href="javascript:go()">Go</a>', "Chart Go"),
        ('<a href="JavaScript:go()">Go</a> <a href=" javascript:back()">back</a>', "Go back"),
        ('<div class="highlight-c"><div><pre><span class=linenos>1</span>a\n b</pre>', "```c\na\n b\n```"),
        ('<pre><code class="hljs lang-js">a\\_b</code></pre>a_b', "```js\na\\_b\n```\n\na\\_b"),
        ('<div class="highlight-default"><pre>a</pre>', "```\na\n```"),
        ("max_depth and __init__, 10<sup>6</sup>", "max_depth and \\_\\_init\\_\\_, 10^6^"),
        ("<center>a</center><center>b</center><svg><title>icon</title></svg><iframe>x</iframe>", "a\n\nb"),
        (
            '<span><math><mi>x</mi><annotation encoding="application/x-tex">\\hat x</annotation></math></span>'
            '<span class="katex-html">x</span>',
            "$\\hat x$",
        ),
        (
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td><p>d<p>e<td>f|g<tr><td>h<td><pre>i</pre></table>",
            "| a |  | b |\n| --- | --- | --- |\n| c | d e | f\\|g |\n|  | h | `i` |",
        ),
        ("<table><tr><td><h1>T</h1><p>a<td><pre>b\nc</pre></table>", "# T\n\na\n\n```\nb\nc\n```"),
        (
            'See <a href="/law#s5">§</a> 5; C<a href="/lang#c">#</a>',
            "See [§](http://site.example/law#s5) 5; C[#](http://site.example/lang#c)",
        ),
        (f'<h2>T<a href="b.html#t">¶</a><a href="{URL}#t">#</a></h2>', "## T"),
        (
            "<div><template shadowrootmode=open><style>p{}</style><p>a<template>inert</template></p>"
            "<div><template shadowrootmode=closed>b</template></div></template><p>c</div>"
            "<div><template shadowrootmode=open></template></div>",
            "a\n\nb\n\nc",
        ),
        ("", ""),
        ("<p>a<span id=s> </span>b</p><span id=t></span><h2>T</h2>", "a b\n\n## T"),
        ("<title>T</title><frameset><frame src=a></frameset>", ""),
        ("<rss><title>a</title></rss>", "<rss><title>a</title></rss>"),
    ],
)
def test_markup(html, markdown):
    assert page(html).markdown == markdown


@pytest.mark.parametrize(
    "html",
    [
        f"<header>Home</header><nav>{MENU}</nav><h1>Title</h1><p>{STORY}</p>End<aside>{MENU}</aside><footer>About",
        f"<div>{MENU}</div><main><nav>{MENU}</nav><h1>Title</h1>{STORY}End</main><div>About us</div>",
        f"<main></main><main><h1>Title</h1>{STORY}</main>{MENU}<div role=main>End</div>",
        f"<nav>{MENU}</nav><main> </main><h1>Title</h1>{STORY}End",
        f"<nav>{MENU}</nav><main>Loading</main><div><h1>Title</h1>{STORY}End</div>",
        f"<header>{MENU}</header><article><header><h1>Title</h1></header>{STORY}<footer>End</footer></article>",
        f"<header>{MENU}<h1>Title</h1></header><main>{STORY}End</main>",
        f"<header>{MENU}<h1>Title</h1><p>End</p></header><main>{STORY}</main>",
        f"<div>{MENU}</div><main><h1>Title</h1>{STORY}</main><article>End</article>",
        f"<nav>{MENU}</nav><h1>Title</h1>{STORY}<footer><ol class=footnotes><li>End</ol></footer>",
        f"<header><h1>Home</h1></header><main><h1>Title</h1>{STORY}End</main>",
        f'<nav>{MENU}</nav><h1>Title</h1>{STORY}<aside class="footnote"><a href="/source">End</a></aside>',
        f"<nav>{MENU}</nav><h1>Title</h1>{STORY}<aside>End</aside>",
        f"<form><div role=navigation>{MENU}</div><h1>Title</h1>{STORY}End</form>",
        f"<header><nav>{MENU}</nav><h1>Title</h1><p>{STORY}End",
        f"<nav>{MENU}<main><h1>Title</h1>{STORY}End",
        f"<nav>{MENU}</nav><noscript><h1>Title</h1>{STORY}End</noscript>",
    ],
    ids=lambda html: html.replace(STORY, "").replace(MENU, ""),
)
def test_navigation_goes_and_content_stays(html):
    response = page(html)
    assert [part for part in ("# Title", STORY.strip(), "End") if part not in response.markdown] == []
    assert [part for part in ("Home", "About") if part in response.markdown] == []
    assert "Home" in response._dom.text


@pytest.mark.parametrize(
    "html",
    [
        f"<header><h1>Blog</h1>{MENU}</header><div><header><h1>One</h1><p>Two</p></header><p>{STORY}</div>",
        f"<h1>Blog</h1><div><header><time>Two</time><h2><a href=p>One</a></h2><nav>{MENU}</nav></header>{STORY}",
        f"<header>{MENU}<h2>One</h2><p>Two</p></header><p>{STORY}",
        f"<div>{MENU}</div><header><h2>One</h2><div>Two</div></header><main>{STORY}</main>",
        f"<div>{MENU}</div><main>{STORY * 2}</main><section><h2>One</h2>Two</section><div>About us</div>",
        f"<div>{MENU}</div><div><main>{STORY * 2}</main><h2>One</h2><p>Two</p></div><div>About us</div>",
        f"{MENU}<main>{STORY * 3}</main><p>One {STORY}</p>Two<div><h2>Go</h2>{MENU}</div>",
        f"<p>{STORY}</p><aside>One: see <a href=x>Two, the migration guide</a></aside>",
        f"<main>{STORY}</main><aside>One: see <a href=x>Two, the migration guide</a></aside>",
        f"{MENU}<article>One<main>{STORY}</main>Two</article>",
        f"One {STORY} Two<aside><h3>Go to</h3>{MENU} (3)</aside>",
    ],
    ids=lambda html: html.replace(STORY, "").replace(MENU, ""),
)
def test_titles_sections_and_remarks_stay(html):
    markdown = page(html).markdown
    assert [part for part in ("One", "Two", STORY.strip()) if part not in markdown] == []
    assert [part for part in ("Home", "About") if part in markdown] == []


def test_a_page_that_is_only_a_menu_keeps_it():
    assert "[About]" in page(f"<nav>{MENU}</nav><footer>{MENU}</footer>").markdown


def test_spans_and_a_long_base_cannot_blow_a_page_up():
    cells = "<tr><td colspan=1000 rowspan=0>x<td>y" * 300
    assert len(page(f"<table>{cells}</table>").markdown) < 10**6
    with pytest.raises(PageError, match="would grow"):
        _ = page(f'<base href="/{"x" * 30_000}/">' + "<a href=a>a</a>" * 20_000).markdown


def test_the_python_docs_lose_no_text(python_docs):
    for file in sorted(python_docs.rglob("*.html"))[::12]:
        response = page(file.read_bytes())
        main = response._fresh_dom().select_one("[role=main]").remove("nav, script")
        written = iter(response.markdown)
        assert all(letter in written for letter in main.text if letter.isalnum()), file
        assert "Report a Bug" not in response.markdown and "[¶]" not in response.markdown


@pytest.mark.parametrize("content_type", ["text/plain", "text/markdown; charset=utf-8", "application/json"])
def test_text_comes_as_it_is(content_type):
    assert page("# a_b\n\n  <b>*c*</b>\n", content_type).markdown == "# a_b\n\n  <b>*c*</b>\n"


@pytest.mark.parametrize("content_type", ["image/png", "text/plain", "application/octet-stream"])
def test_a_binary_body_is_refused(content_type):
    with pytest.raises(PageError):
        _ = page(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), content_type).markdown


def test_a_pdf_gives_its_text_whatever_its_type():
    for content_type in ("application/pdf", "text/html"):
        assert page(pdf("One", "Two"), content_type).markdown == "One\n\nTwo"
    assert page("<p>Log in first", "application/pdf").markdown == "Log in first"


def test_a_pdf_that_cannot_be_read(monkeypatch):
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -1/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<00><00>]"
    for body, problem in (
        (pdf("x")[:60], "damaged"),
        (b"", "damaged"),
        (pdf("x", trailer=lock), "encrypted"),
    ):
        with pytest.raises(PageError, match=problem):
            _ = page(body, "application/pdf").markdown
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(PageError, match=r"pyspider-like\[pdf\]"):
        _ = page(pdf("x"), "application/pdf").markdown
