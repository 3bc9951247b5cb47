"""The passwords of the debugger's URLs. The browser gets them masked, and the server puts them back."""

import threading
from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct, json

from pyspider_like.model.urls import MASK, mask_userinfo, up_to_path, with_password_of

Answer = TypeVar("Answer", bound=Struct)

_MOST_KEPT = 1000


def masked(answer: Answer) -> Answer:
    text = json.encode(answer).decode()
    shown = mask_userinfo(text)
    return answer if shown == text else json.decode(shown, type=type(answer))


class Passwords:
    """A password goes back only into a URL of the same project, origin and user."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def remember(self, project: str, urls: Iterable[str]) -> None:
        with self._lock:
            for start in map(up_to_path, urls):
                if (shown := mask_userinfo(start)) != start:
                    self._known.pop((project, shown), None)
                    self._known[project, shown] = start
            while len(self._known) > _MOST_KEPT:
                del self._known[next(iter(self._known))]

    def restore(self, project: str, url: str) -> str | None:
        """The URL with its password put back, or None if that is masked and not known."""
        if MASK not in (shown := up_to_path(url)):
            return url
        start = self._known.get((project, shown))
        return start and with_password_of(start, url)
