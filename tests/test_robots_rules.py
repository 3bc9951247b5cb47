"""Reading robots.txt."""

import time

import protego
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyspider_like.model.task import Fetch
from pyspider_like.scheduler.robots import Rules
from pyspider_like.storage.sites import StoredRobots

AGENT = "pyspider-like/1.0"


def rules(body):
    return Rules(StoredRobots(body, AGENT, 0))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(encoding, line_end):
    text = line_end.join(["\ufeffUser-agent: *", "Crawl-delay: 2", "Disallow: /café"])
    assert rules(text.encode(encoding)).judge("http://h/caf%C3%A9", Fetch()) == (False, 2)


def test_thousands_of_names_over_thousands_of_rules_do_not_stall_the_scheduler():
    names = "".join(f"User-agent: bot{number}\n" for number in range(5000))
    paths = "".join(f"Disallow: /{number}/\n" for number in range(5000))
    started = time.process_time()
    read = rules(f"{names}User-agent: *\n{paths}".encode())
    assert read.judge("http://h/4999/", Fetch()) == (False, 0)
    assert time.process_time() - started < 3


NAMES = ["*", "pyspider", "PySpider-Like # us", "spider", "like", "Googlebot", "google*", "other", ""]
LINES = st.sampled_from(
    [f"{field}{name}" for field in ("User-agent: ", " user agent ") for name in NAMES]
    + ["Disallow: /", "Disallow: /a", "Allow: /a/b", "Disallow:", "Crawl-delay: 3", "Sitemap: /s", ""] * 3
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(LINES, max_size=12))
def test_the_group_is_the_one_that_protego_would_choose(lines):
    text = "\n".join(lines)
    ours, whole = rules(text.encode()), protego.Protego.parse(text)
    for agent in (AGENT, "Mozilla/5.0 (compatible; Googlebot/2.1)", "curl/8"):
        for url in ("http://h/", "http://h/a", "http://h/a/b"):
            expected = whole.can_fetch(url, agent), whole.crawl_delay(agent) or 0
            assert ours.judge(url, Fetch(user_agent=agent)) == expected
