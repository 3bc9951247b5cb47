"""From text to the bytes that a browser sends for it, in a query or a form."""

import re
from functools import cache, lru_cache
from itertools import groupby
from unicodedata import normalize
from urllib.parse import quote_from_bytes

from frostwork.encoding import decode, resolve_label

UTF8 = "UTF-8"
_SENT_AS_UTF8 = (None, "UTF-16BE", "UTF-16LE", "replacement")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_OTHER_SCHEME = re.compile(r"[\0- ]*(?!https?:)[a-z][a-z\d+.-]*:", re.IGNORECASE | re.ASCII)
_RAW_IN_QUERY = bytes(range(0x21, 0x7F)).translate(None, b"\"#'<>")

# The first bytes of the pairs that each encoding writes. Some read more than they write.
_LEAD_BYTES = {
    "Big5": [*range(0xA1, 0xFF)],
    "EUC-JP": [0x8E, *range(0xA1, 0xFF)],
    "EUC-KR": [*range(0x81, 0xFF)],
    "GBK": [*range(0x81, 0xFF)],
    "gb18030": [*range(0x81, 0xFF)],
    "Shift_JIS": [*range(0x81, 0xA0), *range(0xE0, 0xED), *range(0xFA, 0xFD)],
}
# Where the Encoding Standard's encoders are not the reverse of its decoders.
_IRREGULAR = {
    "Big5": {
        "═": b"\xf9\xf9",
        "╞": b"\xf9\xe9",
        "╡": b"\xf9\xeb",
        "╪": b"\xf9\xea",
        "十": b"\xa4\x51",
        "卅": b"\xa4\xca",
    },
    "EUC-JP": {"¥": b"\\", "\u203e": b"~", "\u2212": b"\xa1\xdd"},
    "gb18030": {"€": b"\xa2\xe3"},
    "Shift_JIS": {"¥": b"\\", "\u203e": b"~", "\u2212": b"\x81\x7c"},
}
_HALF_WIDTH = re.compile("[\uff61-\uff9d]")
_SOUND_MARKS = {0xFF9E: 0x309B, 0xFF9F: 0x309C}
_JIS_ROMAN = {"¥": b"\x1b(J\\\x1b(B", "\u203e": b"\x1b(J~\x1b(B"}


@lru_cache(maxsize=256)
def request_encoding(*labels: str) -> str:
    """The web's name for the first of these that it knows, or for what a browser sends in its place."""
    name = next(filter(None, (resolve_label(label) for label in labels if label.isascii())), None)
    return UTF8 if name in _SENT_AS_UTF8 else str(name)


def encode_text(text: str, encoding: str, missing: bytes = b"&#%d;") -> bytes:
    """`encoding` comes from `request_encoding`. `missing` stands for a character that it lacks, by number."""
    if encoding == UTF8 or text.isascii():
        return text.encode(errors="xmlcharrefreplace")
    if encoding == "ISO-2022-JP":
        return _iso_2022_jp(text, missing)
    table = _table(encoding)
    if encoding == "gb18030":  # which has four bytes for all else
        return b"".join(table.get(each) or each.encode(encoding, "xmlcharrefreplace") for each in text)
    return b"".join(table.get(each) or missing % ord(each) for each in text)


def encode_query(link: str, encoding: str) -> str:
    """A browser escapes a link's query in the encoding of its page, and the rest of the link in UTF-8."""
    if link.isascii() or encoding == UTF8 or _OTHER_SCHEME.match(link):
        return link

    def escaped(run: re.Match[str]) -> str:
        return quote_from_bytes(encode_text(run[0], encoding, b"%%26%%23%d%%3B"), _RAW_IN_QUERY)

    address, hash_mark, fragment = link.partition("#")
    path, question_mark, query = address.partition("?")
    return f"{path}{question_mark}{_NOT_ASCII.sub(escaped, query)}{hash_mark}{fragment}"


@cache
def _table(encoding: str) -> dict[str, bytes]:
    """The reverse of the decoder that read the page. Python's own codecs lack characters such as € in GBK."""
    codes = [bytes([byte]) for byte in range(1, 256)]
    codes += [bytes([lead, trail]) for lead in _LEAD_BYTES.get(encoding, ()) for trail in range(0x40, 0xFF)]
    characters = decode(b"\0".join(codes), encoding).split("\0")
    table = dict(zip(reversed(characters), reversed(codes), strict=True))  # of two codes, the first counts
    table.pop("\ufffd", None)
    return {**table, "\0": b"\0", **_IRREGULAR.get(encoding, {})}


def _iso_2022_jp(text: str, missing: bytes) -> bytes:
    """This encoding has EUC-JP's pairs without their high bits, between two escape sequences."""
    table, parts = _table("EUC-JP"), []
    text = _HALF_WIDTH.sub(lambda kana: normalize("NFKC", kana[0]), text).translate(_SOUND_MARKS)
    for is_pair, run in groupby(text, lambda each: table.get(each, b"") >= b"\xa1"):
        if is_pair:
            parts.append(b"\x1b$B%b\x1b(B" % bytes(byte & 0x7F for each in run for byte in table[each]))
        else:
            parts += [
                each.encode() if each.isascii() else _JIS_ROMAN.get(each) or missing % ord(each)
                for each in run
            ]
    return b"".join(parts)
