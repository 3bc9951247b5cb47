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


class Attributes(Struct, gc=False, eq=False):
    """`selection.attr`, for which PyQuery defines a new class at every use. A Struct is built in C."""

    _selection: Any

    # Reaching `__getattr__` costs a failed lookup, which the two most wanted names are spared.
    @property
    def href(self) -> Any:
        selection = self._selection
        return selection[0].get(b"href") if selection else None

    @property
    def src(self) -> Any:
        selection = self._selection
        return selection[0].get(b"src") if selection else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _stock_attr(self._selection, *args, **kwargs)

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
        if len(args) == 1 and not kwargs and self._is_plain(args[0]) and args[0][0] != "<":
            return self._select(args[0], self)
        return super().__call__(*args, **kwargs)

    def find(self, selector: str) -> Any:
        if not self._is_plain(selector):
            return super().find(selector)
        compile_selector(selector)  # a bad selector is an error even with nothing to search
        return self._select(selector, [child for element in self for child in element.getchildren()])

    def items(self, selector: str | None = None) -> Iterator[Any]:
        plain = self.namespaces is None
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

    def _is_plain(self, selector: object) -> bool:
        return isinstance(selector, str) and selector != "" and self.namespaces is None

    def _select(self, css: str, roots: list[Any]) -> "Document":
        found = selection((), self)
        for root in roots:
            found._extend(compile_selector(css)(root))
        return found

    def _css_to_xpath(self, selector: str, prefix: str = SUBTREE) -> str:
        return to_xpath(selector, prefix)

    def _copy(self, *args: Any, parent: Any = no_default, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and self.namespaces is None:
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
