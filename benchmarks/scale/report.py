"""The runs, and their table."""

import os
import tempfile
from pathlib import Path

from benchmarks.databases import database_server, server_program
from benchmarks.scale.backlog import Backlog
from benchmarks.scale.trial import Trial, run_trial
from pyspider_like.launch.settings import Settings

FEW_HOSTS, MANY_HOSTS = 500, 50_000
SQLITE_TASKS = 300_000  # enough to fill the scheduler's caches, so that its peak memory shows
SERVER_TASKS = 60_000
_SERVERS = {"postgresql": "PostgreSQL", "mariadb": "MariaDB"}
_HEAD = """\
### Scale: the scheduler alone, where each task brings one new link

| taskdb | Pending | Hosts | Tasks/s | Tasks per scheduler CPU second | Peak MB | Redis peak MB | Restart, s |
|---|--:|--:|--:|--:|--:|--:|--:|"""


def time_scale(work: Path, scale: float, timeout: float) -> str:
    small, large = (Backlog(max(int(hosts * scale), 1)) for hosts in (FEW_HOSTS, MANY_HOSTS))
    few, many = (on_sqlite(work, each, int(SQLITE_TASKS * scale) + 1, timeout) for each in (small, large))
    lines = [_HEAD, _row("SQLite", large, many), _row("SQLite", small, few)]
    for kind, label in _SERVERS.items():
        if server_program(kind) is None:
            lines.append(f"| {label} | not installed | | | | | | |")
        else:
            lines.append(
                _row(label, small, on_server(work, kind, small, int(SERVER_TASKS * scale) + 1, timeout))
            )
    verdict = (
        f"With {large.tasks:,} pending it runs at {many.rate / few.rate:.0%} of its rate with {small.tasks:,} "
        f"({many.cpu_rate / few.cpu_rate:.0%} by CPU). A restart is timed from `kill -9` to the first dispatch."
    )
    return "\n".join([*lines, "", verdict, ""])


def on_sqlite(work: Path, backlog: Backlog, tasks: int, timeout: float) -> Trial:
    with tempfile.TemporaryDirectory(dir=work) as name:
        settings = Settings(data_path=f"{name}/data")
        backlog.copy(work, settings)
        with (settings.folder / "taskdb.sqlite").open("rb") as copy:
            os.fsync(copy.fileno())  # or the scheduler's first checkpoint would wait for all of it
        return run_trial(Path(name), settings, tasks, timeout)


def on_server(work: Path, kind: str, backlog: Backlog, tasks: int, timeout: float) -> Trial:
    with tempfile.TemporaryDirectory(dir=work) as name, database_server(kind) as server:
        settings = Settings(data_path=f"{name}/data", taskdb=server.new_database())
        backlog.write(settings)
        return run_trial(Path(name), settings, tasks, timeout)


def _row(label: str, backlog: Backlog, trial: Trial) -> str:
    return (
        f"| {label} | {backlog.tasks:,} | {backlog.hosts:,} | {trial.rate:,.0f} | {trial.cpu_rate:,.0f} "
        f"| {trial.peak_bytes / 1e6:.0f} | {trial.redis_peak_bytes / 1e6:.1f} | {trial.restart_seconds:.2f} |"
    )
