"""Where a component runs: on the supervisor's loop, in a thread, or in a subprocess."""

from functools import partial

import msgspec

from pyspider_like.launch.components import run_component
from pyspider_like.launch.settings import Settings
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime.child import Child
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.supervisor import Unit, in_thread


def spawn(role: Role) -> Child:
    return Child(["-m", "pyspider_like.launch.worker_process", role.value])


def as_coroutine(role: Role, settings: Settings) -> Unit:
    return partial(run_component, role, settings)


def as_thread(role: Role, settings: Settings) -> Unit:
    return in_thread(role.value, as_coroutine(role, settings))


def as_subprocess(role: Role, settings: Settings, first: Child | None = None) -> Unit:
    """`first` is a child that has been spawned ahead of time."""
    spawned = [first] if first else []
    orders = msgspec.msgpack.encode(msgspec.structs.replace(settings, patient=True))

    async def run(stop: Stop) -> None:
        await (spawned.pop() if spawned else spawn(role)).run(orders, stop)

    return run
