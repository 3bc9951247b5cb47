"""A project that answers the bridge's requests with `product`, and crawls without end from `page`."""

from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    crawl_config = {"host_concurrency": 0, "robots_txt": False, "allow_private": True}

    def product(self, response: Any) -> dict[str, str]:
        return {"url": response.url, "price": response.doc(".price").text()}

    def page(self, response: Any) -> dict[str, str]:
        self.follow(callback=self.page)
        return {"title": response.doc("title").text()}
