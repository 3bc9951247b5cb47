"""Taking secrets' values out of text, and leaving marks that name them.

| Mark | Is found in | Is given its value again |
|---|---|---|
| `<secret:NAME>` | What is shown: results, errors and logs | Never |
| `<secret:NAME>`, `<secret:NAME:SPELLING>` | A stored URL | Always |
| `<secret:NAME:SPELLING#TAG>` | Any other stored part of a request | If the tag is its project's |

A page cannot forge either of the last two to have a secret sent to it. A normalised URL has no `<`, and a
project's tag is random and is never sent.
"""

import logging
import re
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Any

from msgspec import json

from pyspider_like.model.spellings import SHORTEST_SECRET, spell, spellings_of
from pyspider_like.model.task import Pairs
from pyspider_like.model.urls import WEB_SCHEMES, host_of, normalize, without_passwords

MARK_START = "<secret:"
_MARK = re.compile(r"<secret:(\w+)(?::([\w.]+))?(?:#(\w+))?>")
# The other half of a Basic login is no secret, and base64 would mix the two.
_BASIC = re.compile(r"(?<=basic )[A-Z0-9+/]+=*", re.IGNORECASE)
_DECODED_BASIC = re.compile(r"<base64#(\w+)>(.*?)</base64>", re.DOTALL)
_JSON_TEXT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(:?)')
_SHORTEST_BEGINNING = 12


def shown(text: str) -> str:
    """Stored text, with only the names left in its marks. It is the same for every value that a secret takes."""
    return _DECODED_BASIC.sub(r"\2", _MARK.sub(r"<secret:\1>", text)) if MARK_START in text else text


def names_in(text: str) -> list[str]:
    """The names of the secrets that stored text has marks for."""
    return [mark[1] for mark in _MARK.finditer(text)]


def revealed(text: str, tag: str | None, value_of: Callable[[str], str]) -> str:
    """Gives the marks with this tag their values. None stands for any tag, and is only for a project's settings."""

    def value(mark: re.Match[str]) -> str:
        return spell(value_of(mark[1]), mark[2] or "plain") if tag in (None, mark[3]) else mark[0]

    def encoded(login: re.Match[str]) -> str:
        return b64encode(login[2].encode(errors="surrogateescape")).decode() if login[1] == tag else login[0]

    return _DECODED_BASIC.sub(encoded, _MARK.sub(value, text)) if MARK_START in text else text


def revealed_url(url: str, value_of: Callable[[str], str]) -> str:
    if MARK_START not in url or not url.startswith(WEB_SCHEMES):  # any other kind may hold a `<` of its own
        return url
    return _MARK.sub(lambda mark: spell(value_of(mark[1]), mark[2] or "url"), url)


def in_json(text: str, change: Callable[[str], str], keys: bool = True) -> str:
    """Changes only the strings in a JSON text, so that it keeps its shape."""

    def changed(found: re.Match[str]) -> str:
        if found[2] and not keys:
            return found[0]
        before = json.decode(found[1])
        return found[0] if (after := change(before)) == before else json.encode(after).decode() + found[2]

    return _JSON_TEXT.sub(changed, text)


class Masker:
    """Finds some secrets by their values, in every spelling."""

    def __init__(self, secrets: Iterable[tuple[str, str]], others: Pairs = ()) -> None:
        """`others` are further texts to mask, such as the passwords in a script's URLs, each with how it is shown."""
        secrets = sorted(secrets, reverse=True)  # of two names for one value, the first is used
        self._found = {
            text: (name, spellings)
            for name, value in secrets
            for text, spellings in spellings_of(value).items()
        }
        self._others = dict(others)
        self._texts = sorted({*self._found, *self._others}, key=len, reverse=True)
        self._escaped = {*self._texts, *(spell(text, "json") for text in self._texts)}
        # A mark is passed over, since a value may be a part of one, such as its own name.
        self._pattern = re.compile("|".join([_MARK.pattern, *map(re.escape, self._texts)]))
        self._urls = [
            (name, url) for name, value in secrets if (url := normalize(value)).startswith(WEB_SCHEMES)
        ]
        self._beginnings: dict[str, list[str]] = {}
        for text in self._found:
            if len(text) > _SHORTEST_BEGINNING and not text.startswith("http"):
                self._beginnings.setdefault(text[:_SHORTEST_BEGINNING], []).append(text)

    def finds(self, text: str) -> bool:
        return any(map(text.__contains__, self._texts))  # many times quicker than the pattern

    def mask(self, text: str) -> str:
        if not self.finds(text):
            return text
        return self._pattern.sub(lambda found: self._shown(found[0]), self._with_logins_decoded(text, "{0}"))

    def mask_json(self, text: str) -> str:
        return in_json(text, self.mask) if any(map(text.__contains__, self._escaped)) else text

    def mask_message(self, text: str) -> str:
        """For an error or a log, which may quote just the beginning of a long value."""
        text = self.mask(text)
        for beginning, wholes in self._beginnings.items():
            if beginning in text:
                first, *parts = text.split(beginning)
                for part in (beginning + rest for rest in parts):
                    length = max(sum(takewhile(bool, map(eq, part, whole))) for whole in wholes)
                    first += self._shown(wholes[0]) + part[length:]
                text = first
        return text

    def conceal(self, text: str, tag: str, likely: str = "plain") -> str:
        """With marks that `revealed` undoes. A value that reads the same in many spellings is taken to be in the
        `likely` one, which matters once it has been changed for one that does not."""
        if not self.finds(text):
            return text
        text = self._with_logins_decoded(text, f"<base64#{tag}>{{0}}</base64>")
        return self._pattern.sub(lambda found: self._mark(found[0], likely, "plain", f"#{tag}"), text)

    def conceal_url(self, url: str) -> str:
        """A normalised URL, with marks that `revealed_url` undoes. Its host stays, since tasks are queued by it."""
        if not url.startswith(WEB_SCHEMES):
            return self.mask(url)
        if not (self._urls or self.finds(url)):
            return url

        def marked(part: str) -> str:
            return self._pattern.sub(lambda found: self._mark(found[0], "url", "url"), part)

        scheme, _, authority, path = url.split("/", 3)
        login, at, host = authority.rpartition("@")
        start = ""
        for name, whole in self._urls:
            own = spell(whole, "path")
            if not start and len(own) >= SHORTEST_SECRET and path.startswith(own) and host_of(whole) == host:
                start, path = f"<secret:{name}:path>", path.removeprefix(own)
        return f"{scheme}//{marked(login)}{at}{host}/{start}{marked(path)}"

    def _shown(self, text: str) -> str:
        return f"<secret:{self._found[text][0]}>" if text in self._found else self._others.get(text, text)

    def _mark(self, text: str, likely: str, unwritten: str, tag: str = "") -> str:
        if text not in self._found:
            return text
        name, spellings = self._found[text]
        spelling = likely if likely in spellings else spellings[0]
        return f"<secret:{name}{'' if spelling == unwritten else f':{spelling}'}{tag}>"

    def _with_logins_decoded(self, text: str, form: str) -> str:
        def decoded(found: re.Match[str]) -> str:
            with suppress(ValueError):
                login = b64decode(found[0]).decode()
                if self.finds(login) and b64encode(login.encode()).decode() == found[0]:
                    return form.format(login)
            return found[0]

        return _BASIC.sub(decoded, text)


@lru_cache(maxsize=64)
def masker_of(secrets: Pairs, others: Pairs = ()) -> Masker:
    return Masker(secrets, others)


class _Known:
    """The secrets that this process has met. None of them may reach its logs or its standard streams."""

    def __init__(self) -> None:
        self.masker = Masker(())
        self._secrets: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def add(self, secrets: Iterable[tuple[str, str]]) -> None:
        if new := set(secrets) - self._secrets:
            with self._lock:
                self._secrets = self._secrets | new
                self.masker = Masker(self._secrets)
                mask_logs()


_known = _Known()


def keep_out_of_logs(secrets: Pairs) -> None:
    _known.add(secrets)


def without_secrets(text: str) -> str:
    return _known.masker.mask_message(text)


def masked(text: str) -> str:
    """For a log or a terminal: without the secrets that this process knows, and the passwords of URLs."""
    return without_passwords(without_secrets(text))


class _MaskedRecords:
    """Masks each log record as it is made, and so for every handler, a script's or a program's own too."""

    def __init__(self, make: Callable[..., logging.LogRecord]) -> None:
        self._make = make

    def __call__(self, *arguments: Any, **options: Any) -> logging.LogRecord:
        record = self._make(*arguments, **options)
        try:
            message = record.getMessage()
        except Exception:  # the handler reports that, with the arguments
            record.args = tuple(masked(repr(each)) for each in record.args or ())
        else:
            if (safe := masked(message)) != message:
                record.msg, record.args = safe, None
        if record.exc_info:
            with suppress(Exception):
                record.exc_text = masked(logging.Formatter().formatException(record.exc_info))
        return record


def mask_logs() -> None:
    if not isinstance(make := logging.getLogRecordFactory(), _MaskedRecords):
        logging.setLogRecordFactory(_MaskedRecords(make))
