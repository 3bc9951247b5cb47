"""Finding a short selector that will hold on other pages, in the tree that `response.css` searches."""

from collections.abc import Iterable, Iterator, Sequence

from turbohtml import Document, Element

from pyspider_like.debugger.selector_steps import (
    PAGING_WORD,
    UNNAMED,
    SelectorStep,
    before,
    is_paging,
    lineage,
    position,
    steps_of,
    tag_of,
    wording_steps,
)
from pyspider_like.document.css import compile_css

Scope = Document | Element

_ANCESTORS_TRIED = 6
_STEPS_TRIED = 4
_ELEMENTS_COMPARED = 30
_COMMON_TAGS = ("a", "div", "span", "p", "b", "i")  # of which another page's rows may have a second
_HEADINGS = ("h2", "h3", "h4", "h5")


def matches(scope: Scope, css: str) -> list[Element]:
    """An empty selector matches the scope itself."""
    return compile_css(css, False)(scope) if css else [scope]  # type: ignore[list-item]


def selector_of(document: Document, element: Element) -> str:
    """A selector that matches only this element."""
    for _, css in _candidates(document, [element]):
        if matches(document, css) == [element]:
            return css
    return _by_position(document, element)


def link_selector(document: Document, link: Element) -> str:
    """A selector that matches only links to the same place, since a pager is often both above and below its list."""
    candidates = sorted([*_candidates(document, [link]), *wording_steps(link)])
    if is_paging(link):  # on page 1 it may be the pager's only link, but on page 2 it is not
        candidates.sort(key=lambda step: not PAGING_WORD(step.css))
    for _, css in candidates:
        found = matches(document, css)
        if link in found and all(each.attr("href") == link.attr("href") for each in found):
            return css
    return _by_position(document, link)


def covering(scope: Scope, elements: Sequence[Element], endings: Sequence[str] = ()) -> str | None:
    """Of the selectors that match them all, the one that takes in fewest others. It may have one of `endings`."""
    candidates = _candidates(scope, elements)
    ended = [SelectorStep(cost + 3, css + ending) for cost, css in candidates for ending in endings]
    # Tags alone, as in `div div`, would match on every other kind of page too.
    candidates = [SelectorStep(cost + 4 * _is_only_tags(css), css) for cost, css in candidates] + ended
    best, fewest = None, 0
    for _, css in sorted(candidates):
        found = set(matches(scope, css))
        if found.issuperset(elements) and (best is None or len(found) < fewest):
            best, fewest = css, len(found)
            if fewest == len(elements):
                break
    return best


def selector_in_row(row: Element, element: Element, rows: Sequence[Element]) -> str:
    """A selector for `row.css` that matches only this element, and its like in other rows. Empty for the row."""
    if element == row:
        return ""
    others = _sample(rows)
    ranked = []
    for cost, css in _candidates(row, [element]):
        if matches(row, css) == [element]:
            counts = [len(matches(other, css)) for other in others]
            missed = counts.count(0) / len(counts)
            # A label that no other row has is a value, such as the name in a table of names and prices.
            is_value = ":text-is(" in css and row.tag == "tr" and counts.count(0) == len(counts) - 1
            ranked.append((is_value, cost + missed + 2 * (max(counts) > 1 or css in _COMMON_TAGS), css))
    return min(ranked)[2] if ranked else _by_position(row, element)


def _is_only_tags(css: str) -> bool:
    return not any(sign in css for sign in ".#[:") and not any(tag in css.split() for tag in _HEADINGS)


def _sample(elements: Sequence[Element]) -> Sequence[Element]:
    return elements[:: len(elements) // _ELEMENTS_COMPARED + 1]


def _candidates(scope: Scope, elements: Sequence[Element]) -> list[SelectorStep]:
    """Selectors that may match all the elements, the cheapest first."""
    sample = _sample(elements)
    own = _shared(steps_of(each) for each in sample)
    around = _shared(_ancestor_steps(scope, each) for each in sample)
    parents = _shared(steps_of(each.parent) for each in sample if isinstance(each.parent, Element))
    if any(each.parent == scope for each in sample):
        parents = [SelectorStep(1, ":scope")] if isinstance(scope, Element) else []
    return sorted(
        own
        + [SelectorStep(a.cost + b.cost + 0.5, f"{a.css} {b.css}") for a in around for b in own]
        + [
            SelectorStep(a.cost + b.cost + 1, f"{a.css} > {b.css}")
            for a in parents[:_STEPS_TRIED]
            for b in own
        ]
        + _below_unnamed_parent(scope, sample, own)
    )


def _below_unnamed_parent(
    scope: Scope, elements: Sequence[Element], own: list[SelectorStep]
) -> list[SelectorStep]:
    """For several elements, which a position cannot tell from the rest: `#stock > tbody > tr`."""
    parents = [each.parent for each in elements if isinstance(each.parent, Element) and each.parent != scope]
    if len(elements) == 1 or not parents or not isinstance(scope, Document):
        return []
    for distance in range(1, 4):
        shared, *others = {lineage(each)[: distance + 1][-1] for each in elements}
        if not others:
            between = [tag_of(each) for each in reversed(lineage(elements[0])[1:distance])]
            path = " > ".join([selector_of(scope, shared), *between])
            return [SelectorStep(20 + step.cost, f"{path} > {step.css}") for step in own]
    return []


def _shared(choices: Iterable[Iterable[SelectorStep]]) -> list[SelectorStep]:
    """The steps that are in every list, cheapest first, at their lowest cost in the first list."""
    lists = [sorted(steps, reverse=True) for steps in choices] or [[]]
    names = set.intersection(*({step.css for step in steps} for steps in lists))
    return sorted({step.css: step for step in lists[0] if step.css in names}.values())


def _ancestor_steps(scope: Scope, element: Element) -> Iterator[SelectorStep]:
    named = 0
    for distance, ancestor in enumerate(lineage(element)[1:]):
        if ancestor == scope or named >= _ANCESTORS_TRIED:
            return
        if ancestor.tag in _HEADINGS:  # it tells a record's own link from the others
            yield SelectorStep(1, ancestor.tag)
        steps = sorted(steps_of(ancestor))[: _STEPS_TRIED if distance < 3 else 2]
        if distance < 3 or steps[0].cost < UNNAMED:  # a distant ancestor helps only if it has a telling name
            yield from (SelectorStep(step.cost + distance / 10, step.css) for step in steps)
            named += 1


def _by_position(scope: Scope, element: Element) -> str:
    """A path down from the nearest ancestor that a selector matches alone."""
    path: list[str] = []
    for each in lineage(element):
        if each == scope:
            return " > ".join([":scope", *path])
        steps = sorted(steps_of(each))
        for step in steps:
            css = " > ".join([step.css, *path])
            if (path or step.cost < UNNAMED) and matches(scope, css) == [element]:
                return css
        own = next(step.css for step in steps if ":text-is(" not in step.css and ":nth" not in step.css)
        if sum(other.parent == each.parent for other in matches(each.parent or scope, own)) > 1:  # type: ignore[arg-type]
            own = _nth(each, own)
        path.insert(0, own)
        if isinstance(scope, Element) and matches(scope, css := " > ".join(path)) == [element]:
            return css
    return " > ".join(path)


def _nth(element: Element, own: str) -> str:
    """Counting only its own tag lets a badge or a picture come and go before it."""
    if (tag := tag_of(element)) == "*" or tag in ("td", "th"):
        return f"{own}:nth-child({position(element)})"
    place = 1 + sum(each.tag == element.tag for each in before(element))
    return f"{own if own.startswith(tag) else tag + own}:nth-of-type({place})"
