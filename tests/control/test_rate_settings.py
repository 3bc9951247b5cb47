"""Which rate and burst a project has, after saves and changes."""

import math

import pytest

from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Script
from tests.rigs.web import script, start_web

HANDLER = "class Handler(BaseHandler):\n    pass\n"


@pytest.fixture
def control(tmp_path):
    with open_control(Settings(data_path=str(tmp_path / "data")), waking=False) as control:
        yield control


def pace(control):
    project = control.project("p")
    return project.rate, project.burst


def save(control, comments="", **given):
    draft = control.draft("p", Script(script(f"{comments}\n{HANDLER}")), **given)
    loaded = control.load(draft)
    control.save(draft, loaded)
    loaded.unload()
    return pace(control)


def configure(control, **changes):
    control.configure("p", **changes)
    return pace(control)


def test_only_a_changed_comment_overrules_the_operator(control):
    assert save(control, "# rate: 20\n# burst: 40") == (20, 40)
    configure(control, rate=1, burst=2)
    assert save(control, "# edited\n# rate: 20.0\n# burst: 40") == (1, 2)
    assert save(control, "# rate: 30\n# burst: 40") == (30, 2)
    assert save(control, "# rate: 40\n# burst: 4", rate=3) == (3, 4)
    assert save(control) == (3, 4)


@pytest.mark.parametrize("change", [save, configure])
def test_the_burst_follows_the_rate_until_it_is_chosen(control, change):
    save(control)
    assert [change(control, rate=rate)[1] for rate in (500, 200, 0.5, math.inf, 500)] == [50, 20, 10, 10, 50]
    assert change(control, burst=50) == (500, 50)
    save(control, "# edited")
    assert [change(control, rate=rate)[1] for rate in (0.5, 900)] == [50, 50]


def test_an_edit_under_watch_or_in_the_ui_keeps_the_operators_rate(cli):
    watch = cli.start("project", "add", cli.script(f"# rate: 900\n{HANDLER}"), "--rate", 500, "--watch")
    web = start_web(cli, "webui", "--max-rate", 100)
    watch.wait_for("Watching")
    web.patch("/projects/spider", rate=0.5)
    cli.script(f"# rate: 900\n{HANDLER}# edited\n")
    watch.wait_for("Saved")
    web.put("/projects/spider/script", source=script(f"# rate: 900\n{HANDLER}"))
    status = web.get("/projects/spider")["status"]
    assert (status["rate"], status["burst"]) == (0.5, 10)
