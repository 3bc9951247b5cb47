"""From markup to the tree that `lxml.html` builds, without losing any of the page."""

import threading

from lxml import etree, html

from pyspider_like.model.errors import PageError

_FORM_CLASSES = {
    "form": html.FormElement,
    "input": html.InputElement,
    "label": html.LabelElement,
    "select": html.SelectElement,
    "textarea": html.TextareaElement,
}


def _element_classes() -> etree.ElementClassLookup:
    """The classes of `lxml.html`, whose own lookup calls into Python for every element."""
    lookup = etree.ElementNamespaceClassLookup(
        etree.ElementDefaultClassLookup(
            element=html.HtmlElement,
            comment=html.HtmlComment,
            pi=html.HtmlProcessingInstruction,
            entity=html.HtmlEntity,
        )
    )
    lookup.get_namespace(None).update(_FORM_CLASSES)
    return lookup


class _PerThread(threading.local):
    """Threads that shared a parser would wait for each other, and read each other's errors."""

    def __init__(self) -> None:
        self.parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
        self.parser.set_element_class_lookup(_element_classes())


_thread = _PerThread()


def parse(markup: bytes) -> html.HtmlElement:
    """The root of UTF-8 markup, whatever encoding it declares. A page of nothing gives a bare `<html>`."""
    parser = _thread.parser
    try:
        root = html.fromstring(markup, parser=parser)
    except (etree.ParserError, etree.XMLSyntaxError):
        return parser.makeelement("html")
    error = parser.error_log.last_error
    if error is not None and error.level == etree.ErrorLevels.FATAL:
        cause = error.message.partition(", use XML_PARSE_HUGE")[0].strip()
        raise PageError(
            f"The HTML parser gave up at line {error.line} ({cause}), so the rest of the page would be lost. "
            "Read response.text instead, or assign mended markup to response.content."
        )
    top = root.getroottree().getroot()
    if top.getnext() is not None and next(top.itersiblings("html"), None) is not None:
        # A fragment's root was chosen without the strays in view, so start again from the whole document.
        root = top if root is top else html.document_fromstring(markup, parser=parser)
        _adopt_strays(root)
    return root


def _adopt_strays(root: html.HtmlElement) -> None:
    """Move what follows `</html>` to the end of the body, as a browser does; libxml2 leaves it outside."""
    body = root.find("body")
    if body is None:
        body = etree.SubElement(root, "body")
    body.extend(list(root.itersiblings("html")))
    etree.strip_tags(body, "html", "head", "body")
