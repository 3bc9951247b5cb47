"""The result of one attempt at a request, and the guard on the addresses that a request names."""

import asyncio
import socket
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import can_ada

from pyspider_like.http.guard import Guard
from pyspider_like.http.retry import FailedAttempt
from pyspider_like.model.errors import RequestError
from pyspider_like.model.reasons import Reason
from pyspider_like.model.resolving import resolve
from pyspider_like.model.urls import WEB_SCHEMES, mask_password


class ParserResult(NamedTuple):
    fields: dict[str, Any]
    error: str | None = None
    failed: FailedAttempt | None = None  # without it, an error is never retried


def failure(reason: Reason, error: str | None, status_code: int | None = None) -> ParserResult:
    if reason is Reason.PRIVATE_ADDRESS:
        error = "it leads to a private address, which only the bridge's allow_private permits"
    return ParserResult({}, f"{reason}: {error}", FailedAttempt(reason, status_code))


def web_url(query: str) -> str:
    url = resolve(query, None)
    if not url.startswith(WEB_SCHEMES):
        reason = url if isinstance(url, Reason) else Reason.UNSUPPORTED_SCHEME
        raise RequestError(f"{reason}: {mask_password(query[:200])!r} is not the address of a web page.")
    return url


def host_in(query: str) -> str:
    """The host name in a query, which may be a URL."""
    url = resolve(query, None)
    if not url.startswith(WEB_SCHEMES):
        raise RequestError(f"{mask_password(query[:200])!r} is not a domain name, such as example.org.")
    return can_ada.parse(url).hostname.rstrip(".")


async def locate(server: str, usual_port: int, guard: Guard | None) -> tuple[str, int]:
    """The address to connect to, resolved once, so that DNS rebinding cannot get past the guard."""
    try:
        is_bare_ipv6 = server.count(":") > 1 and "[" not in server
        parts = urlsplit(f"//[{server.strip()}]" if is_bare_ipv6 else f"//{server.strip()}")
        port = parts.port or usual_port
        found = await asyncio.get_running_loop().getaddrinfo(
            parts.hostname or "?", port, type=socket.SOCK_STREAM
        )
    except (OSError, ValueError) as error:
        raise RequestError(f"The server {server!r:.100} cannot be found: {error}.") from None
    address = str(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])
    if guard is not None and guard.is_private(address):
        raise RequestError(f"{failure(Reason.PRIVATE_ADDRESS, None).error} ({server!r:.100}).")
    return address, port


async def pinned_proxy(proxy: str, guard: Guard) -> str:
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if parts.scheme == "https":  # its certificate names its host, so it cannot be pinned to an address
        raise RequestError("An https:// proxy must be one of the bridge's `proxies`.")
    credentials, at, server = parts.netloc.rpartition("@")
    address, port = await locate(server, 1080, guard)
    return f"{parts.scheme}://{credentials}{at}{f'[{address}]' if ':' in address else address}:{port}"
