"""Ours, over many hosts with two connections each."""

from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    crawl_config = {"host_concurrency": 2, "robots_txt": False}

    def on_start(self) -> None:
        self.crawl(self.args["url"], callback=self.page)

    def page(self, response: Any) -> dict[str, str]:
        self.follow(same_host=False, callback=self.page)
        return {
            "title": response.doc("title").text(),
            "h1": response.doc("h1").text(),
            "field": response.doc(self.args["field"]).text(),
        }
