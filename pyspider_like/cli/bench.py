"""`bench`: time a crawl of the demo site."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

import click

from pyspider_like import demo
from pyspider_like.cli.one import crawl_scripts
from pyspider_like.cli.options import count_option, processor_num_option
from pyspider_like.cli.settings import COMPONENTS, get_settings
from pyspider_like.launch.one_crawl import OneCrawl


@click.command()
@count_option("--total", most=10**8, default=10_000, help="Pages.")
@count_option("--show", most=10**5, default=20, help="Links on each.")
@processor_num_option
def bench(total: int, show: int, processor_num: int | None) -> None:
    """Time a crawl of a generated site on this machine."""
    settings = get_settings(
        *COMPONENTS, taskdb=None, projectdb=None, resultdb=None, result_cls=None, proxy=None
    )
    command = [sys.executable, "-m", "pyspider_like.demo.serve", str(total), str(show)]
    home = Path(demo.__file__).parents[2]  # where the package is found, installed or not
    with subprocess.Popen(
        command, cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as site:
        assert site.stdout is not None
        args = {"url": site.stdout.readline().strip()}
        with OneCrawl(settings, keep_state=False, processors=processor_num or 0) as crawl:
            started = time.monotonic()
            script = Path(demo.__file__).with_name("bench.py")
            status = crawl_scripts(crawl, [script], Path(os.devnull), math.inf, None, args, interactive=False)
            seconds, pages = time.monotonic() - started, crawl.statuses()[0].succeeded
    click.echo(
        f"{pages:,} pages in {seconds:.1f} s: {pages / seconds:,.0f} pages a second, with the site on this machine too."
    )
    sys.exit(status)
