"""Values as the pages show them."""

import math
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from flask import Flask, request, url_for
from markupsafe import Markup, escape

from pyspider_like.control.status import ProjectStatus, duration
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import WEB_SCHEMES, without_passwords
from pyspider_like.storage.task_search import MOST_COUNTED

_LONGEST_CELL = 300
_CHART_HEIGHT = 22
_MOVING = (
    Reason.STARTING,
    Reason.FETCHING,
    Reason.PROCESSING,
    Reason.RATE_LIMIT,
    Reason.HOST_CONCURRENCY,
    Reason.HOST_DELAY,
    Reason.CRAWL_DELAY,
)
_WAITING = ("Waiting", "◔")
_STANDINGS = {
    Reason.NOT_STARTED: ("New", "○"),
    Reason.STOPPED: ("Stopped", "■"),
    Reason.FINISHED: ("Finished", "✓"),
    **dict.fromkeys(_MOVING, ("Running", "►")),
}


def install(app: Flask) -> None:
    for each in (number, short, pace, ago, moment, cell, pretty, standing, why, prose, bars, masked, is_web):
        app.add_template_filter(each)
    app.jinja_env.globals.update(with_cursor=with_cursor, most_counted=MOST_COUNTED)


def number(count: float) -> str:
    return f"{count:,.0f}"


def short(count: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= 10 * size:
            return f"{count // size:,}{unit}"
    return f"{count:,}"


def pace(value: float) -> str:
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


def is_web(url: str) -> bool:
    return url.startswith(WEB_SCHEMES)


def standing(status: ProjectStatus) -> tuple[str, str]:
    """In a word, and as a shape."""
    is_held = status.reason is Reason.RATE_LIMIT and not status.rate
    return _WAITING if is_held else _STANDINGS.get(status.reason, _WAITING)


def why(status: ProjectStatus) -> Markup:
    """Where the command line's sentence names a command, there is a button here."""
    match status.reason:
        case Reason.NOT_STARTED:
            return escape("Not started yet.")
        case Reason.STOPPED:
            return escape("Stopped. Its tasks stay queued." if status.pending else "Stopped.")
        case Reason.RATE_LIMIT if not status.rate:
            return escape("Held by its rate of 0.")
        case Reason.RATE_LIMIT:
            return escape(f"Held to its rate of {status.rate:g} pages a second.")
        case Reason.FINISHED if status.start_failed:
            return escape("Finished, but on_start failed.")
        case Reason.FINISHED if status.pages and Reason.NO_BROWSER not in status.failures:
            if status.failed:
                return escape(f"Finished, but {status.failed:,} of {status.pages:,} failed. Tasks shows why.")
            return escape("Finished: everything is crawled.")
    return prose(status.why)


def prose(text: str) -> Markup:
    """Our messages put commands between backticks."""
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
    """This page's address, at another place in its table."""
    kept = {
        key: value for key, value in request.args.items() if value and key[0] != "_" and key != "thorough"
    }
    return url_for(request.endpoint or "", **{**kept, **(request.view_args or {}), "cursor": cursor, **more})
