"""Merging `self.crawl` keywords with a handler's defaults, once for each distinct set of keywords."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MethodType, NoneType
from typing import Any

from msgspec.structs import replace

from pyspider_like.http.forms import encode_form
from pyspider_like.http.options import make_fetch, merge
from pyspider_like.model.credentials import is_private_header, param_name
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.task import Configured, Fetch, Options
from pyspider_like.model.values import pack
from pyspider_like.script.options import CREATION_KEYS, callback_name, check_keys, make_options
from pyspider_like.script.overrides import overrides_in
from pyspider_like.script.secret_values import Secrets
from pyspider_like.script.strip_params import unwanted_params

log = logging.getLogger(__name__)

_IMMUTABLE = frozenset({str, int, float, bool, NoneType, MethodType})
_EMPTY: dict[str, Any] = {}
_MOST_CACHED = 256
_LARGEST_SNAPSHOT = 8192


@dataclass(frozen=True, slots=True)
class CompiledOptions:
    options: Options
    query: str  # from `params`
    taskid: object
    get_taskid: Callable[[dict[str, Any]], object] | None
    needs_ids: bool  # the URL and the session alone do not give the task's id
    asks_for_retries: bool  # in the call or its `@config`, since `crawl_config` is not about any one form
    followed: dict[bool, Options]  # the options for links from `self.follow`, by `same_host`
    is_reusable: bool  # a later call with equal keywords need only add its URL
    mutable_defaults: list[Any]  # dicts and lists, which the script may change in place
    snapshot: bytes | None  # of those, to detect such a change


class OptionsCompiler:
    def __init__(self, handler: Any, get_taskid: Callable[[dict[str, Any]], object] | None) -> None:
        self.crawl_config: dict[str, Any] = {}  # the handler's, as of the latest `get`
        self.secrets = Secrets({}, "")  # the script's
        self._handler = handler
        self._get_taskid = get_taskid
        self._overrides = overrides_in(handler.project.get("script", ""))
        self._cache: dict[tuple[Any, ...], CompiledOptions] = {}
        self._warned: set[str] = set()
        unwanted_params(self.strip_params)  # so that a mistake shows when the script is loaded

    @property
    def strip_params(self) -> Any:
        return self._handler.crawl_config.get("strip_params")

    def renders(self, keywords: dict[str, Any]) -> bool:
        """Whether the tasks with these keywords go to a browser. It is far quicker than asking `get`."""
        defaults = self._handler.crawl_config
        if (fetch_type := keywords.get("fetch_type")) is None:
            callback = keywords.get("callback") or defaults.get("callback") or "__call__"
            method = getattr(self._handler, callback, None) if isinstance(callback, str) else callback
            # On a bound method, looking for a missing attribute raises inside, which is slow.
            config = getattr(getattr(method, "__func__", method), "_config", _EMPTY)
            if (fetch_type := config.get("fetch_type")) is None:
                fetch_type = defaults.get("fetch_type")
        return fetch_type is not None and Fetch(fetch_type=fetch_type).renders

    def get(self, keywords: dict[str, Any]) -> CompiledOptions:
        if self._handler.crawl_config != self.crawl_config or len(self._cache) > _MOST_CACHED:
            self.crawl_config = dict(self._handler.crawl_config)
            self._cache.clear()
        # `save=1` and `save=True` compare equal, but must not be taken for each other. Likewise `itag` and `json`.
        is_simple = (
            _IMMUTABLE.issuperset(map(type, keywords.values()))
            and type(keywords.get("save", "")) is type(keywords.get("itag", "")) is str
            and "taskid" not in keywords
            and "json" not in keywords
        )
        key = tuple(keywords.items()) if is_simple else _key_by_content(keywords)
        if key is None:
            return self._compile(keywords, is_simple)
        compiled = self._cache.get(key)
        if compiled is None or (compiled.mutable_defaults and not _is_unchanged(compiled)):
            compiled = self._cache[key] = self._compile(keywords, is_simple)
        return compiled

    def warn_once(self, topic: str, warning: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s: %s", self._handler.project_name, warning)

    def _compile(self, keywords: dict[str, Any], is_simple: bool) -> CompiledOptions:
        check_keys(keywords, "self.crawl")
        defaults = {key: value for key, value in self.crawl_config.items() if key in CREATION_KEYS}
        defaults |= self._overrides
        name = callback_name(self._handler, keywords.get("callback") or defaults.get("callback"), "callback")
        config = getattr(getattr(self._handler, name), "_config", {})
        given = merge(defaults, config, keywords, {"callback": name})
        options = make_options(self._handler, given)
        if given.get("auto_recrawl") and options.schedule.age < 0:
            self.warn_once(
                name, f"auto_recrawl needs age, the seconds between crawls, so it is ignored for {name}."
            )
        fetch, taskid = options.fetch, given.get("taskid")
        query = encode_form(given["params"], "params").decode() if given.get("params") else ""
        own = merge(config, keywords)
        if inherited := _inherited_params(defaults.get("params"), own.get("params")):
            options = replace(options, private_params=inherited)
        if config and (configured := _configured(config, keywords)) != Configured():
            options = replace(options, configured=configured)
        asks_for_retries = "retries" in own and options.schedule.retries != 0
        if fetch.actions and not asks_for_retries:
            options = replace(options, sends_once=True)
        needs_ids = taskid is not None or self._get_taskid is not None or not fetch.is_plain_get
        mutable_defaults = [
            value for value in (*defaults.values(), *config.values()) if type(value) not in _IMMUTABLE
        ]
        return CompiledOptions(
            options,
            query,
            taskid,
            self._get_taskid,
            needs_ids,
            asks_for_retries,
            {each: replace(options, followed=not needs_ids, same_host=each) for each in (False, True)},
            is_reusable=is_simple and not (mutable_defaults or needs_ids or query),
            mutable_defaults=mutable_defaults,
            snapshot=_snapshot(mutable_defaults),
        )


def _configured(config: dict[str, Any], keywords: dict[str, Any]) -> Configured:
    """The private parts of a request that come from `@config`, less those that the call has replaced."""
    ours, calls = (
        make_fetch({key: layer.get(key) for key in ("headers", "cookies")}) for layer in (config, keywords)
    )
    headers = {name.lower() for name, _ in ours.headers if is_private_header(name)}
    return Configured(
        tuple(sorted(headers - {name.lower() for name, _ in calls.headers})),
        tuple(sorted(dict(ours.cookies).keys() - dict(calls.cookies).keys())),
        _inherited_params(config.get("params"), keywords.get("params")),
        any(_is_in_body(config.get(key), keywords.get(key)) for key in ("data", "json", "files")),
    )


def _is_in_body(default: Any, own: Any) -> bool:
    if isinstance(default, Mapping) and isinstance(own, Mapping):
        return bool(default.keys() - own.keys())
    return bool(default) and own is None


def _inherited_params(defaults: Any, own: Any) -> tuple[str, ...]:
    """The names of the default params that `own` has not replaced, once for each value."""
    if isinstance(defaults, Mapping) and isinstance(own, Mapping):
        defaults = {name: value for name, value in defaults.items() if name not in own}
    elif own is not None:
        return ()
    query = encode_form(defaults or "", "params").decode()
    return tuple(map(param_name, query.split("&"))) if query else ()


def _snapshot(value: object) -> bytes | None:
    """None for what cannot be compared later, such as an open file, and for what is too large to keep."""
    try:
        packed = pack(value, "")
    except ScriptError:
        return None
    return packed if len(packed) <= _LARGEST_SNAPSHOT else None


def _is_unchanged(compiled: CompiledOptions) -> bool:
    return compiled.snapshot is not None and compiled.snapshot == _snapshot(compiled.mutable_defaults)


def _key_by_content(keywords: dict[str, Any]) -> tuple[Any, ...] | None:
    methods = [item for item in keywords.items() if type(item[1]) is MethodType]
    rest = _snapshot([item for item in keywords.items() if type(item[1]) is not MethodType])
    return None if rest is None else (rest, *methods)
