"""Values as the pages show them."""

import math
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from flask import Flask, request, url_for
from markupsafe import Markup

from pyspider_like.model.request_body import is_form
from pyspider_like.model.urls import WEB_SCHEMES, without_passwords
from pyspider_like.model.wording import counted, duration
from pyspider_like.storage.task_search import MOST_COUNTED

from .readable_urls import spelled_out

_LONGEST_CELL = 300
_CHART_HEIGHT = 22
_ICONS = {
    "New": "○",
    "Running": "►",
    "Waiting": "◔",
    "Stopped": "■",
    "Finished": "✓",
    "Partial": "◑",
    "Broken": "✕",
}


def install(app: Flask) -> None:
    for_numbers = number, counted, short, rate, duration, ago, moment, bars
    for_text = cell, pretty, prose, masked, readable_url, readable_body, is_web
    for each in (*for_numbers, *for_text):
        app.add_template_filter(each)
    app.jinja_env.globals.update(with_cursor=with_cursor, most_counted=MOST_COUNTED, icons=_ICONS)


def number(count: float) -> str:
    return f"{count:,.0f}"


def short(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 10 * size:
            return f"{count // size:,}{unit}"
    return f"{count:,}"


def rate(value: float) -> str:
    return "inf" if math.isinf(value) else f"{value:.12g}"


def ago(timestamp: float) -> str:
    seconds = time.time() - timestamp
    return f"{duration(seconds)} ago" if seconds >= 0 else f"in {duration(-seconds)}"


def moment(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def cell(value: msgspec.Raw | None) -> str:
    text = "" if value is None else bytes(value).decode()
    text = msgspec.json.decode(text) if text.startswith('"') else "" if text == "null" else text
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def pretty(value: msgspec.Raw) -> str:
    text = msgspec.json.format(bytes(value)).decode()
    return text if len(text) <= 2**16 else text[: 2**16] + "…"


def masked(url: str) -> str:
    return without_passwords(url) if "@" in url.partition("://")[2].partition("/")[0] else url


def readable_url(url: str) -> str:
    return spelled_out(masked(url))


def readable_body(body: str) -> str:
    return spelled_out(body) if is_form(body) else body


def is_web(url: str) -> bool:
    return url.startswith(WEB_SCHEMES)


def prose(text: str) -> Markup:
    """Turn the `commands` in a message into <code>."""
    parts = text.split("`")
    return Markup().join(Markup("<code>{}</code>").format(p) if at % 2 else p for at, p in enumerate(parts))


def bars(chart: Sequence[tuple[int, int]]) -> tuple[str, str]:
    """Two SVG paths: successes rise from the line, and failures hang below it."""
    scale = _CHART_HEIGHT / (max(max(pair) for pair in chart) or 1)
    up = "".join(f"M{at * 3 + 1} 22v-{max(n * scale, 1):.0f}" for at, (n, _) in enumerate(chart) if n)
    down = "".join(
        f"M{at * 3 + 1} 23v{min(max(n * scale, 2), 7):.0f}" for at, (_, n) in enumerate(chart) if n
    )
    return up, down


def with_cursor(cursor: str | None, **more: Any) -> str:
    """The current URL, with another paging cursor."""
    kept = {
        key: value
        for key, value in request.args.items()
        if value and not key.startswith("_") and key != "thorough"
    }
    return url_for(request.endpoint or "", **{**kept, **(request.view_args or {}), "cursor": cursor, **more})
