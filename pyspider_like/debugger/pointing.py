"""Building a scraper by pointing: from what was selected on a page to a change in the script."""

import ast
from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs
from turbohtml import Element

from pyspider_like.debugger.callback_source import CallbackSource, RowLoop, css_argument
from pyspider_like.debugger.repeats import place_in_rows, repeat_of
from pyspider_like.debugger.selection import (
    Picked,
    SelectionRequest,
    picked_by,
    picked_in,
    suggest,
    without_pseudo_elements,
)
from pyspider_like.debugger.selector_steps import is_paging, lineage, link_around
from pyspider_like.debugger.selectors import covering, link_selector, matches
from pyspider_like.debugger.source_text import literal
from pyspider_like.document.css import outline
from pyspider_like.document.response import Response
from pyspider_like.model.errors import FieldError, RequestError
from pyspider_like.model.urls import same_site
from pyspider_like.model.wording import counted

_URL_ATTRIBUTES = ("href", "src", "data-src")
_WHOLE_SITE = "The crawl still takes every page of the site. To narrow it, click a link and press Follow."


class EditRequest(SelectionRequest, frozen=True, forbid_unknown_fields=True, kw_only=True):
    source: str
    callback: str
    add: Annotated[
        Literal["field", "list", "follow", "selector"],
        Meta(description="A field of several matches makes a row for each. A list keeps them in one field."),
    ] = "field"
    name: Annotated[str, Meta(max_length=200, description="The field's, or the callback's to follow to.")] = (
        ""
    )
    attribute: Annotated[
        str, Meta(pattern=r"^[\w-]*\Z", max_length=60, description="The one to take, in place of the text.")
    ] = ""


class EditedScript(Struct, frozen=True):
    source: str
    note: Annotated[str, Meta(description="What was changed, in words.")]


def edit_script(response: Response, request: EditRequest) -> EditedScript:
    if not (request.elements or request.css.strip()):
        raise FieldError("css", "Click an element first, or type a selector.")
    picked, name = picked_in(response, request), request.name.strip()
    callback = CallbackSource(request.source, request.callback)
    if request.add == "selector":
        variable = callback.unused_name("selected")
        callback.add_statement(f"{variable} = {callback.response}.css({literal(picked.css)})")
        return EditedScript(callback.changed(), f"It is in {callback.name}(), as {variable}.")
    if not picked.found:
        raise FieldError("css", "The selector matches nothing on this page.")
    if not name:
        raise FieldError("name", "Name the callback." if request.add == "follow" else "Name the field.")
    if picked.clicked and (request.add == "follow" or request.attribute == "href"):
        links = [link_around(each) for each in picked.clicked]
        if None in links:
            raise FieldError("elements", "That is not a link.")
        clicked = list(dict.fromkeys(filter(None, links)))
        picked = picked_by(response, suggest(response, clicked), clicked)
    if request.add == "follow":
        return _follow(response, callback, picked, name)
    source, note = structs.astuple(_add_field(response, callback, picked, request))
    return EditedScript(source, f"{note} {_WHOLE_SITE}" if callback.follows_whole_site() else note)


def _add_field(
    response: Response, callback: CallbackSource, picked: Picked, request: EditRequest
) -> EditedScript:
    name, is_list, result = request.name.strip(), request.add == "list", callback.result()
    owner, css, note = callback.response, picked.css, f"{name} is a field of {callback.name}()."
    elements = picked.clicked or picked.found
    if result and result.rows:
        rows = picked_by(response, result.rows.css, []).found
        if not rows:
            return _replace_rows(response, callback, result.rows, picked, request)
        if not picked.clicked:  # the row with most matches tells whether they are a list
            counts = Counter(ancestor for each in elements for ancestor in lineage(each))
            fullest = max(rows, key=lambda row: counts[row])
            elements = [each for each in elements if fullest in lineage(each)] or elements
        if placed := place_in_rows(elements[0], rows):
            owner, note = result.rows.variable, f"{name} is a field of each row."
            css, has_several = _within_row(picked, *placed, is_list)
            is_list |= has_several
        else:
            is_list |= _is_several(picked)
            note = f"{name} is outside the rows, so each row of a page gets the same."
    elif _is_several(picked) and not is_list:
        return _make_rows(response, callback, picked, request)
    if callback.set_field(name, _value(callback, owner, css, request.attribute, is_list)):
        note += " It replaces the one of that name."
    return EditedScript(callback.changed(), note)


def _is_several(picked: Picked) -> bool:
    """One click on a pager's link also finds its copy below the list."""
    return len(picked.clicked or picked.found) > 1


def _within_row(picked: Picked, row: Element, css: str, is_list: bool) -> tuple[str, bool]:
    """The selector from a row, and whether it is meant to find several there."""
    inside = [each for each in picked.clicked or picked.found if row in lineage(each)]
    if not picked.clicked:
        if inside and matches(row, without_pseudo_elements(picked.css)) == inside:
            return picked.css, len(inside) > 1
    elif is_list:
        inside = [each for each in picked.found if row in lineage(each)]
    if len(inside) > 1:
        css = covering(row, inside) or css
    return css + _pseudo_element(picked.css), len(inside) > 1


def _pseudo_element(css: str) -> str:
    """The selector's `::text` or `::attr()`, with any space before it, which changes what it takes."""
    head, colons, _ = outline(css).rpartition("::")
    return css[len(head.rstrip()) :] if colons else ""


def _set_row_field(
    response: Response, callback: CallbackSource, variable: str, picked: Picked, request: EditRequest
) -> tuple[RowLoop, list[Element]]:
    """Returns the loop that it needs, and that loop's rows on this page."""
    repeat = repeat_of(response._dom, picked.clicked or picked.found[:20])
    if repeat and set(repeat.values) == set(picked.found):
        rows_css, rows, css = repeat[:3]
    else:
        rows_css, rows, css = without_pseudo_elements(picked.css), picked.found, ""
    value = _value(callback, variable, css + _pseudo_element(picked.css), request.attribute)
    callback.set_field(request.name.strip(), value)
    return RowLoop(variable, rows_css), rows


def _replace_rows(
    response: Response, callback: CallbackSource, old: RowLoop, picked: Picked, request: EditRequest
) -> EditedScript:
    """Points the callback's loop at new rows, since its old ones are no longer on the page."""
    gone = f"The rows of {callback.name}(), {old.css}, are not on this page."
    if not _is_several(picked) or request.add == "list":
        raise FieldError("elements", f"{gone} To choose new ones, click the same value in two items.")
    loop, _ = _set_row_field(response, callback, old.variable, picked, request)
    callback.replace_rows(old, loop.css)
    return EditedScript(callback.changed(), f"{gone} They are now {loop.css}. Pick any empty field again.")


def _make_rows(
    response: Response, callback: CallbackSource, picked: Picked, request: EditRequest
) -> EditedScript:
    loop, rows = _set_row_field(response, callback, callback.unused_name("row"), picked, request)
    callback = CallbackSource(callback.changed(), callback.name)
    moved = _move_into_rows(response, callback, loop, rows)
    callback.repeat(loop)
    note = f"{callback.name}() gives a row for each {loop.css}, {len(rows):,} on this page."
    if moved:
        note += f" Each row now has its own {', '.join(moved)}."
    return EditedScript(callback.changed(), note)


def _move_into_rows(
    response: Response, callback: CallbackSource, loop: RowLoop, rows: list[Element]
) -> list[str]:
    """Makes the fields that were picked within one row relative to each row. Returns their names."""
    result, moved = callback.result(), []
    assert result is not None
    for key, value in zip(result.fields.keys, result.fields.values, strict=True):
        for call in ast.walk(value):
            if not (isinstance(key, ast.Constant) and (argument := css_argument(call, callback.response))):
                continue
            found = picked_by(response, old := str(argument.value), []).found
            if len(found) == 1 and (placed := place_in_rows(found[0], rows)):
                css = placed[1] + _pseudo_element(old)
                callback.text.replace(call, f"{loop.variable}.css({literal(css or ':scope')})")
                moved.append(str(key.value))
    return moved


def _value(callback: CallbackSource, owner: str, css: str, attribute: str, is_list: bool = False) -> str:
    """The Python expression for a field."""
    if attribute and not _pseudo_element(css):
        css += f"::attr({attribute})"
    found = f"{owner}.css({literal(css)})" if css else owner
    each, urljoin = "item" if callback.response == "each" else "each", f"{callback.response}.urljoin"
    if not _pseudo_element(css):
        return f"[{each}.text() for {each} in {found}]" if is_list and css else f"{found}.text()"
    if attribute not in _URL_ATTRIBUTES:
        return f"{found}.getall()" if is_list else f"{found}.get()"
    return f"[{urljoin}({each}) for {each} in {found}.getall()]" if is_list else f"{urljoin}({found}.get())"


def _follow(response: Response, callback: CallbackSource, picked: Picked, target: str) -> EditedScript:
    css = without_pseudo_elements(picked.css)
    if len(picked.clicked) == 1:
        link = picked.clicked[0]
        css = _links_of_rows(response, callback, link) or link_selector(response._dom, link)
    if not (urls := response.links(css)):
        raise FieldError("elements", "That link leads to no web page, so it cannot be followed.")
    options = [] if same_site(urls, response.url) else ["same_host=False"]
    notes = callback.follow(css, target, options)
    note = f"{callback.name}() follows {counted(len(urls), 'link')} here to {target}()."
    return EditedScript(callback.changed(), " ".join([note, *notes]))


def _links_of_rows(response: Response, callback: CallbackSource, link: Element) -> str | None:
    """A link in one of the callback's rows stands for that link in them all."""
    try:
        result = callback.result()
    except RequestError:  # a result that cannot be edited does not stand in the way of a link
        return None
    if is_paging(link) or not (result and result.rows):
        return None
    rows = picked_by(response, result.rows.css, []).found
    if not (placed := place_in_rows(link, rows)):
        return None
    links = [each for row in rows for each in matches(row, placed[1])]
    return suggest(response, [link, *[each for each in links if each != link][:1]])
