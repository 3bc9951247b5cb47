"""One spelling for the text that is indexed and for queries, and the way back to the text as it was written."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate

# Around a match. No indexed text holds them. A search server would trim control characters off a snippet's ends.
MARK, END_MARK = "\ufdd0", "\ufdd1"

_CONTROLS = re.compile("[\0-\x08\x0e-\x1f\x7f\ud800-\udfff\ufdd0-\ufdef]")
_IGNORED = (
    "\xad\u200b\u200d\u2060\ufeff\ufe00-\ufe0f\U000e0100-\U000e01ef"  # invisible
    # The points of Hebrew and Arabic, which most writers leave out, unlike the vowel signs of other scripts.
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u0652\u0670\u06d6-\u06dc"
)
_IS_IGNORED = re.compile(f"[{_IGNORED}]").match
_ACCENT = re.compile("[\u0300-\u036f]")
_ICONS = "\ue000-\uf8ff"  # for private use, which SQLite would take for letters
_NON_JOINER = "\u200c"
_TRADEMARKS = "™℠"  # no words, as ® is none
_STYLED = "\U0001d400-\U0001d7ff\U0001ee00-\U0001eeff\U0001f100-\U0001f2ff\U0002f800-\U0002fa1f"
_UNIT = re.compile(r"(?<![^\W\d])[^\W\d]{1,2}[²³]\Z")

_Replace = Callable[[re.Match[str]], str]


def without_controls(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def fold(text: str) -> str:
    """Ordinary letters and digits for full-width ones, ligatures and the like. The indexes see to case and accents."""
    return text if text.isascii() else _folded(text, re.Pattern.sub)


def as_written(marked: str, written: str) -> str:
    """`marked` is a part of `fold(written)`, with marks. Returns that part of `written`, with them."""
    steps: list[_Offsets] = []

    def substitute(pattern: re.Pattern[str], replace: _Replace, text: str) -> str:
        steps.append(offsets := _Offsets())
        return pattern.sub(partial(offsets.record, replace), text)

    parts = re.split(f"[{MARK}{END_MARK}]", marked)
    if (position := _folded(written, substitute).find("".join(parts))) < 0:
        return marked
    # The part's start, each mark's start and end, and the part's end.
    edges = list(accumulate(map(len, parts), initial=position))
    ends = {*range(2, len(edges), 2), len(edges) - 1}
    for offsets in reversed(steps):
        edges = [offsets.before(edge, is_end=number in ends) for number, edge in enumerate(edges)]
    text, done = "", edges[0]
    for start, end in zip(edges[1:-1:2], edges[2:-1:2], strict=True):
        if end > done:  # two words may come from one character
            text += written[done:start] + MARK + written[max(start, done) : end] + END_MARK
            done = end
    return text + written[done : edges[-1]]


class _Offsets:
    """Where one substitution has changed a text."""

    def __init__(self) -> None:
        self._changes = [(0, 0, 0, 0)]  # the start and end afterwards, and before

    def record(self, replace: _Replace, match: re.Match[str]) -> str:
        _, last_end, _, last_old_end = self._changes[-1]
        start, replacement = match.start() + last_end - last_old_end, replace(match)
        self._changes.append((start, start + len(replacement), *match.span()))
        return replacement

    def before(self, offset: int, is_end: bool) -> int:
        nearest = bisect_right(self._changes, offset, key=lambda change: change[0]) - 1
        start, end, old_start, old_end = self._changes[nearest]
        if offset >= end:
            return old_end + offset - end
        return old_end if is_end and offset > start else old_start


def _folded(text: str, substitute: Callable[[re.Pattern[str], _Replace, str], str]) -> str:
    variants, clusters = _patterns()
    text = substitute(variants, _respell, text)
    if unicodedata.is_normalized("NFC", text) and not _ACCENT.search(text):
        return text
    return substitute(clusters, _compose, text)


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One matches a character that has another spelling, and the other a character with its combining marks."""
    characters = list(map(chr, range(0x80, 0x10000)))
    variants = "".join(
        each
        for each in filter(unicodedata.decomposition, characters)
        if each not in _TRADEMARKS
        and (spelling := unicodedata.normalize("NFKC", each)) != each
        and (each.isalnum() or _is_mark(each) or any(map(str.isalnum, spelling)))
    )
    marks = "".join(filter(_is_mark, characters))
    return (
        re.compile(f"[{variants}{_STYLED}{_IGNORED}{_ICONS}{_NON_JOINER}]"),
        re.compile(f"(?s).[{marks}\u1160-\u11ff]+"),  # Hangul's vowels and finals compose too
    )


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def _compose(cluster: re.Match[str]) -> str:
    """An accent that makes no letter with its base, such as a Russian stress mark, is dropped."""
    return _ACCENT.sub("", unicodedata.normalize("NFC", cluster[0]))


@cache
def _spelling(character: str) -> tuple[str, bool]:
    """The plain spelling, and whether it is part of the word beside it. A sign, fraction or raised digit is not."""
    if _IS_IGNORED(character):
        return "", True
    if unicodedata.category(character) == "Co":
        return " ", True
    spelling = unicodedata.normalize("NFKC", character)
    is_sign = unicodedata.category(character) in ("No", "So", "Sc") or character == "\N{INFORMATION SOURCE}"
    return spelling, not is_sign or unicodedata.east_asian_width(spelling[0]) == "W"


def _respell(match: re.Match[str]) -> str:
    character, text, at = match[0], match.string, match.start()
    before, after = text[at - 1 : at], text[at + 1 : at + 2]
    if character == _NON_JOINER:  # it separates words in Persian, but only shapes them in India's scripts
        return "" if "\u0900" <= before <= "\u0dff" else character
    spelling, is_part = _spelling(character)
    if is_part:
        return spelling
    style = _style(character)
    if style == "<sub>":  # H₂O, but 101₂
        return f" {spelling}" if before.isdecimal() else spelling
    if _UNIT.search(text, max(at - 2, 0), at + 1):  # km², but a footnote²
        return spelling
    makes_words = style == "<super>" or (len(spelling) == 1 and spelling.isalpha())  # 10¹², and ⓢⓐⓛⓔ
    left, right = ("" if makes_words and _style(each) == style else " " for each in (before, after))
    return left + spelling + right


def _style(character: str) -> str:
    return character and unicodedata.decomposition(character).partition(" ")[0]
