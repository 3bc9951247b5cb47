"""`result_key`: when two results are the same thing."""

from collections.abc import Sequence

from msgspec import DecodeError, Raw, json

from pyspider_like.model.fields import is_filled
from pyspider_like.model.urls import md5string

_decode = json.Decoder(dict[str, Raw]).decode


def key_values(result: str, names: Sequence[str]) -> list[Raw] | None:
    """None unless the result is a mapping that has all these fields filled."""
    try:
        record = _decode(result)
        values = [record[name] for name in names]
    except (DecodeError, RecursionError, KeyError):
        return None
    return values if values and all(map(is_filled, values)) else None


def key_digest(result: str, names: Sequence[str]) -> str | None:
    """7 and "7" are one key, since a listing and a product's page may give either."""
    if not names or (values := key_values(result, names)) is None:
        return None
    return md5string(b"\0".join([json.encode(names), *(bytes(value).strip(b'"') for value in values)]))
