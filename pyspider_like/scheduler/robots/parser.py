"""Reading the text of a robots.txt. A test holds its leniency equal to that of Protego, Scrapy's parser."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress

from pyspider_like.scheduler.robots.paths import PathRules

_AGENT, _ALLOW, _DISALLOW, _DELAY, _SITE_WIDE, _OTHER = range(6)
_FIELDS = {
    **dict.fromkeys(("user-agent", "useragent", "user agent"), _AGENT),
    "allow": _ALLOW,
    **dict.fromkeys(("disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"), _DISALLOW),
    **dict.fromkeys(("crawl-delay", "crawl delay"), _DELAY),
    **dict.fromkeys(("sitemap", "sitemaps", "site-map", "host"), _SITE_WIDE),
    **dict.fromkeys(("request-rate", "request rate", "visit-time", "visit time"), _OTHER),
}


def names_in(text: str) -> set[str]:
    """Whom its User-agent lines name."""
    return {_name(value) for field, value in _directives(text, "agent") if field == _AGENT and value}


def name_for(names: set[str], agent: str) -> str:
    """The longest of the names that begins a word of the user agent."""
    lowered = agent.lower()
    ours = [
        name
        for name in names
        if name != "*" and name in lowered and re.search(rf"(?<![\w-]){re.escape(name)}", lowered)
    ]
    return max(sorted(ours), key=len, default="*")


def read_group(text: str, name: str) -> tuple[PathRules, float]:
    """The rules and the Crawl-delay of all the groups that are headed by this name."""
    patterns, delay = [], 0.0
    is_ours = in_heading = False
    for field, value in _directives(text):
        if field == _SITE_WIDE:
            continue
        if field == _AGENT:
            is_ours = (is_ours and in_heading) or _name(value) == name
        in_heading = field == _AGENT
        if is_ours and value:
            if field in (_ALLOW, _DISALLOW):
                patterns.append((value, field == _ALLOW))
            elif field == _DELAY:
                with suppress(ValueError):
                    delay = float(value) if 0 <= float(value) < math.inf else delay
    return PathRules(patterns), delay


def _name(value: str) -> str:
    return value.lower().replace("*", "") or value[:1]


def _directives(text: str, containing: str = "") -> Iterator[tuple[int, str]]:
    for line in text.splitlines():
        if containing and containing not in line.lower():
            continue
        line = line.partition("#")[0]
        key, colon, value = line.partition(":")
        if colon and (field := _FIELDS.get(key.strip().lower())) is not None:
            yield field, value.strip()
        elif colon and not value[:1].strip():
            yield _OTHER, ""
        elif words := line.split():  # the colon is missing, or belongs to the value
            for count in (1, 2):
                if (field := _FIELDS.get(" ".join(words[:count]).lower())) is not None:
                    yield field, " ".join(words[count:])
                    break
            else:
                if colon:
                    yield _OTHER, ""
