"""Sites that nothing has been tuned to."""

import json
from pathlib import Path
from random import Random

from benchmarks.errors import BenchmarkError
from benchmarks.sites.graph import link_targets

SQLITE_DOCS = Path("/usr/share/doc/sqlite3")


def _name(page: int) -> str:
    return f"{page}.html" if page else "index.html"


def _page(number: int, targets: list[int], body: str = "", head: str = "") -> str:
    links = "".join(f'<a href="{_name(to)}">{to}</a>' for to in targets)
    return f"<!DOCTYPE html><html><head>{head}<title>页 {number}</title></head><body><h1>{number}</h1>{body}{links}"


def write_chain(root: Path, pages: int, _seed: int) -> None:
    """Each page leads to the next alone, so nothing can be done in a batch."""
    for page in range(pages):
        (root / _name(page)).write_text(_page(page, [(page + 1) % pages]), encoding="utf-8")


def write_gbk(root: Path, pages: int, seed: int) -> None:
    rng, characters = Random(seed), [chr(code) for code in range(0x4E00, 0x5A00)]
    for page in range(pages):
        body = "".join(f"<p>{''.join(rng.choices(characters, k=150))}</p>" for _ in range(40))
        markup = _page(page, link_targets(page, pages, 30, rng), body, '<meta charset="gb2312">')
        (root / _name(page)).write_text(markup, encoding="gbk")


def write_large(root: Path, pages: int, seed: int) -> None:
    """2 MB each."""
    rng = Random(seed)
    rows = "".join(
        f'<tr><td class="n">{n}</td><td>{rng.getrandbits(224):056x}</td></tr>' for n in range(20_000)
    )
    for page in range(pages):
        markup = _page(page, link_targets(page, pages, 10, rng), f"<table>{rows}</table>")
        (root / _name(page)).write_text(markup, encoding="utf-8")


def write_json(root: Path, pages: int, seed: int) -> None:
    rng = Random(seed)
    for page in range(pages):
        answer = {
            "result": {"title": f"Page {page}", "h1": "", "field": ""},
            "items": [
                {"id": rng.getrandbits(40), "price": rng.random(), "tags": ["a", "b"]} for _ in range(50)
            ],
            "next": list(map(_name, link_targets(page, pages, 10, rng))),
        }
        (root / _name(page)).write_text(json.dumps(answer))


def write_sqlite_docs(root: Path, _size: int, _seed: int) -> None:
    if not (SQLITE_DOCS / "index.html").exists():
        raise BenchmarkError(f"This site needs {SQLITE_DOCS}. Install Debian's sqlite3-doc.")
    for entry in SQLITE_DOCS.iterdir():
        (root / entry.name).symlink_to(entry)
