"""Running one component in the foreground."""

from contextlib import AbstractContextManager, nullcontext

from pyspider_like.launch.components import run_component
from pyspider_like.launch.settings import Settings
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import loop
from pyspider_like.runtime.stop import Stop, on_signals


def run_until_signalled(
    role: Role, settings: Settings, beside: AbstractContextManager[None] | None = None
) -> None:
    stop = Stop()
    with on_signals(lambda _: stop.set()), beside or nullcontext():
        loop.run(run_component(role, settings, stop))
