"""A list of pages that ask for nothing, so that a second pass is conditional."""

from pathlib import Path
from typing import Any

from pyspider.libs.base_handler import *


class Handler(BaseHandler):
    crawl_config = {"host_concurrency": 0, "robots_txt": False}

    def on_start(self) -> None:
        self.crawl(Path("urls.txt").read_text().split(), callback=self.page, age=0)

    def page(self, response: Any) -> dict[str, str]:
        selectors = {"title": "title", "h1": "h1", "field": self.args["field"]}
        return {name: response.doc(css).text() for name, css in selectors.items()}
