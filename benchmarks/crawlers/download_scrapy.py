"""Scrapy's FilesPipeline, less the middleware and extensions that a list of files does not need."""

import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response
from scrapy.pipelines.files import FilesPipeline


class NamedFiles(FilesPipeline):
    def file_path(self, request: Request, *_: object, **__: object) -> str:
        return str(request.url.rpartition("/")[2])


class ListSpider(Spider):
    name = "list"
    urls: list[str]

    async def start(self) -> AsyncIterator[Request]:
        # Items yielded from here would leave it idle until its next heartbeat, up to 5 s later.
        yield Request("data:,")

    def parse(self, response: Response) -> Iterator[dict[str, list[str]]]:
        for url in self.urls:
            yield {"file_urls": [url]}


def main(listing: str, folder: str, connections: str) -> None:
    process = AsyncCrawlerProcess(
        {
            "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
            "CONCURRENT_ITEMS": 2 * int(connections),  # more, or several URLs an item, was no faster
            "CONCURRENT_REQUESTS": int(connections),
            "CONCURRENT_REQUESTS_PER_DOMAIN": int(connections),
            "COOKIES_ENABLED": False,
            "DOWNLOAD_DELAY": 0,
            "FILES_STORE": folder,
            "ITEM_PIPELINES": {NamedFiles: 1},
            "LOG_LEVEL": "ERROR",
            "METAREFRESH_ENABLED": False,
            "REFERER_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "ROBOTSTXT_OBEY": False,
            "TELNETCONSOLE_ENABLED": False,
            "TWISTED_REACTOR_ENABLED": False,  # fetches with aiohttp, which is faster than the default
        }
    )
    process.crawl(ListSpider, urls=Path(listing).read_text().split())
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
