"""`download`."""

import sys
from pathlib import Path
from typing import IO

import click

from pyspider_like.cli.options import get_settings


def _interval(text: str) -> tuple[float, ...]:
    try:
        low, _, high = text.partition("-")
        return float(low), float(high or low)
    except ValueError:
        raise ValueError("give seconds, or a range such as 3-10") from None


@click.command()
@click.argument("source", metavar="LIST", type=click.File("rb"))
@click.option(
    "--dir",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the files go.",
)
@click.option(
    "--max",
    "most",
    type=click.IntRange(0),
    metavar="N",
    default=50,
    help="At once; 0 for no limit.  [default: 50]",
)
@click.option(
    "--interval", type=_interval, metavar="S|LOW-HIGH", default="0", help="Seconds between requests."
)
@click.option(
    "--retries", type=click.IntRange(0), metavar="N", default=3, show_default=True, help="For each."
)
@click.option(
    "--max-body-size",
    type=click.IntRange(0),
    metavar="BYTES",
    help="The largest file; 0 for no limit.  [default: its Content-Length, or 4 GiB]",
)
@click.option("--overwrite", is_flag=True, help="Fetch the files that are there already, too.")
@click.option("--utf8", is_flag=True, help="Convert texts to UTF-8.")
def download(
    source: IO[bytes],
    folder: Path,
    most: int,
    interval: tuple[float, float],
    retries: int,
    max_body_size: int | None,
    overwrite: bool,
    utf8: bool,
) -> None:
    """Download a list of URLs. Running it again fetches only what is missing.

    LIST has a URL a line, optionally with a tab and a path after it. Or it is a CSV with a url column, and
    optionally local_path. With -, it is read from standard input.
    """
    from pyspider_like.cli.downloading import download_list
    from pyspider_like.download.downloader import Downloader, pace_of
    from pyspider_like.http.guard import Guard
    from pyspider_like.launch.fetching import fetch_defaults

    settings, folder = get_settings("fetcher"), folder.expanduser()
    guard = Guard(settings.public_networks)
    downloader = Downloader(pace_of(most, interval, retries), fetch_defaults(settings), guard, str(folder))
    sys.exit(download_list(downloader, source.read(), folder, overwrite, utf8, max_body_size))


COMMANDS = (download,)
