"""What an operator chooses about the browser."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BrowserSettings:
    path: str | None
    tabs: int
    recycle_pages: int
    recycle_megabytes: int
