"""Scrolling a page, or one of its elements, with the mouse wheel."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from playwright.async_api import Locator, Page

from pyspider_like.renderer import javascript, removed_rows
from pyspider_like.renderer.errors import RenderError

_POLL_SECONDS = 0.05
_MOVE_SECONDS = 1.0
_LOWEST_WINDOW = 200
_SLACK = 2  # pixels, since positions are rounded
_NUDGE = 100
# Where to put the pointer, as parts of the width. A map or a sidebar under it may keep the wheel to itself.
_PLACES = (0.99, 0.5, 0.01)


class _Position(NamedTuple):
    top: float
    shown: float
    height: float
    left: float  # in the window, like the two below
    width: float
    middle: float

    @property
    def bottom(self) -> float:
        return self.top + self.shown + _SLACK

    @property
    def is_at_end(self) -> bool:
        return self.bottom >= self.height


class Scroller:
    """Without an element, it scrolls the document, or the largest part that scrolls in the document's place."""

    def __init__(self, page: Page, element: Locator | None) -> None:
        self.has_lost_rows = False  # set when the `async with` block ends
        self._page = page
        self._element = element
        self._window = page.viewport_size
        self._height = 0.0  # when it last began to scroll down

    async def __aenter__(self) -> Self:
        """The window is tall, and a page that fits in it gets no scroll events, so it is lowered for a while."""
        assert self._window is not None
        height = self._window["height"]
        while height // 2 >= _LOWEST_WINDOW and (now := await self._position()).is_at_end and not now.top:
            height //= 2
            await self._page.set_viewport_size({"width": self._window["width"], "height": height})
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        if error is not None:
            return
        if self._window is not None and self._page.viewport_size != self._window:
            await self._page.set_viewport_size(self._window)
        self.has_lost_rows = await self._evaluate(removed_rows.ARE_ROWS_GONE)

    async def scroll_down(self, deadline: float) -> None:
        """To where the end is now, a windowful at a time, so that what loads on sight is seen on the way."""
        position = await self._position()
        self._height = position.height
        while position.bottom < min(self._height, position.height) and time.monotonic() < deadline:
            position = await self._turn_wheel(position)

    async def finds_more(self, seconds: float) -> bool:
        def has_more(now: _Position) -> bool:
            return now.height > self._height or not now.is_at_end

        if has_more(await self._position()):
            return True
        # A page ignores the events that come while it loads, and one that is at its end gets no others.
        await self._point(await self._position(), _PLACES[0])
        await self._page.mouse.wheel(0, -_NUDGE)
        await self._watch(lambda now: not now.is_at_end, _MOVE_SECONDS / 4)
        await self._page.mouse.wheel(0, 2 * _NUDGE)
        await self._watch(lambda now: now.is_at_end or now.height > self._height, _MOVE_SECONDS)
        return await self._watch(has_more, seconds) is not None

    async def _turn_wheel(self, before: _Position) -> _Position:
        await self._evaluate(removed_rows.NOTE_TEXTS)
        for place in _PLACES:
            await self._point(before, place)
            await self._page.mouse.wheel(0, before.shown)
            if after := await self._watch(
                lambda now: now.top != before.top or now.height != before.height or now.is_at_end,
                _MOVE_SECONDS,
            ):
                return after
        raise RenderError("it does not scroll, as when a dialog is open")

    async def _point(self, position: _Position, place: float) -> None:
        if self._element is None:
            await self._page.mouse.move(position.left + position.width * place, position.middle)
        else:
            await self._element.hover(timeout=10_000)

    async def _watch(self, has_happened: Callable[[_Position], bool], seconds: float) -> _Position | None:
        give_up = time.monotonic() + seconds
        while not has_happened(position := await self._position()):
            if time.monotonic() > give_up:
                return None
            await asyncio.sleep(_POLL_SECONDS)
        return position

    async def _position(self) -> _Position:
        return _Position(*await self._evaluate(javascript.SCROLL_POSITION))

    async def _evaluate(self, function: str) -> Any:
        if self._element is None:
            return await self._page.evaluate(function)
        return await self._element.evaluate(function, timeout=10_000)
