"""The dashboard's rows: which are shown, and in what order. They are cached, since rendering them all on every
refresh would slow a crawl."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flask import current_app, get_template_attribute
from markupsafe import Markup
from msgspec import Struct

from pyspider_like.control.dashboard import ProjectView

from .formatting import ago

ATTENTION = "attention"
_URGENCY = {"Broken": 0, "Waiting": 1, "Partial": 2}


class RowOrder(NamedTuple):
    label: str
    key: Callable[[ProjectView], Any]


def _urgency(view: ProjectView) -> int:
    return _URGENCY.get(view.status.label, 3) if view.needs_attention else 4


def _cause(view: ProjectView) -> str:
    return view.status.concern.title if view.status.concern else "Data missing" if view.gone_empty else ""


ORDERS = {
    "": RowOrder("Attention first", lambda view: (_urgency(view), (view.group or "").casefold())),
    "name": RowOrder("By name", lambda view: 0),
    "group": RowOrder("By group", lambda view: (view.group or "").casefold()),
    "results": RowOrder("Most results", lambda view: -view.status.results),
    "failed": RowOrder("Most failures", lambda view: -view.status.failed),
    "last": RowOrder("Latest run", lambda view: -view.status.run.started if view.status.run else 0),
    "next": RowOrder("Next to run", lambda view: view.status.next_timer or math.inf),
}


class RowChoice(Struct, frozen=True):
    """The dashboard's query string."""

    q: str = ""
    state: str = ""  # a status's label in lower case, or ATTENTION
    group: str = ""
    sort: str = ""

    def apply(self, views: Sequence[ProjectView]) -> list[ProjectView]:
        key = ORDERS.get(self.sort, ORDERS[""]).key
        return sorted(filter(self._admits, views), key=lambda view: (key(view), view.status.name.casefold()))

    def _admits(self, view: ProjectView) -> bool:
        status = view.status
        if self.group and self.group != view.group:
            return False
        if self.state and not (
            view.needs_attention if self.state == ATTENTION else self.state == status.label.lower()
        ):
            return False
        if not self.q:
            return True
        texts = status.name, view.group, view.comments, _cause(view)
        text = " ".join(filter(None, texts)).casefold()
        return all(word in text for word in self.q.casefold().split())


class Attention(NamedTuple):
    """How many projects need attention, and for what causes."""

    projects: int
    causes: list[tuple[str, int]]


def attention_of(views: Sequence[ProjectView]) -> Attention:
    causes = Counter(_cause(view) for view in views if view.needs_attention)
    return Attention(causes.total(), causes.most_common())


def rows_of(views: Sequence[ProjectView], choice: RowChoice) -> list[Markup]:
    """`views` must hold every project: the rows of any others are dropped from the cache."""
    before: dict[str, tuple[ProjectView, str, Markup]] = current_app.extensions.get("rows", {})
    kept = {
        view.status.name: row
        for view in views
        if (row := before.get(view.status.name)) and row[0] == view and row[1] == _next_run(view)
    }
    shown, draw = choice.apply(views), get_template_attribute("row.html", "row")
    for view in shown:
        if view.status.name not in kept:
            next_run = _next_run(view)
            kept[view.status.name] = view, next_run, _unindented(draw(view, next_run))
    current_app.extensions["rows"] = kept
    return [kept[view.status.name][2] for view in shown]


def _unindented(row: Markup) -> Markup:
    """Indentation would be sent again with every refresh."""
    return Markup("\n".join(map(str.lstrip, str(row).split("\n"))))


def _next_run(view: ProjectView) -> str:
    if (timer := view.status.next_timer) is None:
        return ""
    return ago(timer) if timer > time.time() else "now"
