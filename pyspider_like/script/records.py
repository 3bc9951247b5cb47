"""Checking what a callback returns against `result_schema` and `result_key`."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.keys import key_values
from pyspider_like.model.values import encode_result, is_pydantic, printable

_LONGEST_WHY = 300


class RecordChecker:
    def __init__(self, schema: Any, key: Sequence[str]) -> None:
        self._schema, self._key = schema, key
        self._read = None if schema is None else _reader_for(schema)

    def check(self, result: object) -> Iterator[tuple[str, str | None]]:
        """Each record of a result as JSON, with why it is rejected, or None."""
        for record in result if isinstance(result, list | tuple) else [result]:
            text, why = self._fitted(record)
            if why is None and self._key and key_values(text, self._key) is None:
                lacking = next(name for name in self._key if key_values(text, [name]) is None)
                why = f"it has no {lacking!r}, which result_key names"
            yield text, why and printable(why)[:_LONGEST_WHY]

    def _fitted(self, record: object) -> tuple[str, str | None]:
        """The record's JSON as the schema converts it, and why it does not fit. Fields outside the schema are kept."""
        text = encode_result(record)
        if self._read is None or (is_pydantic(self._schema) and isinstance(record, self._schema)):
            return text, None
        try:
            fitted = encode_result(self._read(text))
        except ValueError as error:
            return text, f"it does not fit {self._schema.__name__}: {_explained(error)}"
        if isinstance(record, Mapping) and fitted != text and fitted.startswith("{"):
            given, known = (msgspec.json.decode(each, type=dict[str, msgspec.Raw]) for each in (text, fitted))
            if given.keys() - known.keys():
                fitted = encode_result(known | {name: given[name] for name in given if name not in known})
        return fitted, None


def _reader_for(schema: Any) -> Callable[[str], object]:
    is_class = isinstance(schema, type)
    if is_class and is_pydantic(schema):
        return schema.model_validate_json  # type: ignore[no-any-return]
    if not (is_class and (dataclasses.is_dataclass(schema) or issubclass(schema, msgspec.Struct))):
        raise ScriptError(
            f"result_schema={schema!r:.80} is not valid. Give a dataclass, a msgspec Struct or a pydantic model."
        )
    try:
        decode = msgspec.json.Decoder(schema, strict=False).decode
    except (TypeError, NameError) as error:
        raise ScriptError(
            f"result_schema {schema.__name__} has a type that cannot be checked: {error}."
        ) from None
    # msgspec would leave out the fields of a dataclass that it has filled with their defaults.
    return (lambda text: dataclasses.asdict(decode(text))) if dataclasses.is_dataclass(schema) else decode


def _explained(error: Any) -> str:
    if not hasattr(error, "errors"):
        return str(error)
    return "; ".join(
        f"{'.'.join(map(str, each['loc'])) or 'the record'}: {each['msg']}" for each in error.errors()
    )
