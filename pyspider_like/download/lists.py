"""Lists of URLs, as people save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from pyspider_like.http.decoding import decode
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.resolving import resolve
from pyspider_like.model.urls import WEB_SCHEMES, mask_password

_LOOKS_LIKE_URL = re.compile(r"\w+:\S|(localhost|[^\s/.]+(\.[^\s/.]+)+)(:\d+)?([/?#]|\Z)")
_COMMENT = re.compile(r'#(?!\d*"?[,;\t]\s*[^\s,;])')  # but not a first column of "#", "#1", "#2"
_ADVICE = "Put a tab between a URL and its path, or give the list a first row such as url;local_path."


class ListEntry(NamedTuple):
    number: int
    url: str = ""
    path: str = ""
    problem: str | None = None


class UrlList(NamedTuple):
    lines: list[ListEntry]
    title: str | None  # a first line that was passed over


def read_list(content: bytes) -> UrlList:
    text = decode("text/plain; charset=utf-8", content)[1]
    if "\0" in text:
        raise ConfigError("The list is not a text file. Save it as CSV or as plain text, in UTF-8.")
    rows = re.split(r"\r\n|\r|\n", text)
    filled = [(number, row) for number, row in enumerate(rows, 1) if not _is_blank(row)]
    for place, (number, row) in enumerate(filled):
        if _LOOKS_LIKE_URL.match(re.split(r"[\t,;]", row)[0].strip('" ')):
            break
        for delimiter in "\t;,":
            cells = next(csv.reader([row[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
            if names == ["url"]:
                return UrlList(list(_plain(filled[place + 1 :])), None)
            if "url" in names:
                return UrlList(list(_table(rows[number:], number, delimiter, names)), None)
    if filled[1:] and _is_title(filled[0][1].strip()):
        return UrlList(list(_plain(filled[1:])), filled[0][1].strip())
    return UrlList(list(_plain(filled)), None)


def _is_title(row: str) -> bool:
    """Words may come before a date or a version, but not before a URL."""
    return "://" not in row and not re.search(r"[./]\w", row.split()[0])


def _is_blank(row: str) -> bool:
    return not (bare := row.strip().lstrip('"\ufeff')).strip(',;\t "') or bool(_COMMENT.match(bare))


def _plain(rows: list[tuple[int, str]]) -> Iterator[ListEntry]:
    for ending in ";,":  # a spreadsheet's empty column
        if all(row.rstrip().endswith(ending) for _, row in rows):
            rows = [(number, row.rstrip().rstrip(ending)) for number, row in rows]
    if rows and all(re.fullmatch(r"[^\t;]+;[^\t;=]+", row) for _, row in rows):
        raise ConfigError(
            f"Each line of the list has a semicolon, which may or may not be its URL's. {_ADVICE}"
        )
    if rows and all(re.fullmatch(r"[^\t,?]+\.\w{1,5}, ?[^\t,]+\.\w{1,5}", row.strip()) for _, row in rows):
        raise ConfigError(f"Each line of the list has a comma, which may or may not be its URL's. {_ADVICE}")
    for number, row in rows:
        cells = [cell.strip().strip('"') for cell in re.sub(r"\s+#\s.*", "", row).strip().split("\t")]
        url, *paths = filter(None, cells) if any(cells) else [""]
        if paths[1:]:
            yield ListEntry(
                number, problem=f"it has {len(paths) + 1} columns, and there is no row that names them"
            )
        else:
            yield _checked(number, url, *paths)


def _table(rows: list[str], before: int, delimiter: str, names: list[str]) -> Iterator[ListEntry]:
    end = 0
    while (start := end) < len(rows):
        number = before + start + 1
        rest = (f"{rows[place]}\n" for place in range(start, len(rows)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            # An open quote has swallowed the lines after it, so they are read again.
            yield ListEntry(number, problem=f"it is not valid CSV ({error})")
            end += 1
            continue
        end += reader.line_num
        values = dict(zip(names, map(str.strip, cells), strict=False))
        if _is_blank(rows[start]):
            continue
        if any(map(str.strip, cells[len(names) :])):
            yield ListEntry(
                number, problem=f"it has more columns than the header. Quote a URL that holds {delimiter!r}"
            )
        else:
            yield _checked(number, values.get("url", ""), values.get("localpath", ""))


def _checked(number: int, url: str, path: str = "") -> ListEntry:
    url, problem = url.strip("\ufeff\u200b<>"), None
    if "\ufffd" in url + path:
        problem = "it is not in UTF-8. Save the list again as UTF-8"
    elif not _LOOKS_LIKE_URL.match(url) or not resolve(url, None).startswith(WEB_SCHEMES):
        problem = f"{mask_password(url[:200])!r} is not an http or https URL"
    elif path and ((place := PureWindowsPath(path)).anchor or ".." in place.parts):
        problem = f"the path {path!r:.200} would leave the download folder"
    return ListEntry(number, url, path, problem)
