"""Cookies as lines of a Netscape cookie file, which is how they travel and are stored.

The fields are domain, subdomains, path, secure, expiry, name and value. Each character stands for one byte.
That format has no field for SameSite, so it follows `secure`, as in "TRUE;Lax".
"""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct, structs

from pyspider_like.model.headers import header_text

Jar = tuple[str, ...]

LONG_AGO = 1
_HTTP_ONLY = "#HttpOnly_"


class JarEntry(Struct, frozen=True, gc=False):
    """The fields of one line."""

    domain: str
    subdomains: bool
    path: str
    secure: bool
    expiry: int  # 0: when the session ends
    name: str
    value: str
    http_only: bool = False
    same_site: str = ""  # "Strict", "Lax", or empty for a cookie that any site's page may have sent

    @property
    def key(self) -> tuple[str, bool, str, str]:
        """A cookie replaces the one that has the same key."""
        return self.domain, self.subdomains, self.path, self.name

    @property
    def line(self) -> str:
        domain = _HTTP_ONLY * self.http_only + "." * self.subdomains + self.domain
        subdomains, secure = str(self.subdomains).upper(), str(self.secure).upper()
        secure += f";{self.same_site}" if self.same_site else ""
        return "\t".join((domain, subdomains, self.path, secure, str(self.expiry), self.name, self.value))

    def is_live(self, now: float) -> bool:
        return self.expiry == 0 or self.expiry > now


def domain_of(line: str) -> str:
    return line.partition("\t")[0].removeprefix(_HTTP_ONLY).lstrip(".").lower()


@lru_cache(maxsize=1024)  # a session's lines come again with each of its tasks
def entry_of(line: str) -> JarEntry:
    _, subdomains, path, secure, expiry, name, value = line.split("\t", 6)
    http_only, (secure, _, same_site) = line.startswith(_HTTP_ONLY), secure.partition(";")
    return JarEntry(
        domain_of(line),
        subdomains == "TRUE",
        path,
        secure == "TRUE",
        int(expiry),
        name,
        value,
        http_only,
        same_site,
    )


def names_and_values(jar: Iterable[str]) -> dict[str, str]:
    """A script's cookies are sent as UTF-8, so those that it reads can be handed back."""
    fields = (line.encode("latin-1").split(b"\t", 6) for line in jar)
    return {header_text(name): header_text(value) for *_, name, value in fields}


def changes(before: Jar, after: Jar) -> Jar:
    """What turns one jar into the other. Only changes travel, so that two tasks do not undo each other's."""
    if before == after:
        return ()
    unchanged, kept = set(before), {entry_of(line).key for line in after}
    deleted = (entry for entry in map(entry_of, before) if entry.key not in kept)
    return (
        *(line for line in after if line not in unchanged),
        *(structs.replace(entry, expiry=LONG_AGO, value="").line for entry in deleted),
    )


def changed(jar: Iterable[str], by: Iterable[str], now: float) -> Jar:
    """The jar after those changes, without what has expired. A replaced cookie keeps its place."""
    latest = {entry_of(line).key: line for line in (*jar, *by)}
    return tuple(line for line in latest.values() if entry_of(line).is_live(now))
