"""Ours, with every default. Given `backlog`, it first queues that many tasks on the host `throttled`."""

from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    def on_start(self) -> None:
        if backlog := int(self.args.get("backlog", 0)):
            self.crawl(
                [f"{self.args['throttled']}/{n}" for n in range(backlog)], callback=self.page, priority=1
            )
        self.crawl(self.args["url"], callback=self.page)

    def page(self, response: Any) -> str:
        self.follow(callback=self.page)
        return response.doc("h1").text()
