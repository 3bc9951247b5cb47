"""Encoding the values that scripts hand over: results, `save` and messages."""

from collections.abc import Mapping
from os import PathLike, fspath

import msgspec

from pyspider_like.model.errors import ScriptError

_REFUSALS = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)


class BadResultError(ScriptError):
    """A result that JSON cannot hold."""


def _plain(value: object) -> object:
    if isinstance(value, str):  # such as the strings that XPath returns
        return str.__str__(value)
    if isinstance(value, float):  # such as NumPy's
        return float(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PathLike):
        return fspath(value)
    kind_name = type(value).__name__
    advice = "; take its .text() or an attribute" if "Element" in kind_name else ""
    raise TypeError(f"it holds a {kind_name}{advice}")


_json = msgspec.json.Encoder(enc_hook=_plain)
_msgpack = msgspec.msgpack.Encoder(enc_hook=_plain)


def encode_result(result: object) -> str:
    try:
        return _json.encode(result).decode()
    except _REFUSALS as error:
        raise BadResultError(f"The result cannot be stored as JSON: {error}.") from None


def pack(value: object, what: str) -> bytes:
    try:
        return _msgpack.encode(value)
    except _REFUSALS as error:
        raise ScriptError(f"{what} cannot be stored: {error}.") from None


def unpack(packed: bytes | None) -> object:
    return None if packed is None else msgspec.msgpack.decode(packed)


def printable(text: str) -> str:
    """Text from a script may hold lone surrogates, which no encoder takes."""
    return text.encode(errors="backslashreplace").decode()
