"""Telling a page's content from what its site puts around it. What is doubtful is kept."""

import re
from copy import copy

from turbohtml import Element, Node, Text

_MAIN = "main, [role=main]"
_MENUS = "nav, search, [role=navigation], [role=search]"
_SURROUNDS = "header, footer, aside, [role=banner], [role=contentinfo], [role=complementary]"
_NOTES = '[role^="doc-"], [role=note], [class*=footnote]'
_BANNERS = "header, [role=banner]"
_ASIDES = "aside, [role=complementary]"
_SUBHEADINGS = "h2, h3, h4, h5, h6"
_HEADINGS = f"h1, {_SUBHEADINGS}"
_TITLE = "h1, h1 ~ p"
_WORD = re.compile(r"[^\W\d_]+")
_SHORTEST_CONTENT = (
    500  # characters. Less than this beside a `main` is taken for a copyright line and the like
)


def strip_navigation(body: Element) -> None:
    size, landmarks = len(body.text), body.select("[role], main, h1, nav, search, header, footer, aside")
    title_count = sum(element.tag == "h1" for element in landmarks)
    for element in landmarks:
        if not _is_around_content(element) or _holds_the_page(element, body, size):
            continue
        if element.matches(_BANNERS) and not element.matches(_MENUS) and element.select_one("h1, h2"):
            element.prune(f"{_TITLE}, h2, h2 ~ p")  # a title among links, and the lead that follows it
            continue
        titles = element.select("h1")
        if titles and len(titles) == title_count:  # the page has no other
            element.insert_before(*element.select(_TITLE))
        element.extract()
    _keep_main(body, [element for element in landmarks if element.matches(_MAIN)])


def _is_around_content(element: Element) -> bool:
    if element.matches(_MENUS):
        return True
    if not element.matches(_SURROUNDS) or element.closest(
        f"{_MAIN}, article, section, blockquote, figure, {_NOTES}"
    ):
        return False
    if element.select_one(_NOTES) is not None:
        return False
    if element.matches(_ASIDES):
        return not _is_remark(element)
    return not (element.matches(_BANNERS) and _is_title_block(element))


def _is_remark(aside: Element) -> bool:
    """Whether an aside is a remark, and not a list of links. A remark has at least one plain word for each link."""
    if _is_prose(aside):
        return True
    words = _WORD.findall(copy(aside).remove(f"a[href], {_HEADINGS}, {_MENUS}").text)
    return len(words) >= len(aside.select("a[href]"))


def _is_title_block(header: Element) -> bool:
    """Whether a header is a heading with a byline or the like. The site's passes too: its markup is the same."""
    if header.select_one(_HEADINGS) is None:
        return False
    block = copy(header).remove(_MENUS)  # menus are removed separately
    length = _length(block)
    return 2 * sum(map(_length, block.remove(_HEADINGS).select("a[href]"))) <= length


def _holds_the_page(element: Element, body: Element, size: int) -> bool:
    """Whether the element holds most of the content, as a menu does when its end tag is missing."""
    if element.select_one(_MAIN) is not None or element.matches(_MAIN):
        return True
    if 3 * len(element.text) < size:
        return False
    if element.closest(_MAIN) is None and any(main.text.strip() for main in body.select(_MAIN)):
        return False
    return 2 * _prose(element) > _prose(body)


def _keep_main(body: Element, mains: list[Element]) -> None:
    mains = [main for main in mains if not (main.parent and main.parent.closest(_MAIN))]
    size = sum(len(main.text.strip()) for main in mains)
    if not size:
        return
    if 2 * size < len(body.text):  # the quick test, which counts white space and menus too
        inside = sum(map(_length, mains))
        outside = _prose(body) - sum(map(_prose, mains))
        if outside > min(4 * inside, max(inside, _SHORTEST_CONTENT)):
            return
    content = f"article, {_ASIDES}, {_NOTES}"
    if not any(main.select_one("h1") for main in mains):
        content += f", {_TITLE}, header:has(h1, h2)"
    _drop_boilerplate(_beside(mains, body), content)


def _beside(mains: list[Element], body: Element) -> list[Node]:
    """The largest parts of the body that have no `main` in them, and are not in an article around one."""
    above = dict.fromkeys(each for main in mains for each in main.ancestors)
    if body not in above:
        return []
    taken = {*above, *mains}
    parents = [each for each in above if isinstance(each, Element) and not each.closest(f"article, {_NOTES}")]
    return [child for parent in parents for child in parent.children if child not in taken]


def _drop_boilerplate(parts: list[Node], content: str) -> None:
    """Prose stays if there is much of it, or if it has a heading. Otherwise only what matches `content` stays."""
    prose = {part for part in parts if _is_prose(part)}
    is_much = sum(map(_length, prose)) > _SHORTEST_CONTENT
    under_heading = None  # the parent of the last part that was a heading itself
    unwanted = []
    for part in parts:
        if isinstance(part, Element) and part.matches(_SUBHEADINGS):
            under_heading = part.parent
        if part in prose and (is_much or part.parent == under_heading or part.select_one(_SUBHEADINGS)):
            continue
        if not isinstance(part, Element) or not part.matches(content):
            unwanted.append(part)
    for part in unwanted:
        if not isinstance(part, Element) or not part.prune(content).children:
            part.extract()


def _is_prose(node: Node) -> bool:
    """Whether at least half of its text is not in links."""
    if not isinstance(node, Element):
        return isinstance(node, Text)
    return node.tag != "a" and 2 * _prose(node) >= _length(node)


def _length(node: Node) -> int:
    return sum(map(len, node.text.split()))


def _prose(element: Element) -> int:
    """The length of the text that is not in links."""
    return _length(element) - sum(map(_length, element.select("a[href]")))
