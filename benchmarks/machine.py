"""What the figures were measured on."""

import platform
import re
import subprocess
from importlib.metadata import version

import psutil

from benchmarks.servers import find_program


def hardware() -> str:
    model = _search(r"Model name:\s*(.+)", "lscpu") or "unknown model"
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{psutil.cpu_count()} cores ({model}, {platform.machine()}), {memory:.0f} GiB, {platform.system()}"
    )


def versions() -> dict[str, str]:
    found = {
        "Python": platform.python_version(),
        "nginx": _search(r"nginx/(\S+)", "nginx", "-v"),
        "Redis": _search(r"v=(\S+)", "redis-server", "--version"),
        "pyspider-like": version("pyspider-like"),
    }
    return {name: number for name, number in found.items() if number}


def _search(pattern: str, name: str, *arguments: str) -> str | None:
    program = find_program(name)
    if program is None:
        return None
    finished = subprocess.run([program, *arguments], capture_output=True, text=True)
    match = re.search(pattern, finished.stdout + finished.stderr)
    return match[1] if match else None
