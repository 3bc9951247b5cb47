"""Ours, in a browser. It is not told what to wait for."""

from pathlib import Path
from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    crawl_config = {"host_concurrency": 0, "robots_txt": False, "fetch_type": "js"}

    def on_start(self) -> None:
        self.crawl(Path(self.args["urls"]).read_text().split(), callback=self.page)

    def page(self, response: Any) -> dict[str, str]:
        return {
            "title": response.doc("title").text(),
            "h1": response.doc("h1").text(),
            "field": response.doc(".price").text(),
        }
