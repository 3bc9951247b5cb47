"""Telling a page's failure from its host's."""

import pytest

from pyspider_like.model.outcome import FetchReport, Health
from pyspider_like.model.page import failed_page
from pyspider_like.model.project import ProjectState
from pyspider_like.model.reasons import Reason
from tests.rigs.scheduler import links, running, snapshot, urls


@pytest.fixture
def rig(tmp_path):
    with running(tmp_path) as rig:
        yield rig


def fail(rig, task):
    page = failed_page(task, Reason.NETWORK_ERROR, "reset")
    rig.step(FetchReport(task.lease, Health.STRAINED, failure=page), after=1)


def test_only_a_request_sent_after_a_failure_shows_that_the_host_works(rig):
    rig.add("p", links(*urls("a.test", 2)))
    broken, earlier = rig.step()
    failed_alone = rig.active._state.runtimes["p"].failed_alone
    fail(rig, broken)
    rig.finish([earlier], after=1)
    assert failed_alone == set()
    rig.submit(links("http://a.test/later"))
    rig.finish(rig.step(after=1))
    assert failed_alone == {broken.taskid}


def test_the_failure_of_a_stopped_project_is_forgotten(rig):
    rig.add("p", links(*urls("a.test", 1)))
    fail(rig, *rig.step())
    rig.set_state(ProjectState.STOP)
    assert not rig.active.free_slots([])
    for _ in range(100):
        rig.step(after=5, snapshot=snapshot())
    assert rig.active.free_slots([])
