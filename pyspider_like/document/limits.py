"""Refusing markup, or JSON, whose tree would take minutes or gigabytes to build.

Neither parser can be interrupted. libxml2 needs some 300 bytes for an element or an attribute, and time by the square
of a tag's attributes. Counting them costs more than parsing, so quick tests first clear nearly every page.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice

from pyspider_like.model.errors import PageError

MOST_ELEMENTS = 1_000_000
MOST_ATTRIBUTES = 2_000_000
MOST_IN_A_TAG = 20_000
MOST_CONTAINERS = 3_000_000  # in JSON. Two characters of it can take 90 bytes
# Tags with more attributes than this share that allowance, or many that are just under it would add up.
_LONG_TAG = 1_000
UNCHECKED_BYTES = 128 * 1024
# The quick test looks at the markup this often. A tag over the limit has _LONG_TAG attributes after some probe.
_PROBE_BYTES = 16 * 1024
_SEPARATORS = b"\t\n\f\r /\"'"

# The tokenizer of the HTML standard. Nothing backtracks, so the time is linear.
_NAME = rb"[a-z][^\t\n\f\r />]*+"
_ATTRIBUTE = rb"""[\t\n\f\r /]*+[^\t\n\f\r />][^\t\n\f\r />=]*+
    (?>[\t\n\f\r ]*+=[\t\n\f\r ]*+(?>"[^"]*+"?|'[^']*+'?|[^\t\n\f\r >]*+)|)"""
_TAG = rb"""<(?:(?P<end>/?)(?P<name>%s)(?P<attributes>(?:%s)*+)(?P<close>[\t\n\f\r /]*+>?)
    |!--(?:-?>|.*?(?:--!?>|\Z))
    |[!?/][^>]*+)""" % (_NAME, _ATTRIBUTE)
_REST_OF_TAG = rb"(?:%s){0,%d}+(?P<more>%s)?" % (_ATTRIBUTE, _LONG_TAG, _ATTRIBUTE)
_SCRIPT_MARK = rb"<!(?=--)|-->|</?script[\t\n\f\r />]"
_TO_CONTAINER = r"""(?s)(?:[^"\[{]++|"(?:[^"\\]++|\\.?)*+"?)*+([\[{]|\Z)"""  # passes over strings
_HOLDS_TEXT = frozenset(b"script style title textarea xmp iframe noembed noframes plaintext".split())


@cache
def _compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Patterns are compiled on first use, since most crawls never need them."""
    return re.compile(pattern, re.VERBOSE | re.DOTALL | re.IGNORECASE)


def check_html(markup: bytes) -> None:
    _check(markup, _HOLDS_TEXT)


def check_xml(markup: bytes) -> None:
    """For markup without CDATA sections."""
    _check(markup, frozenset())


def _check(markup: bytes, holds_text: frozenset[bytes]) -> None:
    if len(markup) <= UNCHECKED_BYTES or not (_may_have_too_many(markup) or _may_have_long_tag(markup)):
        return
    attributes = in_long_tags = 0
    for elements, count in enumerate(_attribute_counts(markup, holds_text), 1):
        if count > _LONG_TAG and (in_long_tags := in_long_tags + count) > MOST_IN_A_TAG:
            raise too_large(f"over {MOST_IN_A_TAG:,} attributes in one tag, or in a few")
        if elements > MOST_ELEMENTS:
            raise too_large(f"over {MOST_ELEMENTS:,} elements")
        if (attributes := attributes + count) > MOST_ATTRIBUTES:
            raise too_large(f"over {MOST_ATTRIBUTES:,} attributes")


def check_json(*texts: str) -> None:
    """Texts that are parsed together share the limit. Strings and numbers cost too little to need one."""
    if sum(map(len, texts)) <= MOST_CONTAINERS:
        return
    if sum(text.count("[") + text.count("{") for text in texts) <= MOST_CONTAINERS:
        return
    nested = (text for text in texts if re.match(r"\s*+[\[{]", text))
    containers = (found for text in nested for found in re.finditer(_TO_CONTAINER, text) if found[1])
    if next(islice(containers, MOST_CONTAINERS, None), None):
        raise too_large(f"over {MOST_CONTAINERS:,} arrays and objects of JSON")


def too_large(what: str) -> PageError:
    return PageError(
        f"The page has {what}, so parsing it would take too much time or memory. "
        "Read response.text instead, or assign a part of it to response.content."
    )


def _may_have_too_many(markup: bytes) -> bool:
    if len(markup) <= min(3 * MOST_ELEMENTS, 2 * MOST_ATTRIBUTES):
        return False
    if markup.count(b"<") > MOST_ELEMENTS:
        return True
    return len(markup) - len(markup.translate(None, _SEPARATORS)) > MOST_ATTRIBUTES


def _may_have_long_tag(markup: bytes) -> bool:
    rest_of_tag, room = _compiled(_REST_OF_TAG).match, 2 * len(markup)
    for start in _possible_tags(markup):
        rest = rest_of_tag(markup, start)
        # Without `room`, a page could have each probe read all that follows it.
        if rest is None or rest["more"] or (room := room - (rest.end() - start)) < 0:
            return True
    return False


def _possible_tags(markup: bytes) -> Iterator[int]:
    """For each probe, the places from which the attributes of a tag that is open there could go on.

    Such a tag began after the last `>` before the probe, or else that `>` is in one of its quoted values.
    """
    find_tag, searched = _compiled(b"<" + _NAME).search, 0
    if tag := find_tag(markup):
        yield tag.end()
    for probe in range(_PROBE_BYTES, len(markup), _PROBE_BYTES):
        if (bracket := markup.rfind(b">", probe - _PROBE_BYTES, probe)) < 0:
            continue
        if tag and tag.start() < bracket and (tag := find_tag(markup, bracket)):
            yield tag.end()
        for quote in b"\"'":
            opening = markup.rfind(quote, searched, bracket)
            if opening > 0 and markup[max(opening - 16, 0) : opening].rstrip()[-1:] in (b"=", b""):
                yield markup.find(quote, bracket) + 1 or len(markup)
        searched = bracket


def _attribute_counts(markup: bytes, holds_text: frozenset[bytes]) -> Iterator[int]:
    """The number of attributes of each start tag, and 0 for each comment."""
    attributes = _compiled(_ATTRIBUTE).finditer
    for tag in tags(markup, holds_text):
        start, end = tag.span("attributes")
        count = len(list(islice(attributes(markup, start, end), MOST_IN_A_TAG + 1))) if start < end else 0
        if count or not tag["end"]:  # an end tag's attributes are dropped, but only after they are all read
            yield count


def tags(markup: bytes, holds_text: frozenset[bytes] = _HOLDS_TEXT) -> Iterator[re.Match[bytes]]:
    """Start tags, end tags and comments, with the groups `end`, `name`, `attributes` and `close`."""
    find_tag, position = _compiled(_TAG).search, 0
    while tag := find_tag(markup, position):
        position = tag.end()
        yield tag
        name = b"" if tag["end"] else (tag["name"] or b"").lower()
        if name in holds_text and not tag["close"].endswith(b"/>"):  # libxml2 lets any tag close itself
            position = _end_of_text(markup, position, name)


def _end_of_text(markup: bytes, start: int, name: bytes) -> int:
    if name == b"plaintext":
        return len(markup)
    if name != b"script":
        found = _compiled(rb"</%s[\t\n\f\r />]" % name).search(markup, start)
        return found.start() if found else len(markup)
    # After `<!--` and then `<script>`, the next `</script>` does not end the element.
    escapes = 0
    for mark in _compiled(_SCRIPT_MARK).finditer(markup, start):
        if mark[0] == b"-->":
            escapes = 0
        elif mark[0] == b"<!":
            escapes = escapes or 1
        elif not mark[0].startswith(b"</"):
            escapes = escapes and 2
        elif escapes == 2:
            escapes = 1
        else:
            return mark.start()
    return len(markup)
