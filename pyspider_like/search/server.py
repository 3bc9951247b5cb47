"""The index on Elasticsearch or OpenSearch, through the REST API that they share."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from msgspec import DecodeError, json

from pyspider_like.model.errors import ConfigError, SearchError
from pyspider_like.model.urls import mask_password, md5string
from pyspider_like.search.folding import END_MARK, MARK, as_written, fold
from pyspider_like.search.index import TITLE_WEIGHT, Entry, Match
from pyspider_like.search.query import UNSPACED, Query
from pyspider_like.search.server_schema import ANALYSIS, FORMAT, MAPPINGS, REPLICAS
from pyspider_like.storage.searching import Edition

log = logging.getLogger(__name__)

_DEFAULT_NAME = "pyspider_like"
_TIMEOUTS = (5, 120)
_FORBIDDEN, _MISSING, _CONFLICT, _TOO_LARGE = 403, 404, 409, 413
_SNIPPET_CHARACTERS = 200
_MOST_EDITIONS = 10_000
_MOST_TITLES = 32
_BYTES_PER_REQUEST = 5 * 2**20
_SHORTEST_CUT = 100  # characters
_LONGEST_CUT_URL = 2000
_DOCUMENT_ERRORS = ("mapper_parsing_exception", "document_parsing_exception", "illegal_argument_exception")
_UNSPACED = re.compile(f"[{UNSPACED}]")


class _TooLargeError(SearchError):
    """The server, or a proxy before it, takes no request of that size."""


class _BulkAction(NamedTuple):
    """Stores a task's document at a position, or deletes it if the task no longer has so many."""

    edition: Edition
    entry: Entry
    position: int

    def lines(self, length: int | None = None) -> bytes:
        """With `length`, the title and the text are cut to it."""
        edition, entry, position = self
        # A document's version is its place in resultdb, so that a slower writer cannot bring an old one back.
        target = {"_id": _id(edition, entry, position), "version": entry.place, "version_type": "external"}
        if position >= len(entry.documents):
            return json.encode({"delete": target}) + b"\n"
        document = {
            "project": edition.project,
            "edition": edition.key,
            "taskid": entry.taskid,
            "url": entry.url if length is None else entry.url[:_LONGEST_CUT_URL],
            "updatetime": int(entry.updatetime * 1000),
            "siblings": len(entry.documents),
        }
        for name, whole in zip(("title", "text"), entry.documents[position], strict=True):
            document[name] = fold(written := whole[:length])
            if document[name] != written:
                document[f"written_{name}"] = written
        return b"%b\n%b\n" % (json.encode({"index": target}), json.encode(document))

    @property
    def length(self) -> int:
        documents = self.entry.documents
        return max(map(len, documents[self.position])) if self.position < len(documents) else 0

    @property
    def name(self) -> str:
        return f"{self.entry.url[:200]} ({self.edition.project})"


class ServerIndex:
    def __init__(self, url: str) -> None:
        self._shown_url = mask_password(url)
        try:
            parts = urlsplit(url)
            self._name = parts.path.strip("/") or _DEFAULT_NAME
            if parts.scheme not in ("http", "https") or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", self._name):
                raise ValueError(parts.port)
        except ValueError:
            raise ConfigError(
                f"--search-url {self._shown_url} is not valid. Write it as http://USER:PASSWORD@HOST:9200/INDEX, "
                "with the index's name in small letters."
            ) from None
        self._progress = f"{self._name}-progress"
        self._root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"
        self._most_bytes = _BYTES_PER_REQUEST
        self._session = session = requests.Session()
        session.trust_env = False
        session.verify = dict(parse_qsl(parts.query)).get("ca_certs", True)
        if parts.username:
            session.auth = (unquote(parts.username), unquote(parts.password or ""))

    def _call(self, method: str, path: str, body: object = None, allowed: int | None = None) -> Any:
        """None for the `allowed` status. Bytes are sent as they are, as lines of JSON."""
        is_lines = isinstance(body, bytes)
        data = body if isinstance(body, bytes) else json.encode(body) if body else None
        headers = {"Content-Type": "application/x-ndjson" if is_lines else "application/json"}
        try:
            answer = self._session.request(
                method, self._root + path, data=data, headers=headers, timeout=_TIMEOUTS
            )
            if answer.status_code == allowed:
                return None
            if answer.ok:
                return json.decode(answer.content)
            if answer.status_code == _TOO_LARGE:
                problem = f"it refuses a request of {len(data or b''):,} bytes as too large (HTTP 413)"
                raise self._unusable(problem, _TooLargeError)
            problem = f"HTTP {answer.status_code} {answer.text[:300]}"
        except requests.exceptions.SSLError:
            problem = "its certificate is not trusted (add ?ca_certs=FILE), or it does not speak TLS"
        except (requests.RequestException, OSError) as error:
            problem = f"it does not answer ({type(error).__name__})"
        except DecodeError:
            problem = "it is not Elasticsearch or OpenSearch"
        raise self._unusable(problem)

    def _unusable(self, problem: str, kind: type[SearchError] = SearchError) -> SearchError:
        return kind(f"Cannot use the search server at {self._shown_url}: {problem}.")

    def _identity(self) -> tuple[str, int] | None:
        """The index's UUID and format. One that is deleted and made again has a new UUID, and so no progress."""
        if not (found := self._call("GET", self._name, allowed=_MISSING)):
            return None
        index = next(iter(found.values()))
        settings = index["settings"]["index"]
        if "words" not in settings.get("analysis", {}).get("tokenizer", {}):
            raise self._unusable(
                f"its index {self._name} is not one of ours. Delete it, or name another in the URL"
            )
        return settings["uuid"], index["mappings"].get("_meta", {}).get("format", 1)

    def _prepare(self) -> str:
        """Make the index, or bring it up to date. Returns its UUID."""
        if (identity := self._identity()) is None:
            definition = {"settings": {**REPLICAS, **ANALYSIS}, "mappings": MAPPINGS}
            for name, body in ((self._progress, {"settings": REPLICAS}), (self._name, definition)):
                try:
                    self._call("PUT", name, body)
                except SearchError as error:
                    if "resource_already_exists" not in str(error):
                        raise
            if (identity := self._identity()) is None:
                raise self._unusable(f"its index {self._name} has just been deleted")
        uuid, index_format = identity
        if index_format > FORMAT:
            raise self._unusable(f"a later version has written its index {self._name}")
        if index_format < FORMAT:
            # In place: were it deleted, another writer's documents would make an index with no definition.
            # Its old documents go with their editions.
            try:
                self._call("POST", f"{self._name}/_close")
                self._call("PUT", f"{self._name}/_settings", ANALYSIS)
            finally:
                self._call("POST", f"{self._name}/_open")
            self._call("PUT", f"{self._name}/_mapping", MAPPINGS)
        return uuid

    def places(self) -> dict[str, int]:
        if (identity := self._identity()) is None:
            return {}
        found = self._call("POST", f"{self._progress}/_search", {"size": _MOST_EDITIONS}, _MISSING)
        states = [hit["_source"] for hit in found["hits"]["hits"]] if found else []
        return {state["edition"]: state["place"] for state in states if state["index"] == identity[0]}

    def write(self, edition: Edition, after: int, entries: Sequence[Entry]) -> None:
        uuid = self._prepare()
        if not after:  # another writer may just have made them
            ready = f"_cluster/health/{self._name},{self._progress}?wait_for_status=yellow"
            self._call("GET", f"{ready}&wait_for_no_initializing_shards=true", allowed=_FORBIDDEN)
        state = self._call("GET", f"{self._progress}/_doc/{uuid}-{edition.key}", allowed=_MISSING)
        if (state["_source"]["place"] if state else 0) != after:
            return
        old_counts = self._sibling_counts([_id(edition, entry, 0) for entry in entries])
        actions = (
            _BulkAction(edition, entry, position)
            for entry, old_count in zip(entries, old_counts, strict=True)
            # Deletions first, while the first document still tells how many there were.
            for position in (*range(len(entry.documents), old_count), *range(len(entry.documents)))
        )
        self._send((action, action.lines()) for action in actions)
        place = entries[-1].place
        path = (
            f"{self._progress}/_doc/{uuid}-{edition.key}?refresh=true&version_type=external&version={place}"
        )
        self._call("PUT", path, {"index": uuid, "edition": edition.key, "place": place}, _CONFLICT)

    def _sibling_counts(self, ids: list[str]) -> list[int]:
        try:
            found = self._call("POST", f"{self._name}/_mget?_source=siblings", {"ids": ids})["docs"]
        except _TooLargeError:
            if not (half := len(ids) // 2):
                raise
            return self._sibling_counts(ids[:half]) + self._sibling_counts(ids[half:])
        if failed := [doc["error"] for doc in found if "error" in doc]:
            raise self._unusable(str(failed[0])[:300])
        return [doc.get("_source", {}).get("siblings", 0) for doc in found]

    def _send(self, actions: Iterable[tuple[_BulkAction, bytes]]) -> None:
        for batch in self._batches(actions):
            body = b"".join(lines for _, lines in batch)
            try:
                errors = self._bulk(body)
            except _TooLargeError:
                if len(batch) == 1:
                    self._send_cut(batch[0][0])
                else:
                    self._most_bytes = min(self._most_bytes, len(body) // 2)
                    self._send(batch)
                continue
            for (action, _), error in zip(batch, errors, strict=True):
                if error:
                    self._pass_over(action, error)

    def _batches(
        self, actions: Iterable[tuple[_BulkAction, bytes]]
    ) -> Iterator[list[tuple[_BulkAction, bytes]]]:
        batch: list[tuple[_BulkAction, bytes]] = []
        size = 0
        for action, lines in actions:
            if batch and size + len(lines) > self._most_bytes:
                yield batch
                batch, size = [], 0
            batch.append((action, lines))
            size += len(lines)
        if batch:
            yield batch

    def _bulk(self, body: bytes) -> list[dict[str, Any] | None]:
        """Each action's error, if it has one."""
        outcome = self._call("POST", f"{self._name}/_bulk?filter_path=items.*.error,items.*.status", body)
        results = (next(iter(item.values())) for item in outcome["items"])
        return [None if result["status"] == _CONFLICT else result.get("error") for result in results]

    def _send_cut(self, action: _BulkAction) -> None:
        length = action.length
        while True:
            length = max(length // 2, _SHORTEST_CUT)
            try:
                (error,) = self._bulk(action.lines(length))
                break
            except _TooLargeError:
                if length == _SHORTEST_CUT:  # so no document would fit
                    raise
        if error:
            self._pass_over(action, error)
        else:
            kept = f"Only its first {length:,} characters are indexed"
            log.warning("A result of %s is too large for the search server. %s.", action.name, kept)

    def _pass_over(self, action: _BulkAction, error: dict[str, Any]) -> None:
        """An empty document replaces the old one. If that is refused too, the fault is the server's."""
        if error.get("type") not in _DOCUMENT_ERRORS or any(self._bulk(action.lines(0))):
            raise self._unusable(str(error)[:300])
        log.warning("The search server refuses a result of %s, so it is left out: %.300s", action.name, error)

    def drop(self, key: str) -> None:
        self.refresh()
        query = {"query": {"match": {"edition": key}}}
        for name in (self._name, self._progress):
            self._call("POST", f"{name}/_delete_by_query?conflicts=proceed&refresh=true", query)

    def refresh(self) -> None:
        self._call("POST", f"{self._name}/_refresh", allowed=_MISSING)

    def search(
        self, query: Query, counted: Collection[str], listed: Collection[str], offset: int, limit: int
    ) -> tuple[dict[str, int], list[Match]]:
        wanted, unwanted, whole_phrase = (
            [
                {
                    "multi_match": {
                        "query": term,
                        "type": "phrase",
                        "fields": [f"title^{TITLE_WEIGHT}", "text"],
                        "tie_breaker": 1,
                    }
                }
                for term in terms
            ]
            for terms in (*query, query.whole_phrase)
        )
        text_marks = {
            "fragment_size": _SNIPPET_CHARACTERS,
            "number_of_fragments": 1,
            "no_match_size": _SNIPPET_CHARACTERS,
        }
        # Term by term, since one that is not in the title would leave all of it unmarked.
        in_title = [{"match_phrase": {"title": term}} for term in query.wanted]
        title_marks = {"number_of_fragments": 0, "highlight_query": {"bool": {"should": in_title}}}
        body = {
            "query": {
                "bool": {
                    "must": wanted,
                    "should": whole_phrase,
                    "must_not": unwanted,
                    "filter": _within(counted),
                }
            },
            "post_filter": _within(listed),
            "aggs": {"editions": {"terms": {"field": "edition", "size": len(counted)}}},
            "from": offset,
            "size": limit,
            "_source": ["edition", "taskid", "url", "title", "written_title", "written_text"],
            "highlight": {
                "pre_tags": [MARK],
                "post_tags": [END_MARK],
                "fields": {"title": title_marks, "text": text_marks},
            },
        }
        found = self._call("POST", f"{self._name}/_search?allow_partial_search_results=false", body)
        counts = {
            bucket["key"]: bucket["doc_count"] for bucket in found["aggregations"]["editions"]["buckets"]
        }
        return counts, list(map(_match, found["hits"]["hits"]))

    def suggest(self, words: Sequence[str], keys: Collection[str]) -> list[str]:
        typed: list[dict[str, Any]] = [{"match_phrase": {"title.unstemmed": word}} for word in words[:-1]]
        if _UNSPACED.search(words[-1]):
            typed.append({"match_phrase_prefix": {"title.unstemmed": words[-1]}})
        else:  # the other kind tries only 50 of the words that begin so
            typed.append({"match_bool_prefix": {"title.unstemmed": {"query": words[-1], "operator": "and"}}})
        first = {"prefix": {"title.whole": {"value": words[0], "boost": 100}}}
        body = {
            "query": {"bool": {"must": typed, "should": first, "filter": _within(keys)}},
            "size": _MOST_TITLES,
            "_source": ["title", "written_title"],
        }
        found = self._call("POST", f"{self._name}/_search", {**body, "track_total_hits": False}, _MISSING)
        sources = [hit["_source"] for hit in found["hits"]["hits"]] if found else []
        return [source.get("written_title", source["title"]) for source in sources]


def _within(keys: Collection[str]) -> dict[str, Any]:
    return {"terms": {"edition": list(keys)}}


def _id(edition: Edition, entry: Entry, position: int) -> str:
    return f"{edition.key}-{md5string(entry.taskid)}-{position}"


def _match(hit: dict[str, Any]) -> Match:
    source, marked = hit["_source"], hit.get("highlight", {})
    title, snippet = marked.get("title", [source["title"]])[0], marked.get("text", [""])[0]
    if "written_title" in source:
        title = as_written(title, source["written_title"])
    if "written_text" in source:
        snippet = as_written(snippet, source["written_text"])
    return Match(source["edition"], source["taskid"], source["url"], title, snippet, hit["_score"])
