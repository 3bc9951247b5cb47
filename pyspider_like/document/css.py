"""CSS selectors with Scrapy's `::text` and `::attr(name)`, compiled once for the browser's tree.

A selector becomes a function from the document, or from one element, to what it matches. As in Scrapy,
that element may match too, and what lies above it is not looked at.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import turbohtml
from turbohtml import Document, Element, XPath

from pyspider_like.document.xpath import compile_xpath
from pyspider_like.model.errors import ScriptError

Search = Callable[[Any], list[Any]]

_STRING_OR_ESCAPE = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\(?:[0-9a-fA-F]{1,6}\s?|.)""", re.DOTALL
)
_PSEUDO_ELEMENT = re.compile(r"::(?:text|attr\((_+)\))\Z", re.IGNORECASE)
_ATTRIBUTE_NAME = re.compile(r"""\s*(["']?)([^\s"'()]+)\1\s*""")
_ENDS_IN_ANYTHING = re.compile(r"(?:(?<=[^\s>+~])\s+\*?|\A\*?)\Z")
_FIRST_COMPOUND = re.compile(r"[^\s>+~]*")
# turbohtml takes these, but not as parsel does; and within :is() it passes over what it does not know.
_BETTER_AS_XPATH = re.compile(r":empty|:scope|\w\|(?!=)|:(?:is|where)\(.*:", re.IGNORECASE)
_NOTHING = turbohtml.parse("")

_own_text = XPath("text()")


def check_is_string(css: object) -> None:
    """Check before calling a cached function, whose own error would only say that a list cannot be hashed."""
    if not isinstance(css, str):
        raise ScriptError(f"The selector {css!r} cannot be used: it is not a string.")


def compile_css(css: str, is_xml: bool) -> Search:
    """The search gives elements, and strings for the pseudo-elements, in document order."""
    if type(css) is not str:
        check_is_string(css)
    return _compile_css(css, is_xml)


@lru_cache(maxsize=2048)
def _compile_css(css: str, is_xml: bool) -> Search:
    try:
        groups = split_groups(css)
        if any("::" in _PSEUDO_ELEMENT.sub("", outline(group)) for group in groups):
            raise ValueError("the pseudo-elements are ::text and ::attr(name), and they come last")
        if not any(_PSEUDO_ELEMENT.search(outline(group)) for group in groups):
            return _elements(css.strip(), is_xml)
        return _with_pseudo_elements(groups, is_xml)
    except (ValueError, RecursionError) as error:
        raise ScriptError(f"The selector {css!r} cannot be used: {str(error).rstrip('.')}.") from None


@lru_cache(maxsize=2048)
def compile_for_elements(css: str, is_xml: bool) -> Search:
    search = compile_css(css, is_xml)
    if "::" in outline(css):
        raise ScriptError(f"The selector {css!r} must select elements here. Leave out ::text and ::attr().")
    return search


def outline(css: str) -> str:
    """The selector with `_` for each character that is escaped, quoted or between brackets."""
    characters, depth = [], 0
    for character in _STRING_OR_ESCAPE.sub(lambda found: "_" * len(found[0]), css):
        depth -= character in ")]"
        characters.append("_" if depth > 0 else character)
        depth += character in "(["
    return "".join(characters)


def split_groups(css: str) -> list[str]:
    groups, start = [], 0
    for part in outline(css).split(","):
        groups.append(css[start : start + len(part)].strip())
        start += len(part) + 1
    return groups


def _with_pseudo_elements(groups: list[str], is_xml: bool) -> Search:
    searches, steps, names = zip(*(_group(group, is_xml) for group in groups), strict=True)
    variables = [f"group{index}" for index in range(len(groups))]
    # XPath puts the parts in document order, which for nested elements is not one element after another.
    union: Any = XPath(" | ".join(f"${name}{step}" for name, step in zip(variables, steps, strict=True)))
    first, name = searches[0], names[0]

    def general(node: Any) -> list[Any]:
        found: list[Any] = union(
            node, **{name: search(node) for name, search in zip(variables, searches, strict=True)}
        )
        return found

    def own_text(node: Any) -> Any:
        elements = first(node)
        return _own_text(elements[0]) if len(elements) == 1 else elements and union(node, group0=elements)

    def attribute(node: Any) -> list[Any]:
        return [value for element in first(node) if (value := element.attr(name)) is not None]

    if len(groups) > 1 or "descendant" in steps[0].partition("@")[0]:
        return general
    return own_text if name is None else attribute


def _group(css: str, is_xml: bool) -> tuple[Search, str, str | None]:
    """The search for its elements, the XPath steps from those to its result, and the attribute's name."""
    shape = outline(css)
    pseudo = _PSEUDO_ELEMENT.search(shape)
    if pseudo is None:
        return _elements(css, is_xml), "", None
    name, step = None, "/text()"
    if pseudo[1]:
        if not (argument := _ATTRIBUTE_NAME.fullmatch(css, *pseudo.span(1))):
            raise ValueError("::attr() takes the name of one attribute")
        name = argument[2].replace("\\", "")
        step = f"/@*[name() = '{name}' or name() = '{name if is_xml else name.lower()}']"
    css, shape = css[: pseudo.start()], shape[: pseudo.start()]
    if anything := _ENDS_IN_ANYTHING.search(shape):  # `p ::text` is all the text within p
        css, step = css[: anything.start()], "/descendant-or-self::*" + step
    elif shape.rstrip().endswith((">", "+", "~")):
        css += "*"
    return _elements(css, is_xml) if css else lambda node: [start_of(node)], step, name


def start_of(node: Any) -> Any:
    """The element that a relative path starts from."""
    return node.root if type(node) is Document else node


def _elements(css: str, is_xml: bool) -> Search:
    if _BETTER_AS_XPATH.search(_STRING_OR_ESCAPE.sub("_", css)):
        try:
            return _translated(css, is_xml)
        except ValueError:
            if not _is_native(css) or ":contains(" in css or ":text-is(" in css:
                raise
    return _native(css, is_xml) if _is_native(css) else _translated(css, is_xml)


def _is_native(css: str) -> bool:
    try:
        _NOTHING.select(css)
    except ValueError:
        return False
    return True


def _translated(css: str, is_xml: bool) -> Search:
    from pyspider_like.document.jquery import translate

    search = compile_xpath(translate(css, is_xml), is_xml)
    return lambda node: search(start_of(node))


def _native(css: str, is_xml: bool) -> Search:
    from_element = cache(lambda: _from_element(css, is_xml))
    return lambda node: node.select(css) if type(node) is Document else from_element()(node)


def _from_element(css: str, is_xml: bool) -> Search:
    """turbohtml's `select` leaves out the element itself, and lets `div a` match by a div above it."""
    if re.search("[+~]", outline(css)):  # the element's own siblings may match
        try:
            return _translated(css, is_xml)
        except ValueError:
            pass
    alone, within = [], []
    for group in split_groups(css):
        end = _FIRST_COMPOUND.match(outline(group)).end()  # type: ignore[union-attr]
        if end == len(group):
            alone.append(group)
            within.append(group)
        else:
            within += f":scope {group}", f":scope:is({group[:end]}){group[end:]}"
    itself, below = ",".join(alone), ",".join(within)

    def search(element: Element) -> list[Any]:
        found = element.select(below)
        return [element, *found] if itself and element.matches(itself) else found

    return search
