"""Cookies, between a jar's lines and a browser's context."""

import time
from contextlib import suppress
from typing import Any

import can_ada
from playwright.async_api import BrowserContext, Cookie, Error

from pyspider_like.http.request import script_cookies
from pyspider_like.model import cookies
from pyspider_like.model.cookies import Jar, JarEntry
from pyspider_like.model.credentials import credentials_origin
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Pairs

_LATEST_EXPIRY = 253_402_300_799  # Playwright refuses what is after the year 9999


async def give_cookies(context: BrowserContext, fetched: Page, fetch: Fetch) -> Jar:
    """Returns the cookies as the browser holds them, so that its normalising does not count as a change."""
    task = fetched.task
    jar = cookies.changed(task.jar, fetched.cookie_changes, time.time())
    given: list[Any] = [_from_line(line) for line in jar]
    if not task.url.startswith("data:"):
        home = credentials_origin(task)
        from_script = script_cookies(fetch, None, _for_host(jar, home))
        given += [{"name": name, "value": value, "url": home} for name, value in from_script.items()]
    if not given:
        return ()
    try:
        await context.add_cookies(given)
    except Error:  # one that libcurl took and Chromium will not must not cost the rest
        for cookie in given:
            with suppress(Error):
                await context.add_cookies([cookie])
    return await read_cookies(context)


async def read_cookies(context: BrowserContext) -> Jar:
    held = await context.cookies()
    return tuple(_to_line(each) for each in held if each["name"] and "\t" not in each["name"] + each["path"])


def cookies_at(jar: Jar, url: str) -> Pairs:
    return tuple(cookies.names_and_values(_for_host(jar, url)).items())


def _for_host(jar: Jar, url: str) -> Jar:
    host = "." + can_ada.parse(url).hostname.strip("[]")
    return tuple(line for line in jar if host.endswith("." + cookies.domain_of(line)))


def _from_line(line: str) -> dict[str, object]:
    entry = cookies.entry_of(line.encode("latin-1").decode(errors="replace"))
    domain = entry.domain
    return {
        "name": entry.name,
        "value": entry.value,
        "domain": f"[{domain}]" if ":" in domain else f".{domain}" if entry.subdomains else domain,
        "path": entry.path,
        "secure": entry.secure,
        "httpOnly": entry.http_only,
        "expires": min(entry.expiry, _LATEST_EXPIRY) or -1,
        **({"sameSite": entry.same_site} if entry.same_site else {}),
    }


def _to_line(cookie: Cookie) -> str:
    entry = JarEntry(
        domain=cookie["domain"].strip("[]").removeprefix("."),
        subdomains=cookie["domain"].startswith("."),
        path=cookie["path"],
        secure=cookie["secure"],
        expiry=max(int(cookie["expires"]), 0),
        name=cookie["name"],
        value=cookie["value"],
        http_only=cookie["httpOnly"],
        # Playwright reports a cookie without SameSite as Lax too, and a single sign-on may need that in a POST.
        same_site="Strict" if cookie.get("sameSite") == "Strict" else "",
    )
    return entry.line.encode(errors="replace").decode("latin-1")
