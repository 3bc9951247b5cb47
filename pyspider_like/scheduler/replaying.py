"""How a project is scheduled while WARC files answer in its sites' place."""

import math

from msgspec import structs

from pyspider_like.model.project import Project


def as_replayed(project: Project) -> Project:
    """A copy with no limits to spare a site, and no notifications or deliveries, since its results may be years
    old. The copy is never stored, so the next real crawl has them all."""
    fetch = structs.replace(project.info.fetch, robots_txt=False, proxy="")
    runs = structs.replace(project.info.runs, notify=(), deliver=())
    info = structs.replace(
        project.info, fetch=fetch, runs=runs, host_concurrency=0, host_delay=(0, 0), is_replayed=True
    )
    return structs.replace(project, info=info, rate=math.inf, burst=math.inf)
