"""Reading an earlier export. A crawl that keeps no state has nothing else to compare its results with."""

import csv
import gzip
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from string import digits
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse

from msgspec import DecodeError, Raw, Struct, json

from pyspider_like.export.formats import Format
from pyspider_like.export.provenance import crawl_digest, read_provenance
from pyspider_like.model.fields import Fill, records_of, shapes_of
from pyspider_like.model.measures import Measures
from pyspider_like.model.project import Project

_SAMPLE = 2000
_COUNTING_SECONDS = 1.0  # the crawl waits for the count
_EMPTY_CELLS = ("[]", "{}")
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    ParseError,
    DecodeError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
)


class _Line(Struct):
    result: Raw


class _PageText(Struct):
    markdown: str | None = None


def measures_of_file(path: Path, chosen: Format, project: Project | None = None) -> Measures | None:
    """None if there is no such file, or it has no results, or it is not of this format. If the file is known to
    come from another script or other arguments than `project`'s, its size is no guide, and its `results` are 0."""
    if chosen.is_of_pages:
        return None
    fill = Fill()
    try:
        fill.count(shapes_of(islice(_results(path, chosen.name), _SAMPLE)) if path.is_file() else [], 1)
        if not fill.records:
            return None
        records, is_all = _count_records(path, chosen, project)
    except _UNREADABLE:
        return None
    origin = f"in {path.name}" if is_all else f"in the first part of {path.name}"
    return Measures(records, fill, origin=origin, is_of_file=True)


def _count_records(path: Path, chosen: Format, project: Project | None) -> tuple[int, bool]:
    """Also returns whether the whole file was counted."""
    if known := read_provenance(path):
        if project and known.crawl != crawl_digest(project):
            return 0, True
        if known.size == path.stat().st_size:
            return known.records, True
    if chosen.is_binary:  # whose rows are counted without being decoded
        return rows_in_file(path, chosen), True
    records, deadline = 0, time.thread_time() + _COUNTING_SECONDS
    for result in _results(path, chosen.name):
        records += len(records_of(result))
        if time.thread_time() > deadline:
            return records, False
    return records, True


def rows_in_file(path: Path, chosen: Format) -> int:
    """0 if there is no such file, or it is not of this format."""
    try:
        if not path.is_file():
            return 0
        if chosen.name == "parquet":
            from pyarrow.parquet import ParquetFile

            return int(ParquetFile(path).metadata.num_rows)
        if chosen.is_of_pages:
            from pyspider_like.http.warc.records import count_responses

            return count_responses(path)
        if chosen.name == "xlsx":
            return _rows_in_workbook(path)
        return sum(1 for _ in _results(path, chosen.name))
    except _UNREADABLE:
        return 0


def is_mostly_one_text(path: Path, chosen: Format) -> bool:
    """Whether most of the pages that `crawl` wrote there are alike, as a site's error pages are."""
    try:
        sample = islice(_results(path, chosen.name), _SAMPLE)
        texts = Counter(hash(json.decode(result, type=_PageText).markdown) for result in sample)
    except _UNREADABLE:
        return False
    return (most := max(texts.values(), default=0)) > 1 and 2 * most > texts.total()


def _rows_in_workbook(path: Path) -> int:
    mark, rows = b"<row ", 0
    with zipfile.ZipFile(path) as workbook:
        for name in workbook.namelist():
            if name.startswith("xl/worksheets/sheet"):
                with workbook.open(name) as sheet:
                    rows, tail = rows - 1, b""  # less the header
                    while chunk := sheet.read(2**20):
                        rows += (tail + chunk).count(mark)
                        tail = chunk[1 - len(mark) :]
    return max(rows, 0)


def _elements(workbook: zipfile.ZipFile, part: str, tag: str) -> Iterator[Element]:
    with workbook.open(part) as file:
        for _, element in iterparse(file):
            if element.tag.endswith(f"}}{tag}"):
                yield element
                element.clear()


def _first_sheet(path: Path) -> Iterator[dict[str, str]]:
    """Each row's texts, by their column's letters. We write a text in its cell, but Excel moves it to a shared list."""
    with zipfile.ZipFile(path) as workbook:
        strings = _elements(workbook, "xl/sharedStrings.xml", "si")
        shared: list[str] = []

        def shared_text(index: int) -> str:
            """The list may be long, so it is read only as far as needed."""
            shared.extend(
                "".join(each.itertext()) for each in islice(strings, max(index + 1 - len(shared), 0))
            )
            return shared[index]

        for row in _elements(workbook, "xl/worksheets/sheet1.xml", "row"):
            cells = ((cell.attrib["r"], cell.get("t"), "".join(cell.itertext())) for cell in row)
            yield {
                place.rstrip(digits): shared_text(int(text)) if kind == "s" else text
                for place, kind, text in cells
            }


def _result_of(row: Mapping[str, object]) -> str:
    """A table has nested values as their JSON, and an empty one must not pass for a text."""
    return json.encode({name: None if cell in _EMPTY_CELLS else cell for name, cell in row.items()}).decode()


def _open_text(path: Path, newline: str) -> IO[str]:
    """Gzip is recognised by the first bytes, since a file that is still being written has another name."""
    with path.open("rb") as file:
        is_gzipped = file.read(2) == b"\x1f\x8b"
    if is_gzipped:
        return gzip.open(path, "rt", encoding="utf-8-sig", newline=newline)
    return path.open(encoding="utf-8-sig", newline=newline)


def _results(path: Path, format_name: str) -> Iterator[str]:
    if format_name == "xlsx":
        rows = _first_sheet(path)
        header = next(rows, {})
        yield from (_result_of({name: row.get(column) for column, name in header.items()}) for row in rows)
    elif format_name == "parquet":
        from pyarrow.parquet import ParquetFile

        for batch in islice(ParquetFile(path).iter_batches(_SAMPLE), 1):
            yield from map(_result_of, batch.to_pylist())
    else:
        with _open_text(path, newline="" if format_name == "csv" else "\n") as lines:
            if format_name == "csv":
                csv.field_size_limit(2**31 - 1)  # a page's Markdown may be over the usual 128 KB
                yield from map(_result_of, csv.DictReader(lines, restkey=""))
            elif format_name == "txt":
                yield from (
                    line.rstrip("\n").partition("\t")[2].partition("\t")[0] for line in lines if "\t" in line
                )
            else:  # an array of ours also has a result on each line
                records = (line.rstrip(",\n") for line in lines if line.startswith("{"))
                yield from (bytes(json.decode(record, type=_Line).result).decode() for record in records)
