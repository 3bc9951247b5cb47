"""Cookies within one task. libcurl's engine decides which to accept and where to send them."""

from collections.abc import Sequence

from pyspider_like.model.task import Fetch, Hop


def jar_cookies(jar: Sequence[str]) -> dict[str, str]:
    """Names and values, from the last two fields of a Netscape cookie file's lines."""
    return {name: value for *_, name, value in (line.split("\t", 6) for line in jar)}


def script_cookies(fetch: Fetch, hop: Hop | None) -> dict[str, str]:
    """The cookies that the script gave, for as long as they apply: at its origin, until the site sets its own."""
    if hop is not None and hop.left_origin:
        return {}
    cookies = {}
    for header, line in fetch.headers:
        if header.lower() == "cookie":
            for pair in filter(str.strip, line.split(";")):
                name, _, value = pair.strip().partition("=")
                cookies[name] = value
    cookies.update(fetch.cookies)
    for name in jar_cookies(hop.jar) if hop is not None else ():
        cookies.pop(name, None)
    return cookies
