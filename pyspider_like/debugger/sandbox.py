"""Giving each debug job a new process, so that a script can neither hang nor end the web server."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from msgspec import DecodeError, msgpack

from pyspider_like.debugger.jobs import DebugJob, DebugJobResult
from pyspider_like.runtime.child import start_python


class Sandbox:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._spare: subprocess.Popen[bytes] | None = None
        self._busy: set[subprocess.Popen[bytes]] = set()

    def warm_up(self) -> None:
        """Have a process load its libraries before it is needed."""
        with self._lock:
            if self._spare is None or self._spare.poll() is not None:
                self._spare = _start()

    def run(self, job: DebugJob) -> DebugJobResult:
        with self._lock:
            spare, self._spare = self._spare, None
            process = spare if spare is not None and spare.poll() is None else _start()
            self._busy.add(process)
        try:
            output, _ = process.communicate(msgpack.encode(job), self._seconds)
            return msgpack.decode(output, type=DebugJobResult)
        except subprocess.TimeoutExpired:
            return DebugJobResult(
                f"The run was stopped after {self._seconds:g} s (webui --debug-time-limit)."
            )
        except DecodeError:
            return DebugJobResult(
                f"The script ended its process (status {process.returncode}): it crashed, called os._exit, "
                "or hung where it could not be interrupted."
            )
        finally:
            self._busy.discard(process)
            _kill(process)
            self.warm_up()

    def close(self) -> None:
        for process in filter(None, (self._spare, *self._busy)):
            _kill(process)


def _start() -> subprocess.Popen[bytes]:
    return start_python(["-m", "pyspider_like.debugger.process"], subprocess.DEVNULL)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Along with whatever it has started, such as a browser."""
    with suppress(OSError), process:
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # a group outlives its leader
