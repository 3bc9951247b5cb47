"""The ways in which a selector can name one element, each with how likely it is to hold on other pages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turbohtml import Element

_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII).fullmatch
_QUOTABLE = re.compile(r"[^\W\d][\w.:\[\]-]{0,60}").fullmatch
# Made by a build tool or from a record's number, so likely to differ on the next page or the next day.
_GENERATED = re.compile(
    r"\d{2}|\d[a-zA-Z]+\d|[a-zA-Z]\d[a-zA-Z]{2}|^(css|sc|jsx|svelte|astro|ng)-|[_-][\da-zA-Z]*\d[a-zA-Z]"
    r"|[A-Z][a-z]?[A-Z]|[_-]\d+$|^(?=[a-z]+[A-Z])[^aeiouAEIOU_-]{5,7}$|^[A-Z][a-zA-Z]+_[a-zA-Z]+__[\w-]{5}$"
)
# CSS modules put a hash after the name that the author wrote, as in `Card_price__x7Kq2`.
_BEFORE_HASH = re.compile(
    r"([A-Za-z][A-Za-z_-]{3,}?(?:__|--)|[A-Za-z][A-Za-z_-]{3,}[_-])[\w-]{5,8}"
).fullmatch
_STYLED_COMPONENT = re.compile(r"(?=.*[A-Z])[a-zA-Z]{5,7}").fullmatch
_PRESENTATIONAL = re.compile(
    r"active|selected|current|disabled|open|odd|even|first|last|clearfix|row|col|flex|grid|hidden|show|block"
    r"|relative|absolute|border|rounded|shadow|truncate"
    r"|(is|has|col|[mp][trblxyse]?|[wh]|d|bg|text|font|fw|fs|gap|float|pull|align|justify|items|flex|grid"
    r"|border|rounded|shadow|leading|tracking|space|overflow)-.*"
).fullmatch
_IDENTIFYING_ATTRIBUTES = ("itemprop", "data-testid", "data-test", "data-qa", "name", "property", "rel")
_LABEL_CLASS = re.compile(r"(?:^|[\s_-])(?:label|key|term)(?:$|[\s_-])", re.IGNORECASE).search
_PAGING_WORDS = (
    r"next|prev(?:ious)?|older|newer|weiter|nächste|suivante?|siguiente|próxim[ao]|successiv[ao]|volgende"
    r"|далее|следующая|下一[页頁]|次へ|次のページ|다음"
)
_PAGING_TEXT = re.compile(
    rf"\W*(?:go to )?({_PAGING_WORDS})(?: (?:page|posts|entries|results|seite|\d+))*\W*|([»›→>]+)",
    re.IGNORECASE,
).fullmatch
# In a selector. `#__next` is only the root of a site that is built with Next.js.
PAGING_WORD = re.compile(rf'(?<!#__)(?i:{_PAGING_WORDS})(?![a-z])|[»›→]|">+"').search
_LONGEST_LABEL = 50
_CLASSES_TRIED = 4

UNNAMED = 3  # the cost of a bare tag, which is alone on a page more often by chance


class SelectorStep(NamedTuple):
    """A selector or one step of it. The lower its cost, the likelier it is to work on other pages."""

    cost: float
    css: str


def quoted(text: str) -> str:
    """As a CSS string."""
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\0-\x1f\x7f]", lambda found: f"\\{ord(found[0]):06x} ", escaped) + '"'


def children(element: Element) -> list[Element]:
    return [each for each in element if isinstance(each, Element)]


def lineage(element: Element) -> list[Element]:
    """The element, and then its ancestors."""
    return [element, *(each for each in element.ancestors if isinstance(each, Element))]


def before(element: Element) -> Iterator[Element]:
    """Its earlier siblings, the nearest first."""
    return (each for each in element.previous_siblings if isinstance(each, Element))


def position(element: Element) -> int:
    return 1 + sum(1 for _ in before(element))


def tag_of(element: Element) -> str:
    return element.tag if _NAME(element.tag) else "*"


def classes_of(element: Element) -> list[str]:
    return (element.attr("class") or "").split()


def link_around(element: Element) -> Element | None:
    return element.closest("a[href], area[href]")


def is_paging(link: Element) -> bool:
    """Whether it leads to the next page of a list, or to the one before."""
    words = (link.text, link.attr("aria-label"), link.attr("title"), link.attr("rel"))
    names = [name for each in lineage(link)[:2] for name in classes_of(each)]
    return any(_PAGING_TEXT(" ".join(each.split())) for each in words if each) or any(
        re.search(r"(?:^|[_-])(?:next|prev|previous)(?:$|[_-](?:page|link))", name) for name in names
    )


def class_steps(element: Element) -> list[SelectorStep]:
    """Steps for those of its classes that are likely to last, the most telling first."""
    names = classes_of(element)
    if any(name.startswith("sc-") or "-sc-" in name for name in names):
        names = [name for name in names if not _STYLED_COMPONENT(name)]
    steps = []
    for place, name in enumerate(names):
        if _NAME(name) and not _GENERATED.search(name):
            # An element's first class mostly says what it is, and the later ones what state it is in.
            steps.append(SelectorStep((4 if _PRESENTATIONAL(name) else 1.5) + min(place, 9) / 50, f".{name}"))
        elif (stem := _BEFORE_HASH(name)) and not _PRESENTATIONAL(name) and not name.startswith("svelte"):
            steps.append(SelectorStep(2, f"[class*={quoted(stem[1])}]"))
    return sorted(steps)


def steps_of(element: Element) -> Iterator[SelectorStep]:
    tag = tag_of(element)
    yield SelectorStep(0.9 if tag in ("h1", "title", "main", "article") else UNNAMED, tag)
    if _QUOTABLE(name := element.attr("id") or "") and not _GENERATED.search(name):
        yield SelectorStep(1, f"#{name}") if _NAME(name) else SelectorStep(1.4, f'[id="{name}"]')
    for step in class_steps(element)[:_CLASSES_TRIED]:
        yield from (step, SelectorStep(step.cost + 0.4, tag + step.css))
    for attribute in _IDENTIFYING_ATTRIBUTES:
        value = element.attr(attribute) or ""
        if _QUOTABLE(value) and not re.search(r"\d|^no(follow|opener|referrer)", value):
            yield SelectorStep(1.4, f'{tag}[{attribute}="{value}"]')
    if label := label_of(element):
        if label.parent == element:
            yield SelectorStep(2.5, f"{tag}:has(> {tag_of(label)}{_text_is(label)})")
        else:
            yield SelectorStep(1.45, f"{tag_of(label)}{_text_is(label)} + {tag}")
    if tag in ("td", "th"):  # in a table of records, the position is the meaning
        yield SelectorStep(2.9, f"{tag}:nth-child({position(element)})")


def wording_steps(link: Element) -> Iterator[SelectorStep]:
    """Steps that name a link by its words. A value cannot be named so, since its text is what varies."""
    tag = tag_of(link)
    for attribute in ("aria-label", "title"):
        if 0 < len(value := link.attr(attribute) or "") <= _LONGEST_LABEL and not re.search(r"\d", value):
            yield SelectorStep(1.6, f"{tag}[{attribute}={quoted(value)}]")
    words = _words(link)
    if not re.search(r"\d", words):
        by_text = _text_is(link) if 0 < len(words) <= _LONGEST_LABEL else None
    else:  # such as "Next 20 results", whose number may change
        paging = _PAGING_TEXT(words)
        by_text = paging and f":contains({quoted(paging[1])})"
    if by_text:
        # Alone it costs most: another part of another page may have a link with the same words.
        yield SelectorStep(6, tag + by_text)
        for step in class_steps(link)[:_CLASSES_TRIED]:
            yield SelectorStep(step.cost + 0.5, step.css + by_text)
        for ancestor in lineage(link)[1:4]:
            for step in steps_of(ancestor):
                yield SelectorStep(step.cost + 1.5, f"{step.css} {tag}{by_text}")


def label_of(element: Element) -> Element | None:
    """The element that says what this one is, as a `<dt>` does for its `<dd>`."""
    label = next(before(element), None)
    if label is not None and _labels(label, element) and 0 < len(_words(label)) <= _LONGEST_LABEL:
        return label
    first = next((each for each in element if each.text.strip()), None)  # <li><b>Weight:</b> 2 kg</li>
    if isinstance(first, Element) and len(element) <= 4 and _ends_in_colon(first):
        return first if 0 < len(_words(first)) <= _LONGEST_LABEL else None
    return None


def _labels(label: Element, value: Element) -> bool:
    if label.tag in ("dt", "label"):
        return label.tag != value.tag
    if _ends_in_colon(label) or _LABEL_CLASS(label.attr("class") or ""):
        return not _ends_in_colon(value)
    row, table = value.parent, value.closest("table")
    if value.tag != "td" or table is None or not isinstance(row, Element):
        return False
    tags = [cell.tag for cell in children(row)]
    if tags == ["th", "td"] * (len(tags) // 2):
        return True
    return len(tags) == 2 and table.select_one("th + th, thead") is None


def _ends_in_colon(element: Element) -> bool:
    return element.text.rstrip().endswith((":", "："))


def _words(element: Element) -> str:
    """As `:text-is` compares them, for which a no-break space is a character like any other."""
    return re.sub(r"[ \t\r\n]+", " ", element.text).strip(" ")


def _text_is(element: Element) -> str:
    """Matches the whole text, or "Weight" would also find another page's "Boxed Weight"."""
    return f":text-is({quoted(_words(element))})"
