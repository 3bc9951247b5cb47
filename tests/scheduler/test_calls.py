"""Timers, on_finished and messages."""

import pytest
from sqlalchemy import event

from pyspider_like.model.outcome import MESSAGE_URL, call, message
from pyspider_like.model.project import ProjectState, Timer
from pyspider_like.model.reasons import Reason
from pyspider_like.storage.tables import Part
from tests.rigs.scheduler import links, outcome, running, snapshot, urls


@pytest.fixture
def rig(tmp_path, database_urls):
    with running(tmp_path, database_urls) as rig:
        yield rig


every_minute = pytest.mark.parametrize(
    "timer", [Timer("tick", 60), Timer("tick", cron="* * * * *")], ids=["interval", "cron"]
)


def callbacks(tasks):
    return [task.options.callback for task in tasks]


@every_minute
def test_a_timer_keeps_its_time_across_a_restart(rig, timer):
    rig.add(timers=(timer,))
    assert rig.step() == []
    for _ in range(2):
        rig.restart()
        assert rig.step(after=59) == []
        assert rig.active.wake_at == rig.now + 1
        assert callbacks(rig.drain(rig.step(after=1))) == ["tick"]


@every_minute
def test_firings_never_pile_up(rig, timer):
    rig.add(timers=(timer,))
    rig.step()
    (running,) = rig.step(after=3600)
    assert rig.step(after=60) == rig.step(after=60) == rig.finish([running]) == []
    rig.set_state(ProjectState.STOP)
    rig.step(after=3600)
    assert rig.tally().unfinished == 0
    rig.set_state(ProjectState.RUNNING)
    assert callbacks(rig.drain()) == ["tick"]


def test_a_start_by_hand_stands_for_the_timers(rig):
    rig.add(timers=(Timer("on_start", 60),))
    rig.step()
    rig.submit(call("on_start"))
    rig.finish(rig.step(after=50), reason=Reason.SCRIPT_ERROR)
    assert rig.tally().start_failed
    assert rig.step(after=59) == []
    assert callbacks(rig.drain(rig.step(after=1))) == ["on_start"]
    assert not rig.tally().start_failed


def test_idle_projects_with_timers_cost_no_statements(rig, direct_statements):
    for number in range(200):
        rig.add(f"p{number}", timers=(Timer("tick", 3600),))
    rig.step(snapshot=snapshot())
    statements = direct_statements
    statements.clear()
    for part in (Part.TASKDB, Part.PROJECTDB):
        event.listen(rig.databases[part].engine, "before_cursor_execute", lambda *_: statements.append(1))
    rig.step(after=1, snapshot=snapshot())
    # The lock, whether any project has changed, and PostgreSQL's planner settings.
    assert len(statements) == 2 + (rig.databases[Part.TASKDB].engine.name == "postgresql")
    assert rig.active.wake_at == rig.now + 3599


def test_on_finished_runs_each_time_the_project_empties(rig):
    rig.add("p", links(*urls("a.test", 2)), has_on_finished=True)
    first, second = rig.step()
    assert rig.finish([first]) == rig.finish([second], reason=Reason.HTTP_5XX, retry_in=5) == []
    assert callbacks(rig.finish(rig.step(after=5))) == ["on_finished"]
    assert not rig.active.finished
    rig.restart()
    (last,) = rig.step()
    assert callbacks(rig.drain(rig.step(outcome(last, links("http://b.test/"))))) == [
        "__call__",
        "on_finished",
    ]
    assert rig.active.finished


def test_a_message_is_delivered_once_for_each_identity(rig):
    rig.add("p", links("http://a.test/"))
    rig.add("q")
    sent = [message(to, b"\xc0", MESSAGE_URL, name) for to, name in [("q", "1"), ("q", "2"), ("nobody", "3")]]
    out = rig.step(outcome(rig.step()[0], *sent, reason=Reason.SCRIPT_ERROR, retry_in=1))
    assert [(page.task.project, page.task.taskid) for page in rig.dispatcher.to_process] == [
        ("q", "1"),
        ("q", "2"),
    ]
    rig.finish(out)
    assert rig.step(outcome(rig.step(after=1)[0], *sent[:2])) == []
    assert (rig.tally("p").drops, rig.tally("q").pages) == ({Reason.UNKNOWN_PROJECT: 1}, 0)
