"""What a browser would send for a form: the HTML standard's entry list, and where it goes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import turbohtml
from turbohtml import Element

from pyspider_like.http.encoding import request_encoding
from pyspider_like.http.forms import NO_FILE, Upload
from pyspider_like.model.errors import PageError, ScriptError
from pyspider_like.model.urls import WEB_SCHEMES

if TYPE_CHECKING:
    from pyspider_like.document.response import Response

_CONTROLS = "input, button, select, textarea"
_NOT_TYPED = ("hidden", "checkbox", "submit", "image", "button", "reset")
_SPACES = re.compile(r"[\t\n\f\r ]+")
_FORM_END = re.compile(r"</form[\s/>]", re.IGNORECASE)

Entries = list[tuple[str, str | Upload]]


@dataclass(frozen=True)
class Submission:
    url: str
    method: str
    enctype: str
    encoding: str
    entries: Entries
    has_password: bool
    is_login: bool  # it asks for a name and a password, and for nothing else
    is_search: bool


def fill_form(
    response: Response, css: str, values: Mapping[str, list[Any]], button: str | bool
) -> Submission:
    """`values` take the place of the page's own. `button` is a selector, True for the default, or False for none."""
    owners = _owners(response)
    form, selected = _find_form(response, css, owners)
    controls = [control for control, owner in owners.items() if owner == form]
    pressed = _pressed(response, [each for each in controls if _submits(each)], selected, button, values)

    def setting(name: str) -> str:
        own = None if pressed is None else pressed.attr(f"form{name}")
        return (form.attr(name) or "" if own is None else own).strip()

    url = response.urljoin(setting("action")) if setting("action") else response.url
    if setting("method").lower() == "dialog" or not url.startswith(WEB_SCHEMES):
        raise PageError(
            f"The form {css!r} is not sent to a web address, but handled in the browser. "
            "Find the request in the browser's network panel, and make it with self.crawl."
        )
    encoding = request_encoding(
        *(form.attr("accept-charset") or "").replace(",", " ").split(), response.link_encoding
    )
    method = "POST" if setting("method").lower() == "post" else "GET"
    entries = _entries(controls, pressed, values, encoding)
    passwords = {control.attr("name") for control in controls if _type(control) == "password"}
    has_password = any(value and name in passwords for name, value in entries)
    kinds = (_type(each) or "text" if each.tag == "input" else each.tag for each in controls)
    asked = sorted(kind for kind in kinds if kind not in _NOT_TYPED)
    is_login = asked in (["password", "text"], ["email", "password"], ["password", "tel"])
    is_search = asked == ["search"] or form.closest("search, [role=search i]") is not None
    enctype = setting("enctype").lower()
    return Submission(
        url.partition("#")[0], method, enctype, encoding, entries, has_password, is_login, is_search
    )


def _find_form(
    response: Response, css: str, owners: Mapping[Element, Element | None]
) -> tuple[Element, Element]:
    """The form, and the element that led to it."""
    for element in response._select(css):
        form = element if element.tag == "form" else owners.get(element) or element.select_one("form")
        if form is not None:
            return form, element
    forms = [_described(form) for form in response._dom.select("form")]
    others = (
        f"It has: {', '.join(forms[:10])}."
        if forms
        else "It has none. If a script adds it, use fetch_type='js'."
    )
    raise PageError(f"The page has no form that matches {css!r}. {others}")


def _described(form: Element) -> str:
    names = (
        f'form[{name}="{form.attr(name)}"]'[:100] for name in ("id", "name", "action") if form.attr(name)
    )
    return next(names, "form")


def _owners(response: Response) -> dict[Element, Element | None]:
    """Each control's form, in the order of the page."""
    dom = response._dom
    by_id = {form.attr("id"): form for form in reversed(dom.select("form[id]"))}
    owners = {
        control: control.closest("form") if control.attr("form") is None else by_id.get(control.attr("form"))
        for control in dom.select(_CONTROLS)
    }
    if None in owners.values():
        _adopt_strays(response, owners)
    # A browser that runs scripts reads what is in a `noscript` as text.
    return {control: form for control, form in owners.items() if not control.closest("datalist, noscript")}


def _adopt_strays(response: Response, owners: dict[Element, Element | None]) -> None:
    """In `<table><form><tr>` the form is left empty, but still owns the controls written before its end tag."""
    text = response.text.replace("\r\n", "\n").replace("\r", "\n")
    starts = [0, 0, *(line.end() for line in re.finditer("\n", text))]
    wanted = f"form, {_CONTROLS}"
    placed = turbohtml.parse(text, allow_declarative_shadow_roots=False).select(wanted)
    elements = response._dom.select(wanted)
    if len(placed) != len(elements):
        return
    offsets = [starts[line] + column for line, column in (each.position or (0, 0) for each in placed)]
    form, end = None, 0
    for offset, element in sorted(zip(offsets, elements, strict=True), key=lambda pair: pair[0]):
        if element.tag == "form":
            if end <= offset:
                end = found.start() if (found := _FORM_END.search(text, offset)) else len(text)
            form = element
        elif offset < end and owners[element] is None and element.attr("form") is None:
            owners[element] = form


def _type(control: Element) -> str:
    return (control.attr("type") or "").lower()


def _submits(control: Element) -> bool:
    if control.tag == "button":
        return _type(control) not in ("button", "reset")
    return control.tag == "input" and _type(control) in ("submit", "image")


def _pressed(
    response: Response,
    buttons: list[Element],
    selected: Element,
    button: str | bool,
    values: Mapping[str, list[Any]],
) -> Element | None:
    if isinstance(button, str):
        chosen = next((each for each in response._select(button) if each in buttons), None)
        if chosen is None:
            raise PageError(f"The form has no submit button that matches {button!r}.")
        return chosen
    if not button:
        return None
    if selected in buttons:
        return selected
    # Otherwise a button that the script names would be sent together with the first.
    named = [each for each in buttons if values.get(each.attr("name") or "")]
    exact = [each for each in named if each.attr("value") in values[each.attr("name") or ""]]
    return next(iter(exact or named or buttons), None)


def _entries(
    controls: list[Element], pressed: Element | None, values: Mapping[str, list[Any]], encoding: str
) -> Entries:
    entries: Entries = []
    unused = dict(values)
    # Of the radio buttons of one name, only the last that is marked stays so.
    radios = {each.attr("name"): each for each in controls if _type(each) == "radio" and each.checked}
    for control in controls:
        name = control.attr("name") or ""
        if name in values:
            entries += [(name, text) for value in unused.pop(name, ()) for text in _given(control, value)]
        elif not control.matches(":disabled") and (_type(control) != "radio" or radios.get(name) == control):
            entries += _own_entries(control, name, control == pressed, encoding)
    return entries + [
        (name, text) for name in unused for value in unused[name] for text in _given(None, value)
    ]


def _given(control: Element | None, value: object) -> Iterator[str | Upload]:
    if isinstance(value, bool) and control is not None and _type(control) == "checkbox":
        if value:
            yield str(control.field_value)
    elif isinstance(value, bytes):
        raise ScriptError("self.submit takes a field's value as text. Decode it, or pass a file in files=.")
    else:
        yield value if isinstance(value, Upload) else str(value)


def _own_entries(control: Element, name: str, is_pressed: bool, encoding: str) -> Entries:
    kind, value = _type(control) if control.tag == "input" else control.tag, control.attr("value")
    if is_pressed and kind == "image":
        return [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
    if not name:
        return []
    if is_pressed:
        return [(name, "Submit" if value is None and kind == "submit" else value or "")]
    if kind == "file":
        return [(name, NO_FILE)]
    if kind == "hidden" and name.lower() == "_charset_":
        return [(name, encoding)]
    # turbohtml knows each type's rules, but reads only the controls inside a form, and no buttons.
    form = Element("form", children=[copy(control)])
    for option in form.select("option:not([value])"):
        option.attrs["value"] = _SPACES.sub(" ", option.text).strip(" ")
    entries: Entries = list(form.form_data())
    if entries and (direction := control.attr("dirname")):
        entries.append((direction, "rtl" if control.matches(":dir(rtl)") else "ltr"))
    return entries
