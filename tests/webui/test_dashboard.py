"""What the dashboard keeps from one load to the next, and what it says."""

import pytest
from flask import Flask
from markupsafe import Markup
from msgspec import msgpack

from pyspider_like.control import dashboard
from pyspider_like.control.status import project_status
from pyspider_like.model.history import SPANS, SUCCESS, History
from pyspider_like.model.project import Project, ProjectState, Script, Tally
from pyspider_like.webui import rows


def view_of(name, group=None, **counts):
    project = Project(name, Script(""), state=ProjectState.RUNNING)
    status = project_status(
        project,
        Tally(**counts),
        None,
        has_pending=False,
        absence=None,
        results=0,
        next_due=lambda: None,
        now=0,
    )
    return dashboard.ProjectView(status, group, None, {}, {}, [], [])


def test_only_a_row_that_has_changed_is_drawn_again(monkeypatch):
    drawn = []

    def draw(view):
        drawn.append(view.status.name)
        return Markup(f"{view.status.name}{view.status.succeeded} ")

    monkeypatch.setattr(rows, "get_template_attribute", lambda *_: draw)
    with Flask(__name__).app_context():
        assert rows.rows_of([view_of("a", "shops"), view_of("b")], None) == "b0 a0 "
        assert rows.rows_of([view_of("a", "shops"), view_of("b")], "shops") == "a0 "
        assert rows.rows_of([view_of("a", "shops", succeeded=1), view_of("b")], None) == "b0 a1 "
    assert drawn == ["b", "a", "a"]


@pytest.mark.parametrize("span", SPANS)
def test_counts_age_though_the_history_stays_the_same(span):
    history = History()
    history.add({SUCCESS: 3}, 86_400)
    for age, count in ((0, 3), (SPANS[span] - 1, 3), (SPANS[span], 0)):
        counts, _ = dashboard._recent(msgpack.encode(history), (86_400 + age) // dashboard._TICK)
        assert counts[span][SUCCESS] == count


def test_a_finished_project_reports_its_failures():
    assert view_of("a", succeeded=3).status.why_without_hint == "Finished: everything is already crawled."
    status = view_of("a", succeeded=3, failed=1).status
    assert status.why_without_hint == "Finished, but 1 of 4 failed."
    assert status.why == f"{status.why_without_hint} `project tasks a --state failed` shows why."
