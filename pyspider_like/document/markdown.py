"""`response.markdown`. turbohtml writes it, from a copy of the tree that is first put in order here."""

from __future__ import annotations

import re
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from turbohtml import Document, Element, Markdown

from pyspider_like.document.base import Base, join
from pyspider_like.document.content import strip_navigation
from pyspider_like.document.pdf import is_pdf, pdf_text
from pyspider_like.document.tables import fit_for_markdown

if TYPE_CHECKING:
    from pyspider_like.document.response import Response

_Preparer = Callable[[Element], None]

_AS_IT_IS = re.compile(r"text/(?!html|xml)|application/(?:[\w.-]+\+)?(?:json|yaml|javascript)")
_UNREAD = ("script", "style", "template", "iframe", "noembed", "datalist", "title", "desc")
# turbohtml would join the words of these to their neighbours'.
_BLOCKS = ("center", "dialog", "fieldset", "form", "legend", "noscript", "option", "textarea")
_PERMALINKS = frozenset({"", "¶", "#", "§", "🔗", "\u200b", "\uf0c1"})
_LANGUAGE = re.compile(r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush: ?|sourceCode )([\w+#.-]+)")
_LINE_NUMBERS = ".linenos, .lineno"
_NO_LANGUAGE = frozenset({"default", "none", "text", "plaintext"})
_INSIDE_A_WORD = re.compile(r"\\_(?<=[^\W_]\\_)(?=[^\W_])")


def _formula(math: Element, written: str) -> str:
    source = math.select_one('annotation[encoding="application/x-tex"]')
    tex = math.attr("alttext") if source is None else source.text
    return f"${' '.join(tex.split())}$" if tex else written


_STYLE = Markdown(
    inline=Markdown.Inline(sup="^"),  # or 10<sup>6</sup> would read as 106
    tables=Markdown.Tables(cell_blocks="text"),
    converters={"math": _formula},
)


def markdown_of(response: Response) -> str:
    media_type = (response._content_type() or "").strip().lower()
    if is_pdf(response.content, media_type):
        assert isinstance(response.content, bytes)
        return pdf_text(response.content)
    if not response._binary_kind and (_AS_IT_IS.match(media_type) or response._is_xml):
        return response.text
    dom = response._dom  # which refuses a binary body
    body = _readable_body(dom)
    strip_navigation(body)
    if not body.text.strip():  # menus are all that it has
        body = _readable_body(dom)
    for target in body.select("span[id]:empty"):
        if not target.text:  # between blocks, it would become an empty paragraph
            target.extract()
    base = response.link_base(dom)
    preparers: dict[str, _Preparer] = {**_PREPARERS, "a": partial(_prepare_anchor, base, response.url)}
    # One walk serves every preparer, since a walk takes a tenth of the time that writing does.
    for prepare, element in [(preparers[each.tag], each) for each in body.iter_elements(preparers)]:
        prepare(element)
    if base.may_grow_too_much(len(response.text) // len("<a href=x>")):
        base.check_growth(link.url for link in body.links())
    body.rewrite_links(_JoinedLinks(base).__getitem__)
    written = body.to_markdown(_STYLE)
    # Within a word an underscore is no emphasis, and `max\_depth` would not be found by a search.
    return _INSIDE_A_WORD.sub("_", written) if "\\_" in written and "\\_" not in body.text else written


def _readable_body(dom: Document) -> Element:
    source = dom.select_one("body, frameset")
    assert source is not None
    body = copy(source)  # seven times quicker than parsing again
    for element in list(body.iter_elements(_UNREAD)):
        if element.tag == "template" and (element.attr("shadowrootmode") or "").lower() in ("open", "closed"):
            for fragment in element.children:  # a browser shows a declarative shadow root
                element.insert_before(*fragment.children)
        element.extract()
    return body


class _JoinedLinks(dict[str, str | None]):
    def __init__(self, base: Base) -> None:
        self._base = base

    def __missing__(self, link: str) -> str | None:
        self[link] = absolute = self._base.resolve(link)
        return absolute


def _prepare_anchor(base: Base, page_url: str, anchor: Element) -> None:
    link = anchor.attr("href")
    if not link:
        return
    if "#" in link and anchor.text.strip() in _PERMALINKS and _is_permalink(anchor, link, base, page_url):
        anchor.extract()
    elif link.lstrip().lower().startswith(("javascript:", "data:")):
        anchor.tag = "span"
    elif link != link.strip():  # which `rewrite_links` would keep around the new one
        anchor.attrs["href"] = link.strip()
    if anchor.attr("title") and anchor.text:  # a tooltip, often longer than the link's text
        del anchor.attrs["title"]


def _is_permalink(mark: Element, link: str, base: Base, page_url: str) -> bool:
    """Whether the mark links to its own page. A `§` or a `#` that leads to another is part of the text."""
    if mark.select_one("img") is not None:
        return False
    if link.startswith("#") or not mark.text.strip():
        return True
    target, page = join(base.url, link), join(None, page_url)
    if target is None or page is None:
        return False
    return target.href.partition("#")[0] == page.href.partition("#")[0]


def _prepare_image(image: Element) -> None:
    """A `data:` source is a stand-in until a script loads the picture, or else kilobytes of base64."""
    listed = (image.attr("srcset") or image.attr("data-srcset") or "").split()
    for link in (image.attr("data-src"), image.attr("src"), listed[0].rstrip(",") if listed else None):
        if link and not link.startswith("data:"):
            image.attrs["src"] = link.strip()
            return
    image.tag = "span"
    image.text = image.attr("alt") or ""


def _prepare_formula(math: Element) -> None:
    """KaTeX follows each formula with a second copy, drawn in spans."""
    drawn = math.parent and math.parent.next_sibling
    if isinstance(drawn, Element) and drawn.has_class("katex-html"):
        drawn.extract()


def _prepare_code(block: Element) -> None:
    block.remove(_LINE_NUMBERS)
    _name_language(block)


def _prepare_table(table: Element) -> None:
    if table.select_one("pre") is not None:
        table.remove(_LINE_NUMBERS)
    fit_for_markdown(table)


def _make_block(element: Element) -> None:
    element.tag = "div"


def _name_language(block: Element) -> None:
    """Highlighters name the language on the block, its `code` or a wrapper. turbohtml reads only `language-`."""
    code, parent = block.select_one("code"), block.parent
    for element in (code, block, parent, parent and parent.parent):
        if not isinstance(element, Element):
            continue
        found = _LANGUAGE.search(element.attr("class") or "")
        if language := element.attr("data-language") or element.attr("data-lang") or (found and found[1]):
            block.attrs["class"] = "" if language in _NO_LANGUAGE else f"language-{language}"
            if code is not None:
                code.attrs["class"] = block.attr("class")
            return


_PREPARERS: dict[str, _Preparer] = {
    "img": _prepare_image,
    "math": _prepare_formula,
    "pre": _prepare_code,
    "table": _prepare_table,
    **dict.fromkeys(_BLOCKS, _make_block),
}
