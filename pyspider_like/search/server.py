"""The index on Elasticsearch or OpenSearch, through the REST API that they share."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from msgspec import DecodeError, json

from pyspider_like.model.errors import ConfigError, SearchError
from pyspider_like.model.urls import mask_password, md5string
from pyspider_like.search.index import END_MARK, MARK, TITLE_WEIGHT, Entry, Match
from pyspider_like.search.query import UNSPACED, Query
from pyspider_like.storage.searching import Edition

_DEFAULT_NAME = "pyspider_like"
_TIMEOUTS = (5, 120)
_FORBIDDEN, _MISSING, _CONFLICT = 403, 404, 409
_SNIPPET_CHARACTERS = 200
_MOST_EDITIONS = 10_000
_MOST_TITLES = 32
_FOLDING = ["lowercase", "asciifolding"]
_KEYWORD = {"type": "keyword"}
# Without offsets, a long text cannot be highlighted.
_TEXT = {"type": "text", "analyzer": "stemmed", "index_options": "offsets"}
_TITLE_FORMS = {
    "unstemmed": {"type": "text", "analyzer": "unstemmed"},
    "whole": {**_KEYWORD, "normalizer": "folded", "ignore_above": 500},
}
_REPLICAS = {"auto_expand_replicas": "0-1"}
_DEFINITION = {
    "settings": {
        **_REPLICAS,
        "analysis": {
            # The same words as the embedded index has.
            "tokenizer": {
                "words": {
                    "type": "pattern",
                    "pattern": rf"[{UNSPACED}]|[\p{{L}}\p{{N}}&&[^{UNSPACED}]]{{1,255}}",
                    "group": 0,
                }
            },
            "normalizer": {"folded": {"type": "custom", "filter": _FOLDING}},
            "analyzer": {
                "stemmed": {"tokenizer": "words", "filter": [*_FOLDING, "porter_stem"]},
                "unstemmed": {"tokenizer": "words", "filter": _FOLDING},
            },
        },
    },
    "mappings": {
        "properties": {
            **dict.fromkeys(("project", "edition", "taskid"), _KEYWORD),
            "url": {**_KEYWORD, "ignore_above": 8000},
            "title": {**_TEXT, "fields": _TITLE_FORMS},
            "text": _TEXT,
            "updatetime": {"type": "date"},
            "siblings": {"type": "integer"},  # how many documents its task has
        }
    },
}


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
        self._session = session = requests.Session()
        session.trust_env = False
        session.verify = dict(parse_qsl(parts.query)).get("ca_certs", True)
        if parts.username:
            session.auth = (unquote(parts.username), unquote(parts.password or ""))

    def _call(self, method: str, path: str, body: object = None, allowed: int | None = None) -> Any:
        """None for the `allowed` status. A list is sent as lines."""
        is_lines = isinstance(body, list)
        data = json.Encoder().encode_lines(body if isinstance(body, list) else [body] if body else [])
        headers = {"Content-Type": "application/x-ndjson" if is_lines else "application/json"}
        try:
            answer = self._session.request(
                method, self._root + path, data=data or None, headers=headers, timeout=_TIMEOUTS
            )
            if answer.status_code == allowed:
                return None
            if answer.ok:
                return json.decode(answer.content)
            problem = f"HTTP {answer.status_code} {answer.text[:300]}"
        except requests.exceptions.SSLError:
            problem = "its certificate is not trusted (add ?ca_certs=FILE), or it does not speak TLS"
        except (requests.RequestException, OSError) as error:
            problem = f"it does not answer ({type(error).__name__})"
        except DecodeError:
            problem = "it is not Elasticsearch or OpenSearch"
        raise self._unusable(problem)

    def _unusable(self, problem: str) -> SearchError:
        return SearchError(f"Cannot use the search server at {self._shown_url}: {problem}.")

    def _index_uuid(self) -> str | None:
        """New when the index has been deleted and made again, so that its progress no longer counts."""
        found = self._call(
            "GET", f"{self._name}/_settings/index.uuid,index.analysis.tokenizer*", allowed=_MISSING
        )
        if not found:
            return None
        settings = next(iter(found.values()))["settings"]["index"]
        if "words" not in settings.get("analysis", {}).get("tokenizer", {}):
            raise self._unusable(
                f"its index {self._name} is not one of ours. Delete it, or name another in the URL"
            )
        return str(settings["uuid"])

    def places(self) -> dict[str, int]:
        if (uuid := self._index_uuid()) is None:
            return {}
        found = self._call("POST", f"{self._progress}/_search", {"size": _MOST_EDITIONS}, _MISSING)
        states = [hit["_source"] for hit in found["hits"]["hits"]] if found else []
        return {state["edition"]: state["place"] for state in states if state["index"] == uuid}

    def write(self, edition: Edition, after: int, entries: Sequence[Entry]) -> None:
        if (uuid := self._index_uuid()) is None:
            for name, definition in ((self._progress, {"settings": _REPLICAS}), (self._name, _DEFINITION)):
                try:
                    self._call("PUT", name, definition)
                except SearchError as error:
                    if "resource_already_exists" not in str(error):
                        raise
            uuid = self._index_uuid()
        if not after:  # another writer may just have made them
            ready = f"_cluster/health/{self._name},{self._progress}?wait_for_status=yellow"
            self._call("GET", f"{ready}&wait_for_no_initializing_shards=true", allowed=_FORBIDDEN)
        state = self._call("GET", f"{self._progress}/_doc/{uuid}-{edition.key}", allowed=_MISSING)
        if (state["_source"]["place"] if state else 0) != after:
            return
        firsts = {"ids": [_id(edition, entry, 0) for entry in entries]}
        before = self._call("POST", f"{self._name}/_mget?_source=siblings", firsts)["docs"]
        if failed := [doc["error"] for doc in before if "error" in doc]:
            raise self._unusable(str(failed[0])[:300])
        old_counts = [doc.get("_source", {}).get("siblings", 0) for doc in before]
        lines = [line for pair in zip(entries, old_counts, strict=True) for line in _changes(edition, *pair)]
        if lines:
            outcome = self._call(
                "POST", f"{self._name}/_bulk?filter_path=items.*.error,items.*.status", lines
            )
            for item in outcome["items"]:
                if "error" in (result := next(iter(item.values()))) and result["status"] != _CONFLICT:
                    raise self._unusable(str(result["error"])[:300])
        place = entries[-1].place
        path = (
            f"{self._progress}/_doc/{uuid}-{edition.key}?refresh=true&version_type=external&version={place}"
        )
        self._call("PUT", path, {"index": uuid, "edition": edition.key, "place": place}, _CONFLICT)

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
        # By single words, since a phrase that is not in the title would leave all of it unmarked.
        title_marks = {
            "number_of_fragments": 0,
            "highlight_query": {"match": {"title": " ".join(query.wanted)}},
        }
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
            "_source": ["edition", "taskid", "url", "title"],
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
        typed = {"match_bool_prefix": {"title.unstemmed": {"query": " ".join(words), "operator": "and"}}}
        first = {"prefix": {"title.whole": {"value": words[0], "boost": 100}}}
        body = {
            "query": {"bool": {"must": typed, "should": first, "filter": _within(keys)}},
            "size": _MOST_TITLES,
            "_source": ["title"],
        }
        found = self._call("POST", f"{self._name}/_search", {**body, "track_total_hits": False}, _MISSING)
        return [hit["_source"]["title"] for hit in found["hits"]["hits"]] if found else []


def _within(keys: Collection[str]) -> dict[str, Any]:
    return {"terms": {"edition": list(keys)}}


def _id(edition: Edition, entry: Entry, position: int) -> str:
    return f"{edition.key}-{md5string(entry.taskid)}-{position}"


def _changes(edition: Edition, entry: Entry, old_count: int) -> Iterator[dict[str, Any]]:
    """A document's version is its place in resultdb, so that a slower writer cannot bring an old one back."""

    def target(position: int) -> dict[str, Any]:
        return {"_id": _id(edition, entry, position), "version": entry.place, "version_type": "external"}

    for position in range(len(entry.documents), old_count):
        yield {"delete": target(position)}
    for position, (title, text) in enumerate(entry.documents):
        yield {"index": target(position)}
        yield {
            "project": edition.project,
            "edition": edition.key,
            "taskid": entry.taskid,
            "url": entry.url,
            "title": title,
            "text": text,
            "updatetime": int(entry.updatetime * 1000),
            "siblings": len(entry.documents),
        }


def _match(hit: dict[str, Any]) -> Match:
    source, marked = hit["_source"], hit.get("highlight", {})
    title, snippet = marked.get("title", [source["title"]])[0], marked.get("text", [""])[0]
    return Match(source["edition"], source["taskid"], source["url"], title, snippet, hit["_score"])
