"""One project, as the scheduler holds it in memory."""

from collections import deque
from dataclasses import dataclass

from msgspec import structs

from pyspider_like.model.history import EVENTS
from pyspider_like.model.project import Activity, Project
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.scheduler.bucket import TokenBucket
from pyspider_like.scheduler.errands import Errand
from pyspider_like.scheduler.lanes import Lanes
from pyspider_like.scheduler.sessions import Sessions
from pyspider_like.storage.progress import LATEST_KEPT, Progress

_NO_FETCH_OPTIONS = Fetch()
_SPEED_TICKS = 6


class Crawl:
    def __init__(self, project: Project, progress: Progress, lanes: Lanes, now: float) -> None:
        self.name = project.name
        self.project = project
        self.edition = progress.edition
        self.tally = progress.tally
        self.activity: Activity | None = None
        self.lanes = lanes
        self.bucket = TokenBucket(project.rate, project.burst, now)
        self.flights: dict[str, Flight] = {}  # by task id: the leases whose outcomes will be believed
        self.errands: dict[str, Errand] = {}  # by task id
        self.sessions = Sessions(project.name)
        self.fetching = 0
        self.processing = 0
        self.last_served = 0  # the lease of its latest fetch
        self.callback_seconds: float | None = None
        self.attempts = 0
        self.changed = False
        # Not yet in its stored history.
        self.events = dict.fromkeys(EVENTS, 0)
        self.attempted: deque[int] = deque(maxlen=LATEST_KEPT)
        self._samples = deque([(now, 0)], maxlen=_SPEED_TICKS)
        self._merged: tuple[Options, Options] | None = None

    @property
    def has_queued(self) -> bool:
        """Whether it has tasks that may go out when there is room."""
        return bool(self.lanes.ranks) and self.project.state.crawls and self.project.rate > 0

    def update(self, project: Project, now: float) -> None:
        if (project.rate, project.burst) != (self.project.rate, self.project.burst):
            self.bucket = TokenBucket(project.rate, project.burst, now)
        if project.info != self.project.info:
            self._merged = None
            for host in list(self.lanes.parked):
                self.lanes.unpark(host)
        self.project = project

    def with_defaults(self, options: Options) -> Options:
        """`crawl_config`'s fetch keys apply when a task runs, so that an edit reaches queued tasks."""
        defaults = self.project.info.fetch
        if defaults == _NO_FETCH_OPTIONS:
            return options
        if self._merged is None or self._merged[0] is not options:
            self._merged = options, structs.replace(options, fetch=options.fetch.over(defaults))
        return self._merged[1]

    def time_callback(self, seconds: float) -> None:
        mean = self.callback_seconds
        self.callback_seconds = seconds if mean is None else mean + (seconds - mean) / 8

    def measure_speed(self, now: float) -> float:
        self._samples.append((now, self.attempts))
        then, attempts = self._samples[0]
        return round((self.attempts - attempts) / max(now - then, 0.1), 1)


@dataclass(slots=True)
class Flight:
    """A leased task, from dispatch until its outcome arrives."""

    crawl: Crawl
    task: Task
    row_id: int
    host: str
    rank: float
    sent: float
    fetching: bool
    probing: bool
    crawl_delay: float = 0

    @property
    def is_believed(self) -> bool:
        return self.crawl.flights.get(self.task.taskid) is self
