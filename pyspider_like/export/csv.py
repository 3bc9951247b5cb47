"""CSV that Excel opens in the right encoding, and without running formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from pyspider_like.export.job import ExportJob
from pyspider_like.export.table import Cell, table_of

# Spreadsheets skip blanks and NULs before a formula. A text that already has the leading quote gets
# another, so that taking one off always restores it. A plain negative number computes nothing.
_needs_quote = re.compile(r"'*(?:[\t\r]|[\s\0]*(?!-[0-9]+(?:\.[0-9]+)?\Z)[-=+@－＝＋＠])").match


def chunks(job: ExportJob) -> Iterator[bytes]:
    with table_of(job) as table:
        # Without the byte order mark, Excel reads the file in the system's legacy encoding.
        yield "\ufeff".encode() + _lines([[_shown(column.name) for column in table.columns]])
        is_numeric = [column.types <= {int, float} for column in table.columns]
        for batch in table.batches():
            shown = (
                cells if plain else map(_shown, cells) for cells, plain in zip(batch, is_numeric, strict=True)
            )
            yield _lines(zip(*shown, strict=True))


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _shown(cell: Cell) -> object:
    if isinstance(cell, str):
        return f"'{cell}" if _needs_quote(cell) else cell
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return cell.isoformat(timespec="microseconds") if isinstance(cell, datetime) else cell
