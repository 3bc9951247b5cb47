"""Column types that mean the same on every dialect. MySQL's own would stop at 64 kB, ignore case when they
compare, and take the server's character set, which may be Latin-1."""

from sqlalchemy import BigInteger, Integer, LargeBinary, String, Text

_MYSQL = ("mysql", "mariadb")
_EXACT = "utf8mb4_bin"
_LONG = 2**29  # MySQL then picks LONGTEXT or LONGBLOB

ID = BigInteger().with_variant(Integer, "sqlite")
TEXT = Text().with_variant(Text(_LONG, collation=_EXACT), *_MYSQL)
BYTES = LargeBinary().with_variant(LargeBinary(_LONG), *_MYSQL)


def key(length: int) -> String:
    """Text that is short enough to index."""
    return String(length).with_variant(String(length, collation=_EXACT), *_MYSQL)
