"""Following results while they are stored."""

from collections.abc import Iterator, Sequence

from pyspider_like.storage.results import Result, ResultStore


class ResultFeed:
    """Results as they are stored. Those of a failed attempt wait until the end, since a retry may replace them."""

    def __init__(self, store: ResultStore, projects: Sequence[str]) -> None:
        self._store = store
        self._last_ids = dict.fromkeys(projects, 0)

    def fresh(self) -> Iterator[Result]:
        for project, after in list(self._last_ids.items()):
            for row_id, result in self._store.read(project, after, succeeded=True):
                self._last_ids[project] = row_id
                yield result

    def rest(self) -> Iterator[Result]:
        yield from self.fresh()
        for project in self._last_ids:
            yield from (result for _, result in self._store.read(project, succeeded=False))
