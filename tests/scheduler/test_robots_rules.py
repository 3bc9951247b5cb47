"""Reading robots.txt."""

import itertools
import time
from unittest.mock import patch

import protego
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyspider_like.model.task import Fetch
from pyspider_like.scheduler.robots import paths
from pyspider_like.scheduler.robots.cache import Rules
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
    + [
        "disalow /a",
        "Allow /a:b",
        "Crawl delay 2",
        "Crawl-delay: nan",
        "Noindex: /",
        "a:b",
        "junk",
        "Host: h",
    ]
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


PIECES = [
    "/",
    "a",
    "b",
    "/catalogue",
    "*",
    "$",
    "?",
    "=",
    "%2f",
    "%2A",
    "%61",
    "%25",
    "%",
    "é",
    "%C3%A9",
    "%FF",
]
PATHS = st.lists(st.sampled_from([*PIECES, "/index.html"]), max_size=4).map("".join)
PATTERNS = st.tuples(st.sampled_from(["Allow: /", "Disallow: /", "Disallow: *", "Allow: "]), PATHS).map(
    "".join
)


@pytest.mark.parametrize("few_rules", [0, 100], ids=["indexed", "scanned"])
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(PATTERNS, max_size=6), st.lists(PATHS, max_size=4))
def test_paths_are_judged_as_protego_would(few_rules, lines, tried):
    text = "\n".join(["User-agent: *", *lines])
    ours, theirs = rules(text.encode()), protego.Protego.parse(text)
    near_misses = [line.partition(" ")[2].replace("*", filler) for line in lines for filler in ("", "ab")]
    with patch.object(paths, "_FEW_RULES", few_rules):
        for path in [*tried, *near_misses]:
            for url in (f"http://h/{path.removeprefix('/')}", f"http://h/{path.strip('/$')}"):
                assert ours.judge(url, Fetch())[0] == theirs.can_fetch(url, AGENT), url


def test_a_url_is_tried_against_few_of_many_wildcard_rules():
    read = rules(
        ("User-agent: *\n" + "".join(f"Disallow: /*/item-{n}/*.pdf\n" for n in range(20_000))).encode()
    )
    with patch.object(paths, "_rest_matches", wraps=paths._rest_matches) as tried:
        assert not read.judge("http://h/shop/item-12345/a.pdf", Fetch())[0]
        assert read.judge("http://h/shop/item-12345/a.html", Fetch())[0]
        assert read.judge("http://h/shop/item-20000/a.pdf", Fetch())[0]
    assert tried.call_count < 200


def test_rules_that_defeat_the_index_forbid_what_would_take_too_long_to_judge():
    lines = (
        f"Disallow: /*{'*'.join(direct_messages)}\n"
        for direct_messages in itertools.permutations("abcdefgh", 6)
    )
    read = rules(f"User-agent: *\n{''.join(lines)}".encode())
    with patch.object(paths, "_rest_matches", wraps=paths._rest_matches) as tried:
        assert not read.judge("http://h/abcde", Fetch())[0]
    assert tried.call_count <= 5000
