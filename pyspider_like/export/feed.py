"""Following results while they are stored."""

from collections.abc import Iterator, Sequence

from pyspider_like.model.keys import key_digest
from pyspider_like.model.project import Project
from pyspider_like.storage.results import Result, ResultStore


class ResultFeed:
    """Results as they are stored. The feed must be made before the crawl starts.

    Results that the crawl may yet replace or remove wait until its end: a failed attempt's, and those from before it.
    """

    def __init__(self, store: ResultStore, projects: Sequence[Project]) -> None:
        self._store = store
        self._keys = {project.name: project.info.runs.result_key for project in projects}
        self._earlier = {name: store.last_id(name) for name in self._keys}
        self._last_ids = dict(self._earlier)
        self._given: set[tuple[str, str]] = set()  # by project and key

    def fresh(self) -> Iterator[Result]:
        for project, key in self._keys.items():
            # With a key, an earlier result is written again whenever another page takes its key or gives it up.
            if not (key and self._earlier[project]):
                yield from self._follow(project)

    def rest(self) -> Iterator[Result]:
        for project, earlier in self._earlier.items():
            yield from self._once(project, self._store.read(project, succeeded=True, up_to=earlier))
            yield from self._follow(project)
            yield from self._once(project, self._store.read(project, succeeded=False))

    def _follow(self, project: str) -> Iterator[Result]:
        return self._once(
            project, self._store.read(project, self._last_ids[project], succeeded=True), follows=True
        )

    def _once(
        self, project: str, rows: Iterator[tuple[int, Result]], follows: bool = False
    ) -> Iterator[Result]:
        key = self._keys[project]
        for row_id, result in rows:
            if follows:
                self._last_ids[project] = row_id
            if key and (digest := key_digest(bytes(result.result).decode(), key)):
                if (project, digest) in self._given:
                    continue
                self._given.add((project, digest))
            yield result
