"""`one` and `bench`."""

import sys
from pathlib import Path

import click

from pyspider_like.cli.options import (
    COMPONENTS,
    args_option,
    burst_option,
    get_settings,
    output_option,
    rate_option,
    was_given,
)

_processor_num = click.option(
    "--processor-num", type=click.IntRange(1, 256), metavar="N", help="Run the callbacks in N subprocesses."
)


@click.command()
@click.argument("scripts", metavar="SCRIPT...", nargs=-1, required=True, type=click.Path(path_type=Path))
@output_option("Write the results here.")
@rate_option
@burst_option
@args_option
@_processor_num
@click.option("-i", "--interactive", is_flag=True, help="Open a Python console after each page.")
def one(
    scripts: tuple[Path, ...],
    output: Path | None,
    rate: float | None,
    burst: float | None,
    args: dict[str, str],
    processor_num: int | None,
    interactive: bool,
) -> None:
    """Crawl to the end, and print the results as JSON Lines.

    The state is temporary. With --data-path it is kept, and running the command again resumes the crawl.
    """
    from pyspider_like.launch.one_crawl import OneCrawl
    from pyspider_like.runtime.tuning import import_pyquery_lightly

    if interactive and processor_num:
        raise click.UsageError("-i runs the callbacks in this process, so leave --processor-num out.")
    keep_state = was_given("data_path")
    # A cluster's config file must not turn a trial run into writes to the cluster's databases.
    unused = {
        part: None
        for part in ("taskdb", "projectdb", "resultdb")
        if not keep_state and not was_given(part, anywhere=False)
    }
    settings = get_settings(*COMPONENTS, **unused)
    if not processor_num:
        import_pyquery_lightly()
    with OneCrawl(settings, keep_state, processor_num or 0) as crawl:
        from pyspider_like.cli.crawling import crawl_scripts

        status = crawl_scripts(
            crawl, scripts, None if output == Path("-") else output, rate, burst, args, interactive
        )
    sys.exit(status)


@click.command()
@click.option(
    "--total", type=click.IntRange(1, 10**8), metavar="N", default=10_000, show_default=True, help="Pages."
)
@click.option(
    "--show", type=click.IntRange(1, 10**5), metavar="N", default=20, show_default=True, help="Links on each."
)
@_processor_num
def bench(total: int, show: int, processor_num: int | None) -> None:
    """Time a crawl of a generated site on this machine."""
    import math
    import os
    import subprocess
    import time

    from pyspider_like import demo
    from pyspider_like.cli.crawling import crawl_scripts
    from pyspider_like.launch.one_crawl import OneCrawl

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


COMMANDS = (one, bench)
