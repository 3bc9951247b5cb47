"""The index as one SQLite file, with FTS5.

A document's id begins with its edition's number, so an edition is a range of ids, which FTS5 can seek to.
"""

import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec import json

from pyspider_like.model.errors import SearchError
from pyspider_like.search.folding import END_MARK, MARK, as_written, fold
from pyspider_like.search.index import TITLE_WEIGHT, Entry, Match
from pyspider_like.search.query import CJK, UNSPACED, UNSPACED_WORD, Query
from pyspider_like.storage.permissions import create_database_file, make_folder
from pyspider_like.storage.searching import Edition

_FORMAT = 3
_ID_BITS = 40
_GAP = "\u200b"  # separates words for the tokenizer, and can be taken out of a snippet again
_BREAK = "\ufdd2"  # the word for whatever separates two characters of an unspaced script
_CUT = "\ufdd3"  # where a snippet leaves text out
_UNSPACED_RUN = re.compile(rf"[{UNSPACED}][{UNSPACED}]*(?=([\W_]+?[{UNSPACED}])?)")
_UNSPACED_WORD = re.compile(UNSPACED_WORD)
_ONLY_CJK = re.compile(f"[{CJK}]+")
# SQLite knows Unicode 6.1, and takes later direction marks, currency signs and emoji for letters.
_NEW_SYMBOLS = ((0x2066, 0x206A), (0x20BA, 0x20D0), (0x23F4, 0x2400), (0x2B4D, 0x2C00), (0x1F300, 0x1FB00))
_SEPARATORS = "".join(chr(code) for block in _NEW_SYMBOLS for code in range(*block))
_WORDS = (
    f"unicode61 remove_diacritics 2 categories 'L* N* Mn Mc' tokenchars '{_BREAK}' separators '{_SEPARATORS}'"
)
_SNIPPET_WORDS = 40
_MOST_TITLES = 200
_DROPPED_PER_COMMIT = 5000
_MERGED_PER_COMMIT = 1000  # pages
_SCHEMA = f"""
PRAGMA auto_vacuum=FULL;
PRAGMA journal_mode=WAL;
BEGIN;
CREATE TABLE editions (number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, place INTEGER, last_id INTEGER);
-- title and text are as they were written, and NULL unless folding changes them.
CREATE TABLE documents (id INTEGER PRIMARY KEY, edition INTEGER, taskid TEXT, url TEXT, title TEXT, text TEXT);
CREATE INDEX documents_of_task ON documents (edition, taskid);
CREATE VIRTUAL TABLE texts USING fts5(title, text, tokenize="porter {_WORDS}");
-- Not stemmed, since the beginning of a word has no stem.
CREATE VIRTUAL TABLE titles USING fts5(title, tokenize="{_WORDS}", prefix='1 2', columnsize=0);
PRAGMA user_version={_FORMAT};
COMMIT;
"""
# Format 1 may hold passwords, and rows that are only deleted stay in the file.
_ERASE = """
PRAGMA secure_delete=ON;
BEGIN IMMEDIATE;
DROP TABLE editions; DROP TABLE documents; DROP TABLE texts; DROP TABLE titles;
PRAGMA user_version=0;
COMMIT;
PRAGMA auto_vacuum=FULL;
VACUUM;
PRAGMA wal_checkpoint(TRUNCATE);
"""
_EACH = "SELECT value FROM json_each(?)"
_IN_EDITION = f"rowid BETWEEN :number << {_ID_BITS} AND ((:number + 1) << {_ID_BITS}) - 1"


class EmbeddedIndex:
    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def _opened(self, begin: str = "BEGIN") -> Iterator[sqlite3.Connection]:
        """A new connection each time, so that the file can be deleted while everything runs."""
        try:
            if not self._path.exists():
                make_folder(self._path.parent)
                create_database_file(self._path)
            with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as connection:
                if _format_of(connection) != _FORMAT:
                    with FileLock(self._path.with_name(".migration.lock")):
                        if 0 < _format_of(connection) < _FORMAT:
                            connection.executescript(_ERASE)
                        if not _format_of(connection):
                            connection.executescript(_SCHEMA)
                    if _format_of(connection) != _FORMAT:
                        raise sqlite3.DatabaseError("another version has written it")
                connection.executescript(f"PRAGMA synchronous=NORMAL; PRAGMA mmap_size={2**30}; {begin}")
                yield connection
                connection.commit()
        except (sqlite3.Error, OSError) as error:
            raise SearchError(
                f"Cannot use the search index {self._path}: {error}. Check the free space, or delete the file: "
                "it is built again from the results."
            ) from None

    def places(self) -> dict[str, int]:
        if not self._path.exists():
            return {}
        with self._opened() as connection:
            return dict(connection.execute("SELECT key, place FROM editions"))

    def write(self, edition: Edition, after: int, entries: Sequence[Entry]) -> None:
        with self._opened("BEGIN IMMEDIATE") as connection:
            run = connection.execute
            if not (
                known := run(
                    "SELECT number, place, last_id FROM editions WHERE key = ?", [edition.key]
                ).fetchone()
            ):
                number = run("INSERT INTO editions (key, place) VALUES (?, 0)", [edition.key]).lastrowid or 0
                known = number, 0, None
            number, place, last_id = known
            if place != after:
                return
            taskids = _as_json([entry.taskid for entry in entries])
            _delete(connection, f"edition = ? AND taskid IN ({_EACH})", number, taskids)
            last_id = last_id or number << _ID_BITS
            rows = [
                (entry.taskid, entry.url, *_forms(title), *_forms(text))
                for entry in entries
                for title, text in entry.documents
            ]
            # One statement for all rows, which then releases the GIL once and not for each.
            values = (last_id + 1, _as_json(rows))
            taskid, url, title, written_title, text, written_text = (
                f"json_extract(value, '$[{column}]')" for column in range(6)
            )
            columns = f"{number}, {taskid}, {url}, {written_title}, {written_text}"
            run(f"INSERT INTO documents SELECT ? + key, {columns} FROM json_each(?)", values)
            run(
                f"INSERT INTO texts (rowid, title, text) SELECT ? + key, {title}, {text} FROM json_each(?)",
                values,
            )
            run(f"INSERT INTO titles (rowid, title) SELECT ? + key, {title} FROM json_each(?)", values)
            progress = (entries[-1].place, last_id + len(rows), number)
            run("UPDATE editions SET place = ?, last_id = ? WHERE number = ?", progress)

    def drop(self, key: str) -> None:
        while True:
            with self._opened("BEGIN IMMEDIATE") as connection:
                which = "edition = (SELECT number FROM editions WHERE key = ?) LIMIT ?"
                if not _delete(connection, which, key, _DROPPED_PER_COMMIT):
                    connection.execute("DELETE FROM editions WHERE key = ?", [key])
                    break
        for table in ("texts", "titles"):  # deleted words keep their space until their segments are merged
            pages, has_more = -_MERGED_PER_COMMIT, True  # a negative number begins a merge of them all
            while has_more:
                with self._opened("BEGIN IMMEDIATE") as connection:
                    connection.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('merge', ?)", [pages])
                    pages, has_more = _MERGED_PER_COMMIT, connection.total_changes > 1

    def refresh(self) -> None:
        """Nothing to do: a commit makes it searchable."""

    def search(
        self, query: Query, counted: Collection[str], listed: Collection[str], offset: int, limit: int
    ) -> tuple[dict[str, int], list[Match]]:
        wanted = " ".join(map(_phrase, query.wanted))
        unwanted = "".join(f" NOT {_phrase(term)}" for term in query.unwanted)
        match = f"({wanted}){unwanted}"
        # The whole phrase adds no matches, but raises the score of those that have it.
        scored = " OR ".join([*(f"{_phrase(phrase)}{unwanted}" for phrase in query.whole_phrase), match])
        counts = {}
        best: list[tuple[float, int, str]] = []
        with self._opened() as connection:
            for key, number in _numbers(connection, counted):
                values = {"match": match, "number": number, "most": offset + limit}
                matches = f"FROM texts WHERE texts MATCH :match AND {_IN_EDITION}"
                counts[key] = connection.execute(f"SELECT count(*) {matches}", values).fetchone()[0]
                if counts[key] and key in listed:
                    ranked = (
                        f"SELECT bm25(texts, {TITLE_WEIGHT}, 1), rowid {matches} ORDER BY 1, 2 LIMIT :most"
                    )
                    rows = connection.execute(ranked, {**values, "match": scored})
                    best += [(rank, rowid, key) for rank, rowid in rows]
            return counts, [
                _match(connection, wanted, *each) for each in sorted(best)[offset : offset + limit]
            ]

    def suggest(self, words: Sequence[str], keys: Collection[str]) -> list[str]:
        title = "coalesce((SELECT title FROM documents WHERE id = titles.rowid), title)"
        found = f"SELECT {title} FROM titles WHERE titles MATCH :match AND {_IN_EDITION} LIMIT {_MOST_TITLES}"
        match = " ".join(map(_phrase, words)) + "*"
        titles: list[tuple[str]] = []
        with self._opened() as connection:
            for _, number in _numbers(connection, keys):
                for anchor in ("^", ""):
                    titles += connection.execute(found, {"match": anchor + match, "number": number})
        return [_unspaced(title) for (title,) in titles]


def _format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _as_json(value: object) -> str:
    return json.encode(value).decode()


def _numbers(connection: sqlite3.Connection, keys: Collection[str]) -> list[tuple[str, int]]:
    return [row for row in connection.execute("SELECT key, number FROM editions") if row[0] in keys]


def _delete(connection: sqlite3.Connection, which: str, *values: object) -> bool:
    ids = connection.execute(
        f"SELECT json_group_array(id) FROM (SELECT id FROM documents WHERE {which})", values
    )
    if (listed := ids.fetchone()[0]) == "[]":
        return False
    for table in ("texts", "titles", "documents"):
        connection.execute(f"DELETE FROM {table} WHERE rowid IN ({_EACH})", [listed])
    return True


def _forms(written: str) -> tuple[str, str | None]:
    """What is indexed, and what is kept beside it."""
    folded = fold(written)
    return _spaced(folded), None if folded == written else written


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED_RUN.sub(_spaced_run, text)


def _spaced_run(run: re.Match[str]) -> str:
    words = run[0] if _ONLY_CJK.fullmatch(run[0]) else _UNSPACED_WORD.findall(run[0])
    return _GAP + _GAP.join(words) + (_GAP + _BREAK + _GAP if run[1] else _GAP)


def _unspaced(text: str) -> str:
    return text.replace(_GAP, "").replace(_BREAK, "")


def _shown(marked: str, written: str | None) -> str:
    marked = _unspaced(marked)
    if written is not None and (part := marked.strip(_CUT)):
        marked = marked.replace(part, as_written(part, written))
    return marked.replace(_CUT, "…")


def _phrase(term: str) -> str:
    return '"{}"'.format(_spaced(term).replace('"', '""'))


def _match(connection: sqlite3.Connection, wanted: str, rank: float, rowid: int, key: str) -> Match:
    marked = f"highlight(texts, 0, :on, :off), snippet(texts, 1, :on, :off, '{_CUT}', {_SNIPPET_WORDS})"
    values = {"on": MARK, "off": END_MARK, "match": wanted, "id": rowid}
    texts = connection.execute(f"SELECT {marked} FROM texts WHERE texts MATCH :match AND rowid = :id", values)
    document = connection.execute("SELECT taskid, url, title, text FROM documents WHERE id = ?", [rowid])
    taskid, url, *written = document.fetchone()
    title, snippet = map(_shown, texts.fetchone(), written)
    return Match(key, taskid, url, title, snippet, -rank)
