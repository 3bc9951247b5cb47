"""Converting a text to UTF-8, so that it no longer declares its old charset."""

import errno
import os
import re

from pyspider_like.http.decoding import decode
from pyspider_like.model.headers import find_header

_LARGEST = 256 * 2**20
_SNIFFED = 2**16
_TEXT_TYPE = re.compile(r"text/|application/(\S+\+)?(xml|json|(x-)?javascript)\b", re.I)
_DECLARATION = re.compile(
    rb"""(<meta\s[^<>]{0,500}?charset\s*=\s*["']?|\A\s*<\?xml\s[^<>]{0,500}?encoding\s*=\s*["']|\A@charset\s+")[\w:.-]+""",
    re.I,
)
_IN_HEAD = re.compile(rb"(\ncontent-type:[^;\r\n]*)[^\r\n]*", re.I)


def recode(head: bytes, body: bytes) -> tuple[bytes, bytes]:
    """A body that is not text is left as it is."""
    if not _is_text(head, body[:_SNIFFED]):
        return head, body
    encoding, text = decode(find_header(head, "content-type"), body)
    body = body.removeprefix(b"\xef\xbb\xbf") if encoding == "utf-8" else text.encode()
    return _IN_HEAD.sub(rb"\1; charset=utf-8", head), _DECLARATION.sub(rb"\1utf-8", body)


def recode_file(path: str, head: bytes) -> bytes:
    with open(path, "r+b") as file:
        if _is_text(head, file.read(_SNIFFED)):
            if os.path.getsize(path) > _LARGEST:
                raise OSError(errno.EFBIG, "a text over 256 MiB cannot be converted to UTF-8")
            file.seek(0)
            head, body = recode(head, file.read())
            file.seek(0)
            file.write(body)
            file.truncate()
    return head


def _is_text(head: bytes, start: bytes) -> bool:
    """Servers call archives and pictures text, too, or give them no type. A NUL tells them apart."""
    kind = find_header(head, "content-type")
    if not _TEXT_TYPE.match(kind or "text/html"):
        return False
    return b"\0" not in start or "\0" not in decode(kind, start)[1]
