"""The formats, and choosing one."""

import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from pyspider_like.export.job import ExportJob
from pyspider_like.model.errors import FieldError, StorageError


@dataclass(frozen=True)
class Format:
    name: str
    media_type: str
    module: str  # loaded only when it is used
    function: str = "chunks"
    is_binary: bool = False
    library: str | None = None
    install: str = ""

    @property
    def lack(self) -> str | None:
        """Why it cannot be written here."""
        if self.library is None or find_spec(self.library):
            return None
        return f"Writing {self.name} needs {self.library}. Install it with: pip install {self.install}"

    def chunks(self, job: ExportJob) -> Generator[bytes, None, None]:
        """The file's bytes. What the format cannot hold raises an ExportError before the first of them."""
        write = getattr(import_module(f"{__package__}.{self.module}"), self.function)
        try:
            yield from write(job)
        except OSError as error:
            raise StorageError(
                f"Cannot write the export's temporary files in {tempfile.gettempdir()}: "
                f"{error.strerror or error}. Make room there, or set TMPDIR to another folder."
            ) from None


_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
FORMATS = {
    each.name: each
    for each in (
        Format("jsonl", "application/x-ndjson", "text", "json_lines"),
        Format("json", "application/json", "text", "json_array"),
        Format("csv", "text/csv; charset=utf-8", "csv"),
        Format("xlsx", _XLSX, "xlsx", is_binary=True, library="xlsxwriter", install="XlsxWriter"),
        Format(
            "parquet",
            "application/vnd.apache.parquet",
            "parquet",
            is_binary=True,
            library="pyarrow",
            install="'pyspider-like[parquet]'",
        ),
        Format("txt", "text/plain; charset=utf-8", "text", "tabbed"),
    )
}
_ALIASES = {"ndjson": "jsonl", "jsonlines": "jsonl", "jl": "jsonl", "excel": "xlsx", "pq": "parquet"}
# Extensions of formats that we do not write. Any other unknown extension gets JSON Lines.
_OTHERS = frozenset({"tsv", "xls", "ods", "xml", "gz", "bz2", "xz", "zst", "zip", "db", "sqlite"})


def format_for(path: Path | None, name: str | None = None) -> Format:
    """The one named, or else the one that the file's extension implies. Raises unless it can be written here."""
    if name is None:
        extension = path.suffix.lower().lstrip(".") if path else ""
        name = extension if extension in {*FORMATS, *_ALIASES, *_OTHERS} else "jsonl"
    chosen = FORMATS.get(_ALIASES.get(name.lower(), name.lower()))
    if chosen is None:
        raise FieldError("format", f"Results cannot be written as {name}. Use one of: {', '.join(FORMATS)}.")
    if lack := chosen.lack:
        raise FieldError("format", lack)
    return chosen
