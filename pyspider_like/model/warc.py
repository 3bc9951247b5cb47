"""What the writing and the reading of WARC files agree on."""

import re
import zlib
from collections.abc import Mapping
from hashlib import sha256

from pyspider_like.model.masking import without_secrets
from pyspider_like.model.urls import without_passwords

# WARC lets a tool add fields of its own, which others ignore.
BODY_DIGEST_FIELD = "Request-Body-Digest"  # of a request record, which has no body
# Of the page that a POST was redirected to: the id of that redirect. Each POST may find another page there.
REDIRECT_FIELD = "Redirected-From"
CHECKSUM_FIELD = "Header-Checksum"  # the format has none for the header of an uncompressed record
COUNTED_FIELD = "Ends-With-Count"  # of an export's first record
COUNT_FIELD = "Record-Count"  # of its last: how many came before
FORBIDDEN_TYPE = "application/x.pyspider-like.robots-txt"  # of the metadata record of a page that it forbade
RENDERING_TYPE = "application/x.pyspider-like.rendering+json"  # of the metadata record of a rendered page

# The fields that decide what a record answers. A tool that copies records may add or rewrite others.
_CHECKED_FIELDS = (
    *("warc-type", "warc-record-id", "warc-date", "warc-target-uri", "warc-concurrent-to", "content-type"),
    *(BODY_DIGEST_FIELD.lower(), REDIRECT_FIELD.lower()),
)
# A password's field in a form, in JSON or in a multipart body.
_PASSWORD_FIELD = re.compile(
    r"(pass(?:w(?:or)?d|phrase|code)|pwd|(?:(?<![a-z0-9])|(?<=%5B))(?:pass|pw|secret))"
    r'(?:(?:%5D)?=[^&]*|"\s*:\s*"(?:[^"\\]|\\.)*"|"\r\n\r\n[^\r]*)',
    re.IGNORECASE,
)
# A parameter that says who asks, and not for what. A secret's mark stays, since it tells one key from another.
_KEY_PARAMETER = re.compile(
    r"([?&;](?:(?:access|auth|api|private)[-_]?token|api[-_]?key|client[-_]?secret|jsessionid|phpsessid)=)"
    r"""(?!<|%3C)[^&#;?\s"'>]+""",
    re.IGNORECASE,
)


def header_checksum(fields: Mapping[str, str]) -> str:
    """The names in `fields` must be in lower case."""
    values = "\n".join(fields.get(name, "").strip() for name in _CHECKED_FIELDS)
    return f"crc32:{zlib.crc32(values.encode(errors='replace')):08x}"


def without_keys(text: str) -> str:
    """With the passwords, API keys and session ids of its URLs masked."""
    return _KEY_PARAMETER.sub(r"\1***", without_passwords(text))


def has_password(body: bytes) -> bool:
    return _PASSWORD_FIELD.search(body.decode("latin-1")) is not None


def request_body_digest(body: bytes) -> str:
    """Tells the requests to one URL apart. It leaves secrets and passwords out, so none can be guessed from it."""
    text = _PASSWORD_FIELD.sub(r"\1", without_secrets(body.decode(errors="surrogateescape")))
    return f"sha256:{sha256(text.encode(errors='surrogateescape')).hexdigest()}"
