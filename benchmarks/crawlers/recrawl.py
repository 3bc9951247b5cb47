"""The plain script, which on a second pass asks again for every page that the first one found."""

import json
from pathlib import Path

import plain


class Handler(plain.Handler):
    def on_start(self) -> None:
        # A 304 skips the callback, so on the second pass no page would lead to the next.
        found = Path("results.jsonl")
        urls = [json.loads(line)["url"] for line in found.read_bytes().splitlines()] if found.exists() else []
        self.crawl(urls or self.args["url"], callback=self.page, age=0)
