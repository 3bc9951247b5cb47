"""Crawlee's ParselCrawler, with storage in memory and autoscaling pinned."""

import logging

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler, ParselCrawlingContext
from crawlee.storage_clients import MemoryStorageClient
from peer_job import Job


async def main(job: Job) -> None:
    logging.basicConfig(level=logging.ERROR)

    async def page(context: ParselCrawlingContext) -> None:
        response, selector, url = context.http_response, context.selector, context.request.url
        if response.status_code != 200 or "html" not in response.headers["content-type"]:
            return
        job.save(url, lambda css: selector.css(css).xpath("normalize-space()").getall())
        # Not `enqueue_links`: it builds a request for every link, and its same-domain strategy
        # downloads the public suffix list.
        if links := job.new_links(url, selector.xpath("//a/@href").getall()):
            await context.add_requests(links)

    crawler = ParselCrawler(
        request_handler=page,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(
            min_concurrency=job.connections,
            desired_concurrency=job.connections,
            max_concurrency=job.connections,
        ),
        configure_logging=False,
        ignore_http_error_status_codes=[404],
        respect_robots_txt_file=False,
        retry_on_blocked=False,
        use_session_pool=False,
    )
    await crawler.run([job.url])


if __name__ == "__main__":
    with Job() as job:
        uvloop.run(main(job))
