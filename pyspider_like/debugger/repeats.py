"""From two values that were clicked to the rows of the list that they are in."""

from collections.abc import Sequence
from typing import NamedTuple

from turbohtml import Document, Element

from pyspider_like.debugger.selector_steps import (
    UNNAMED,
    before,
    children,
    class_steps,
    classes_of,
    label_of,
    lineage,
    position,
    tag_of,
)
from pyspider_like.debugger.selectors import covering, matches, selector_in_row

Branch = list[Element]  # from an ancestor down to a value

# A table's heading is no row, in <th> or in bold, nor is a line of one cell. A row that lacks one value is.
_RECORD_LINES = (":has(> td)", ":has(> * + td)", ":has(> * + td):not(:first-child:has(> td > b))")


class Repeat(NamedTuple):
    rows_css: str
    rows: list[Element]
    value_css: str  # within a row
    values: list[Element]


def are_alike(one: Element, other: Element) -> bool:
    """Whether they look like the same field of two records, and not like two fields of one."""
    first, second = _branches([one, other])
    if not (first and second and _is_like(first[0], second[0]) and _is_like(one, other)):
        return False
    if [each.tag for each in first] != [each.tag for each in second]:
        return bool(_names(one) & _names(other))
    for a, b in zip(first, second, strict=True):
        labels = label_of(a), label_of(b)
        if labels[0] and labels[1] and labels[0].text.strip() != labels[1].text.strip():
            return False
        if a.tag in ("td", "th") and position(a) != position(b) and not _names(a) & _names(b):
            return False
    return True


def repeat_of(document: Document, values: Sequence[Element]) -> Repeat | None:
    """The list that the values are in. None if they are not each in a row of their own."""
    branches = _branches(values)
    if not all(branches):
        return None
    depth = _row_depth(branches)
    clicked = [branch[depth] for branch in branches]
    if len(set(clicked)) < len(clicked) or len({row.tag for row in clicked}) > 1:
        return None
    rows = _rows_like(clicked, branches[0][depth + 1 :])
    # A card in a column of a grid has the name that the column lacks.
    while not _names(clicked[0]) and all(map(_wraps_record, rows)) and not set(clicked) & set(values):
        clicked, rows = [children(row)[0] for row in clicked], [children(row)[0] for row in rows]
    value_css = selector_in_row(clicked[0], values[0], rows)
    if any(matches(row, value_css) != [value] for row, value in zip(clicked, values, strict=True)):
        return None
    endings = list(_RECORD_LINES) if clicked[0].tag == "tr" else []
    if value_css and ":text-is(" not in value_css:
        endings.append(f":has({value_css.removeprefix(':scope ')})")
    if (rows_css := covering(document, rows, endings)) is None:
        return None
    rows = matches(document, rows_css)
    return Repeat(rows_css, rows, value_css, [each for row in rows for each in matches(row, value_css)])


def place_in_rows(element: Element, rows: Sequence[Element]) -> tuple[Element, str] | None:
    """The row that it belongs to, and its selector from there."""
    known, ancestors = set(rows), lineage(element)
    if row := next((each for each in ancestors if each in known), None):
        return row, selector_in_row(row, element, rows)
    # A record may go on in the element after its row, as a <dt> does in its <dd>.
    for sequel in ancestors:
        if (row := next(before(sequel), None)) in known and row is not None:
            step = f":scope + {tag_of(sequel)}"
            sequels = [each for other in rows for each in matches(other, step) if each not in known]
            if len(sequels) > max(len(rows) / 2, 1):
                inner = selector_in_row(sequel, element, sequels).removeprefix(":scope ")
                css = f"{step} {inner}".strip()
                return (row, css) if matches(row, css) == [element] else None
    return None


def _branches(values: Sequence[Element]) -> list[Branch]:
    """Each value's path from just below their common ancestor. It is empty for a value that holds the others."""
    paths = [lineage(value)[::-1] for value in values]
    shared = sum(len(set(level)) == 1 for level in zip(*paths, strict=False))
    return [path[shared:] for path in paths]


def _names(element: Element) -> set[str]:
    return {step.css for step in class_steps(element) if step.cost < UNNAMED}


def _wraps_record(row: Element) -> bool:
    inner = children(row)
    is_all = len(inner) == 1 and inner[0].text.strip() == row.text.strip()
    return is_all and row.tag != "tr" and bool(_names(inner[0])) and bool(children(inner[0]))


def _is_like(one: Element, other: Element) -> bool:
    if one.tag != other.tag:
        return False
    if _names(one) and _names(other):
        return bool(_names(one) & _names(other))
    classes = set(classes_of(one)), set(classes_of(other))
    return bool(classes[0] & classes[1]) or not all(classes)


def _holds(element: Element, path: Branch) -> bool:
    """Whether the element has a chain of descendants like `path`."""
    return not path or any(_is_like(each, path[0]) and _holds(each, path[1:]) for each in children(element))


def _twins(element: Element) -> list[Element]:
    """The element and its siblings that have its tag and its classes."""
    siblings = children(element.parent) if isinstance(element.parent, Element) else [element]
    return [each for each in siblings if (each.tag, classes_of(each)) == (element.tag, classes_of(element))]


def _row_depth(branches: list[Branch]) -> int:
    """How far down the branches the rows are: mostly 0, but more in a grid, whose lines each hold several."""
    if len({tuple(each.tag for each in branch) for branch in branches}) > 1:
        return 0
    first = branches[0]
    for depth in range(len(first) - 1, 0, -1):
        element, below = first[depth], first[depth + 1 :]
        if label_of(element) or sum(_holds(twin, below) for twin in _twins(element)) < 2:
            continue
        places = {_twins(branch[depth]).index(branch[depth]) for branch in branches}
        is_card = classes_of(element) and any(map(_names, below)) and len(list(element.stripped_strings)) > 1
        if len({branch[depth] for branch in branches}) == len(branches) and (
            len(places) > 1 or (is_card and len({b[depth].parent for b in branches}) > 1)
        ):
            return depth
    return 0


def _rows_like(clicked: list[Element], path: Branch) -> list[Element]:
    """Rows are matched by their shape, since a class that the clicked rows share may be a state, such as `instock`."""
    parents = list(dict.fromkeys(row.parent for row in clicked if isinstance(row.parent, Element)))
    if classes_of(parents[0]) or len(parents) > 1:  # the other lines of a grid
        parents = list(dict.fromkeys([*parents, *_twins(parents[0])]))
    first, names = clicked[0], set.intersection(*map(_names, clicked))
    rows = [
        row
        for parent in parents
        for row in children(parent)
        if row in clicked
        or (row.tag == first.tag and names and names <= _names(row))
        or (_is_like(row, first) and _holds(row, path))
    ]
    for ending in _RECORD_LINES if first.tag == "tr" else ():
        if all(row.matches(ending) for row in clicked):
            rows = [row for row in rows if row.matches(ending)]
    return rows
