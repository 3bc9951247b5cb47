"""`localStorage`, between a session and a browser's context.

The browser gives access to an origin's storage only through a document of that origin, so an empty one is shown.
"""

import msgspec

from pyspider_like.model import local_storage
from pyspider_like.model.local_storage import MOST_BYTES, Items, Storage
from pyspider_like.model.task import Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of
from pyspider_like.model.wording import counted
from pyspider_like.renderer import javascript
from pyspider_like.renderer.errors import RenderError
from pyspider_like.renderer.tab import Tab

_MOST_ORIGINS = 20  # that one page goes through


class CarriedStorage:
    """An origin's items enter the browser only when the tab is about to show a page of that origin."""

    def __init__(self, tab: Tab, task: Task, warnings: list[str]) -> None:
        self._tab = tab
        self._is_kept = bool(task.options.fetch.session)
        self._carried = local_storage.by_origin(task.storage)
        self._given: dict[str, Items] = {}  # of each origin that was shown
        self._warnings = warnings

    async def give(self, url: str, is_first: bool = False) -> None:
        """Before its first page, the tab can show the empty document itself, which is far cheaper than another tab."""
        if not (self._is_kept and url.startswith(WEB_SCHEMES)) or (origin := origin_of(url)) in self._given:
            return
        self._given[origin] = items = self._carried.get(origin, {})
        if items and is_first:
            await self._tab.show_empty(origin)
            await self._tab.evaluate(javascript.write_storage(items))
        elif items:
            await self._in_other_tab(origin, javascript.write_storage(items))

    async def changes(self) -> Storage:
        changes = {}
        for origin, before in list(self._given.items())[-_MOST_ORIGINS:]:
            after = await self._read(origin)
            kept = local_storage.within_limit(after)
            if lost := len(after) - len(kept):
                self._warnings.append(
                    f"The localStorage of {origin} is over {MOST_BYTES:,} bytes, so the session leaves out "
                    f"{counted(lost, 'item')}, the largest."
                )
            changes[origin] = local_storage.changes(before, kept)
        return local_storage.flattened(changes)

    async def _read(self, origin: str) -> Items:
        expression = javascript.read_storage(origin)
        try:
            return msgspec.convert(await self._tab.evaluate(expression), Items)
        except (RenderError, msgspec.ValidationError):
            # The page has left that origin, or has changed the built-ins.
            return msgspec.convert(await self._in_other_tab(origin, expression), Items)

    async def _in_other_tab(self, origin: str, expression: str) -> object:
        other = await self._tab.open_beside()
        try:
            await other.show_empty(origin)
            return await other.evaluate(expression)
        finally:
            await other.page.close()
