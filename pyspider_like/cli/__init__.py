"""The command line: a module for each command, imported when it is called (see `commands.py`)."""

import sys

import click

from pyspider_like.cli.root import root
from pyspider_like.model.errors import CrawlError


def main() -> None:
    try:
        root.main(auto_envvar_prefix="PYSPIDER_LIKE")
    except CrawlError as error:
        from pyspider_like.launch.logs import harmless

        click.echo(f"Error: {harmless(str(error))}", err=True)
        sys.exit(1)
