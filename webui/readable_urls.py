"""URLs with their non-Latin text spelled out, for people to read. A link keeps the URL as it is stored."""

import re
import unicodedata
from urllib.parse import quote, unquote

# Escapes of ASCII stay, since %2F and / are different things.
_ESCAPES = re.compile(r"(?:%[89a-f][0-9a-f])+", re.IGNORECASE)
_HOST = re.compile(r"^(\w+://(?:[^/?#]*@)?)([^/?#:]+)")
_TEXT_CATEGORIES = ("L", "M", "N", "Pd", "Pi", "Pf", "Ps", "Pe", "Sc")
_TEXT_PUNCTUATION = "\u3001\u30fb"  # the ideographic comma and middle dot
# Letters and marks that draw nothing, or that draw a slash, a dot, a colon, a question mark or an equals sign.
_MISLEADING = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef"
    "\u01c0-\u01c3\u0241\u0242\u0294\u02d0\u02d1\u0337\u0338\u1400\u141f\u1420\u1427\u2cc6\u2cc7"
    "\u3033\u30a0\u4e3f\ua4f8-\ua4fd\ua78f]"
)
# Cyrillic and Greek letters that pass for Latin ones.
_LATIN_LOOKALIKES = re.compile(
    "[\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0455\u0456\u0458\u04bb\u04cf\u0501\u051b\u051d"
    "\u03b1\u03b9\u03bd\u03bf\u03c1]"
)


def spelled_out(url: str) -> str:
    """What could hide, reorder or imitate a part of the URL is shown as an escape."""
    if "xn--" in url:
        url = _HOST.sub(lambda found: found[1] + ".".join(map(_label, found[2].split("."))), url)
    url = _ESCAPES.sub(lambda found: unquote(found[0], errors="surrogateescape"), url)
    if url.isascii() and url.isprintable():
        return url
    return "".join(each if _is_text(each) else quote(each, errors="surrogateescape") for each in url)


def _is_text(character: str) -> bool:
    if character.isascii():
        return character.isprintable()
    is_written = unicodedata.category(character).startswith(_TEXT_CATEGORIES)
    has_separator = not set(unicodedata.normalize("NFKC", character)).isdisjoint("/\\.:?#@&= ")
    return character in _TEXT_PUNCTUATION or (
        is_written and not has_separator and not _MISLEADING.match(character)
    )


def _label(label: str) -> str:
    if not label.startswith("xn--"):
        return label
    try:
        text = label[4:].encode().decode("punycode")
    except UnicodeError:
        return label
    passes_for_ascii = _LATIN_LOOKALIKES.sub("", unicodedata.normalize("NFKC", text)).isascii()
    return text if all(map(_is_text, text)) and not passes_for_ascii else label
