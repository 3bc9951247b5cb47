"""The real Python documentation under several prefixes, its dead links and downloads included."""

from pathlib import Path

from benchmarks.errors import BenchmarkError

SOURCE = Path("/usr/share/doc/python3.11/html")


def write(root: Path, copies: int, _seed: int) -> None:
    if not (SOURCE / "index.html").exists():
        raise BenchmarkError(
            f"The docs site needs {SOURCE}. Install Debian's python3.11-doc, "
            "or leave the site out with --site shop --site tiny."
        )
    prefixes = [f"copy{number}" for number in range(copies)]
    for prefix in prefixes:
        (root / prefix).symlink_to(SOURCE)
    links = "".join(f'<li><a href="{prefix}/index.html">{prefix}</a></li>' for prefix in prefixes)
    (root / "index.html").write_text(
        "<!DOCTYPE html><html><head><title>Documentation</title></head>"
        f"<body><h1>Copies</h1><ul>{links}</ul></body></html>"
    )
