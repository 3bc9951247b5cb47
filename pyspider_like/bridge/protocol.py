"""A request and its reply, as A-Parser's Redis API writes them."""

import re
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw, Struct, json

from pyspider_like.bridge.keys import Keys
from pyspider_like.bridge.source import LARGEST_REQUEST
from pyspider_like.model.errors import RequestError

_SHAPE = "[queryId, parser, preset, query, overrideOpts, apiOpts]"
_LONGEST_KEY = 1000
_ID = re.compile(rb'\s*\[\s*("(?:[^"\\]|\\.){1,%d}"|-?[\d.]{1,100})\s*[,\]]' % _LONGEST_KEY)


class BridgeRequest(Struct):
    """Filled in as far as it could be read, so that even a bad one gets a reply where it has an id."""

    id: Raw | None = None  # as it was written
    id_text: str = ""
    reply_key: str = ""
    is_wrapped: bool = False
    parser: str = ""
    preset: str = ""
    query: str = ""
    overrides: dict[str, Any] = {}
    ignored: list[str] = []

    def read(self, entry: bytes, keys: Keys) -> None:
        entry = entry.removeprefix(b"\xef\xbb\xbf")
        if found := _ID.match(entry):
            with suppress(DecodeError, UnicodeDecodeError):
                value = json.decode(found[1])
                self.id, self.id_text = Raw(found[1]), value if isinstance(value, str) else found[1].decode()
                if not keys.is_reserved(key := f"{keys.requests}:{self.id_text}"):
                    self.reply_key = key
        parts = _parts(entry)
        if self.id is None:
            raise RequestError(
                f"Its queryId must be a number, or a text of 1 to {_LONGEST_KEY:,} characters."
            )
        self._read_api_options(_mapping(parts, 5, "apiOpts"), keys)
        if not self.reply_key:
            raise RequestError("Its queryId would put the reply into one of our own keys.")
        if not 4 <= len(parts) <= 6:
            raise RequestError(f"A request is {_SHAPE}, the last two optional. This has {len(parts)} parts.")
        self.parser, self.preset = _text(parts[1], "parser"), _text(parts[2] or "default", "preset")
        self.query = _text(parts[3], "query")
        self.overrides = _mapping(parts, 4, "overrideOpts")

    def _read_api_options(self, options: dict[str, Any], keys: Keys) -> None:
        if (key := options.pop("output_queue", None)) not in (None, ""):
            if len(key := _text(key, "output_queue")) > _LONGEST_KEY or keys.is_reserved(key):
                raise RequestError(
                    f"output_queue cannot be {key!r:.100}, nor any key of requests or of our own."
                )
            self.reply_key, self.is_wrapped = key, True
        self.ignored = list(options)

    def reply(self, fields: dict[str, Any], query: str, retries: int, error: str | None) -> bytes:
        success = int(error is None)
        result = {
            **fields,
            "query": {"orig": self.query, "first": self.query, "query": query},
            "info": {"success": success, "retries": retries},
            "success": success,
        }
        if error is not None:
            result["error"] = error
        if self.ignored:
            result["ignored"] = self.ignored
        return json.encode({"queryId": self.id, "results": result} if self.is_wrapped else result)


def _parts(entry: bytes) -> list[Any]:
    if len(entry) > LARGEST_REQUEST:
        raise RequestError(f"The request is over {LARGEST_REQUEST:,} bytes.")
    try:
        parts = json.decode(entry)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(f"The request is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(parts, list):
        raise RequestError(f"A request is a JSON array: {_SHAPE}.")
    return parts


def _text(value: object, name: str) -> str:
    if type(value) not in (str, int):
        raise RequestError(f"Its {name} must be a text, not {json.encode(value).decode():.60}.")
    return str(value)


def _mapping(parts: list[Any], place: int, name: str) -> dict[str, Any]:
    value = parts[place] if place < len(parts) else None
    if value in (None, []):  # PHP writes an empty object as []
        return {}
    if not isinstance(value, dict):
        raise RequestError(f'Its {name} must be an object, as in {{"option": "value"}}.')
    return value
