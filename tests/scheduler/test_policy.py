"""The rules that are functions of a task and a clock."""

import math
import time
from datetime import datetime

import pytest

from pyspider_like.http.health import health_of, retry_after
from pyspider_like.http.retry import retry_delay
from pyspider_like.model.outcome import Health
from pyspider_like.model.page import Page
from pyspider_like.model.project import ScriptInfo, Timer
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Options, Schedule, Task
from pyspider_like.model.timers import next_firing
from pyspider_like.scheduler.bucket import TokenBucket
from pyspider_like.scheduler.hosts.policy import FAILURES_BEFORE_BACKOFF, Host
from pyspider_like.scheduler.seen import Seen

INFO = ScriptInfo(host_concurrency=8)


def delays(status, retries=3, table=None):
    options = Options(schedule=Schedule(retries=retries))
    tasks = [Task("p", "t", "u", options, failures=failures) for failures in range(4)]
    return [retry_delay(task, status_reason(status), status, table or {}) for task in tasks]


def test_retry_delays():
    assert delays(500) == delays(408) == delays(429) == [1, 5, 25, None]
    assert delays(404) == delays(500, retries=0) == [None] * 4
    assert delays(500, retries=-1, table={0: 30, "": 99}) == [30, 99, 99, 99]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("7", 7), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("-1", 0), ("soon", 0), ("9" * 30, 3600)],
)
def test_retry_after(value, seconds):
    page = Page(Task("p", "t", "u"), "u", 503, f"HTTP/1.1 503\r\nRetry-After: {value}\r\n".encode())
    assert (health_of(page), retry_after(page, now=100)) == (Health.THROTTLING, seconds)


def test_a_bucket_holds_one_token_at_least_and_bears_a_clock_set_back():
    bucket = TokenBucket(rate=0.5, burst=0, now=100)
    assert bucket.available(100) == 1
    bucket.spend(1)
    assert [bucket.available(now) for now in (50, 51, 52)] == [0, 0, 1]


def test_scattered_failures_pause_no_host():
    host = Host(60)
    for health in ([Health.STRAINED] * (FAILURES_BEFORE_BACKOFF - 1) + [Health.FINE]) * 3:
        host.record(health, 0, False, 0)
        assert host.allowance(INFO, 0).slots == 8


@pytest.mark.parametrize(
    ("patience", "expected"), [(math.inf, [1, 2, 4, 8, 16, 30, 30]), (60, [1, 2, 4, 8, 16, 29])]
)
def test_pauses_double_up_to_a_limit_and_the_last_ends_with_patience(patience, expected):
    host, now, pauses = Host(patience), 0, []
    for attempt in range(len(expected)):
        host.record(Health.THROTTLING, 0, attempt > 0, now)
        pauses.append(host.allowance(INFO, now).until - now)
        now += pauses[-1]
    assert pauses == expected


def test_a_host_is_given_up_only_when_two_probes_fail_past_patience():
    host, health = Host(60), Health.STRAINED
    for _ in range(FAILURES_BEFORE_BACKOFF):
        host.record(health, 0, False, 0)
    assert host.allowance(INFO, 0).reason is Reason.HOST_BACKOFF
    for request in "ab":
        assert host.allowance(INFO, 60).probe
        host.record(health, 0, True, 60, request)
    assert host.allowance(INFO, 60).reason is Reason.HOST_DOWN
    assert host.allowance(INFO, 90).probe


def test_a_success_that_was_under_way_does_not_lift_retry_after():
    host = Host(60)
    host.record(Health.THROTTLING, 100, False, 0)
    host.record(Health.FINE, 0, False, 1)
    assert (host.allowance(INFO, 99).slots, host.can_forget(99)) == (0, False)


def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    seen = Seen(generation_bytes=1000)
    keys = [str(n) for n in range(100)]
    for key in keys:
        seen.remember("p", key, (None, 0, 0))
        assert not seen.misses("p", ["0"], Options(), 0, 0)
    assert 80 < len(seen.misses("p", keys, Options(), 0, 0)) < 99


@pytest.fixture
def new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()
    next_firing.cache_clear()


@pytest.mark.parametrize(
    ("cron", "last", "upcoming"),
    [
        ("0 9 * * MON", "2027-01-02T12:00-05:00", "2027-01-04T09:00-05:00"),
        ("*/10 * * * *", "2027-11-07T01:20-05:00", "2027-11-07T01:30-05:00"),  # the second 1:20 that night
        ("30 1 * * *", "2027-11-07T01:30-04:00", "2027-11-08T01:30-05:00"),
        ("30 2 * * *", "2027-03-13T02:30-05:00", "2027-03-14T03:30-04:00"),  # there is no 2:30
    ],
)
def test_cron_follows_local_time_through_clock_changes(new_york, cron, last, upcoming):
    last, upcoming = (datetime.fromisoformat(text).timestamp() for text in (last, upcoming))
    assert next_firing(Timer("tick", cron=cron), last) == upcoming
