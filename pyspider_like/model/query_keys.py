"""Telling an API key in a URL's query from a parameter that says what is asked for."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from pyspider_like.model.spellings import SHORTEST_SECRET, spellings_of
from pyspider_like.model.task import Pairs

_CLEAR_NAME = re.compile(
    r"(?:api|app|access|auth|client|consumer|private|secret|subscription)[-_]?(?:key|token)\Z|"
    r"(?:secret|passw(?:or)?d)\Z",
    re.IGNORECASE,
)
KEY_NAME_ENDINGS = "key|token|secret|passw(?:or)?d|auth|app_?id"  # a pattern
_POSSIBLE_NAME = re.compile(rf"(?:{KEY_NAME_ENDINGS})\Z", re.IGNORECASE)
_PLACE_IN_LIST = re.compile(r"page|next|cursor|continu|start", re.IGNORECASE)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")


class QueryKey(NamedTuple):
    name: str
    value: str  # as it is in the URL
    may_be_data: bool = False  # it could also be the id of a record

    @property
    def has_clear_name(self) -> bool:
        return _CLEAR_NAME.search(self.name) is not None

    @property
    def is_random(self) -> bool:
        return len(self.value) >= 16 and len(_CHANGE_OF_KIND.findall(self.value)) >= 3


def possible_keys(url: str) -> Iterator[QueryKey]:
    """`api_key=letmein` and `key=AIzaSyB4x9Qm2Lw7` may be one, but `key=blue` is not."""
    for param in url.partition("#")[0].partition("?")[2].split("&"):
        name, _, value = param.partition("=")
        if len(value) >= SHORTEST_SECRET and _POSSIBLE_NAME.search(name) and not _PLACE_IN_LIST.search(name):
            key = QueryKey(name, value)
            if key.has_clear_name or key.is_random:
                yield key


@lru_cache(maxsize=64)
def key_masks(keys: tuple[QueryKey, ...]) -> Pairs:
    """For a `Masker`. A value that may also be a word or an id is masked only after its name."""
    masks: dict[str, str] = {}
    for key in keys:
        if key.is_random and not key.may_be_data:
            for value in (key.value, unquote(key.value), unquote_plus(key.value)):
                masks |= dict.fromkeys(spellings_of(value), "***")
        else:
            masks[f"{key.name}={key.value}"] = f"{key.name}=***"
    return tuple(masks.items())
