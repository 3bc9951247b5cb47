"""Setting a libcurl handle's options."""

import math
import os
from functools import cache

import pycurl

from pyspider_like.http.client import RequestSettings

_LONGEST_MILLISECONDS = 2**31 - 1


def configure(curl: pycurl.Curl, settings: RequestSettings) -> None:
    curl.setopt(pycurl.NOSIGNAL, True)
    curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
    curl.setopt(pycurl.CONNECTTIMEOUT_MS, _milliseconds(settings.connect_timeout))
    curl.setopt(pycurl.TIMEOUT_MS, _milliseconds(settings.timeout))
    curl.setopt(pycurl.BUFFERSIZE, 128 * 1024)
    if settings.idle_timeout:
        curl.setopt(pycurl.LOW_SPEED_LIMIT, 1)
        curl.setopt(pycurl.LOW_SPEED_TIME, min(math.ceil(settings.idle_timeout), 2**15))
    if settings.new_connection:
        curl.setopt(pycurl.FRESH_CONNECT, True)
    if settings.bind:
        curl.setopt(pycurl.INTERFACE, settings.bind.encode())
    # Set even when empty, or libcurl would take them from the environment.
    curl.setopt(pycurl.PROXY, settings.proxy.encode())
    curl.setopt(pycurl.NOPROXY, b"")
    if settings.proxy_authorization is not None:  # for the proxy alone, and never through a tunnel
        curl.setopt(pycurl.PROXYHEADER, [f"Proxy-Authorization: {settings.proxy_authorization}".encode()])
    _configure_tls(curl, settings)
    curl.setopt(pycurl.USERAGENT, settings.user_agent.encode())
    curl.setopt(pycurl.ACCEPT_ENCODING, b"" if settings.compress else b"identity")
    curl.setopt(pycurl.HTTP_CONTENT_DECODING, False)  # `Transfer` does that
    method, body = settings.method, settings.body
    if method == "HEAD":
        curl.setopt(pycurl.NOBODY, True)
    elif method != "GET" or body is not None:
        if body is not None or method in ("POST", "PUT", "PATCH"):
            curl.setopt(pycurl.POSTFIELDS, body or b"")
        curl.setopt(pycurl.CUSTOMREQUEST, method)


def header_lines(settings: RequestSettings) -> list[bytes]:
    """libcurl is told to send an empty header with "Name;", and to leave one of its own out with "Name:"."""
    lines = [name.encode() + (b": " + value if value else b";") for name, value in settings.headers]
    return [*lines, *(f"{name}:".encode() for name in ("Expect", *settings.headers_left_out))]


def _configure_tls(curl: pycurl.Curl, settings: RequestSettings) -> None:
    for authorities, peer, host in (
        (pycurl.CAINFO, pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST),
        (pycurl.PROXY_CAINFO, pycurl.PROXY_SSL_VERIFYPEER, pycurl.PROXY_SSL_VERIFYHOST),
    ):
        curl.setopt(authorities, os.fsencode(authorities_path(settings)))
        curl.setopt(peer, settings.validate_cert)
        curl.setopt(host, 2 if settings.validate_cert else 0)
    if settings.intermediates:
        with open(authorities_path(settings), "rb") as roots:
            curl.setopt(pycurl.CAINFO_BLOB, roots.read() + b"\n" + settings.intermediates)
        curl.setopt(pycurl.SSL_OPTIONS, pycurl.SSLOPT_NO_PARTIALCHAIN)  # or a chain could end at any of them
    for option, path in ((pycurl.SSLCERT, settings.client_cert), (pycurl.SSLKEY, settings.client_key)):
        if path:
            curl.setopt(option, os.fsencode(path))
    curl.setopt(pycurl.KEYPASSWD, b"")  # or OpenSSL would ask for an encrypted key's password at the terminal


def authorities_path(settings: RequestSettings) -> str:
    return settings.ca_certs or _certificates()


def _milliseconds(seconds: float) -> int:
    """0 is no limit, so a tiny limit must not round to it."""
    return min(max(int(seconds * 1000), 1), _LONGEST_MILLISECONDS) if seconds else 0


@cache
def _certificates() -> str:
    import ssl

    if system_bundle := ssl.get_default_verify_paths().cafile:
        return system_bundle
    import certifi

    return certifi.where()
