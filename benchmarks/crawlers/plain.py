"""Ours, in pyspider's idiom: every link goes to the scheduler, which drops the repeats."""

from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    crawl_config = {"host_concurrency": 0, "robots_txt": False}

    def on_start(self) -> None:
        self.crawl(self.args["url"], callback=self.page)

    def page(self, response: Any) -> dict[str, str] | None:
        if "html" not in response.headers["Content-Type"]:
            return None
        prefix = self.args["url"].rpartition("/")[0] + "/"
        for a in response.doc("a[href]").items():
            url = a.attr.href.split("#")[0]
            if url.startswith(prefix):
                self.crawl(url, callback=self.page)
        return {
            "title": response.doc("title").text(),
            "h1": response.doc("h1").text(),
            "field": response.doc(self.args["field"]).text(),
        }
