"""The dashboard's rows. They are cached, since rendering them all on every refresh would slow a crawl."""

from collections.abc import Sequence

from flask import current_app, get_template_attribute
from markupsafe import Markup

from pyspider_like.control.dashboard import ProjectView


def rows_of(views: Sequence[ProjectView], group: str | None) -> Markup:
    """`views` must hold every project: the rows of any others are dropped from the cache."""
    before: dict[str, tuple[ProjectView, Markup]] = current_app.extensions.get("rows", {})
    kept = {
        view.status.name: row for view in views if (row := before.get(view.status.name)) and row[0] == view
    }
    shown = [view for view in views if group in (None, view.group)]
    shown.sort(key=lambda view: (view.group or "", view.status.name))
    draw = get_template_attribute("row.html", "row")
    kept |= {view.status.name: (view, draw(view)) for view in shown if view.status.name not in kept}
    current_app.extensions["rows"] = kept
    return Markup("".join(kept[view.status.name][1] for view in shown))
