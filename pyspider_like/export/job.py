"""What to export."""

import csv
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from pyspider_like.model.errors import FieldError
from pyspider_like.model.runs import Change
from pyspider_like.model.wording import some_of
from pyspider_like.storage.archive import ArchiveEntry
from pyspider_like.storage.results import Result

PAGE_COLUMNS = ("url", "taskid", "updatetime", "gone")


@dataclass(frozen=True)
class ExportJob:
    """`results` is read once. `notes` gathers what the user should know about the file."""

    results: Iterable[Result]
    fields: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    changes: Iterable[Change] | None = None  # written in place of the results
    pages: Iterable[ArchiveEntry] = ()  # for a format that holds the archive

    @classmethod
    def of(cls, rows: Any, are_changes: bool, fields: tuple[str, ...], notes: list[str]) -> "ExportJob":
        return cls((), fields, notes, rows) if are_changes else cls(rows, fields, notes)

    def note_absent(self, found: Collection[str]) -> None:
        absent = [name for name in self.fields if name not in found and name.lstrip("_") not in PAGE_COLUMNS]
        if absent:
            self.notes.append(f"No exported result has the field {some_of(absent)}.")


def parse_fields(text: str | None) -> tuple[str, ...]:
    """Names between commas. Double quotes go around one that holds a comma."""
    if text is None:
        return ()
    try:
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True, strict=True))]
    except csv.Error:
        names = []
    if not any(names):
        raise FieldError("fields", f"{text!r} is not a list of fields. Write one like title,price.")
    return tuple(dict.fromkeys(filter(None, names)))
