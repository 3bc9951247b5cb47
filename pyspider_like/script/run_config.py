"""The keys of `crawl_config` that are about runs."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import msgspec

from pyspider_like.http.options import convert
from pyspider_like.model.deliveries import PLACEHOLDER, DeliveryTarget
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.runs import Event, Expect, NotifyTarget, RunConfig

_FIELDS = [name for name in RunConfig.__struct_fields__ if name != "believes_blank_pages"]
RUN_KEYS = frozenset({*_FIELDS, "result_schema"})


def run_config(crawl_config: Mapping[str, Any]) -> RunConfig:
    values = {key: crawl_config[key] for key in _FIELDS if key in crawl_config}
    if isinstance(values.get("stalled_after"), timedelta):
        values["stalled_after"] = values["stalled_after"].total_seconds()
    key = _as_list(values.get("result_key", []))
    if not all(isinstance(name, str) and name for name in key) or isinstance(values.get("result_key"), set):
        raise ScriptError(
            f'result_key={values["result_key"]!r:.80} is not valid. Name a field, as in "sku", or a list of them.'
        )
    notify = [_target(each) for each in _as_list(values.get("notify") or [])]
    deliver = [_delivery_target(each) for each in _as_list(values.get("deliver") or [])]
    if len({target.destination for target in deliver}) < len(deliver):
        raise ScriptError(
            "deliver names one destination twice. Give each entry a file or a table of its own."
        )
    checked = {"result_key": key, "expect": _expect(values), "notify": notify, "deliver": deliver}
    return convert({**values, **checked}, RunConfig)


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set | frozenset) else [given]


def _expect(values: Mapping[str, Any]) -> Expect:
    try:
        return msgspec.convert(values.get("expect", {}), Expect)
    except msgspec.ValidationError as error:
        raise ScriptError(
            f"expect={values['expect']!r:.80} is not valid: {error}. It gives the least number of results, and the "
            'least share of them that has a field filled, as in {"results": 500, "fields": {"price": 0.9}}.'
        ) from None


def _target(given: Any) -> NotifyTarget:
    """No message quotes the value, which may hold a secret."""
    target = dict(given) if isinstance(given, Mapping) else {"url": given}
    if "on" in target:
        target["on"] = _as_list(target["on"])
    if isinstance(target.get("url"), str):
        target["url"] = target["url"].strip()
    try:
        return msgspec.convert(target, NotifyTarget)
    except msgspec.ValidationError as error:
        raise ScriptError(
            f'notify is not valid: {error}. Each entry is a URL, or {{"url": URL, "on": [events]}}. '
            f"The events are {', '.join(Event)}."
        ) from None


def _delivery_target(given: Any) -> DeliveryTarget:
    """No message quotes the value, which may hold a password."""
    options = dict(given) if isinstance(given, Mapping) else {"output": given}
    if isinstance(options.get("output"), os.PathLike):
        options["output"] = os.fspath(options["output"])
    if isinstance(options.get("fields"), str):
        options["fields"] = [name.strip() for name in options["fields"].split(",") if name.strip()]
    try:
        target = msgspec.convert(options, DeliveryTarget)
    except msgspec.ValidationError as error:
        raise ScriptError(
            f"deliver is not valid: {error}. Each entry is a file's name, or a mapping such as "
            f'{{"output": URL, "table": "items"}}. The keys are {", ".join(DeliveryTarget.__struct_fields__)}.'
        ) from None
    if unknown := re.search(r"\{[^{}]*\}", PLACEHOLDER.sub("", target.shown)):
        raise ScriptError(f"deliver has {unknown[0]:.40} in a name. Only {{date}} and {{run}} are filled in.")
    return target
