"""The renderer component."""

from dataclasses import dataclass

from pyspider_like.model.errors import INSTALL_A_BROWSER
from pyspider_like.model.page import failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Task
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Queue, Role
from pyspider_like.runtime.handover import hand_on
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.worker import Parcel, Worker
from pyspider_like.transport.guard import Guard


@dataclass(frozen=True)
class BrowserSettings:
    path: str | None
    tabs: int
    recycle_pages: int
    recycle_megabytes: int


class Renderer(Worker[Task]):
    role = Role.RENDERER
    queue = Queue.RENDER
    decoder = codec.TASKS

    def __init__(self, browser: BrowserSettings, defaults: Fetch, guard: Guard) -> None:
        self.capacity = browser.tabs

    async def handle(self, parcels: list[Parcel[Task]], outbox: Outbox) -> None:
        for parcel in parcels:
            for task in parcel.items:
                hand_on(
                    outbox,
                    task,
                    failed_page(task, Reason.NO_BROWSER, f"to render pages, {INSTALL_A_BROWSER}"),
                )
            outbox.ack(parcel.receipt)
