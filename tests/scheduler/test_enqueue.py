"""Which links become tasks, and which tasks run again."""

from dataclasses import dataclass

import pytest
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from pyspider_like.model.outcome import Links, call
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, Validators
from pyspider_like.model.urls import md5string
from pyspider_like.scheduler.reports import LINKS_PER_COMMIT
from pyspider_like.scheduler.seen import Seen
from tests.rigs.scheduler import links, outcome, running, urls, urls_of

URL = "http://a.test/"


@pytest.fixture
def rig(tmp_path, database_urls):
    with running(tmp_path, database_urls) as rig:
        yield rig


@dataclass
class Modelled:
    state: str
    itag: str | None
    crawled: float = 0


def offer(model, taskid, schedule, now):
    """The rules for a link, with no cache and no batches."""
    old = model.get(taskid)
    state = "cancelled" if schedule.cancel else "pending"
    if old is None:
        if not schedule.cancel:
            model[taskid] = Modelled(state, schedule.itag)
        return
    stale = schedule.itag not in (None, old.itag) or 0 <= schedule.age <= now - old.crawled
    if schedule.force_update or (stale and old.state != "pending"):
        old.state, old.itag = state, schedule.itag


@st.composite
def some_links(draw):
    found = draw(st.lists(st.sampled_from(urls("a.test", 4)), min_size=1, unique=True))
    naming = draw(st.sampled_from([None, None, md5string, str]))
    force_update, cancel = draw(st.sampled_from([(False, False)] * 3 + [(True, False), (True, True)]))
    return links(
        *found,
        taskids=naming and list(map(naming, found)),
        age=draw(st.sampled_from([-1, 0, 10])),
        itag=draw(st.sampled_from([None, "a", "b"])),
        force_update=force_update,
        cancel=cancel,
    )


CANCEL = links(URL, force_update=True, cancel=True)
BY_ID = links(URL, taskids=[md5string(URL)], itag="b")
pages = st.lists(some_links(), min_size=1, max_size=4)
events = st.lists(st.one_of(pages, pages, st.sampled_from(["succeed", "fail", "restart", 6])), max_size=14)


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(history=events, cache_bytes=st.sampled_from([1, 400, 10**6]))
@example(history=[[links(URL)], [links(URL, taskids=[URL])]], cache_bytes=10**6)
@example(history=[[links(URL)], [CANCEL], [links(URL, age=10)]], cache_bytes=10**6)
@example(history=[[links(URL)], [CANCEL, links(URL, age=10)]], cache_bytes=10**6)
@example(
    history=[[links(URL, itag="a")], "succeed", [BY_ID], "succeed", [links(URL, itag="a")]], cache_bytes=10**6
)
def test_dedupe_is_that_of_a_plain_dict(tmp_path_factory, history, cache_bytes):
    model, out = {}, []
    with running(tmp_path_factory.mktemp("data")) as rig:
        rig.add()
        for event in ["restart", *history]:
            if event == "restart":
                rig.restart()
                rig.active._state.seen = Seen(cache_bytes)
            elif event in ("succeed", "fail"):
                out += rig.step()
                while out:  # revoked leases among them
                    out = rig.finish(out, reason=Reason.HTTP_4XX if event == "fail" else None)
                for task in model.values():
                    if task.state == "pending":
                        task.state, task.crawled = "failed" if event == "fail" else "succeeded", rig.now
            elif isinstance(event, int):
                rig.now += event
            else:
                rig.submit(call("finder"))
                out += rig.step()
                out += rig.step(outcome(next(t for t in reversed(out) if t.taskid == "finder"), *event))
                for found in event:
                    for taskid in found.taskids or map(md5string, found.urls):
                        offer(model, taskid, found.options.schedule, rig.now)
            stored = {
                record.taskid: "pending" if record.state in ("queued", "leased") else record.state
                for record in rig.tasks.records("p")
                if record.taskid != "finder"
            }
            assert stored == {taskid: task.state for taskid, task in model.items()}
            if model:
                rig.tally()


def test_duplicates_are_counted_and_projects_do_not_share_them(rig):
    rig.add("p", links(URL, URL), links(URL))
    rig.add("q", links(URL))
    assert [task.project for task in rig.drain()] == ["p", "q"]
    assert (rig.tally("p").drops, rig.tally("q").drops) == ({Reason.DUPLICATE: 2}, {})


def test_exetime_holds_a_task_even_across_a_restart(rig):
    rig.add("p", links(URL, exetime=rig.now + 100))
    assert rig.step() == []
    rig.restart()
    assert rig.step(after=99) == []
    assert rig.active.wake_at == rig.now + 1
    assert urls_of(rig.step(after=1)) == [URL]


def test_a_retry_waits_and_keeps_its_place_in_line(rig):
    rig.add("p", links(URL))
    (first,) = rig.step()
    assert rig.finish([first], reason=Reason.HTTP_5XX, retry_in=5) == rig.step(after=4) == []
    (second,) = rig.step(after=1)
    assert (second.enqueued, second.failures, second.is_first_attempt) == (first.enqueued, 1, False)
    rig.finish([second], reason=Reason.HTTP_5XX)
    assert (rig.tally().retries, rig.tally().failed, rig.tasks.record("p", first.taskid).attempts) == (
        1,
        1,
        2,
    )


def test_auto_recrawl_goes_on_after_a_failure_until_cancelled(rig):
    rig.add("p", links(URL, age=10, auto_recrawl=True))
    (task,) = rig.step()
    for reason in (None, Reason.HTTP_4XX, None):
        assert rig.finish([task], reason=reason) == rig.step(after=9) == []
        (again,) = rig.step(after=1)
        assert (again.enqueued > task.enqueued, again.failures, rig.tally().pending) == (True, 0, 1)
        task = again
    rig.submit(CANCEL)
    assert rig.finish([task]) == rig.step(after=100) == []
    assert rig.tally().cancelled == 1


@pytest.mark.parametrize("change", [None, "script", "itag", "rerun"])
def test_validators_are_sent_only_if_nothing_has_changed(rig, change):
    validators = Validators("v1", etag="x")
    rig.add("p", links(URL), digest="v1")
    rig.finish(rig.step(), validators=validators)
    if change == "rerun":
        rig.tasks.rerun("p")
    again = links(URL, age=0, itag="new" if change == "itag" else None)
    rig.add("p", again, digest="v2" if change == "script" else "v1")
    assert rig.step()[0].validators == (None if change else validators)


@pytest.mark.parametrize("together", [True, False])
def test_a_rerun_takes_an_edited_call_although_another_page_links_there_first(rig, together):
    lists = urls("a.test", 2)
    rig.add("p", links(*lists))
    own, other = rig.step()
    rig.drain([other, *rig.step(outcome(own, Links(Options("old"), [URL])))])
    rig.tasks.rerun("p")
    out = {task.url: task for task in rig.step()}
    rig.finish([out[URL]])
    outcomes = [outcome(out[url], Links(Options("new"), [URL])) for url in reversed(lists)]
    again = rig.step(*outcomes) if together else rig.step(outcomes[0]) + rig.step(outcomes[1])
    assert [(task.url, task.options.callback) for task in again] == [(URL, "new")]


def test_a_rerun_passes_an_edit_on_through_a_page_that_it_has_already_read(rig):
    def asks(task, url, save):
        return rig.step(outcome(task, Links(Options(save=save), [url])))

    top, middle, leaf = urls("a.test", 3)
    rig.add("p", links(top))
    (task,) = asks(*rig.step(), middle, b"1")
    rig.drain(asks(task, leaf, b"1"))
    rig.tasks.rerun("p")
    out = {task.url: task for task in rig.step()}
    assert asks(out[middle], leaf, b"1") == []
    (task,) = asks(out[top], middle, b"2")
    assert [(each.url, each.options.save) for each in asks(task, leaf, b"2")] == [(leaf, b"2")]


def test_a_shorter_path_brings_a_page_nearer_under_max_depth(rig):
    rig.add("p", call("on_start"))
    (task,) = rig.step()
    (task, lagging) = rig.step(outcome(task, links("http://a.test/1", "http://a.test/lagging", max_depth=2)))
    (task,) = rig.step(outcome(task, links("http://a.test/2", max_depth=2)))
    (deep,) = rig.step(outcome(task, links(URL, max_depth=2)))
    rig.finish([deep])
    (near,) = rig.step(outcome(lagging, links(URL, max_depth=2)))
    assert (lagging.depth, deep.depth, near.depth, near.url) == (0, 2, 1, URL)
    assert rig.tasks.record("p", near.taskid).parent == lagging.url


def test_max_pages_drops_by_name_and_can_be_raised(rig):
    rig.add("p", links(*urls("a.test", 5)), call("on_start"), max_pages=3)
    assert len(rig.drain()) == 4
    assert rig.tally().drops == {Reason.MAX_PAGES: 2}
    rig.add("p", links(*urls("a.test", 5)), max_pages=4)
    assert urls_of(rig.drain()) == ["http://a.test/3"]


def test_a_huge_page_that_asks_for_itself_again_loses_no_links(rig):
    rig.add("p", links(URL))
    (hub,) = rig.step()
    rig.step(outcome(hub, links(URL, force_update=True), links(*urls("b.test", 3 * LINKS_PER_COMMIT))))
    for _ in range(3):
        rig.step()
    assert rig.tally().pending == 3 * LINKS_PER_COMMIT + 1
