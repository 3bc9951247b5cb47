"""What goes out, when, and why nothing more does."""

import math

import pytest
from sqlalchemy import event

from pyspider_like.model.outcome import FetchReport, Health, Track, Wakeup, call
from pyspider_like.model.project import ProjectState
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop
from pyspider_like.model.urls import host_of
from pyspider_like.queues.protocol import Queue, Receipt, Role
from pyspider_like.storage.tables import Part
from tests.rigs.scheduler import WORKERS, links, outcome, running, snapshot, urls, urls_of


@pytest.fixture
def rig(tmp_path):
    with running(tmp_path) as rig:
        yield rig


def test_a_host_serves_higher_priority_first_then_in_order_found(rig):
    low, first, second, high = urls("a.test", 4)
    rig.add("p", links(low, priority=-1), links(first, second), links(high, priority=0.5), host_concurrency=1)
    assert urls_of(rig.drain()) == [high, first, second, low]


@pytest.mark.parametrize("restart", [False, True])
def test_priority_holds_across_hosts(rig, restart):
    wanted = [f"http://{host}.test/{n}" for n, host in enumerate("abbacab")]
    rig.add("p", *reversed([links(url, priority=-n) for n, url in enumerate(wanted)]), rate=1, burst=1)
    out = []
    for _ in wanted:
        out += (tasks := rig.step(after=1))
        rig.finish(tasks)
        if restart:
            rig.restart()
    assert urls_of(out) == wanted


def call_in(rig, times):
    for _ in range(times):
        rig.active.step([(Receipt(Queue.NEWTASK, "call", 1, 0), [Wakeup()])], None, dispatching=False)


def test_the_window_is_narrow_only_while_calls_keep_coming(rig):
    def round_trip():
        out = rig.step()
        rig.step(*(FetchReport(task.lease) for task in out), *map(outcome, out), dispatching=False)
        return len(out)

    rig.add("p", links(*urls("a.test", 1000)), host_concurrency=0)
    call_in(rig, 4)
    assert round_trip() == 256
    call_in(rig, 1)
    assert round_trip() == 64
    rig.now += 1
    assert round_trip() == 256


def test_pages_that_wait_for_a_renderer_do_not_fill_a_narrow_window_for_others(rig):
    rendered = Fetch(robots_txt=False, fetch_type="js")
    rig.add("rendered", links(*urls("a.test", 100)), host_concurrency=0, fetch=rendered)
    assert rig.step() == [] and len(rig.dispatcher.to_render) == 100
    rig.add("plain", links(*urls("b.test", 5)))
    call_in(rig, 5)
    assert urls_of(rig.step()) == urls("b.test", 5)


def test_equal_hosts_take_turns(rig):
    rig.add("p", links(*urls("a.test", 5), *urls("b.test", 5)), rate=1, burst=1)
    assert [host_of(rig.step(after=1)[0].url) for _ in range(4)] == ["a.test", "b.test"] * 2


def test_the_rate_is_a_token_bucket(rig):
    rig.add("p", links(*urls("a.test", 50)), rate=2, burst=3, host_concurrency=0)
    assert len(rig.step()) == 3
    assert rig.active.wake_at == rig.now + 0.5
    assert [len(rig.step(after=seconds)) for seconds in (0.25, 0.25, 1, 100)] == [0, 1, 2, 3]


def test_rate_zero_and_stop_hold_everything_until_changed(rig):
    rig.add("p", links("http://a.test/"), call("on_start"), rate=0, burst=10)
    assert rig.step() == rig.step(after=1000) == []
    assert rig.active.wake_at > rig.now
    rig.set_state(ProjectState.STOP)
    rig.add("p", rate=1)
    assert rig.step() == []
    rig.set_state(ProjectState.RUNNING)
    assert len(rig.step()) == 2


def test_host_concurrency_spans_projects_and_a_fetch_frees_its_slot_once(rig):
    for name in "pq":
        rig.add(name, links(*urls("a.test", 9)), host_concurrency=3)
    out = rig.step()
    assert len(out) == 3
    assert len(rig.step(FetchReport(out[0].lease))) == 1
    assert rig.step(FetchReport(out[0].lease), outcome(out[0])) == []


def test_host_delay_runs_from_the_end_of_a_fetch(rig):
    rig.add("p", links(*urls("a.test", 3)), host_delay=(2, 2))
    (first,) = rig.step()
    assert rig.step(after=30) == rig.finish([first]) == []
    assert rig.active.wake_at == rig.now + 2
    assert [len(rig.step(after=1)) for _ in range(3)] == [0, 1, 0]


def test_at_equal_priority_what_has_waited_longest_goes_first(rig):
    pages = urls("a.test", 30)
    rig.add("p", links(*pages, age=5, auto_recrawl=True), rate=1, burst=1)
    out = []
    for _ in range(90):
        out += (tasks := rig.step(after=1))
        rig.finish(tasks)
    assert urls_of(out) == pages * 3


def test_so_it_is_when_a_timer_asks_again(rig):
    pages = urls("a.test", 30)
    rig.add("p", rate=1, burst=1)
    out = []
    for second in range(60):
        if second % 10 == 0:
            rig.submit(links(*pages, age=5))
        out += (tasks := rig.step(after=1))
        rig.finish(tasks)
    assert urls_of(out)[:50] == (pages * 2)[:50]


@pytest.mark.parametrize("before", [500, math.inf])
@pytest.mark.parametrize("while_running", [True, False])
def test_lowering_a_rate_does_not_refill_the_bucket(rig, before, while_running):
    rig.add("p", links(*urls("a.test", 200)), rate=before, burst=50)
    out = rig.step()
    rig.step(*(outcome(task) for task in out), after=5, dispatching=False)
    if not while_running:
        rig.restart()
    rig.add("p", rate=0.5, burst=50)
    assert [len(rig.step(after=seconds)) for seconds in (0, 1, 1)] == [1, 0, 1]


@pytest.mark.parametrize("command", ["restart", "rerun"])
def test_nor_does_starting_again(rig, command):
    rig.add("p", links(*urls("a.test", 200)), rate=1, burst=8)
    rig.finish(rig.step())
    rig.restart() if command == "restart" else rig.tasks.rerun("p")
    steps = [
        [url for url in urls_of(rig.step(after=seconds)) if url.startswith("http")] for seconds in (0, 3)
    ]
    assert list(map(len, steps)) == [0, 3]


def test_retry_after_holds_that_host_for_every_project_and_no_other_host(rig):
    rig.add("p", links("http://a.test/"))
    rig.finish(rig.step(), Health.THROTTLING, retry_after=20)
    rig.add("q", links("http://a.test/", "http://b.test/"))
    assert urls_of(rig.step(after=19)) == ["http://b.test/"]
    assert urls_of(rig.step(after=1)) == ["http://a.test/"]


def test_a_redirect_waits_for_its_new_host_and_a_retry_starts_over(rig):
    rig.add("p", links("http://a.test/", "http://b.test/busy"), host_concurrency=1, rate=1e-6, burst=2)
    moved, busy = rig.step()
    hop = Hop("http://b.test/landing", 1)
    assert rig.step(FetchReport(moved.lease, hop=hop)) == []
    (again,) = rig.finish([busy])  # with the bucket empty: a hop costs no token
    assert (again.url, again.hop, again.failures) == (moved.url, hop, 0)
    rig.add("p", host_concurrency=1)
    (retry,) = rig.finish([again], Health.THROTTLING, 100, reason=Reason.HTTP_4XX, retry_in=0)
    assert (retry.url, retry.hop, retry.failures) == (moved.url, None, 1)


def test_crawl_config_reaches_tasks_that_are_already_queued(rig):
    rig.add("p", links(*urls("a.test", 2)), host_concurrency=1, fetch=Fetch(timeout=1, robots_txt=False))
    (first,) = rig.step()
    rig.add("p", host_concurrency=2, fetch=Fetch(timeout=2, robots_txt=False))
    (second,) = rig.step()
    assert (first.options.fetch.timeout, second.options.fetch.timeout) == (1, 2)
    assert second.revision > first.revision


def test_100_000_links_go_in_by_chunks_and_then_delay_no_other_host(rig):
    rig.add("p", links("http://slow.test/", *urls("b.test", 30)), host_concurrency=1)
    hub, other = rig.step()
    report = FetchReport(hub.lease, Health.THROTTLING, 3600)
    rig.step(report, outcome(hub, links(*urls("slow.test", 100_000), priority=9)))
    receipt = rig.receipt
    for _ in range(10):
        (other,) = rig.finish([other])
    while receipt not in rig.acked:
        assert rig.tasks.record("p", hub.taskid).state == "leased"
        assert rig.active.wake_at <= rig.now
        rig.step()
    assert rig.tasks.record("p", hub.taskid).state == "succeeded"
    assert rig.progress().tally.pages == 100_031

    # Count SQLite's instructions: even one for each waiting task would show.
    thousands = []

    def meter(connection, *_):
        connection.set_progress_handler(lambda: thousands.append(1), 1000)

    event.listen(rig.databases[Part.TASKDB].engine, "checkout", meter)
    assert urls_of(rig.drain([other])) == urls("b.test", 30)[10:]
    rig.restart()
    assert len(rig.step(after=3600)) == 1
    assert len(thousands) < 50


@pytest.mark.parametrize("slots", [1, 4])
def test_projects_take_turns_at_a_common_host(rig, slots):
    for name in "pq":
        rig.add(name, links(*urls("a.test", 20)), host_concurrency=slots)
    assert [task.project for task in rig.drain()[:16]].count("p") == 8


def test_a_project_with_stalled_fetches_leaves_room_for_another(rig):
    for name in "pq":
        rig.add(name, links(*urls(f"{name}.test", 400)), host_concurrency=0)
    out = rig.step()
    for _ in range(3):
        out = rig.finish([task for task in out if task.project == "q"])
        assert [task.project for task in out] == ["q"] * 64


def test_slow_callbacks_hold_back_only_their_own_project(rig):
    for name in "pq":
        rig.add(name, links(*urls(f"{name}.test", 50)))
    out = rig.step()
    reports = [FetchReport(task.lease) for task in out]
    reports += [
        outcome(out[0], track=Track(process_time=5)),
        outcome(out[-1], track=Track(process_time=0.01)),
    ]
    out = rig.step(*reports)
    assert {task.project for task in out} == {"q"}


def activity(rig, *arguments, **depths):
    rig.step(snapshot=snapshot(*arguments, **depths))
    return rig.progress().activity


@pytest.mark.parametrize(
    ("settings", "schedule", "health", "reason", "wait"),
    [
        ({}, {}, None, Reason.FETCHING, None),
        ({"rate": 1, "burst": 1}, {}, None, Reason.RATE_LIMIT, None),
        ({"host_concurrency": 1}, {}, None, Reason.HOST_CONCURRENCY, None),
        ({"host_delay": (3, 3)}, {}, Health.FINE, Reason.HOST_DELAY, 3),
        ({"host_concurrency": 1}, {}, Health.THROTTLING, Reason.HOST_BACKOFF, 1),
        ({}, {"exetime": 9e9}, None, Reason.NOT_DUE, None),
    ],
)
def test_wait_reasons(rig, settings, schedule, health, reason, wait):
    rig.add("p", links(*urls("a.test", 3), **schedule), **settings)
    out = rig.step()
    if health is not None:
        rig.finish(out, health)
    found = activity(rig)
    assert (found.reason, found.until) == (reason, wait and rig.now + wait)
    assert found.host == ("a.test" if reason.startswith("host") else None)


@pytest.mark.parametrize("role", WORKERS)
def test_a_missing_worker_is_named(rig, role):
    rig.add("p", links("http://a.test/"))
    assert activity(rig, set(Role) - {role}).reason == f"no_{role}"


@pytest.mark.parametrize("pages", [5, 50])
@pytest.mark.parametrize("pile", [{"RESULT": 5}, {"RESULT": 990, "PROCESS": 1200}])
def test_a_lasting_pile_of_results_is_told_from_slow_callbacks(rig, pages, pile):
    rig.add("p", links(*urls("a.test", pages)))
    rig.step(*(FetchReport(task.lease) for task in rig.step()))
    callbacks = {"PROCESS": 4, "RESULT": 1}
    reasons = [activity(rig, **depths).reason for depths in (callbacks, callbacks, pile, pile, callbacks)]
    assert reasons == [*[Reason.PROCESSING] * 3, Reason.RESULT_SINK, Reason.PROCESSING]


def test_a_finished_project_waits_for_nothing(rig):
    rig.add("p", links("http://a.test/"))
    rig.drain(rig.step(snapshot=snapshot()))
    assert activity(rig) is None


def test_a_high_rate_is_kept_up_in_handfuls(rig):
    rig.add("p", links(*urls("a.test", 400)), rate=250, burst=25, host_concurrency=0)
    out, sizes = rig.step(), []
    for _ in range(100):
        out = rig.finish(out, after=0.01)
        sizes.append(len(out))
    assert min(filter(None, sizes)) >= 10
    assert 240 <= sum(sizes) <= 250


def test_a_large_step_takes_several_tasks_a_host_and_hosts_still_take_turns(rig):
    rig.add("p", links(*(url for host in range(384) for url in urls(f"h{host}.test", 3))))
    hosts = [url.split("/")[2] for url in urls_of(rig.drain())]
    assert len(set(hosts[:256])) == 128
    assert len(set(hosts[:768])) == 384


def test_an_ended_fetch_needs_no_commit_unless_a_task_waits_for_its_slot(rig):
    first, second, third = urls("a.test", 3)
    rig.add("p", links(first, second), host_concurrency=1)
    (task,) = rig.step()
    assert not rig.active.free_slots([(None, [FetchReport(task.lease)])])
    (task,) = rig.finish([task])
    assert not rig.active.free_slots([(None, [FetchReport(task.lease), outcome(task)])])
    assert not rig.active.free_slots([(None, [FetchReport(task.lease, hop=Hop(third, 1))])])
    assert rig.active.free_slots([(None, [FetchReport(task.lease)])])
    rig.submit(links(third))
    assert urls_of(rig.step()) == [third]
