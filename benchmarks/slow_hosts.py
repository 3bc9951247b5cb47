"""Many loopback hosts that each answer after a delay: `python -m benchmarks.slow_hosts HOSTS PAGES SECONDS`.

It prints its port; `/index` links to every host. When its standard input closes, it prints what each
host saw, as JSON, and ends.
"""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import msgspec

from benchmarks.contenders import CHECKOUT
from benchmarks.servers import free_port
from pyspider_like.runtime import loop

_LINKS = 10


class Seen(msgspec.Struct):
    """By one host. Only its pages count, but for `most_at_once`."""

    pages: int = 0
    first: float = 0
    last: float = 0
    at_once: int = 0
    most_at_once: int = 0

    @property
    def rate(self) -> float:
        return self.pages / (self.last - self.first)


@dataclass
class SlowHosts:
    index: str
    roots: list[str]
    seen: list[Seen] = field(default_factory=list)  # filled in when the server has ended


def _address(number: int) -> str:
    return f"127.0.{1 + number // 250}.{1 + number % 250}"


def _page(title: str, links: list[str]) -> bytes:
    anchors = "".join(f'<a href="{link}">on</a>' for link in links)
    body = f'<!doctype html><title>{title}</title><h1>{title}</h1><p class="note">slow</p>{anchors}'.encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


class _Connection(asyncio.Protocol):
    """Written by hand, because the server shares the machine's cores with the crawler."""

    def __init__(self, pages: dict[bytes, bytes], seen: Seen, delay: float) -> None:
        self._pages, self._seen, self._delay = pages, seen, delay
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received.endswith(b"\r\n\r\n"):
            page, self._received, seen = self._pages.get(self._received.split(b" ", 2)[1]), b"", self._seen
            seen.at_once += 1
            seen.most_at_once = max(seen.most_at_once, seen.at_once)
            if page and not seen.first:
                seen.first = time.monotonic()
            asyncio.get_running_loop().call_later(self._delay, self._answer, page)

    def _answer(self, page: bytes | None) -> None:
        self._seen.at_once -= 1
        if page:
            self._seen.pages += 1
            self._seen.last = time.monotonic()
        if not self._transport.is_closing():
            self._transport.write(page or b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")


async def _serve(hosts: int, size: int, delay: float) -> None:
    port, seen = free_port(), [Seen() for _ in range(hosts)]
    pages = {
        f"/{n}".encode(): _page(
            f"Page {n}", [f"/{(n * _LINKS + step) % size}" for step in range(1, _LINKS + 1)]
        )
        for n in range(size)
    }
    pages[b"/index"] = _page("Hosts", [f"http://{_address(number)}:{port}/0" for number in range(hosts)])
    for number in range(hosts):
        protocol = partial(_Connection, pages, seen[number], delay)
        await asyncio.get_running_loop().create_server(protocol, _address(number), port)
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(msgspec.json.encode(seen).decode())


@contextmanager
def slow_hosts(hosts: int, pages: int, delay: float) -> Iterator[SlowHosts]:
    command = [sys.executable, "-m", "benchmarks.slow_hosts", str(hosts), str(pages), str(delay)]
    with subprocess.Popen(command, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        port = int(server.stdout.readline())
        roots = [f"http://{_address(number)}:{port}" for number in range(hosts)]
        running = SlowHosts(f"{roots[0]}/index", roots)
        yield running
        running.seen = msgspec.json.decode(server.communicate()[0], type=list[Seen])


if __name__ == "__main__":
    loop.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
