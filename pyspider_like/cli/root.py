"""The options that come before a command."""

from typing import Any

import click

from pyspider_like import __version__
from pyspider_like.cli.commands import PLACEHOLDERS, CommandGroup, loaded
from pyspider_like.cli.config import read_config


@click.group(
    cls=CommandGroup,
    commands=dict(PLACEHOLDERS),
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option(
    "-c",
    "--config",
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=read_config,
    help="A JSON file of options.",
)
@click.option(
    "--data-path", metavar="DIR", default="./data", show_default=True, help="The folder for the databases."
)
@click.option(
    "--message-queue", metavar="URL", help="Redis, as redis://HOST:6379/0.  [default: embedded queues]"
)
@click.option("--taskdb", metavar="URL", help="The database of tasks.  [default: SQLite in the data folder]")
@click.option("--projectdb", metavar="URL", help="The database of projects.")
@click.option("--resultdb", metavar="URL", help="The database of results.")
@click.option(
    "--search-url", metavar="URL", help="Elasticsearch or OpenSearch.  [default: SQLite in the data folder]"
)
@click.option(
    "--queue-maxsize",
    metavar="N",
    type=click.IntRange(min=0),
    help="Tasks that a queue holds.  [default: 1000]",
)
@click.option("--logging-config", metavar="FILE", help="A file for Python's logging.config, INI or .json.")
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), help="json: an object a line.  [default: text]"
)
@click.option("--xmlrpc-secret", metavar="TEXT", help="The password that XML-RPC callers must send.")
@click.option("--debug", is_flag=True, help="Log more.")
@click.version_option(__version__, "--version", prog_name="pyspider-like")
@click.pass_context
def root(ctx: click.Context, /, **_options: Any) -> None:
    """Write crawlers as pyspider scripts, and run them. With no command, this runs `all`.

    Any option can also be set in the config file, or as PYSPIDER_LIKE_[COMMAND_]OPTION in the environment.
    """
    if ctx.invoked_subcommand is None:
        command = loaded(PLACEHOLDERS["all"])
        with command.make_context("all", [], parent=ctx) as defaults:
            command.invoke(defaults)
