"""The type that a field's column gets, and fitting values into the type that a column has."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from msgspec import json

from pyspider_like.export.table import Column
from pyspider_like.model.errors import ExportError

_EXACT_IN_FLOAT = 2**53
_is_number = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?").fullmatch
_looks_numeric = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII).fullmatch
_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")


class ValueKind(Enum):
    TEXT = auto()
    INTEGER = auto()
    FLOAT = auto()
    DECIMAL = auto()
    INTEGER_OR_FLOAT = auto()  # what SQLite calls DECIMAL
    BOOLEAN = auto()
    JSON = auto()
    TIME = auto()
    OTHER = auto()  # such as a date: the database judges the value's text
    # Any other of SQLite's types, such as DATE or STRING: a text that looks like a number becomes one.
    NUMERIC = auto()
    ANY = auto()  # SQLite's column without a type


_NUMBERS = (ValueKind.INTEGER, ValueKind.FLOAT, ValueKind.DECIMAL)


@dataclass(frozen=True)
class SqlColumn:
    name: str
    declared: str
    kind: ValueKind
    not_null: bool = False
    needs_value: bool = False  # it has no default. Set only for MariaDB, which cannot roll a new column back
    loss: str = ""  # see `losses`


def kind_for(field: Column) -> ValueKind:
    if bytes in field.types:
        return ValueKind.JSON
    if field.types == {int, float} and field.largest_integer <= _EXACT_IN_FLOAT:
        return ValueKind.FLOAT
    kinds = {int: ValueKind.INTEGER, float: ValueKind.FLOAT, bool: ValueKind.BOOLEAN}
    return next((kind for type_, kind in kinds.items() if field.types == {type_}), ValueKind.TEXT)


def fitted(cells: list[Any], field: Column, column: SqlColumn) -> list[Any]:
    """The cells as the column takes them. Raises if it would change one's meaning, as databases do unasked."""
    if column.not_null and None in cells:
        raise ExportError(
            f"Its column {column.name!r} is NOT NULL, and a result has no {field.name!r}. Let the column be null."
        )
    as_they_are, convert = _CONVERSIONS[column.kind]
    if field.types <= as_they_are:
        return cells
    if field.types == {bytes} and column.kind is ValueKind.JSON:  # the usual case, without a call a cell
        return [cell and cell.decode() for cell in cells]
    converted = [None if cell is None else convert(cell) for cell in cells]
    if converted.count(None) > cells.count(None):
        misfit = next(cell for cell in cells if cell is not None and convert(cell) is None)
        raise misfit_error(column, misfit)
    return converted


def misfit_error(column: SqlColumn, cell: Any, stored: str | None = None) -> ExportError:
    """`stored` is what the database would make of it."""
    given, kept = (
        _shortened(_text(each) if column.kind in _NUMBERS and stored else _json(each))
        for each in (cell, stored)
    )
    return ExportError(
        f"Its column {column.name!r} is {column.declared}, which cannot hold {given}"
        f"{'' if stored is None else f': it would become {kept}'}. "
        "Change the column's type, mend the script, or leave the field out with --fields."
    )


def _shortened(text: str) -> str:
    """Keeps the end too, since that is what a column cuts."""
    return text if len(text) <= 60 else f"{text[:40]}…{text[-19:]}"


def without_nul(cells: list[Any], is_json: bool) -> list[Any]:
    """Puts U+FFFD for each NUL. Returns the same list if there is none."""
    if ("\\u0000" if is_json else "\0") not in "".join([cell for cell in cells if type(cell) is str]):
        return cells
    if is_json:
        return [cell and _ESCAPED_NUL.sub(lambda found: found[1] or "\ufffd", cell) for cell in cells]
    return [cell.replace("\0", "\ufffd") if type(cell) is str else cell for cell in cells]


def _json(cell: Any) -> str:
    return (cell if type(cell) is bytes else json.encode(cell)).decode()


def _text(cell: Any) -> str:
    return cell if type(cell) is str else _json(cell)


def _decimal(cell: Any) -> Any:
    """Text counts if it is a plain number, since that is how pages give most of them."""
    return cell if type(cell) in (int, float) else text if _is_number(text := _text(cell)) else None


def _integer(cell: Any) -> int | None:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) <= _EXACT_IN_FLOAT else None
    if type(cell) in (int, bool):
        return int(cell)
    whole, _, fraction = (text := _text(cell)).partition(".")
    is_whole = _is_number(text) and not fraction.strip("0") and len(whole) <= 20
    return int(whole) if is_whole and -(2**63) <= int(whole) < 2**63 else None


def _float(cell: Any) -> float | None:
    if type(cell) is float:
        return cell
    if (number := _decimal(cell)) is None:
        return None
    whole, _, fraction = str(number).partition(".")
    fraction = fraction.rstrip("0")
    is_kept = f"{float(number):.{len(fraction)}f}" == f"{whole}.{fraction}".rstrip(".")
    return float(number) if is_kept else None


def _integer_or_float(cell: Any) -> int | float | None:
    return _float(cell) if (whole := _integer(cell)) is None else whole


def _numeric(cell: Any) -> Any:
    if type(cell) not in (str, bytes):
        return cell
    is_changed = _looks_numeric(text := _text(cell)) and _integer_or_float(text) is None
    return None if is_changed else text


_CONVERSIONS: dict[ValueKind, tuple[set[type], Callable[[Any], Any]]] = {
    ValueKind.TEXT: ({str}, _text),
    ValueKind.INTEGER: ({int}, _integer),
    ValueKind.FLOAT: ({float}, _float),
    ValueKind.DECIMAL: ({int, float}, _decimal),
    ValueKind.INTEGER_OR_FLOAT: ({int, float}, _integer_or_float),
    ValueKind.BOOLEAN: ({bool}, lambda cell: bool(cell) if cell in (0, 1) else None),
    ValueKind.JSON: (set(), _json),
    ValueKind.OTHER: ({str}, _text),
    ValueKind.NUMERIC: ({int, float, bool}, _numeric),
    ValueKind.ANY: ({str, int, float, bool}, lambda cell: cell.decode() if type(cell) is bytes else cell),
}
