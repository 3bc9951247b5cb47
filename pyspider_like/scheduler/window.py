"""How many tasks may be out at once, given the workers that are alive."""

import math
from collections import Counter, deque
from collections.abc import Sequence

from pyspider_like.queues.protocol import Role, WorkerInfo
from pyspider_like.scheduler.project import ProjectRuntime

_ASSUMED_CONNECTIONS = 64  # until a fetcher has been seen
_STAGES = (Role.FETCHER, Role.RENDERER, Role.PROCESSOR, Role.RESULT_WORKER)
_UNTIMED_CALLBACKS = 8
_BACKLOG_SECONDS = 1.0
_NARROW_CALLBACKS = 32
_CALLS, _CALLS_SECONDS = 5, 1.0  # so many in this time narrow the window; adding a project makes fewer


class RecentCalls:
    """When programs last added tasks or asked the bridge for a page. A bridge request counts up to three times,
    since the reports of its fetch and its outcome come by the same queue."""

    def __init__(self) -> None:
        self._times = deque([-math.inf] * _CALLS, maxlen=_CALLS)

    def note(self, now: float) -> None:
        self._times.append(now)

    def keep_coming(self, now: float) -> bool:
        return now - self._times[0] < _CALLS_SECONDS


class Window:
    """The room for tasks in flight, from the latest snapshot of the workers."""

    def __init__(self, workers: Sequence[WorkerInfo], queue_maxsize: int) -> None:
        self.roles = Counter(worker.role for worker in workers)
        self.troubles = {worker.role: worker.trouble for worker in workers if worker.trouble}
        self.held = {project: why for worker in workers for project, why in worker.held.items()}
        self.frozen = [worker for worker in workers if worker.is_frozen and worker.role in _STAGES]
        self.file_shortage = next((worker.file_shortage for worker in workers if worker.file_shortage), None)
        # Large batches cost least, but a caller waits behind one at each stage. A narrow window keeps them small.
        self.is_narrow = False
        self._queue_maxsize = queue_maxsize
        self._processors = max(self.roles[Role.PROCESSOR], 1)
        self._connections = sum(w.capacity for w in workers if w.role is Role.FETCHER) or _ASSUMED_CONNECTIONS

    def fetching_room(self, runtime: ProjectRuntime, fetching: int, alone: bool) -> int:
        """A queue of tasks waits behind the fetchers' connections, so that none idles. Unless a project is
        `alone`, it may not fill that queue, or the others would wait behind its slow hosts. A narrow window
        limits each project and not the total, which one project's rendered pages could hold for good."""
        total = self._connections + min(self._connections * 3, self._queue_maxsize)
        own = total if alone and not self.is_narrow else self._connections
        return min(total - fetching, own - runtime.fetching)

    def processing_room(self, runtime: ProjectRuntime) -> int:
        """A project may queue about a second's work for the processors: slow callbacks hold up no one else."""
        if runtime.name in self.held:
            return 0
        if runtime.callback_seconds is None:
            each = _UNTIMED_CALLBACKS
        else:
            each = max(int(_BACKLOG_SECONDS / max(runtime.callback_seconds, 1e-6)), 2)
        if self.is_narrow:
            each = min(each, _NARROW_CALLBACKS)
        return min(each * self._processors, self._queue_maxsize) - runtime.processing

    def pages_per_message(self, pages: int) -> int:
        """For pages that go out together. Each processor gets two messages, so that none is left idle."""
        return max(math.ceil(pages / (2 * self._processors)), 1)
