"""Reading from a handler what the scheduler needs, and finding its mistakes before it runs."""

import re
from collections.abc import Iterator, Mapping
from inspect import getmembers_static, iscoroutinefunction, isfunction, isroutine, signature, unwrap
from typing import Any

import can_ada
import msgspec

from pyspider_like.http.options import convert, make_fetch, merge, suggest
from pyspider_like.http.retry import RetryDelays
from pyspider_like.model.credentials import has_pasted_login
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.project import ON_FINISHED, ON_START, ScriptInfo
from pyspider_like.model.task import Count, Options, Seconds
from pyspider_like.model.urls import WEB_SCHEMES, mask_password, normalize
from pyspider_like.script import options
from pyspider_like.script.handler import BaseHandler
from pyspider_like.script.run_config import run_config
from pyspider_like.script.running.calling import arity
from pyspider_like.script.running.refusals import PageChecks

_ORIGIN = re.compile(r"https?://(?:[^\s/@'\"]*@)?(?:[\w.-]+|\[[\da-fA-F:]+\])")


class _ProjectKeys(msgspec.Struct):
    host_concurrency: Count = 8
    # Not a union with a single number: msgspec 0.23 crashes when it collects that type.
    host_delay: tuple[Seconds, Seconds] = (0, 0)
    max_pages: Count | None = None


def overrides(handler: BaseHandler, method: str) -> bool:
    return getattr(type(handler), method) is not getattr(BaseHandler, method)


def script_info(handler: BaseHandler, digest: str) -> ScriptInfo:
    if not isinstance(handler.crawl_config, Mapping):
        raise ScriptError(f"crawl_config must be a dict, not a {type(handler.crawl_config).__name__}.")
    crawl_config = merge(handler.crawl_config)
    defaults = {key: value for key, value in crawl_config.items() if key in options.CREATION_KEYS}
    # `age` may come with each call, so its absence here is no error.
    options.make_options(handler, {"age": 0, **defaults})
    delay = crawl_config.get("host_delay", 0)
    span = delay if isinstance(delay, list | tuple) else (delay, delay)
    limits = convert({**crawl_config, "host_delay": span}, _ProjectKeys)
    timers = []
    for name, attributes in _method_attributes(handler):
        if "_config" in attributes:
            options.check_keys(options.PROJECT_KEYS & attributes["_config"].keys(), f"@config on {name}")
            options.make_options(handler, merge({"age": 0}, attributes["_config"]))
        if "_timer" in attributes:
            timers.append(msgspec.structs.replace(attributes["_timer"], callback=name))
    fetch = make_fetch(crawl_config)
    for number, action in enumerate(fetch.actions or (), 1):
        if action.kind == "fill" and not action.host:
            raise ScriptError(
                f"In crawl_config, {action.label(number)} would type its text on every site that is crawled. "
                'Give it a "host", or move it to the call.'
            )
    return ScriptInfo(
        digest=digest,
        fetch=fetch,
        host_concurrency=limits.host_concurrency,
        host_delay=(min(limits.host_delay), max(limits.host_delay)),
        max_pages=limits.max_pages,
        timers=tuple(timers),
        has_on_start=overrides(handler, ON_START),
        has_on_finished=overrides(handler, ON_FINISHED),
        search_fields=_search_fields(handler.search_fields) or (),
        callbacks=_callbacks(handler, defaults),
        catching=_marked(handler, "_catch_status_code_error"),
        login_callbacks=_marked(handler, "_logs_in"),
        credentials_for=_credentials_for(crawl_config.get("credentials_for", ())),
        named_origins=_named_origins(handler),
        runs=run_config(crawl_config),
    )


def _named_origins(handler: BaseHandler) -> tuple[str, ...]:
    """The origins that the script or its arguments spell out. Only a script with `@config` needs them."""
    if not any("_config" in attributes for _, attributes in _method_attributes(handler)):
        return ()
    text = f"{handler.project.get('script', '')} {handler.args}"
    found = (can_ada.parse(url) for url in _ORIGIN.findall(text) if can_ada.can_parse(url))
    return tuple(sorted({f"{url.protocol}//{url.hostname}" for url in found}))


def _marked(handler: BaseHandler, mark: str) -> tuple[str, ...]:
    return tuple(name for name, attributes in _method_attributes(handler) if mark in attributes)


def page_checks(handler: BaseHandler) -> PageChecks:
    """A pyspider script may have its own use for these names, so only a method that takes a page counts."""

    def own(name: str) -> Any:
        method = getattr(handler, name)
        if not (overrides(handler, name) and callable(method)):
            return None
        try:
            signature(method).bind(None)
        except (TypeError, ValueError):
            return None
        if iscoroutinefunction(method):
            raise ScriptError(f"{name} must be a plain method, and not `async def`.")
        return method

    return PageChecks(*map(own, PageChecks._fields))


def _credentials_for(given: object) -> tuple[str, ...]:
    """Each as a host name or an address, after its scheme if it was given one."""
    entries = given if isinstance(given, list | tuple | set | frozenset) else [given]
    sites = []
    for entry in entries:
        scheme, mark, rest = str(entry).strip().rpartition("://")
        url = normalize(f"{scheme or 'http'}://{rest.removeprefix('*').removeprefix('.')}")
        host = can_ada.parse(url).hostname.rstrip(".") if url.startswith(WEB_SCHEMES) else ""
        if not isinstance(entry, str) or not re.fullmatch(r"[\w.-]+|\[.+]", host):
            raise ScriptError(
                f"credentials_for has {mask_password(repr(entry)):.80}, which is not a host. "
                'Give a list of hosts or domains, such as ["api.example.org", "example.net"].'
            )
        sites.append(f"{scheme.lower()}{mark}{host}")
    return tuple(sorted(sites))


def _search_fields(given: object) -> tuple[str, ...] | None:
    """None if it names no fields. That is no error, since a pyspider script may have its own use for the name."""
    names = [given] if isinstance(given, str) else given or ()  # ("title") is a string
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return None
    return tuple(dict.fromkeys(names))


def public_methods(handler: BaseHandler) -> list[str]:
    """What the debugger offers to run: the callbacks of pages, and the timers and others that take none."""
    return [name for name, _ in getmembers_static(type(handler), isfunction) if _is_public(name)]


def _is_public(name: str) -> bool:
    return not (name.startswith("_") or hasattr(BaseHandler, name))


def _callbacks(handler: BaseHandler, defaults: dict[str, Any]) -> dict[str, Options]:
    found = {}
    for name, attributes in _method_attributes(handler):
        is_public = _is_public(name) and "_timer" not in attributes
        method = getattr(handler, name)
        if (is_public or (name == "__call__" and overrides(handler, name))) and arity(method, usual=1):
            given = merge(defaults, attributes.get("_config", {}), {"callback": name})
            found[name] = options.make_options(handler, given)
    # The first is the default for start pages, so those that on_start names come first.
    named = getattr(getattr(unwrap(handler.on_start), "__code__", None), "co_names", ())
    likely = (
        *named,
        options.callback_name(handler, defaults.get("callback"), "callback"),
        *vars(type(handler)),
    )
    return {name: found[name] for name in (*likely, *found) if name in found}


def _method_attributes(handler: BaseHandler) -> Iterator[tuple[str, dict[str, Any]]]:
    """Only functions: a client kept on the class may have a `_config` or a `_timer` of its own."""
    for name in dir(type(handler)):
        method = getattr(type(handler), name, None)
        if isroutine(method) and callable(method):  # a cached_property is the one but not the other
            yield name, getattr(method, "__dict__", {})


def retry_delays(handler: BaseHandler) -> RetryDelays:
    given: Any = handler.retry_delay
    try:
        return {
            key if key == "" else int(key): msgspec.convert(delay, Seconds) for key, delay in given.items()
        }
    except (AttributeError, TypeError, ValueError, msgspec.ValidationError):
        raise ScriptError(
            f"retry_delay={given!r:.80} is not valid. It maps failures so far to seconds, as in {{0: 30, '': 3600}}."
        ) from None


def warnings_about(handler: BaseHandler, info: ScriptInfo) -> list[str]:
    known = options.CRAWL_KEYS | options.PROJECT_KEYS
    places = {
        f"@config on {name}": attributes.get("_config", ())
        for name, attributes in _method_attributes(handler)
    }
    warnings = [
        f"{place} has no option {key!r}, so it is ignored.{suggest(key, known)}"
        for place, keys in {"crawl_config": handler.crawl_config, **places}.items()
        for key in keys
        if key not in known
    ]
    if page_checks(handler).is_logged_out and not (
        _marked(handler, "_logs_in") or has_pasted_login(info.fetch)
    ):
        warnings.append(
            "No callback has @logs_in, so is_logged_out is asked only about requests that the script gives "
            "cookies or an Authorization header."
        )
    if _search_fields(handler.search_fields) is None:
        warnings.append('search_fields names no fields, as ("title", "text") does, so nothing is indexed.')
    return warnings
