"""Finding the column of URLs in a list that has none named `url`, and telling a table from URLs with commas."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from pyspider_like.model.errors import ConfigError

DELIMITERS = "\t;,"
_DELIMITER_NAMES = {";": "semicolon", ",": "comma"}
_SAMPLED_ROWS = 1000
_LONGEST_ROW = 10_000
_LINK_NAMES = re.compile(r"(download|file)?(link|url|uri|href)s?|(web)?address|链接|网址|下载地址|下载链接")
_WITH_SCHEME = re.compile(r"<?https?://", re.IGNORECASE)
_BARE_URL = re.compile(r"(localhost|([\w-]+\.)+[a-z]{2,}|\d+(\.\d+){3})(:\d+)?/", re.IGNORECASE)
_FILE_ENDING = re.compile(r"\.(?:[a-z][a-z0-9]{0,4}|7z)\Z", re.IGNORECASE)
# Several values of one kind, as in `?ids=1,2`, `?fields=id,name` and `/@48.1,11.5`.
_VALUES = re.compile(r"(=\d+(,\d+)+|=[a-z_]+(,[a-z_]+)+|[=@/]-?\d+\.\d+(,-?\d+\.\d+)+(,\w+)?)\Z")

Row = tuple[int, str]  # a line's number and its text


class ListLayout(NamedTuple):
    delimiter: str
    width: int
    url_column: int
    header: int | None  # its line's number
    names: list[str]


def split_row(row: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([row[:_LONGEST_ROW]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def column_name(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def find_layout(rows: list[Row]) -> ListLayout | None:
    """None for a plain list. Raises ConfigError if the list can be read in two ways."""
    first = next((place for place, (_, row) in enumerate(rows) if _has_url(row)), len(rows))
    step = max((len(rows) - first) // _SAMPLED_ROWS, 1)
    sample = [(number, re.sub(r"\s#\s.*", "", row)) for number, row in rows[first::step]]
    tables = [_Columns(delimiter, rows[:first], sample) for delimiter in DELIMITERS]
    tables = [table for table in tables if table.rows]
    if tables and tables[0].is_url_and_path():
        return None
    if chosen := [table for table in tables if table.header] or [t for t in tables if t.is_plainly_table()]:
        return max(chosen, key=lambda table: len(table.rows)).layout()
    verdicts = [(table, table.splits_urls()) for table in tables if table.delimiter != "\t"]
    chosen = [table for table, verdict in verdicts if verdict]
    if len(chosen) == 1:
        return chosen[0].layout()
    if doubtful := chosen or [table for table, verdict in verdicts if verdict is None]:
        raise doubtful[0].doubt()
    return None


def _has_url(row: str) -> bool:
    return any(_is_url(cell.strip('"\ufeff ')) for cell in re.split(r"[\t;,]", row))


def _is_url(cell: str) -> bool:
    return bool(_WITH_SCHEME.match(cell) or _BARE_URL.match(cell))


class _Columns:
    """A sample of the list, as one delimiter would split it."""

    def __init__(self, delimiter: str, above: list[Row], sample: list[Row]) -> None:
        self.delimiter = delimiter
        split = (
            (number, text, split_row(text, delimiter))
            for number, text in sample
            if delimiter == "\t" or "\t" not in text
        )
        self.rows = [row for row in split if any(map(_is_url, row[2]))]  # those that have a URL
        self._wide = [row for row in self.rows if sum(map(bool, row[2])) > 1]
        self._is_mostly_wide = 2 * len(self._wide) > len(self.rows)
        self._width = max(Counter(len(cells) for *_, cells in self._wide).most_common(1), default=(1, 0))[0]
        self._columns = self._columns_of(_WITH_SCHEME) or self._columns_of(_BARE_URL)
        self.header = self._header_among(above)

    def _columns_of(self, url: re.Pattern[str]) -> list[int]:
        counts = Counter(
            place for *_, cells in self.rows for place, cell in enumerate(cells) if url.match(cell)
        )
        most = max(counts.values(), default=0)
        return sorted(place for place, count in counts.items() if 2 * count >= most)

    def _header_among(self, above: list[Row]) -> tuple[int, list[str]] | None:
        split = [(number, split_row(text, self.delimiter)) for number, text in above]
        split = [(number, cells) for number, cells in split if len(cells) > 1]
        named = (row for row in split if self._named_for_links(row[1]))
        fitting = (row for row in split if len(row[1]) == self._width and sum(map(bool, row[1])) > 1)
        return next(named, None) or (next(fitting, None) if self._is_mostly_wide else None)

    def _named_for_links(self, names: list[str]) -> list[int]:
        return [
            place
            for place, name in enumerate(names)
            if place in self._columns and _LINK_NAMES.fullmatch(column_name(name))
        ]

    def is_url_and_path(self) -> bool:
        """Whether the rows are a plain list's: a URL, a tab and a path, under any header or none."""
        filled = [[cell for cell in cells if cell] for *_, cells in self._wide]
        pairs = sum(
            len(cells) == 2 and _is_url(cells[0]) and not _WITH_SCHEME.match(cells[1]) for cells in filled
        )
        return self.delimiter == "\t" and 2 * pairs > len(self.rows)

    def is_plainly_table(self) -> bool:
        """A URL holds no tab and no quote, and nothing comes before it."""
        if not self._is_mostly_wide:
            return False
        marks = (f'"{self.delimiter}', f'{self.delimiter}"')
        is_quoted = any(mark in text for _, text, _ in self._wide for mark in marks)
        return self.delimiter == "\t" or self._columns[0] > 0 or is_quoted

    def splits_urls(self) -> bool | None:
        """For rows that begin with their URL: whether the delimiter ends it. None if the list does not tell."""
        if not self._is_mostly_wide:
            return False
        verdicts = {_ends_url(text.strip(f"{self.delimiter} "), self.delimiter) for _, text, _ in self._wide}
        if verdicts - {None}:
            return None if verdicts >= {True, False} else True in verdicts
        return None if len({len(cells) for *_, cells in self.rows}) == 1 else False

    def layout(self) -> ListLayout:
        number, names = self.header or (None, [])
        columns = self._named_for_links(names) or self._columns
        if len(columns) > 1:
            listed = " and ".join(str(place + 1) for place in columns)
            raise ConfigError(
                f"Columns {listed} of the list hold URLs. Name the one to download url, in a first row."
            )
        return ListLayout(self.delimiter, len(names) or self._width, columns[0], number, names)

    def doubt(self) -> ConfigError:
        number, _, cells = self._wide[0]
        header = self.delimiter.join(["url", *["other"] * (self._width - 1)])
        return ConfigError(
            f"Line {number} of the list has a {_DELIMITER_NAMES[self.delimiter]} before "
            f"{next(filter(None, cells[1:]))[:40]!r}, which may or may not be its URL's. Give the list a first row: "
            f"`url` if each line is one URL, or `{header}` if it has columns. A column of paths is named local_path."
        )


def _ends_url(row: str, delimiter: str) -> bool | None:
    """Whether the first delimiter in a row ends its URL, as far as that row can tell."""
    url, _, rest = row.partition(delimiter)
    if _WITH_SCHEME.match(rest.lstrip()):
        return None
    if re.match(r"[_+]|[^\s,;]*(?:[=&]|%[0-9A-Fa-f]{2})", rest) or _VALUES.search(row):
        return False
    has_query = "?" in url
    looks_whole = not has_query and (url.endswith("/") or _FILE_ENDING.search(url) or url.count("/") == 2)
    is_file = _FILE_ENDING.search(rest)
    if (looks_whole or " " in rest) and not is_file:
        return True
    may_be_id = has_query or url.rpartition("/")[2].isdecimal()
    if delimiter == "," and not (looks_whole or may_be_id) and (is_file or "/" in rest):
        return False
    return None
