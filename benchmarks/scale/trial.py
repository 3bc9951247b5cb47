"""One run of a real scheduler process, fed by the stand-ins."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import redis

from benchmarks.contenders import program
from benchmarks.errors import BenchmarkError, log_tail
from benchmarks.scale.backlog import start_project
from benchmarks.scale.stand_ins import answer, stand_ins
from benchmarks.servers import redis_server
from pyspider_like.launch.settings import Settings
from pyspider_like.queues.protocol import Broker
from pyspider_like.runtime import loop

_SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Trial:
    rate: float
    cpu_rate: float  # tasks for each second of the scheduler's own CPU
    peak_bytes: int
    redis_peak_bytes: int
    restart_seconds: float


@dataclass
class _Scheduler:
    process: psutil.Popen
    log: Path
    started_ns: int
    deadline: float
    peak_bytes: int = 0

    async def feed(self, broker: Broker, tasks: int) -> int:
        """Until it has sent out at least this many. Returns how many it did."""
        done, next_sample = 0, 0.0
        while done < tasks:
            done += await answer(broker, self.started_ns)
            if (now := time.monotonic()) >= next_sample:
                if self.process.poll() is not None or now > self.deadline:
                    raise BenchmarkError(f"The scheduler stopped or ran out of time:\n{log_tail(self.log)}")
                self.peak_bytes = max(self.peak_bytes, self.process.memory_info().rss)
                next_sample = now + _SAMPLE_SECONDS
        return done

    def cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)


@contextmanager
def _scheduler(command: list[str], log: Path, timeout: float) -> Iterator[_Scheduler]:
    started_ns = time.time_ns()
    with log.open("ab") as output:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield _Scheduler(process, log, started_ns, time.monotonic() + timeout)
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()


def run_trial(folder: Path, settings: Settings, tasks: int, timeout: float) -> Trial:
    """Time `tasks` after a warm-up, then kill the scheduler and time the next one's first dispatch."""
    start_project(settings)
    with redis_server(folder / "redis") as server:
        command = [*program(folder), "--message-queue", server.url]
        command += [f"--taskdb={settings.taskdb}"] if settings.taskdb else []
        command += ["scheduler", "--no-xmlrpc"]
        return loop.run(_trial(command, server.url, folder / "scheduler.log", tasks, timeout))


async def _trial(command: list[str], redis_url: str, log: Path, tasks: int, timeout: float) -> Trial:
    async with stand_ins(redis_url) as broker:
        with _scheduler(command, log, timeout) as first:
            await first.feed(broker, tasks // 20 + 1)
            began, cpu = time.monotonic(), first.cpu_seconds()
            done = await first.feed(broker, tasks)
            seconds, cpu = time.monotonic() - began, max(first.cpu_seconds() - cpu, 0.01)
        with _scheduler(command, log, timeout) as second:
            await second.feed(broker, 1)
            restart = (time.time_ns() - second.started_ns) / 1e9
    with redis.Redis.from_url(redis_url) as client:
        redis_peak = client.info("memory")["used_memory_peak"]
    return Trial(done / seconds, done / cpu, first.peak_bytes, redis_peak, restart)
