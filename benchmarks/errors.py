"""The one error that the benchmark reports without a traceback."""

from pathlib import Path


class BenchmarkError(Exception):
    """Its message names the cause and, where there is one, the fix."""


def log_tail(log: Path, lines: int = 20) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])
