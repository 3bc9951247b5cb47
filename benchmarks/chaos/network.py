"""Network namespaces that stand for machines: a hub, and nodes with a link each to it and to nothing else."""

import ctypes
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from benchmarks.errors import BenchmarkError
from benchmarks.servers import find_program

HUB = "hub"
HUB_ADDRESS = "10.77.0.1"
_CLONE_NEWNET = 0x40000000


def obstacle() -> str | None:
    """Why namespaces cannot be made here."""
    if os.geteuid() != 0:
        return "Making network namespaces needs root."
    if find_program("ip") is None:
        return "ip is not installed. On Debian or Ubuntu: apt-get install iproute2"
    return None


def _name(machine: str) -> str:
    return f"pyspider-like-{os.getpid()}-{machine}"


def _ip(command: str) -> None:
    done = subprocess.run([str(find_program("ip")), *command.split()], capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"`ip {command}` failed: {done.stderr.strip()}")


@contextmanager
def network(nodes: Sequence[str]) -> Iterator[None]:
    """Every device is made inside a namespace, so it goes with it and the machine's own network is untouched."""
    with ExitStack() as stack:
        for machine in (HUB, *nodes):
            _ip(f"netns add {_name(machine)}")
            stack.callback(_ip, f"netns delete {_name(machine)}")
            _ip(f"-n {_name(machine)} link set dev lo up")
        hub = f"-n {_name(HUB)}"
        _ip(f"{hub} address add {HUB_ADDRESS}/32 dev lo")
        for number, node in enumerate(nodes, 1):
            there = f"-n {_name(node)}"
            _ip(f"{hub} link add name to-{node} type veth peer name uplink netns {_name(node)}")
            _ip(f"{hub} address add 10.77.{number}.1/24 dev to-{node}")
            _ip(f"{there} address add 10.77.{number}.2/24 dev uplink")
            _ip(f"{hub} link set dev to-{node} up")
            _ip(f"{there} link set dev uplink up")
            _ip(f"{there} route add {HUB_ADDRESS} via 10.77.{number}.1")
        yield


def set_link(node: str, up: bool) -> None:
    """A cut closes no connection: both ends just hear nothing more."""
    _ip(f"-n {_name(HUB)} link set dev to-{node} {'up' if up else 'down'}")


@contextmanager
def inside(machine: str) -> Iterator[None]:
    """Move this thread. The sockets, threads and processes that it makes meanwhile stay there."""
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{_name(machine)}") as there:
        _setns(there.fileno())
        try:
            yield
        finally:
            _setns(home.fileno())


def _setns(descriptor: int) -> None:
    # os.setns came with Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise BenchmarkError(f"Cannot enter a network namespace: {os.strerror(ctypes.get_errno())}.")
