"""Making a feed, or any other XML, well-formed. Many are not, and a reader is expected to cope."""

import re
from collections import Counter
from html import escape, unescape

# Only what a strict parser would refuse, or would keep apart from the text around it.
_CDATA_OR_AMPERSAND = re.compile(
    r"<!\[CDATA\[(.*?)(?:]]>|\Z)|<!--.*?(?:-->|\Z)|&(?!(?:amp|lt|gt|quot|apos);)(#?\w{1,32};)?", re.DOTALL
)
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LETTER = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff"
_PLAIN_NAME = rf"[{_LETTER}][{_LETTER}0-9.-]*+"
_NAME = rf"{_PLAIN_NAME}(?::{_PLAIN_NAME})?+"
# These two are compiled on first use: well-formed XML needs neither.
_PIECE = rf"""(?sx)<(?P<end>/?)(?P<name>{_NAME})(?P<rest>(?:[^<>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|))*+)(?P<close>>?)
    |<!--.*?(?:-->|\Z)|<\?[^<>]*+>|<!(?i:doctype)[^<>\[]*+(?:\[.*?(?:]\s*+>|\Z)|>)
    |(?P<text><?[^<]*+)"""
_ATTRIBUTE = rf"""({_NAME})\s*+(?:=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?"""


def with_plain_text(xml: str) -> str:
    """CDATA, a stray `&` and HTML's entities become ordinary text."""
    return _CDATA_OR_AMPERSAND.sub(_as_text, xml).lstrip()


def _as_text(found: re.Match[str]) -> str:
    if found[1] is not None:
        return escape(found[1], quote=False)
    if found[2] and len(character := unescape(found[0])) <= 2 and character[1:] != ";":
        # As a number, since a new line that is written out in an attribute is read as a space.
        return "".join(f"&#{ord(each)};" for each in _NOT_IN_XML.sub("", character))
    return found[0] if found[0].startswith("<") else "&amp;" + found[0][1:]


def rebuilt(xml: str) -> str:
    """Tags are balanced and prefixes declared. Whatever lies outside the root element moves into it."""
    pieces: list[str] = []
    stack: list[str] = []
    open_names: Counter[str] = Counter()
    used: set[str] = set()
    root: tuple[str, dict[str, str]] | None = None
    for piece in re.finditer(_PIECE, _NOT_IN_XML.sub("", xml)):
        name = piece["name"]
        # A tag that never ends is text: trying again inside it would take quadratic time.
        if not piece["close"]:
            text = piece[0] if name else piece["text"] or ""
            pieces.append(text.replace("<", "&lt;").replace(">", "&gt;"))
        elif piece["end"]:
            while open_names[name]:
                open_names[closed := stack.pop()] -= 1
                pieces.append(f"</{closed}>")
                if closed == name:
                    break
        else:
            attributes = _attributes(piece["rest"].removesuffix("/"))
            used.update((name, *attributes))
            if root is None:
                root = name, attributes
            elif piece["rest"].endswith("/"):
                pieces.append(f"<{name}{_written(attributes)}/>")
            else:
                pieces.append(f"<{name}{_written(attributes)}>")
                stack.append(name)
                open_names[name] += 1
    name, attributes = root or ("xml", {})
    for prefix in sorted({each.partition(":")[0] for each in used if ":" in each} - {"xml", "xmlns"}):
        attributes.setdefault(f"xmlns:{prefix}", f"urn:undeclared:{prefix}")
    ends = (f"</{each}>" for each in reversed([name, *stack]))
    return "".join([f"<{name}{_written(attributes)}>", *pieces, *ends])


def _attributes(written: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, *values in re.findall(_ATTRIBUTE, written):
        if (value := "".join(values)) or not name.startswith("xmlns:"):
            found.setdefault(name, value)
    return found


def _written(attributes: dict[str, str]) -> str:
    quoted = (value.replace("<", "&lt;").replace('"', "&quot;") for value in attributes.values())
    return "".join(f' {name}="{value}"' for name, value in zip(attributes, quoted, strict=True))
