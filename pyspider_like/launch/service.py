"""`all`: every component on this host, until told to stop."""

from collections.abc import Mapping

from msgspec import structs

from pyspider_like.launch.folder import hosting_queues
from pyspider_like.launch.placement import as_subprocess, as_thread
from pyspider_like.launch.settings import Settings
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import supervise


async def run_service(settings: Settings, workers: Mapping[Role, int], in_threads: bool, stop: Stop) -> None:
    place = as_thread if in_threads else as_subprocess
    async with hosting_queues(structs.replace(settings, patient=True)) as settings:
        unlistening = structs.replace(settings, listeners={})  # one fetcher answers on the port
        others = [
            (role.label, place(role, unlistening if number else settings))
            for role, count in workers.items()
            for number in range(count)
        ]
        await supervise(("scheduler", place(Role.SCHEDULER, settings)), others, stop)
