"""Giving each debug job a new process, so that a script can neither hang nor end the web server."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from msgspec import msgpack

from pyspider_like.debugger.jobs import DebugJob, DebugJobResult
from pyspider_like.debugger.output import STOP_SIGNALS, last_line_run, read_log
from pyspider_like.runtime.child import start_python
from pyspider_like.script.loading.importer import script_filename
from pyspider_like.script.running.short_log import ShortLog
from pyspider_like.script.running.tracebacks import place_of
from pyspider_like.script.secret_values import every_secret

_LOG_CHARACTERS = 100_000
_SECONDS_TO_ANSWER = 1.0  # for a process to act on a signal, or for its pipes to close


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

    def run(self, job: DebugJob, ended: threading.Event | None = None) -> DebugJobResult:
        """Another thread may set `ended`, to stop it."""
        with self._lock:
            spare, self._spare = self._spare, None
            process = spare if spare is not None and spare.poll() is None else _start()
            self._busy.add(process)
        try:
            return _RunningJob(process, job, ended or threading.Event()).result(self._seconds)
        finally:
            self._busy.discard(process)
            self.warm_up()

    def close(self) -> None:
        for process in list(self._busy):
            _kill(process)
        if self._spare is not None:
            with self._spare:
                _kill(self._spare)


class _RunningJob:
    def __init__(self, process: subprocess.Popen[bytes], job: DebugJob, ended: threading.Event) -> None:
        self._process = process
        self._job = job
        self._ended = ended
        self._answer = DebugJobResult()
        self._has_exited = False
        self._log = ShortLog(_LOG_CHARACTERS)
        self._exchange = threading.Thread(target=self._send_and_receive, daemon=True)
        self._logging = threading.Thread(target=self._read_log, daemon=True)

    def result(self, seconds: float) -> DebugJobResult:
        try:
            self._exchange.start()
            self._logging.start()
            is_in_time = self._ended.wait(seconds)
            is_stopped = not (self._answer.is_final or self._has_exited)
            for number in STOP_SIGNALS if is_stopped else ():
                self._process.send_signal(number)
                self._exchange.join(_SECONDS_TO_ANSWER)
        finally:
            _kill(self._process)
        for thread in (self._exchange, self._logging):
            thread.join(_SECONDS_TO_ANSWER)  # a program that the script started may hold its pipe open
        answer = self._answer
        answer.log = str(self._log)
        if answer.is_final:
            return answer
        if not is_stopped:
            error = (
                f"The script ended its process (status {self._process.returncode}): it crashed, called "
                "os._exit, or hung where it could not be interrupted"
            )
        elif is_in_time:
            error = f"The run was stopped while {answer.doing}"
        else:
            error = (
                f"The run was stopped after {seconds:g} s (webui --debug-time-limit), while {answer.doing}"
            )
        answer.error = f"{error}{self._place(answer.log)}."
        return answer

    def _send_and_receive(self) -> None:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            with suppress(OSError), stdin:  # it has died already
                stdin.write(msgpack.encode(self._job))
            while not self._answer.is_final:
                size = int.from_bytes(stdout.read(8))
                if not size or len(packed := stdout.read(size)) < size:
                    self._has_exited = True
                    break
                self._answer = msgpack.decode(packed, type=DebugJobResult)
        finally:
            stdout.close()
            self._ended.set()

    def _read_log(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            read_log(pipe, self._log, every_secret(self._job.settings.secrets, "").masker)

    def _place(self, log: str) -> str:
        file, lines = script_filename(self._job.project), self._job.project.script.source.split("\n")
        number = last_line_run(log, file)
        return place_of(file, number, "".join(lines[number - 1 : number])) if number else ""


def _start() -> subprocess.Popen[bytes]:
    return start_python(["-m", "pyspider_like.debugger.process"], subprocess.PIPE)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kills the process and whatever it has started, such as a browser."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # a group outlives its leader
    process.wait()
