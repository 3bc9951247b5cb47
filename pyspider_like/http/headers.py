"""From a response's head, as it arrived, to the mapping that scripts read."""

from collections.abc import Iterable, Iterator, MutableMapping

from pyspider_like.model.headers import header_text


class Headers(MutableMapping[str, str]):
    """Header names in any case. The values of a repeated header are joined with commas."""

    def __init__(self, head: bytes = b"") -> None:
        self._head = head
        self._parsed: dict[str, tuple[str, str]] | None = None
        self._found: dict[str, str] = {}  # what was looked up before the head was parsed

    @property
    def _entries(self) -> dict[str, tuple[str, str]]:
        if self._parsed is not None:
            return self._parsed
        entries = self._parsed = {}
        key = ""
        for line in _lines(self._head):
            name, colon, value = line.partition(":")
            if line.startswith((" ", "\t")):
                if key:
                    entries[key] = entries[key][0], f"{entries[key][1]} {line.strip()}"
            elif colon and not name.startswith("HTTP/"):
                name, value = name.strip(), value.strip(" \t")
                key = name.lower()
                entries[key] = name, f"{entries[key][1]},{value}" if key in entries else value
        return entries

    def __getitem__(self, name: str) -> str:
        if self._parsed is None:
            key = name.lower()
            if (value := self._found.get(key) or _lone_value(self._head, key)) is not None:
                self._found[key] = value
                return value
        return self._entries[name.lower()][1]

    def __setitem__(self, name: str, value: str) -> None:
        self._entries[name.lower()] = (name, value)

    def __delitem__(self, name: str) -> None:
        del self._entries[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> "Headers":
        headers = Headers()
        headers.update(self)
        return headers


def _lone_value(head: bytes, key: str) -> str | None:
    """The value of a header that has one plain line. Most pages are asked for one header, and need no parsing."""
    if not head.isascii():
        return None
    text, start = head.decode(), f"\n{key}"
    before, *after = text.lower().split(start)
    if len(after) != 1 or not after[0].startswith(":"):
        return None
    line, _, rest = text[len(before) + len(start) + 1 :].partition("\n")
    return None if rest.startswith((" ", "\t")) else line.removesuffix("\r").strip(" \t")


def _lines(head: bytes) -> Iterable[str]:
    if head.isascii():
        return head.decode().replace("\r\n", "\n").split("\n")
    return map(header_text, head.splitlines())
