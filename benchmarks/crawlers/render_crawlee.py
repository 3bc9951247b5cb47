"""Crawlee's PlaywrightCrawler: `URLS_FILE BROWSER TABS OUTPUT [SWITCH...]`.

It has every advantage that a user could give it: one context for all pages, so their script is cached; a
selector to wait for; no fingerprints; storage in memory; autoscaling pinned; and our switches for Chromium.
"""

import json
import logging
import sys
from pathlib import Path
from typing import TextIO

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import PlaywrightCrawler, PlaywrightCrawlingContext
from crawlee.storage_clients import MemoryStorageClient

# Chromium's own requests stay on this machine.
LOCAL = [
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
FIELDS = """() => ({
  title: document.title,
  h1: document.querySelector("h1").textContent,
  field: document.querySelector(".price").textContent,
})"""


async def main(urls: list[str], browser: str, tabs: int, switches: list[str], output: TextIO) -> None:
    logging.basicConfig(level=logging.ERROR)

    async def page(context: PlaywrightCrawlingContext) -> None:
        await context.page.locator(".price").wait_for(state="attached")
        result = await context.page.evaluate(FIELDS)
        output.write(json.dumps({"url": context.request.url, "result": result}) + "\n")

    crawler = PlaywrightCrawler(
        request_handler=page,
        headless=True,
        browser_launch_options={
            "executable_path": browser,
            "args": [*LOCAL, *switches],
            "chromium_sandbox": False,
        },
        fingerprint_generator=None,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=tabs, desired_concurrency=tabs, max_concurrency=tabs
        ),
        configure_logging=False,
        respect_robots_txt_file=False,
        retry_on_blocked=False,
        use_session_pool=False,
    )
    await crawler.run(urls)


if __name__ == "__main__":
    urls_file, browser, tabs, output_file, *switches = sys.argv[1:]
    with open(output_file, "w", encoding="utf-8") as output:
        uvloop.run(main(Path(urls_file).read_text().split(), browser, int(tabs), switches, output))
