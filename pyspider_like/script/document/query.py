"""PyQuery with its common paths made cheap. Whatever is unusual goes to PyQuery's own code."""

from collections.abc import Iterable, Iterator
from typing import Any

from lxml import etree
from msgspec import Struct
from pyquery import PyQuery
from pyquery.pyquery import no_default

from pyspider_like.script.document.selectors import SUBTREE, TRANSLATOR, compile_selector, to_xpath
from pyspider_like.script.document.text import text_of

_Element = etree._Element
_allocate = list.__new__
_stock_attr = vars(PyQuery)["attr"].pget


def _reader(name: bytes) -> Any:
    def read(attributes: "Attributes") -> Any:
        held = attributes._selection
        return held[0].get(name) if held else None

    return property(read)


class Attributes(Struct, gc=False, eq=False):
    """`selection.attr`, for which PyQuery defines a new class at every use. A Struct is built in C."""

    _selection: Any

    # Reaching `__getattr__` costs a failed lookup, which the most wanted names are spared.
    href = _reader(b"href")
    src = _reader(b"src")
    title = _reader(b"title")
    content = _reader(b"content")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        held = self._selection
        if held and len(args) == 1 and isinstance(args[0], str) and args[0][-1:] != "_":  # not `class_`
            return held[0].get(args[0])
        return _stock_attr(held, *args, **kwargs)

    def __getitem__(self, name: str) -> Any:
        return _stock_attr(self._selection, name)

    def __setitem__(self, name: str, value: Any) -> None:
        _stock_attr(self._selection, name, value)

    def __delitem__(self, name: str) -> None:
        self._selection.remove_attr(name)

    def __repr__(self) -> str:
        return "<flexible_element attr>"

    __getattr__ = __getitem__
    __setattr__ = __setitem__
    __delattr__ = __delitem__


class Document(PyQuery):  # type: ignore[misc]
    """A selection of a page's elements."""

    # `selection` skips `__init__`. With one slot and these defaults, it needs no instance dict either.
    __slots__ = ("_parent",)
    _base_url = parser = namespaces = None
    _translator = TRANSLATOR

    attr = property(Attributes)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        css = args[0] if len(args) == 1 else None
        if not (self and isinstance(css, str) and css and css[0] != "<") or kwargs or self.namespaces:
            return super().__call__(*args, **kwargs)
        return self._select(css, self)

    def find(self, selector: str) -> Any:
        if self.namespaces:
            return super().find(selector)
        return self._select(selector, [child for element in self for child in element.getchildren()])

    def items(self, selector: str | None = None) -> Iterator[Any]:
        plain = not self.namespaces
        for element in self(selector) if selector else self:
            if plain and isinstance(element, _Element):
                # `selection`, inlined: this runs once for every link of a crawl.
                item = _allocate(Document)
                item += (element,)
                item._parent = self
                yield item
            else:
                yield self._copy(element, parent=self)

    def text(self, value: Any = no_default, **kwargs: Any) -> Any:
        if value is not no_default or kwargs:
            return super().text(value, **kwargs)
        texts = []
        for element in self:
            tag = element.tag
            if tag == "textarea" or not isinstance(tag, str):
                texts.append(PyQuery(element).text())
            else:
                texts.append(text_of(element))
        return " ".join(texts)

    # PyQuery wants these arguments to be of the receiver's own class, which a script's PyQuery is not.

    def __add__(self, other: Any) -> Any:
        return super().__add__(_adopt(other))

    def extend(self, other: Any) -> Any:
        return super().extend(_adopt(other))

    def html(self, value: Any = no_default, **kwargs: Any) -> Any:
        return super().html(_adopt(value), **kwargs)

    def _select(self, css: str, roots: list[Any]) -> "Document":
        select = compile_selector(css)
        found = _allocate(Document)
        found._parent = self
        for root in roots:
            if isinstance(root.tag, str):
                found += select(root)
            else:  # a comment, which a compiled XPath refuses
                found += root.xpath(to_xpath(css))
        return found

    def _css_to_xpath(self, selector: str, prefix: str = SUBTREE) -> str:
        return to_xpath(selector, prefix)

    def _copy(self, *args: Any, parent: Any = no_default, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and not self.namespaces:
            if isinstance(args[0], list):
                return selection(args[0], parent)
            if isinstance(args[0], _Element):
                return selection(args, parent)
        kwargs.setdefault("namespaces", self.namespaces)
        return PyQuery(*args, parent=parent, **kwargs)


def selection(elements: Iterable[Any], parent: Any = no_default) -> Document:
    document = _allocate(Document)
    document._extend(elements)
    document._parent = parent
    return document


def _adopt(value: Any) -> Any:
    return selection(value) if isinstance(value, PyQuery) else value
