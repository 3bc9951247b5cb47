"""Listening for HTTP on the running loop."""

import ipaddress
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerConnectionDelegate, HTTPServerRequest
from tornado.netutil import bind_sockets

from pyspider_like.model.errors import ListenError

_IDLE_SECONDS = 120


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@asynccontextmanager
async def listening(
    application: HTTPServerConnectionDelegate | Callable[[HTTPServerRequest], None],
    host: str,
    port: int,
    option: str,
    largest_body: int = 2**16,
) -> AsyncIterator[str]:
    """Yields the URL, which ends in a slash. Port 0 takes any that is free; `option` is the one that sets it."""
    try:
        sockets = bind_sockets(port, host.strip("[]"))
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "that is not an address"
        raise ListenError(f"Cannot listen on {host}:{port}: {cause}. Choose another with {option}.") from None
    server = HTTPServer(
        application,
        max_body_size=largest_body,
        idle_connection_timeout=_IDLE_SECONDS,
        body_timeout=_IDLE_SECONDS,
    )
    server.add_sockets(sockets)
    address, port, *_ = sockets[0].getsockname()
    try:
        yield f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
    finally:
        server.stop()
        await server.close_all_connections()
