"""The name that a server gives a file in Content-Disposition (RFC 6266)."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote

from pyspider_like.model.headers import find_header
from pyspider_like.model.paths import confined

_LONGEST_HEADER = 4096  # the standard library parses it in quadratic time
# Control characters, and the marks that make `gpj.exe` read as `exe.jpg`.
_INVISIBLE = re.compile("[\0-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]")
_ACCENT_IN_A_WORD = re.compile(rb"(?<![\x80-\xff])[\x80-\xff][a-z]|[A-Za-z][a-z][\x80-\xff]{2}[a-z]")


def filename_in(head: bytes) -> str | None:
    """A name that is safe in any folder: it has no path, is not hidden, and is valid on Windows."""
    if not (value := find_header(head, "content-disposition")):
        return None
    from email.message import Message  # late, like the imports below: most crawls never need them

    message = Message()
    message["Content-Disposition"] = _as_text(value[:_LONGEST_HEADER].encode("latin-1"), head)
    try:
        parameters = message.get_params([], "content-disposition")
    except (TypeError, ValueError):  # numbered pieces of a name that do not fit together
        return None
    names: list[str | tuple[str | None, str | None, str]] = [
        given for key, given in parameters if key.lower() == "filename"
    ]
    extended = [_extended(given) for given in names if isinstance(given, tuple)]
    plain = [_unescaped(given) for given in names if isinstance(given, str)]
    return next(filter(None, map(_safe, extended + plain)), None)


def with_filename(head: bytes, name: str | None) -> bytes:
    """The head with a Content-Disposition, for a file whose name came with an earlier answer."""
    if not name or filename_in(head):
        return head
    status, _, rest = (head or b"HTTP/1.1 200 OK").partition(b"\r\n")
    line = f"Content-Disposition: attachment; filename*=UTF-8''{quote(name)}"
    return b"\r\n".join((status, line.encode(), rest))


def _as_text(raw: bytes, head: bytes) -> str:
    """A name is too short for a detector, which takes most GBK names for Korean or Japanese."""
    from w3lib.encoding import http_content_type_encoding

    declared = http_content_type_encoding(find_header(head, "content-type"))
    guessed = None if _ACCENT_IN_A_WORD.search(raw) else "gb18030"
    # ISO-8859-1 is what servers declare when nobody has told them anything.
    for encoding in filter(None, ("utf-8", None if declared == "cp1252" else declared, guessed)):
        with suppress(UnicodeError):
            return raw.decode(encoding)
    return raw.decode("cp1252", errors="replace")


def _extended(given: tuple[str | None, str | None, str]) -> str:
    """The value of `filename*`. Empty if it cannot be decoded, so that `filename` counts."""
    charset, _, text = given
    if max(text, default="") > "\xff":  # it was sent unescaped
        return text
    try:
        return text.encode("latin-1").decode(charset or "utf-8")
    except (LookupError, ValueError):
        return ""


def _unescaped(name: str) -> str:
    """Browsers undo percent-escapes and the encoded words of mail, though the standard has neither."""
    from email.errors import HeaderParseError
    from email.header import decode_header, make_header

    with suppress(LookupError, ValueError, HeaderParseError):
        if name.isascii():
            return str(make_header(decode_header(name))) if "=?" in name else unquote(name, errors="strict")
    return name


def _safe(name: str) -> str:
    last = re.split(r"[/\\]", _INVISIBLE.sub("", name))[-1].lstrip().rstrip(". ")
    return confined(re.sub(r"\A[.~-]", "_", last))  # not hidden, a home folder or a command's option
