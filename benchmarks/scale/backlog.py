"""A task database that holds a crawl in mid-course, written directly."""

import math
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.schema import CreateIndex, CreateTable

from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Project, ProjectState, Script, Tally
from pyspider_like.model.task import Kind, Options, TaskState
from pyspider_like.model.urls import md5string
from pyspider_like.storage import progress
from pyspider_like.storage.frontier import Frontier, NewRow, encode
from pyspider_like.storage.projects import ProjectStore
from pyspider_like.storage.statements import Bulk
from pyspider_like.storage.tables import METADATA, Part, robots

PROJECT = "scale"
OPTIONS = Options("page")
_LINKS_A_PAGE = 10
_ROBOTS = "User-agent: *\nDisallow: /cart/\nDisallow: /*?sort=\nSitemap: http://{}/sitemap.xml\n"
_INSERT_ROBOTS = Bulk.insert(robots, "origin", "body", "default_agent", "fetchtime")


@dataclass(frozen=True)
class Backlog:
    hosts: int
    pages_a_host: int = 10

    @property
    def tasks(self) -> int:
        return self.hosts * self.pages_a_host * _LINKS_A_PAGE

    def write(self, settings: Settings) -> None:
        """As a crawl would leave it: a page's links lie together, and a host's pages far apart."""
        hosts = [f"www.site{number}.test" for number in range(self.hosts)]
        kind, state, options, now = int(Kind.PAGE), int(TaskState.QUEUED), encode(OPTIONS), time.time()
        with (
            settings.databases([Part.TASKDB], durable=False) as databases,
            databases[Part.TASKDB].transaction() as connection,
        ):
            frontier = Frontier(connection)
            if settings.taskdb is None:
                # The indexes grow row by row. Built afterwards they would be packed full, as no crawl's are.
                connection.exec_driver_sql("PRAGMA cache_size=-1000000")
            for page in range(self.pages_a_host):
                for start in range(0, len(hosts), 1000):
                    rows = []
                    for host in hosts[start : start + 1000]:
                        parent = f"http://{host}/catalogue/{page}"
                        rest = (host, kind, state, 0.0, options, 1, parent, 1, None, now)
                        for link in range(_LINKS_A_PAGE):
                            url = f"{parent}/item-{link}.html"
                            rows.append(NewRow(PROJECT, md5string(url), url, *rest))
                    frontier.insert(rows)
            frontier.save_host_queues(PROJECT, dict.fromkeys(hosts, 0.0))
            files = [(f"http://{host}", _ROBOTS.format(host).encode(), "", now) for host in hosts]
            _INSERT_ROBOTS.run(connection, files)
            progress.write(connection, PROJECT, progress.Progress(0, Tally(pending=self.tasks)))

    def copy(self, work: Path, settings: Settings) -> None:
        """From a SQLite file that is written once for each schema."""
        tables = METADATA[Part.TASKDB].sorted_tables
        schema = [str(CreateTable(table)) for table in tables]
        schema += sorted(str(CreateIndex(index)) for table in tables for index in table.indexes)
        stem = f"backlog-{self.hosts}x{self.pages_a_host}"
        cached = work / f"{stem}-{md5string(''.join(schema))[:8]}.sqlite"
        file = settings.folder / "taskdb.sqlite"
        if not cached.exists():
            for outdated in work.glob(f"{stem}-*.sqlite"):
                outdated.unlink()
            self.write(settings)
            file.replace(cached)
        file.parent.mkdir(exist_ok=True)
        shutil.copyfile(cached, file)


def start_project(settings: Settings) -> None:
    with settings.databases([Part.TASKDB, Part.PROJECTDB]) as databases:
        project = Project(PROJECT, Script(""), state=ProjectState.RUNNING, rate=math.inf, burst=math.inf)
        ProjectStore(databases[Part.PROJECTDB]).save(project)
        with databases[Part.TASKDB].transaction() as connection:
            connection.execute(robots.update().values(fetchtime=time.time()))  # a cached copy's have expired
