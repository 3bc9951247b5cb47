"""Whether any process grows over a long crawl of an endless site."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.contenders import SCRIPTS, on_free_ports, program
from benchmarks.errors import BenchmarkError, log_tail
from benchmarks.servers import nginx, redis_server
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.model.project import Script

SECONDS = 1200
RATE = 250
_SAMPLES = 600
# Every answer has new links, long enough to fill the scheduler's cache of them in the first quarter.
_LINKS = "".join(f'<a href="/$request_id/{number}/{"section/" * 10}">on</a>' for number in range(4))
_SITE = [
    "location = /robots.txt { return 200 'User-agent: *\\nDisallow: /private/\\n'; }",
    "location / { default_type text/html; return 200 "
    f"""'<!doctype html><h1>$request_id</h1><a href="/">home</a>{_LINKS}{"<p>Some text.</p>" * 100}'; }}""",
]

Sample = dict[str, int]  # resident bytes, by process


def time_soak(work: Path, scale: float) -> str:
    seconds = SECONDS * scale
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        with (
            nginx(folder / "nginx", folder, extra=_SITE) as site,
            redis_server(folder / "redis") as redis,
            open_control(Settings(data_path=str(folder / "data")), waking=False) as control,
        ):
            script = Script((SCRIPTS / "polite.py").read_text())
            project = control.draft("soak", script, rate=RATE, args={"url": f"{site.url}/"})
            control.save(project, control.load(project))
            control.start(project.name)
            command = [*program(folder), "--message-queue", redis.url, "all"]
            samples = _watch(command, folder / "all.log", redis.process.pid, seconds)
            tally = control.tasks.overview().progress[project.name].tally
    # Caches empty by halves, so each period is judged by its peak.
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    lines = [
        f"### Soak: {seconds / 60:.3g} minutes under `all` on Redis\n",
        f"{tally.succeeded:,} pages ({tally.succeeded / seconds:,.0f} a second), {tally.failed:,} failed, "
        f"{tally.pending:,} left pending. Peak resident memory:\n",
        "| Process | Second quarter, MB | Last quarter, MB | Change, MB |\n|---|--:|--:|--:|",
    ]
    for process in sorted(samples[-1]):
        before, after = (max(sample.get(process, 0) for sample in period) / 1e6 for period in (early, late))
        lines.append(f"| {process} | {before:.1f} | {after:.1f} | {after - before:+.1f} |")
    return "\n".join([*lines, ""])


def _watch(command: list[str], log: Path, redis_pid: int, seconds: float) -> list[Sample]:
    samples = []
    pids: dict[str, int] = {}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=on_free_ports(), stdout=output, stderr=output) as service,
    ):
        try:
            supervisor, started = psutil.Process(service.pid), time.monotonic()
            for number in range(1, _SAMPLES + 1):
                time.sleep(max(started + seconds * number / _SAMPLES - time.monotonic(), 0))
                if service.poll() is not None:
                    raise BenchmarkError(f"`all` exited with status {service.returncode}:\n{log_tail(log)}")
                processes = {"supervisor": supervisor, "redis": psutil.Process(redis_pid)}
                if number > _SAMPLES // 4:  # by now each child has its own command line
                    processes |= {" ".join(child.cmdline()[-1:]): child for child in supervisor.children()}
                for role, process in processes.items():
                    if pids.setdefault(role, process.pid) != process.pid:
                        raise BenchmarkError(
                            f"The {role} was restarted, which hides growth:\n{log_tail(log)}"
                        )
                samples.append({role: process.memory_info().rss for role, process in processes.items()})
        finally:
            service.terminate()
    return samples
