"""How many tasks may be out at once, given the workers that are alive."""

from collections import Counter
from collections.abc import Sequence

from pyspider_like.queues.protocol import Member, Role
from pyspider_like.scheduler.crawl import Crawl

_ASSUMED_CONNECTIONS = 64  # until a fetcher has been seen
_UNTIMED_CALLBACKS = 8
_BACKLOG_SECONDS = 1.0


class Window:
    def __init__(self, members: Sequence[Member], queue_maxsize: int) -> None:
        self.roles = Counter(member.role for member in members)
        self.troubles = {member.role: member.trouble for member in members if member.trouble}
        self.held = {project: why for member in members for project, why in member.held.items()}
        self._queue_maxsize = queue_maxsize
        self._connections = sum(m.capacity for m in members if m.role is Role.FETCHER) or _ASSUMED_CONNECTIONS

    def fetching_room(self, crawl: Crawl, fetching: int, alone: bool) -> int:
        """A queue of tasks waits behind the fetchers' connections, so that none idles. A project that has
        company may not fill that queue, or the others would wait behind its slow hosts."""
        total = self._connections + min(self._connections * 3, self._queue_maxsize)
        return min(total - fetching, (total if alone else self._connections) - crawl.fetching)

    def processing_room(self, crawl: Crawl) -> int:
        """A project may queue about a second's work for the processors: slow callbacks hold up no one else."""
        if crawl.name in self.held:
            return 0
        processors = max(self.roles[Role.PROCESSOR], 1)
        if crawl.callback_seconds is None:
            each = _UNTIMED_CALLBACKS
        else:
            each = max(int(_BACKLOG_SECONDS / max(crawl.callback_seconds, 1e-6)), 2)
        return min(each * processors, self._queue_maxsize) - crawl.processing
