"""Scrapy, on the varied workloads. The field's selector says which kind."""

import sys
from collections.abc import AsyncIterator, Iterator

from peer_job import Job
from peer_scrapy import SiteSpider, main
from scrapy import Request
from scrapy.http import HtmlResponse, Response

KIND = sys.argv[2]


def request(url: str) -> Request:
    return Request(url, dont_filter=True, **({"method": "POST", "body": "q=1"} if KIND == "post" else {}))


class VariedSpider(SiteSpider):
    async def start(self) -> AsyncIterator[Request]:
        yield request(self.job.url)

    def parse(self, response: Response) -> Iterator[Request]:
        if KIND == "json":
            answer = response.json()
            titles, links = [answer["result"]["title"]], answer["next"]
        elif isinstance(response, HtmlResponse):
            titles = response.css("title").xpath("normalize-space()").getall()
            links = [
                link.replace("\\", "/") for link in response.xpath("//a/@href").getall()
            ]  # as browsers do
        else:
            return
        self.job.save(response.url, lambda css: titles if css == "title" else [])
        yield from map(request, self.job.new_links(response.url, links))


if __name__ == "__main__":
    with Job() as job:
        main(job, VariedSpider)
