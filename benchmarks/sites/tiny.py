"""Pages so small that a crawler's cost per request is all there is to measure."""

from pathlib import Path
from random import Random

from benchmarks.sites.graph import link_targets

LINKS = 10


def write(root: Path, pages: int, seed: int) -> None:
    rng = Random(seed)
    for page in range(pages):
        links = "".join(f'<a href="/{_name(to)}">{to}</a>' for to in link_targets(page, pages, LINKS, rng))
        (root / _name(page)).write_text(
            f"<!DOCTYPE html><html><head><title>Page {page}</title></head><body><h1>Number {page}</h1>"
            f'<p class="note">{rng.getrandbits(32):08x}</p>{links}</body></html>'
        )


def _name(page: int) -> str:
    return f"{page}.html" if page else "index.html"
