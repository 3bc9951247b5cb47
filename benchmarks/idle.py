"""The CPU that `all` uses while 200 projects wait for their timers."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.contenders import on_free_ports, program
from benchmarks.errors import BenchmarkError
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Script

PROJECTS = 200
SECONDS = 30
_SCRIPT = """
from pyspider_like import BaseHandler, every

class Handler(BaseHandler):
    @every(minutes=60)
    def on_start(self):
        pass

    @every(cron="0 6 1 1 *")
    def yearly(self):
        pass
"""


def time_idle(work: Path) -> str:
    with (
        tempfile.TemporaryDirectory(dir=work) as name,
        open_control(Settings(data_path=f"{name}/data")) as control,
    ):
        for number in range(PROJECTS):
            project = control.draft(f"idle{number}", Script(_SCRIPT))
            control.save(project, control.load(project))
            control.start(project.name)
        command = [*program(Path(name)), "all"]
        with subprocess.Popen(command, env=on_free_ports(), stderr=subprocess.DEVNULL) as service:
            try:
                while not all(status.finished for status in control.statuses()):
                    if service.poll() is not None:
                        raise BenchmarkError(f"`all` exited with status {service.returncode}.")
                    time.sleep(0.5)
                time.sleep(3)  # for its summaries of those first runs
                before = _cpu(service.pid)
                time.sleep(SECONDS)
                used = _cpu(service.pid) - before
            finally:
                service.terminate()
    return (
        f"### Idle\n\n`all` with {PROJECTS} running projects that wait for their timers uses "
        f"{used / SECONDS:.1%} of a core, all processes together, over {SECONDS} s.\n"
    )


def _cpu(pid: int) -> float:
    root = psutil.Process(pid)
    return sum(times.user + times.system for times in (each.cpu_times() for each in (root, *root.children())))
