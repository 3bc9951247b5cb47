"""What a set of `self.crawl` keywords comes to for one handler, worked out once."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType, NoneType
from typing import Any

from pyspider_like.model.task import Options
from pyspider_like.script.options import MAKING_KEYS, callback_name, check_keys, make_options, merge

_IMMUTABLE = frozenset({str, int, float, bool, NoneType, MethodType})
_KEPT = 256


@dataclass(frozen=True, slots=True)
class Recipe:
    options: Options
    params: Any
    taskid: object
    get_taskid: Callable[[dict[str, Any]], object] | None
    needs_ids: bool  # the URL alone does not give the task's id
    is_plain: bool  # its URLs can be taken as they come
    is_reusable: bool  # equal keywords are sure to mean the same later on


class Recipes:
    def __init__(self, handler: Any, get_taskid: Callable[[dict[str, Any]], object] | None) -> None:
        self._handler = handler
        self._get_taskid = get_taskid
        self._crawl_config: dict[str, Any] = {}
        self._known: dict[tuple[Any, ...], Recipe] = {}

    def get(self, keywords: dict[str, Any]) -> Recipe:
        if self._handler.crawl_config != self._crawl_config or len(self._known) > _KEPT:
            self._crawl_config = dict(self._handler.crawl_config)
            self._known.clear()
        # `save=1` and `save=True` compare equal, but must not be taken for each other.
        if not (
            _IMMUTABLE.issuperset(map(type, keywords.values())) and isinstance(keywords.get("save", ""), str)
        ):
            return self._make(keywords, is_reusable=False)
        key = tuple(keywords.items())
        if key not in self._known:
            self._known[key] = self._make(keywords, is_reusable=True)
        return self._known[key]

    def _make(self, keywords: dict[str, Any], is_reusable: bool) -> Recipe:
        check_keys(keywords, "self.crawl")
        defaults = {key: value for key, value in self._crawl_config.items() if key in MAKING_KEYS}
        name = callback_name(self._handler, keywords.get("callback") or defaults.get("callback"), "callback")
        given = merge(
            defaults, getattr(getattr(self._handler, name), "_config", {}), keywords, {"callback": name}
        )
        options = make_options(self._handler, given)
        fetch, taskid, params = options.fetch, given.get("taskid"), given.get("params")
        needs_ids = (
            taskid is not None
            or self._get_taskid is not None
            or fetch.data is not None
            or fetch.method not in (None, "GET")
        )
        return Recipe(
            options, params, taskid, self._get_taskid, needs_ids, not (needs_ids or params), is_reusable
        )
