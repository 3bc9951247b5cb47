"""The sites to crawl. Each is a folder of static files that starts at `index.html`."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.sites import docs, shop, tiny

Writer = Callable[[Path, int, int], None]


@dataclass(frozen=True)
class Site:
    name: str
    write: Writer  # takes a folder, a size and a seed
    full_size: int
    field: str  # the class selector that picks the third field
    size_is_pages: bool = True

    def size(self, scale: float) -> int:
        return max(1, round(self.full_size * scale))

    def expected_pages(self, scale: float) -> int | None:
        return self.size(scale) if self.size_is_pages else None

    def build(self, cache: Path, scale: float, seed: int) -> Path:
        """Return the site's folder, reusing one that the same code made from the same settings."""
        size = self.size(scale)
        root = cache / f"{self.name}-{size}-{seed}-{_source_digest()}"
        if not root.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch, "site")
                draft.mkdir()
                self.write(draft, size, seed)
                shutil.move(draft, root)
            os.sync()  # or the first crawler that commits to disk would wait for these files
        return root


def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


SITES = {
    site.name: site
    for site in (
        Site("shop", shop.write, 10_000, ".price"),
        Site("tiny", tiny.write, 20_000, ".note"),
        Site("docs", docs.write, 10, ".nav-item-this", size_is_pages=False),
    )
}
