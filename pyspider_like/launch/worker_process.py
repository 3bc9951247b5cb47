"""What a supervisor's subprocess runs: `python -m pyspider_like.launch.worker_process ROLE`."""

import importlib
import signal
import sys

import msgspec

from pyspider_like.launch.components import run_component
from pyspider_like.launch.logs import configure_logging
from pyspider_like.launch.settings import Settings
from pyspider_like.model.errors import CrawlError
from pyspider_like.queues.protocol import Role
from pyspider_like.runtime import child, loop
from pyspider_like.runtime.stop import Stop
from pyspider_like.runtime.tuning import tune_process


def main(role: Role) -> None:
    stop = Stop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    tune_process()
    if role is Role.PROCESSOR:
        from pyspider_like.script.running import time_limit

        time_limit.enable_hard_kill()
        importlib.import_module("pyspider_like.processor.processor")  # while the supervisor gets ready
    if packed := child.read_settings(stop):
        settings = msgspec.msgpack.decode(packed, type=Settings)
        try:
            configure_logging(settings)
            loop.run(run_component(role, settings, stop))
        except CrawlError as error:
            child.report_fatal(error)


if __name__ == "__main__":
    main(Role(sys.argv[1]))
