"""Tables as rows of text, and in a shape that Markdown can hold."""

from __future__ import annotations

import re
from copy import copy
from typing import TYPE_CHECKING

from turbohtml import Element, Text

from pyspider_like.model.errors import PageError

if TYPE_CHECKING:
    from pyspider_like.document.response import Response

_BREAKS = "br, p, div, li, dt, dd, td, th, caption, pre, blockquote, option, h1, h2, h3, h4, h5, h6"
_PARTS = ("thead", "tbody", "tfoot")
_MOST_FILLERS = 20  # for each real cell. A few bytes of spans can ask for millions
_NUMBER = re.compile(r"\s*\+?([0-9]{1,9})")


def tables_of(response: Response) -> list[list[list[str]]]:
    if response._dom.select_one("table") is None:
        return []
    dom = copy(response._dom)
    dom.remove("script, style, template")
    for element in dom.select(f"table :is({_BREAKS})"):  # or the words on either side would join
        element.insert_before(Text(" "))
        element.insert_after(Text(" "))
    try:
        tables = dom.tables()
    except ValueError as error:
        raise PageError(f"The page's tables are too large to read: {error}. Use response.css.") from None
    return [[[" ".join(cell.split()) for cell in row] for row in rows] for rows in tables]


def fit_for_markdown(table: Element) -> None:
    """A Markdown table has no spans, and one line for each row."""
    groups = [_children(part, "tr") for part in _children(table, *_PARTS)]
    all_rows = [row for rows in groups for row in rows]
    cells = [cell for row in all_rows for cell in _children(row, "td", "th")]
    if _is_layout(table, cells):
        for element in (table, *_children(table, "caption", *_PARTS), *all_rows, *cells):
            element.tag = "div"
        return
    for block in table.select("pre"):
        if "\n" in (code := block.text.strip("\n")):
            return  # turbohtml keeps such a table as HTML, and so keeps the code's lines
        block.tag, block.text = "code", code
    if table.select_one("[colspan], [rowspan]") is not None:
        room = _MOST_FILLERS * len(cells)
        for rows in groups:
            room = _fill_spans(rows, room)


def _children(element: Element, *tags: str) -> list[Element]:
    return [child for child in element.children if isinstance(child, Element) and child.tag in tags]


def _is_layout(table: Element, cells: list[Element]) -> bool:
    if len(cells) < 2 or table.attr("role") in ("presentation", "none"):
        return True
    has_headers = any(cell.tag == "th" for cell in cells)
    return not has_headers and table.select_one("table, pre, h1, h2, h3, h4, h5, h6") is not None


def _fill_spans(rows: list[Element], room: int) -> int:
    """Add an empty cell wherever another spans, up to `room` of them. Returns the room that is left."""
    covered: dict[int, int] = {}  # for a column, the first row in which it is free again
    for number, row in enumerate(rows):
        column = 0
        for cell in _children(row, "td", "th"):
            while covered.get(column, 0) > number and room > 0:
                cell.insert_before(Element("td"))
                column, room = column + 1, room - 1
            width = max(min(_take_span(cell, "colspan"), room), 1)
            height = _take_span(cell, "rowspan") or len(rows)  # 0 is to the end of the group
            for _ in range(width - 1):
                cell.insert_after(Element("td"))
            covered.update(dict.fromkeys(range(column, column + width), number + height))
            column, room = column + width, room - width + 1
    return room


def _take_span(cell: Element, name: str) -> int:
    found = _NUMBER.match(cell.attr(name) or "")
    cell.attrs.pop(name, None)
    return int(found[1]) if found else 1
