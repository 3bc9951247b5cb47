"""What a callback is handed: a fetched page, with the names that pyspider gives its parts."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pyspider_like.document.base import Base
from pyspider_like.document.binary import binary_kind, opens_with_tag
from pyspider_like.document.descriptors import ScrapysName, lazy
from pyspider_like.document.limits import check_json
from pyspider_like.document.link_finding import links_and_drops
from pyspider_like.document.links import PAGE_LINKS, Patterns
from pyspider_like.http.decoding import decode, decode_as
from pyspider_like.http.disposition import filename_in
from pyspider_like.http.encoding import UTF8, request_encoding
from pyspider_like.http.headers import Headers
from pyspider_like.model.errors import HTTPError, PageError, ScriptError
from pyspider_like.model.headers import find_headers
from pyspider_like.model.page import Page
from pyspider_like.model.paths import is_s3

# Each parser takes tens of milliseconds to import, and most scripts use only one of the two.
if TYPE_CHECKING:
    import turbohtml
    from lxml.html import HtmlElement

    from pyspider_like.document.query import Document
    from pyspider_like.document.selection import Selector, SelectorList

# The cached attributes that are out of date once a script assigns to `content` or `encoding`.
_FROM_CONTENT = (
    *("_decoded", "text", "json", "_markup", "_root", "etree", "_tree", "doc"),
    *("_binary_kind", "_is_xml", "_is_json", "_dom", "_selector"),
    *("markdown", "article", "structured", "tables"),
)
_OPENS_LIKE_JSON = re.compile(r'\s*[{\["]')


def _json_or_none(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class Response:
    """Nothing is decoded or parsed until it is asked for. A script may assign to any attribute but `ok`."""

    _chosen_encoding: str | None = None
    _cached_base: "tuple[HtmlElement, str, Base] | None" = None

    body = ScrapysName("response.content")
    follow = ScrapysName("self.follow(selector, callback=...), or self.crawl(url, callback=...)")
    meta = ScrapysName("response.save, which holds what self.crawl was given as save=")
    status = ScrapysName("response.status_code")

    def __init__(self, page: Page, save: object = None) -> None:
        self._page = page
        self.local_path = page.file.path if page.file else None
        self.url = page.url
        self.orig_url = page.task.url
        self.status_code = page.status_code
        self.error = page.error
        self.time = page.elapsed
        self.save: Any = save

    def __repr__(self) -> str:
        return f"<Response [{self.status_code}]>"

    def __bool__(self) -> bool:
        return self.ok

    @property
    def ok(self) -> bool:
        return self._failure(allow_redirects=True) is None

    def isok(self) -> bool:
        return self.ok

    def raise_for_status(self, allow_redirects: bool = True) -> None:
        """Raise HTTPError for a failed fetch, a 4xx or a 5xx; for a redirect too, unless they are allowed."""
        if (failure := self._failure(allow_redirects)) is not None:
            error = HTTPError(failure)
            error.response = self  # type: ignore[attr-defined]  # scripts read it, as on pyspider's
            raise error

    @lazy
    def headers(self) -> Headers:
        return Headers(self._page.head)

    @lazy
    def filename(self) -> str | None:
        """The name that the server gives the body in Content-Disposition, made safe for a file."""
        return filename_in(self._page.head)

    @lazy
    def cookies(self) -> dict[str, str]:
        return dict(self._page.cookies)

    @lazy
    def js_script_result(self) -> Any:
        check_json(text := self._page.rendering.script_result if self._page.rendering else "null")
        return json.loads(text)

    @lazy
    def screenshot(self) -> bytes | None:
        """A PNG, if the task asked for one."""
        return self._page.rendering.screenshot if self._page.rendering else None

    @lazy
    def render_warnings(self) -> list[str]:
        """What may have left a rendered page incomplete, such as a scroll that reached its limit."""
        return list(self._page.rendering.warnings) if self._page.rendering else []

    @lazy
    def json_responses(self) -> list[dict[str, Any]]:
        """The JSON that a rendered page fetched, each as `{"url", "status_code", "json"}`."""
        fetched = self._page.rendering.json_responses if self._page.rendering else ()
        check_json(*(each.text for each in fetched))
        return [
            {"url": each.url, "status_code": each.status_code, "json": _json_or_none(each.text)}
            for each in fetched
        ]

    @property
    def content(self) -> bytes | str:
        """The body's bytes, unless a script has put text in their place."""
        return self._content

    @content.setter
    def content(self, content: bytes | str) -> None:
        self._content = content
        self._forget_content()

    @property
    def encoding(self) -> str:
        """Found as a browser finds it. One that a script sets beats everything; None takes it back."""
        return self._chosen_encoding or self._decoded[0]

    @encoding.setter
    def encoding(self, encoding: str | None) -> None:
        self._chosen_encoding = encoding
        self._forget_content()

    @lazy
    def text(self) -> str:
        return self._decoded[1]

    @lazy
    def json(self) -> Any:
        """The body as JSON, or None if it is not."""
        check_json(self.text)
        return _json_or_none(self.text)

    def css(self, query: str) -> "SelectorList":
        """Search the tree that a browser builds. `::text` and `::attr(name)` select strings, as in Scrapy."""
        return self._selector.css(query)

    def xpath(
        self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any
    ) -> "SelectorList":
        """Search the same tree as `css`. A keyword gives its value to `$name` in the query."""
        return self._selector.xpath(query, namespaces, **variables)

    @lazy
    def etree(self) -> "HtmlElement":
        """The tree that `doc` wraps. Its links are as written until `doc` is first used."""
        if "_tree" in self.__dict__:
            self._tree.make_absolute()
        return self._root

    @lazy
    def doc(self) -> "Document":
        """The page as a PyQuery, with its links absolute."""
        from pyspider_like.document.query import selection
        from pyspider_like.document.tree import Tree

        root = self._current_root()
        self._tree = Tree(root, self._base_of(root), 0 if "etree" in self.__dict__ else len(self._markup))
        if "etree" in self.__dict__:  # the script holds elements already
            self._tree.make_absolute()
        return selection((root,), tree=self._tree)

    @lazy
    def markdown(self) -> str:
        """The page less its navigation, or a PDF's text."""
        from pyspider_like.document.markdown import markdown_of

        return markdown_of(self)

    @lazy
    def article(self) -> Any:
        """The `title`, `author`, `date` and `text` of the page's article."""
        from pyspider_like.document.article import article_of

        return article_of(self)

    @lazy
    def structured(self) -> Any:
        """JSON-LD, microdata and OpenGraph, as plain data."""
        from pyspider_like.document.structured import structured_of

        return structured_of(self)

    @lazy
    def tables(self) -> Any:
        """Each table's rows."""
        from pyspider_like.document.tables import tables_of

        return tables_of(self)

    def urljoin(self, link: str) -> str:
        """Where a link on this page leads. One that is no URL is returned as it is."""
        if isinstance(link, str):
            base = Base(None, self.url) if self._binary_kind or self._is_json else self.link_base(self._dom)
            return base.resolve(link) or link
        if link is None:  # which is what `get()` gives for a missing link
            return link
        raise ScriptError(
            f"response.urljoin takes a string, not {link!r}. For a match, call .get() on it first."
        )

    def links(self, css: str = PAGE_LINKS, allow: Patterns = None, deny: Patterns = None) -> list[str]:
        """Absolute http(s) URLs in document order, without repeats or fragments, other than a rendered page's routes.

        `css` selects elements with a link (`a`, `img`, `link`...), or containers of anchors. `allow` and
        `deny` are each a regular expression or a list of them, searched for in the URL.
        """
        return links_and_drops(self, css, allow, deny)[0]

    def link_base(self, root: "turbohtml.Document | HtmlElement") -> Base:
        """What the links in that tree of this page are resolved with."""
        return Base(root, self.url, self.link_encoding)

    @property
    def link_encoding(self) -> str:
        """The encoding of the page's queries and forms. For a rendered page, the one that the browser read it in."""
        if (rendering := self._page.rendering) and not self._chosen_encoding:
            return request_encoding(rendering.encoding)
        return UTF8 if (encoding := self.encoding) == "utf-8" else request_encoding(encoding)

    def _base_of(self, root: "HtmlElement") -> Base:
        """The base is cached, unless the script has had the means to change `<base>`."""
        if self._is_etree_exposed() or self._cached_base is None or self._cached_base[:2] != (root, self.url):
            self._cached_base = root, self.url, self.link_base(root)
        return self._cached_base[2]

    def _is_etree_exposed(self) -> bool:
        """Whether the script has had the means to change libxml2's tree."""
        return "etree" in self.__dict__ or ("_tree" in self.__dict__ and not self._tree.rewrite_pending)

    @lazy
    def _selector(self) -> "Selector":
        from pyspider_like.document.selection import Selector

        return Selector(self._dom, self._is_xml)

    @lazy
    def _dom(self) -> "turbohtml.Document":
        """The browser's tree. All readers share it, so none may change it."""
        return self._fresh_dom()

    def _fresh_dom(self) -> "turbohtml.Document":
        """The browser's tree, parsed anew, so that the caller may change it."""
        if self._binary_kind:
            raise PageError(
                f"The body is {self._binary_kind}, not a web page. Its bytes are in response.content. "
                "To pass over such links, give self.follow a deny= pattern."
            )
        if (composed := self._composed) is not None:
            from pyspider_like.document import dom

            return dom.parse_html(composed.decode(), None)
        return self._parse_as_browser()

    @property
    def _composed(self) -> bytes | None:
        """A rendered page with its frames and shadow roots written in, unless the script has replaced its text."""
        if (rendering := self._page.rendering) is None or rendering.composed is None:
            return None
        is_as_fetched = self._content is self._page.body and self.text is self._decoded[1]
        return rendering.composed if is_as_fetched else None

    def _parse_as_browser(self) -> "turbohtml.Document":
        from pyspider_like.document import dom

        if self._is_xml:
            return dom.parse_xml(self.text)
        return dom.parse_html(self.text, self._content_type())

    def _select(self, css: str) -> "list[turbohtml.Element]":
        from pyspider_like.document.css import compile_for_elements

        document = self._dom
        return compile_for_elements(css, self._is_xml)(document)

    @lazy
    def _is_xml(self) -> bool:
        from pyspider_like.document import dom

        return dom.is_xml(self.text, self._content_type())

    @lazy
    def _is_json(self) -> bool:
        """JSON is often served as HTML, so the type alone cannot tell."""
        if not _OPENS_LIKE_JSON.match(self.text):
            return False
        return "json" in (self._content_type() or "").lower() or self.json is not None

    @lazy
    def _binary_kind(self) -> str | None:
        """Words such as "a picture", or None if the body is text or a script has put text in its place."""
        content = self._content
        if isinstance(content, str) or opens_with_tag(content):
            return None
        kind = binary_kind(content, self._chosen_encoding or self._content_type())
        is_replaced = kind and "text" in self.__dict__ and self.text is not self._decoded[1]
        return None if is_replaced else kind

    @lazy
    def _root(self) -> "HtmlElement":
        from pyspider_like.document.parsing import from_dom, parse

        root = parse(self._markup)
        return from_dom(self._parse_as_browser()) if root is None else root

    def _current_root(self) -> "HtmlElement":
        """A script may have assigned its own `etree`."""
        return self.etree if "etree" in self.__dict__ else self._root

    @lazy
    def _content(self) -> bytes | str:
        if self._page.file is None:
            return self._page.body
        if is_s3(self._page.file.path):
            from pyspider_like.storage.s3 import S3Path

            return b"".join(S3Path.parse(self._page.file.path).chunks())
        try:
            with open(self._page.file.path, "rb") as file:
                return file.read()
        except OSError as error:
            raise PageError(
                f"The download {self._page.file.path} cannot be read: {error.strerror}. "
                "A callback can read it only if its processor shares the fetcher's download folder."
            ) from None

    @lazy
    def _decoded(self) -> tuple[str, str]:
        """The encoding and the text."""
        content = self._content
        if isinstance(content, str):
            return "utf-8", content
        if not self._chosen_encoding:
            return decode(self._content_type(), content, self.url)
        try:
            return self._chosen_encoding, decode_as(self._chosen_encoding, content)
        except (LookupError, UnicodeError):
            raise PageError(
                f"response.encoding is {self._chosen_encoding!r}, which is not a known text encoding. "
                "Set one such as 'utf-8' or 'gbk', or None to have it detected."
            ) from None

    def _content_type(self) -> str | None:
        if "headers" in self.__dict__:  # a script may have changed them
            headers = self.headers
            if isinstance(headers, Headers):
                return headers.get("content-type")
            return {name.lower(): headers[name] for name in headers}.get("content-type")
        return find_headers(self._page.head, "content-type")

    @lazy
    def _markup(self) -> bytes:
        """`text` for the parser, so that the two always agree. Valid UTF-8 need not be encoded again."""
        text, content = self.text, self._content
        encoding, decoded = self._decoded
        if encoding == "utf-8" and text is decoded and isinstance(content, bytes) and "\ufffd" not in text:
            return content.removeprefix(BOM_UTF8)
        return text.encode(errors="replace")

    def _forget_content(self) -> None:
        for name in _FROM_CONTENT:
            self.__dict__.pop(name, None)

    def _failure(self, allow_redirects: bool) -> str | None:
        status = self.status_code
        if status == 304:
            return None
        if self.error:
            return self.error
        if 400 <= status < 600:
            return f"{status} {'Client' if status < 500 else 'Server'} Error"
        return f"{status} Redirection" if 300 <= status < 400 and not allow_redirects else None
