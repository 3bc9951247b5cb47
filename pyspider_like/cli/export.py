"""`export`: a project's results, to a file, a database's table or standard output."""

import signal
import sys

import click

from pyspider_like.cli.options import format_option, output_option
from pyspider_like.cli.settings import get_settings
from pyspider_like.launch.logs import harmless
from pyspider_like.launch.operating import open_control


@click.command()
@click.argument("project")
@output_option("Write to this file or s3:// URL, or with --table to this database.")
@format_option
@click.option(
    "--since", metavar="WHEN", help="Only results stored since then: 2026-03-01, 14:30, 2h, '3 days'."
)
@click.option("--fields", metavar="A,B", help="Only these fields, in this order.")
@click.option("--changes", is_flag=True, help="What is new, changed or removed since the last good run.")
@click.option("--run", type=int, metavar="N", help="As that run left them. `project runs` lists the runs.")
@click.option("--table", metavar="TABLE", help="Upsert into this table of SQLite, PostgreSQL or MariaDB.")
@click.option(
    "--removed",
    type=click.Choice(["mark", "delete"]),
    help="What becomes of a table's rows whose results are removed.  [default: mark]",
)
@click.option("--force", is_flag=True, help="Write to the file or table although the results are in doubt.")
def export(
    project: str,
    output: str | None,
    format_name: str | None,
    since: str | None,
    fields: str | None,
    changes: bool,
    run: int | None,
    table: str | None,
    removed: str | None,
    force: bool,
) -> None:
    """Write a project's results, by default as JSON Lines to standard output."""
    from pyspider_like.control.exporting import export_results
    from pyspider_like.export import parse_fields, parse_since
    from pyspider_like.export.request import ExportRequest

    start, names = parse_since(since), parse_fields(fields)
    request = ExportRequest(project, output, format_name, names, start, changes, run, table, removed, force)
    if (
        table is None
        and request.target() is None
        and sys.stdout.isatty()
        and (chosen := request.format()).is_binary
    ):
        raise click.UsageError(f"A terminal cannot show {chosen.name}. Add -o {project}.{chosen.name}.")
    # Exit by exception, so that no partial or temporary file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with open_control(get_settings()) as control:
        notes = export_results(control, request)
    for note in notes:
        click.echo(harmless(note), err=True)
