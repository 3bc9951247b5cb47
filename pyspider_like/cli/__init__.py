"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys

import click

from pyspider_like.cli import bridge, components, data, download, one, project, search, service, webui
from pyspider_like.cli.root import root
from pyspider_like.model.errors import CrawlError

for module in (service, one, project, data, search, download, components, webui, bridge):
    for command in module.COMMANDS:
        root.add_command(command)


def main() -> None:
    try:
        root.main(auto_envvar_prefix="PYSPIDER_LIKE")
    except CrawlError as error:
        from pyspider_like.launch.logs import harmless

        click.echo(f"Error: {harmless(str(error))}", err=True)
        sys.exit(1)
