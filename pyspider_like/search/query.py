"""What a person has typed, as the phrases to find and to avoid. Any text is a query."""

import re
import unicodedata
from typing import NamedTuple

# Scripts that put no spaces between words: Thai, kana, Han and Hangul. Each character is a word of the index, and
# a longer word is found as a phrase.
UNSPACED = (
    "\u0e01-\u0e2e\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
)

_LONGEST_QUERY = 500
_MOST_TERMS = 32
_CONTROLS = re.compile("[\0-\x08\x0e-\x1f\x7f\ud800-\udfff\ufdd0-\ufdef]")
_INVISIBLE = re.compile("[\xad\u200b\ufeff]")
_TERM = re.compile(r'(?:(?<!\S)(-))?(?:["“”„「『]([^"“”」』]*)["“”」』]?|([^\s"“”„「『]+))')
_RUN = re.compile(f"[{UNSPACED}]+|[^{UNSPACED}]+")


class Query(NamedTuple):
    wanted: list[str]
    unwanted: list[str]

    @property
    def whole_phrase(self) -> list[str]:
        """The whole of it as a phrase, which ranks higher, if it has several terms."""
        return [" ".join(self.wanted)] if len(self.wanted) > 1 else []


def plain(text: str) -> str:
    """With one spelling for full-width letters, ligatures and accents."""
    if text.isascii():
        return _CONTROLS.sub(" ", text)
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", _CONTROLS.sub(" ", text)))


def parse(text: str) -> Query:
    query = Query([], [])
    for minus, phrase, word in _TERM.findall(plain(text[:_LONGEST_QUERY]))[:_MOST_TERMS]:
        # In "python爬虫" the two words need not lie together.
        terms = [phrase or word] if phrase or minus else _RUN.findall(word)
        (query.unwanted if minus else query.wanted).extend(
            term for term in terms if any(map(str.isalnum, term))
        )
    return query
