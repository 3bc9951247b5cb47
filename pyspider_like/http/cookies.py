"""The cookies that a script gives. Those that sites set are in the jar."""

from pyspider_like.model.cookies import Jar, names_and_values
from pyspider_like.model.task import Fetch, Hop


def script_cookies(fetch: Fetch, hop: Hop | None, jar: Jar) -> dict[str, str]:
    """Those that still apply: at their own origin, and until the site sets one of the same name."""
    if (hop is not None and hop.withholds_credentials) or not (fetch.headers or fetch.cookies):
        return {}
    cookies = {}
    for header, line in fetch.headers:
        if header.lower() == "cookie":
            for pair in filter(str.strip, line.split(";")):
                name, _, value = pair.strip().partition("=")
                cookies[name] = value
    cookies.update(fetch.cookies)
    for name in names_and_values(jar):
        cookies.pop(name, None)
    return cookies
