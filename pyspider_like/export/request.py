"""An export as a user asks for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pyspider_like.export.formats import Format, format_for
from pyspider_like.model.errors import ConfigError, FieldError
from pyspider_like.model.paths import is_s3
from pyspider_like.storage.s3 import S3Path

if TYPE_CHECKING:
    from pyspider_like.export.database import TableExport


def target_of(output: Path | str | None) -> Path | S3Path | None:
    """None for standard output."""
    if output is None or str(output) == "-":
        return None
    return S3Path.parse(str(output)) if is_s3(output) else Path(output)


def format_of(target: Path | S3Path | None, name: str | None) -> Format:
    return format_for(Path(target.name) if isinstance(target, S3Path) else target, name)


@dataclass(frozen=True)
class ExportRequest:
    """The constructor makes every check that needs no connection, and raises a CrawlError."""

    project: str
    output: str | None = None  # a file, an s3:// URL or, with `table`, a database's URL
    format_name: str | None = None
    fields: tuple[str, ...] = ()
    since: float | None = None
    changes: bool = False
    run: int | None = None
    table: str | None = None
    removed: str | None = None  # "mark" or "delete"
    force: bool = False
    is_accepted: bool = False  # so `run` is not refused if it is broken

    def __post_init__(self) -> None:
        if self.table is not None:
            if self.changes or self.format_name:
                raise ConfigError("A table gets the results themselves. Leave --changes and --format out.")
            self.table_export()
        elif self.removed:
            raise ConfigError("--removed is for a database. Add --table, or leave it out.")
        elif self.format().is_of_pages and (self.changes or self.fields):
            raise FieldError("format", "A WARC holds whole pages. Leave --changes and --fields out.")

    def format(self) -> Format:
        return format_of(self.target(), self.format_name)

    def target(self) -> Path | S3Path | None:
        return target_of(self.output)

    def table_export(self) -> "TableExport":
        from pyspider_like.export.database import Destination, TableExport

        destination = Destination.parse(self.output or "", self.table or "")
        deletes = self.removed == "delete"
        return TableExport(
            self.project,
            destination,
            self.fields,
            self.run,
            self.since,
            deletes,
            self.force,
            self.is_accepted,
        )
