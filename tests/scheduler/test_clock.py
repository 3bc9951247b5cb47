"""A clock that is set back or forward, and pauses that outlast a restart."""

from itertools import pairwise

import pytest

from pyspider_like.model.outcome import Health
from pyspider_like.model.project import Timer
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import Verdict
from pyspider_like.storage import pauses
from pyspider_like.storage.lock import LOCK_SECONDS
from pyspider_like.storage.tables import Part
from tests.rigs.pipeline import FOLLOW, page, pipeline_in
from tests.rigs.scheduler import links, running, snapshot, urls, urls_of

HOUR = 3600
CHALLENGE = 403, {"cf-mitigated": "challenge"}, ""
both_ways = pytest.mark.parametrize("jump", [-HOUR, HOUR])


@pytest.fixture
def rig(tmp_path):
    with running(tmp_path) as rig:
        yield rig


@both_ways
def test_pauses_and_rates_keep_their_length(rig, jump):
    rig.add("delay", links(*urls("delay.test", 2)), host_delay=(20, 20))
    rig.add("asked", links(*urls("asked.test", 2)), host_concurrency=1)
    rig.add("rate", links(*urls("rate.test", 2)), rate=0.1, burst=1)
    first = {task.project: task for task in rig.step()}
    rig.finish([first["delay"], first["rate"]])
    rig.finish([first["asked"]], Health.THROTTLING, 30)
    rig.set_clock(jump)
    sent = {task.project: second for second in range(41) for task in rig.step(after=second > 0)}
    assert sent.pop("rate") <= 11
    assert sent == {"delay": 20, "asked": 30}


@both_ways
def test_a_lease_is_lost_only_when_it_is_overtaken(rig, jump):
    rig.add("p", links(*urls("a.test", 4)), host_concurrency=2)
    slow, quick = rig.step()
    rig.set_clock(jump)
    (later,) = rig.finish([quick])
    assert later.lease > quick.lease
    (last,) = rig.finish([later], after=HOUR / 4)
    assert rig.step(snapshot=snapshot()) == []
    rig.finish([last])
    assert urls_of(rig.step(snapshot=snapshot())) == [slow.url]


@pytest.mark.parametrize("while_stopped", [False, True])
def test_stored_waits_keep_their_length(tmp_path, database_urls, while_stopped):
    with running(tmp_path, database_urls) as rig:
        found = links("http://retry.test/"), links("http://aged.test/", age=20, auto_recrawl=True)
        rig.add("p", *found, links("http://set.test/", exetime=rig.now + 5))
        rig.add("q", links(*urls("asked.test", 2)), host_concurrency=1)
        rig.add("timed", timers=(Timer("tick", 40),))
        first = {task.url: task for task in rig.step()}
        rig.finish([first["http://retry.test/"]], reason=Reason.HTTP_5XX, retry_in=10)
        rig.finish([first["http://aged.test/"]])
        rig.finish([first["http://asked.test/0"]], Health.THROTTLING, 30)
        rig.set_clock(-HOUR)
        if while_stopped:  # as after a crash, with a lock that ends an hour from now
            rig.active = rig.new_active()
            assert rig.active.take_lock("elsewhere.test:1:0") is None
        sent = {task.url: second for second in range(0, 50, 5) for task in rig.step(after=second and 5)}
        assert sent == {
            "http://retry.test/": 10,
            "http://aged.test/": 20,
            "http://asked.test/1": 30,
            "data:,tick": 40,
        }


@both_ways
def test_a_standby_takes_over_from_a_dead_scheduler_and_not_from_a_live_one(rig, jump):
    standby = rig.new_active()
    rig.set_clock(jump)
    for _ in range(12):
        rig.step(after=1)
        assert standby.take_lock()
    rig.set_clock(-HOUR)
    assert standby.take_lock()
    rig.now += LOCK_SECONDS
    assert standby.take_lock() is None


def test_a_dead_scheduler_does_not_seem_alive_once_the_clock_is_set_back(rig):
    assert rig.tasks.overview().scheduler_alive
    rig.set_clock(-HOUR)
    assert not rig.tasks.overview().scheduler_alive
    rig.step()
    assert rig.tasks.overview().scheduler_alive


def test_a_run_keeps_its_failures_and_its_pages_age(pipeline, site):
    site.pages = {"/": page("home", "/a", "/bad"), "/a": page("a"), "/bad": (500, {}, "")}
    pipeline.save('\n    crawl_config = {"age": 600, "retries": 1}' + FOLLOW, rate=0.1, url=site.url + "/")
    pipeline.control.start("p")
    pipeline.finish(for_seconds=0.5)
    pipeline.rig.set_clock(-HOUR)
    pipeline.finish()
    assert (pipeline.run.verdict, pipeline.run.failed) == (Verdict.PARTIAL, 1)
    assert pipeline.again(after=700).pages == 3


def test_a_back_off_outlasts_a_restart_and_is_then_forgotten(rig):
    rig.add("p", links(*urls("a.test", 9)))
    out = rig.step()
    rig.finish(out, Health.THROTTLING, 100)
    rig.restart()
    assert rig.step(after=99) == []
    (probe,) = rig.step(after=1)
    rig.finish([probe])
    assert stored_pauses(rig) == {}


def stored_pauses(rig):
    with rig.databases[Part.TASKDB].transaction() as connection:
        return pauses.read(connection)


@pytest.mark.parametrize("trouble", ["blocks", "robots.txt"])
def test_other_back_offs_go_on_doubling_across_restarts(pipeline, site, trouble):
    start, asked = pipeline.now, []

    def refuse(_):
        asked.append(round(pipeline.now - start))
        return CHALLENGE if trouble == "blocks" else (500, {}, "")

    home = page("home", *range(12))
    if trouble == "blocks":
        site.default = lambda request: refuse(request) if len(site.requests) > 1 else home
    else:
        site.robots = refuse
    pipeline.save(FOLLOW, url=site.url + "/")
    pipeline.control.start("p")
    for until in (5, 10, 20, 35):
        pipeline.finish(for_seconds=start + until - pipeline.now)
        pipeline.rig.restart()
    gaps = [later - earlier for earlier, later in pairwise(sorted(set(asked)))]
    assert gaps[-3:] == [4, 8, 16] and asked.count(asked[-1]) == 1
    pipeline.finish(for_seconds=5)
    assert ("Cloudflare" if trouble == "blocks" else "robots.txt") in pipeline.status.why
    site.default, site.robots = home, ""
    assert len(pipeline.finish()) == 13
    assert stored_pauses(pipeline.rig) == {}


def test_a_proxy_rests_across_a_restart_until_a_command_or_time_forgets_it(
    tmp_path, database_urls, site, other_site
):
    banned, working = site, other_site  # each answers as a proxy
    banned.default, working.default = CHALLENGE, page("home", *range(30))
    config = {"proxy": [banned.url, working.url], "proxy_rest": 300, "age": 1, "robots_txt": False}
    with pipeline_in(tmp_path, database_urls) as pipeline:
        pipeline.crawl(f"    crawl_config = {config}{FOLLOW}", url=site.url + "/")
        assert banned.requests
        banned.requests.clear()
        pipeline.rig.restart()
        assert (pipeline.again(after=200).pages, banned.requests) == (31, [])
        pipeline.control.rerun("p")
        assert stored_pauses(pipeline.rig) == {}
        pipeline.finish()
        assert banned.requests and stored_pauses(pipeline.rig)
        pipeline.finish(after=HOUR)
        assert stored_pauses(pipeline.rig) == {}
