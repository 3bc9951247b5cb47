"""One running browser, with the Playwright driver that holds it. Both end if this process dies."""

import asyncio
import logging
import os
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
from playwright.async_api import Browser, Error, Playwright, async_playwright

from pyspider_like.model.errors import INSTALL_A_BROWSER
from pyspider_like.model.reasons import Reason
from pyspider_like.renderer.errors import RenderError, first_line
from pyspider_like.renderer.unprivileged import environment_for_nobody, starter_as_nobody

log = logging.getLogger(__name__)
_warn_once = cache(log.warning)  # a browser is replaced every so many pages

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
# The browser can reach nothing by itself. All that it gets, it gets through the interceptor.
_NO_NETWORK = (
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # the headless shell's name for it
)
# This list replaces Playwright's own.
_FEATURES_OFF = (
    # These change a page's requests, or make their own.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Translate",
    "WebRtcHideLocalIpsWithMdns",
    # Playwright needs these to be off.
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "PaintHolding",
    # With these, each context would start processes for a window and a next tab that it never needs.
    "AimEnabled",
    "LensOverlay",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "SpareRendererForSitePerProcess",
    "RenderDocument",
)
LEAN_SWITCHES = (
    "--disable-gpu",
    # Keeps a page's frames in its process, where the interceptor sees their requests. Tasks never share one.
    "--disable-site-isolation-trials",
    f"--disable-features={','.join(_FEATURES_OFF)}",
)
_PROFILE = re.compile(r"--user-data-dir=((?:(?! --).)*playwright_chromiumdev_profile-\w+)")
_SOCKET_FOLDER = re.compile(r"\.?(org\.chromium|com\.google)\.[\w.]+")
_START_SECONDS = 60
_CLOSE_SECONDS = 2


class Chromium:
    browser: Browser

    def __init__(self) -> None:
        self._driver: asyncio.Task[Playwright] | None = None
        self._root: psutil.Process | None = None
        self._folders: list[Path] = []

    async def start(self, path: str | None) -> None:
        program = await asyncio.to_thread(find_browser, path)
        if path and not program:
            raise _no_browser(f"--browser {path} is not a program")
        self._driver = asyncio.create_task(async_playwright().start())
        playwright = await asyncio.shield(self._driver)  # one that is half started cannot be stopped
        program = program or playwright.chromium.executable_path
        if not os.path.exists(program):
            raise _no_browser("no browser was found")
        try:
            self.browser = await _launch(playwright, program)
        except Error as error:
            raise _no_browser(f"{program} does not start ({first_line(error)[:200]})") from error
        session = await self.browser.new_browser_cdp_session()
        processes = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
        with suppress(psutil.Error):
            self._root = psutil.Process(next(each["id"] for each in processes if each["type"] == "browser"))
            self._folders = await asyncio.to_thread(_temporary_folders, self._root)

    def megabytes(self) -> dict[psutil.Process, float]:
        """The memory of each process, without what is shared. This call blocks."""
        sizes = {}
        for process in self._processes():
            with suppress(psutil.Error):
                memory = process.memory_info()
                sizes[process] = (memory.rss - getattr(memory, "shared", 0)) / 1e6
        return sizes

    async def close(self) -> None:
        # Killed, not closed: it has nothing to save, and a stuck browser would not respond.
        await asyncio.to_thread(self._kill)
        if self._driver is not None:
            with suppress(Exception):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await (await self._driver).stop()
        for folder in self._folders:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _kill(self) -> None:
        for process in self._processes():
            with suppress(psutil.Error):
                process.kill()

    def _processes(self) -> list[psutil.Process]:
        try:
            return [self._root, *self._root.children(recursive=True)] if self._root else []
        except psutil.Error:
            return []


def find_browser(path: str | None = None) -> str | None:
    return next(filter(None, map(shutil.which, [os.path.expanduser(path)] if path else _PROGRAMS)), None)


def _temporary_folders(browser: psutil.Process) -> list[Path]:
    """What would be left behind: the profile by a dead driver, and its socket's folder by a killed browser."""
    found = _PROFILE.search(" ".join(browser.cmdline()))  # Chromium may have joined its arguments
    if not found:
        return []
    profile = Path(found[1])
    with suppress(OSError):
        socket = (profile / "SingletonSocket").readlink()
        if socket.is_absolute() and _SOCKET_FOLDER.fullmatch(socket.parent.name):
            return [profile, socket.parent]
    return [profile]


async def _launch(playwright: Playwright, program: str) -> Browser:
    async def launch(sandbox: bool, starter: str | None = None) -> Browser:
        return await playwright.chromium.launch(
            executable_path=starter or program,
            env=environment_for_nobody() if starter else None,
            args=(*_NO_NETWORK, *LEAN_SWITCHES),
            ignore_default_args=["--disable-popup-blocking"],
            chromium_sandbox=sandbox,
            handle_sigint=False,  # Ctrl-C is for the supervisor, which stops the components in order
            timeout=_START_SECONDS * 1000,
        )

    if hasattr(os, "geteuid") and os.geteuid() == 0:
        with suppress(Error, OSError), starter_as_nobody(program) as starter:
            return await launch(sandbox=True, starter=starter)
        browser = await launch(sandbox=False)
        _warn_once("Chromium cannot start in its sandbox as `nobody` here, so it runs as root without one.")
        return browser
    try:
        return await launch(sandbox=True)
    except Error as error:
        if "sandboxing failed" not in str(error) and "No usable sandbox" not in str(error):
            raise
    _warn_once("This system does not allow Chromium its sandbox, so it runs without.")
    return await launch(sandbox=False)


def _no_browser(cause: str) -> RenderError:
    return RenderError(f"{cause}: to render pages, {INSTALL_A_BROWSER}", Reason.NO_BROWSER)
