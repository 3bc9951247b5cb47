"""Queries and suggestions through the REST API on both back ends, and what indexing costs a crawl."""

import http.client
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from statistics import median, quantiles
from urllib.parse import urlencode

from msgspec import json

from benchmarks import opensearch
from benchmarks.contenders import SCRIPTS, Job, Ours, program
from benchmarks.errors import BenchmarkError
from benchmarks.measure import measure
from benchmarks.servers import HOST, announcing, free_port, nginx
from benchmarks.sites import SITES
from pyspider_like.launch.settings import Settings
from pyspider_like.model.outcome import Outcome
from pyspider_like.search.index import open_index
from pyspider_like.search.indexer import catch_up
from pyspider_like.search.searcher import Searcher
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.searching import SearchSource
from pyspider_like.storage.tables import Part

SIZES = (10_000, 100_000)
_PROJECT = "corpus"
_VOCABULARY, _CHARACTERS = 50_000, 3000
_TITLE_WORDS, _TEXT_WORDS = 5, 100
_CHINESE_EVERY = 10
_QUERIES = 34  # of each kind, for each --repeat
_WARM_UP = 15
_BATCH = 5000
_SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprtvz" for vowel in "aiou"]


def time_search(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    sizes = [max(_CHINESE_EVERY, round(size * scale)) for size in SIZES]
    return _time_queries(work, sizes, seed, repeat, timeout) + _time_crawl(work, scale, seed, repeat, timeout)


class _Corpus:
    """Words as frequent as Zipf's law has them, the commonest first."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = Random(seed)
        spellings = list(map("".join, itertools.product(_SYLLABLES, repeat=3)))
        characters = [chr(0x4E00 + number) for number in range(_CHARACTERS)]
        self._words = rng.sample(spellings, _VOCABULARY)
        self._chinese = ["".join(rng.choices(characters, k=2)) for _ in range(_VOCABULARY)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, _VOCABULARY + 1)))
        self._pairs: list[str] = []

    def page(self, number: int) -> Outcome:
        words, gap = (self._words, " ") if number % _CHINESE_EVERY else (self._chinese, "")
        drawn = self._rng.choices(words, cum_weights=self._weights, k=_TITLE_WORDS + _TEXT_WORDS)
        if gap:
            self._pairs.append(gap.join(drawn[-2:]))
        result = {"title": gap.join(drawn[:_TITLE_WORDS]), "text": gap.join(drawn[_TITLE_WORDS:])}
        url = f"http://corpus.test/{number}"
        return Outcome(_PROJECT, number + 1, str(number), url, results=[json.encode(result).decode()])

    def requests(self, count: int) -> dict[str, list[str]]:
        pick, words = self._rng.choice, self._words
        typical = words[100:2000]
        kinds: dict[str, tuple[str, Callable[[], str]]] = {
            "A rare word": ("search", lambda: pick(words[10_000:])),
            "A typical word": ("search", lambda: pick(typical)),
            "Two typical words": ("search", lambda: f"{pick(typical[:200])} {pick(typical[:200])}"),
            "A very common word": ("search", lambda: pick(words[:10])),
            "A phrase": ("search", lambda: f'"{pick(self._pairs)}"'),
            "Chinese": ("search", lambda: pick(self._chinese[10:2000])),
            "Suggestions": ("suggestions", lambda: pick(typical)[: pick(range(1, 7))]),
        }
        return {
            kind: [f"/api/{call}?{urlencode({'q': text()})}" for _ in range(count)]
            for kind, (call, text) in kinds.items()
        }


@contextmanager
def _source(folder: Path) -> Iterator[tuple[SearchSource, ResultStore]]:
    with Settings(data_path=str(folder / "data")).databases([Part.RESULTDB], durable=False) as databases:
        yield SearchSource(databases[Part.RESULTDB]), ResultStore(databases[Part.RESULTDB])


def _time_queries(work: Path, sizes: list[int], seed: int, repeat: int, timeout: float) -> str:
    corpus, columns = _Corpus(seed), {}
    with (
        tempfile.TemporaryDirectory(dir=work) as name,
        opensearch.opensearch() as server,
        _source(folder := Path(name)) as (source, results),
    ):
        source.declare(_PROJECT, ("title", "text"))
        for stored, size in itertools.pairwise([0, *sizes]):
            for start in range(stored, size, _BATCH):
                results.write([corpus.page(number) for number in range(start, min(start + _BATCH, size))])
            requests = corpus.requests(_WARM_UP + _QUERIES * repeat)
            for label, url in (("SQLite", None), ("OpenSearch", server.url)):
                index, started = open_index(url, folder / "data"), time.perf_counter()
                written = catch_up(source, index)
                index.refresh()
                speed = written / (time.perf_counter() - started)
                with _serving(folder, url, timeout) as connection:
                    cells = {kind: _latency(connection, paths) for kind, paths in requests.items()}
                columns[f"{label}, {size:,}"] = {**cells, "Documents indexed a second": f"{speed:,.0f}"}
    lines = [f"| | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for kind in next(iter(columns.values())):
        lines.append(f"| {kind} | {' | '.join(cells[kind] for cells in columns.values())} |")
    return (
        f"### Search\n\nMedian and 99th percentile in ms, of {_QUERIES * repeat} requests of each kind. Documents "
        f"have {_TITLE_WORDS + _TEXT_WORDS} words from a Zipf vocabulary of {_VOCABULARY:,}, and one in "
        f"{_CHINESE_EVERY} is Chinese. A typical word ranks from 100 to 2,000, and a very common one in the "
        "first 10.\n\n" + "\n".join(lines) + "\n\n"
    )


@contextmanager
def _serving(folder: Path, url: str | None, timeout: float) -> Iterator[http.client.HTTPConnection]:
    port = free_port()
    command = [*program(folder), *(["--search-url", url] if url else [])]
    command += ["webui", "--host", HOST, "--port", str(port), "--public-search", _PROJECT]
    with (
        announcing(command, folder / "webui.log", "The search page is at", timeout),
        closing(http.client.HTTPConnection(HOST, port, timeout=timeout)) as connection,
    ):
        yield connection


def _latency(connection: http.client.HTTPConnection, paths: list[str]) -> str:
    times = []
    for path in paths:
        started = time.perf_counter()
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
        times.append((time.perf_counter() - started) * 1000)
        if response.status != 200:
            raise BenchmarkError(f"{path} gave {response.status}: {body[:300]!r}")
    del times[:_WARM_UP]
    return f"{median(times):.1f} / {quantiles(times, n=100, method='inclusive')[-1]:.1f}"


def _time_crawl(work: Path, scale: float, seed: int, repeat: int, timeout: float) -> str:
    """`one` ends when the index has caught up, so that is in its time."""
    shop = SITES["shop"]
    root, pages = shop.build(work / "sites", scale, seed), shop.size(scale)
    with tempfile.TemporaryDirectory(dir=work) as name, nginx(Path(name, "nginx"), root) as server:
        text = (SCRIPTS / "follow.py").read_text()
        scripts = {False: Path(name, "plain.py"), True: Path(name, "indexed.py")}
        scripts[False].write_text(text)
        scripts[True].write_text(f'{text}\n    search_fields = ("title", "field")\n')

        def seconds(indexes: bool) -> float:
            with tempfile.TemporaryDirectory(dir=name) as folder:
                job = Job(f"{server.url}/index.html", ".description", Path(folder), None)
                with Ours("search", "search", str(scripts[indexes])).prepare(job) as launch:
                    usage = measure(launch.command, job.folder, timeout)
                if _documents(job.folder) != pages * indexes:
                    raise BenchmarkError("When the crawl ended, the index did not have each page once.")
                return usage.wall_seconds

        # The order alternates, so that neither always has the warmer machine.
        pairs = [
            {indexes: seconds(indexes) for indexes in (turn % 2 == 0, turn % 2 == 1)}
            for turn in range(repeat)
        ]
    plain, indexed = (median(pair[indexes] for pair in pairs) for indexes in (False, True))
    return (
        f"The shop's {pages:,} pages take {plain:.2f} s, and {indexed:.2f} s with each title and 440-word "
        f"description indexed in SQLite: a cost of {indexed / plain - 1:.0%} (median of {repeat}, interleaved).\n"
    )


def _documents(folder: Path) -> int:
    with _source(folder) as (source, _):
        return Searcher(source, open_index(None, folder / "data")).search("corner shop").total
