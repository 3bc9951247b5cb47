"""Entering values in a form's controls."""

from contextlib import suppress

from playwright.async_api import Error, Frame, Locator

from pyspider_like.model.actions import Action
from pyspider_like.model.credentials import OwnSites
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of
from pyspider_like.renderer import javascript
from pyspider_like.renderer.errors import RenderError

_MOST_TYPED = 200  # characters. A longer text is inserted at once, as if it were pasted


async def fill(element: Locator, action: Action, task: Task, milliseconds: float) -> None:
    # A handle stays with its document, so the text cannot go to one that has since taken its place.
    field = await element.element_handle(timeout=milliseconds)
    frame = await field.owner_frame()
    _check_site(_address(frame), action, task)
    text = action.text
    # A line break would be typed as Enter, and a date is not typed as it is written.
    if len(text) <= _MOST_TYPED and text.isprintable() and await field.evaluate(javascript.TAKES_TYPING):
        await field.fill("", timeout=milliseconds)
        await element.page.keyboard.type(text)
    else:
        await field.fill(text, timeout=milliseconds)


def _address(frame: Frame | None) -> str:
    """A frame that its parent has written belongs to that parent."""
    while frame is not None and frame.parent_frame is not None and frame.url.startswith("about:"):
        frame = frame.parent_frame
    return "" if frame is None else frame.url


def _check_site(url: str, action: Action, task: Task) -> None:
    """The text may be a password, and a redirect or a click may have led anywhere."""
    is_web = url.startswith(WEB_SCHEMES)
    if action.host:
        scheme = "http" if task.url.startswith("http:") else "https"
        is_allowed = is_web and OwnSites((), [f"{scheme}://{action.host}"]).includes(url)
    elif task.options.from_bridge:  # its caller chose the URL, and the script the text
        raise RenderError('a bridge request may name any site, so the step needs a "host"')
    elif task.url.startswith(WEB_SCHEMES):
        is_allowed = is_web and OwnSites([origin_of(task.url)], ()).includes(url)
    else:
        is_allowed = not is_web
    if not is_allowed:
        place = origin_of(url) if is_web else "no web site"
        raise RenderError(
            f"the field is on {place}. A text is typed only on the task's own site, or on the step's "
            '"host" if it has one, and never from https to http'
        )


async def select(element: Locator, wanted: str, milliseconds: float) -> None:
    """Choose an option by its value, or else by its label."""
    control = await element.element_handle(timeout=milliseconds)
    found = await control.evaluate(javascript.FIND_OPTION, wanted)
    if isinstance(found, str):
        raise RenderError(found)
    index, place, is_menu = found
    if is_menu:
        await control.click(timeout=milliseconds, no_wait_after=True)
        for key in ("Home", *["ArrowDown"] * place, "Enter"):
            await element.page.keyboard.press(key)
    else:
        await element.locator("option").nth(index).click(timeout=milliseconds, no_wait_after=True)
    is_chosen = True
    with suppress(Error):  # the choice has led to another page
        is_chosen = await control.evaluate(javascript.WAS_CHOSEN, index)
    if not is_chosen:  # where the menu is the system's own, keys do not reach it
        await control.select_option(index=index, timeout=milliseconds)
