"""Column types that mean the same on every dialect. MySQL's own would stop at 64 kB, ignore case and trailing
spaces when they compare, and take the server's character set, which may be Latin-1."""

from typing import Any

from sqlalchemy import BigInteger, Integer, LargeBinary, String, Text
from sqlalchemy.ext.compiler import compiles

_MYSQL = ("mysql", "mariadb")
_LONG = 2**29  # MySQL then picks LONGTEXT or LONGBLOB

ID = BigInteger().with_variant(Integer, "sqlite")
TEXT = Text().with_variant(Text(_LONG, collation="utf8mb4_bin"), *_MYSQL)
BYTES = LargeBinary().with_variant(LargeBinary(_LONG), *_MYSQL)


class _ExactString(String):
    pass


@compiles(_ExactString, *_MYSQL)
def _without_padding(type_: _ExactString, compiler: Any, **_: Any) -> str:
    """Only the connection tells the two servers apart: a mysql:// URL may lead to either."""
    return f"VARCHAR({type_.length}) COLLATE {exact_collation(compiler.dialect.is_mariadb)}"


def exact_collation(is_mariadb: bool) -> str:
    return "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"


def key(length: int) -> String:
    """Text that is short enough to index."""
    return _ExactString(length)
