"""Handing a fetch on: its report to the scheduler, and its page to a processor."""

import time

from pyspider_like.model.health import health_of, retry_after
from pyspider_like.model.outcome import FetchReport, Health, RobotsAnswer
from pyspider_like.model.page import Page
from pyspider_like.model.task import Hop, Task
from pyspider_like.queues.protocol import Queue
from pyspider_like.runtime.outbox import Outbox


def report_on(task: Task, page: Page, robots: RobotsAnswer | None = None) -> FetchReport:
    health = health_of(page)
    pause = retry_after(page, time.time()) if health is Health.THROTTLING else 0
    return FetchReport(task.lease, health, pause, robots=robots)


def hand_on(outbox: Outbox, task: Task, answer: Page | Hop) -> None:
    if isinstance(answer, Hop):
        outbox.put(Queue.STATUS, FetchReport(task.lease, hop=answer))
    else:
        outbox.put(Queue.STATUS, report_on(task, answer))
        outbox.put(Queue.PROCESS, answer, answer.size)
