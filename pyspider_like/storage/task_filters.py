"""What someone has typed or pasted to find tasks, as conditions on their rows."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, msgpack
from sqlalchemy import ColumnElement, and_, func, literal, or_

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, TaskState
from pyspider_like.model.urls import WEB_SCHEMES, host_of, normalize, without_anchor
from pyspider_like.storage.column_types import BYTES
from pyspider_like.storage.paging import Text
from pyspider_like.storage.tables import tasks

Conditions = list[ColumnElement[bool]]

_c = tasks.c
_WRAPPED = re.compile(r"""\A(?:["'`“](.*)["'`”]|<(.*)>)\Z""", re.DOTALL)
_PARTS = re.compile(r"(?:(https?):/*|//)?(?:[^/?#]*@)?([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")
_ANY_ORIGIN = "http://host"


class TaskFilter(Struct, frozen=True, kw_only=True):
    state: Literal["queued", "leased", "delayed", "succeeded", "failed", "cancelled"] | None = None
    host: Annotated[Text, Meta(description="Without a port, it stands for every port.")] = ""
    callback: str = ""
    prefix: Annotated[Text, Meta(description="How the URL begins, from its scheme, host or path on.")] = ""
    cause: Annotated[Text, Meta(description="That of a group of failures.")] = ""


class HostRange(NamedTuple):
    """One host as it is stored, or else that name with any port written after it."""

    name: str
    has_any_port: bool = False

    def bounds(self) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
        """By digits, since a database's collation may put punctuation in any order."""
        return _c.host >= f"{self.name}:0", _c.host <= f"{self.name}:99999"

    def condition(self) -> ColumnElement[bool]:
        return _starts(_c.host, f"{self.name}:") if self.has_any_port else _c.host == self.name


class _Address(NamedTuple):
    scheme: str  # empty if none was typed
    host: str
    rest: str

    @classmethod
    def read(cls, typed: str) -> "_Address":
        parts = _PARTS.fullmatch(typed)
        assert parts is not None  # each part may be empty
        return cls((parts[1] or "").lower(), parts[2].lower(), parts[3])

    @property
    def schemes(self) -> tuple[str, ...]:
        return (f"{self.scheme}://",) if self.scheme else WEB_SCHEMES

    @property
    def may_be_path(self) -> bool:
        """As in `items/7`, whose first word may be a host or a folder."""
        return not self.scheme and not re.search(r"[.:]", self.host)

    def hosts(self) -> list[HostRange]:
        urls = [normalize(scheme + self.host) for scheme in self.schemes]
        names = sorted({self.host if isinstance(url, Reason) else host_of(url) for url in urls})
        any_port = [] if re.search(r":\d+\Z", self.host) else [HostRange(names[0], True)]
        return [*map(HostRange, names), *any_port]


def indexed_hosts(wanted: TaskFilter) -> list[HostRange]:
    """The only hosts that matching tasks can have. Empty if they may have any."""
    if (address := _Address.read(_cleaned(wanted.host))).host:
        return address.hosts()
    address = _Address.read(typed := _cleaned(wanted.prefix))
    is_whole = address.host and address.rest and not (address.may_be_path or _is_data(typed))
    return address.hosts() if is_whole else []


def unindexed_conditions(wanted: TaskFilter, dialect: str) -> Conditions:
    """The conditions that no index serves, so that rows must be read for them."""
    conditions, host = [], _cleaned(wanted.host)
    if prefix := _cleaned(wanted.prefix):
        conditions.append(_has_prefix(prefix, dialect))
    if host and not _Address.read(host).host:  # a path, in the wrong box
        conditions.append(_has_prefix(host, dialect))
    if callback := _cleaned(wanted.callback).removeprefix("self.").removesuffix("()"):
        conditions.append(_has_callback(callback))
    return conditions + (indexed_conditions(wanted) if wanted.cause else [])


def indexed_conditions(wanted: TaskFilter) -> Conditions:
    """For rows that are reached by another index than that of states and hosts."""
    conditions = [_c.state == TaskState[wanted.state.upper()].value] if wanted.state else []
    return conditions + ([_is_among(hosts)] if (hosts := indexed_hosts(wanted)) else [])


def _cleaned(typed: str) -> str:
    """Less the quotes around it, and the dots at which a list has cut it."""
    bare = _WRAPPED.sub(r"\1\2", typed.strip()).strip()
    return bare.removesuffix("...").removesuffix("…")


def _is_data(typed: str) -> bool:
    return typed.lower().startswith("data:")


def _starts(text: Any, start: str) -> ColumnElement[bool]:
    """SQLite's LIKE would ignore case."""
    return func.substr(text, 1, len(start)) == start


def _is_among(hosts: list[HostRange]) -> ColumnElement[bool]:
    return or_(*(host.condition() for host in hosts))


def _has_prefix(typed: str, dialect: str) -> ColumnElement[bool]:
    if _is_data(typed):
        return _starts(_c.url, f"data:{typed[len('data:') :]}")
    address = _Address.read(typed)
    readings = [_has_path(typed, dialect)] if address.may_be_path else []
    if address.host and address.rest:
        readings.append(_is_among(address.hosts()) & _has_path(address.rest, dialect))
    elif address.host:  # which may be only the beginning of one
        readings += [_starts(_c.url, scheme + address.host) for scheme in address.schemes]
        readings.append(_is_among(address.hosts()))
    has_scheme = or_(*(_starts(_c.url, scheme) for scheme in address.schemes))
    return and_(has_scheme, *([or_(*readings)] if readings else []))


def _has_path(typed: str, dialect: str) -> ColumnElement[bool]:
    """The URL's path begins like this, however the site spells its escapes."""
    # No slash of a scheme lies past the eighth character, and a stored URL has one after its host.
    find = func.strpos if dialect == "postgresql" else func.instr
    path = func.substr(_c.url, 8 + find(func.substr(_c.url, 9), "/"))
    typed = "/" + typed.removeprefix("/")
    start, page = without_anchor(typed, keeps_route=True), without_anchor(typed, keeps_route=False)
    # A route is stored only for a page that is rendered.
    unrendered = [path.in_(_spellings(page))] if page != start else []
    return or_(*(_starts(path, each) for each in _spellings(start)), *unrendered)


def _spellings(path: str) -> list[str]:
    url = normalize(_ANY_ORIGIN + path)
    normal = path if isinstance(url, Reason) else url.removeprefix(_ANY_ORIGIN)
    upper, lower = (
        _ESCAPE.sub(lambda found: found[0].upper(), normal),
        _ESCAPE.sub(lambda found: found[0].lower(), normal),
    )
    return sorted({path, normal, upper, lower})  # as typed too, since a secret's mark is not escaped


def _has_callback(callback: str) -> ColumnElement[bool]:
    # The callback is the first of the stored options, and is left out when it is the default.
    is_default = callback == Options().callback
    start = msgpack.encode("callback") + (b"" if is_default else msgpack.encode(callback))
    # The header of a map has one byte or three, by the number of fields that Options had when it was written.
    named = or_(*(func.substr(_c.options, at, len(start)) == literal(start, BYTES) for at in (2, 4)))
    return ~named if is_default else named
