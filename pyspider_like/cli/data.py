"""Commands that move data in and out."""

import sys
from pathlib import Path

import click

from pyspider_like.cli.project import controlling


@click.command()
@click.argument("project")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write to this file.",
)
@click.option(
    "--format", "format_name", metavar="jsonl|json", help="[default: by the file's ending, or else jsonl]"
)
def export(project: str, output: Path | None, format_name: str | None) -> None:
    """Write a project's results, by default as JSON Lines to standard output."""
    from contextlib import nullcontext

    from pyspider_like.control.export import stored_results, whole_file, writer_for

    write = writer_for(output, format_name)
    with controlling() as control:
        results = stored_results(control.results, [control.project(project).name])
        with nullcontext(sys.stdout.buffer) if output in (None, Path("-")) else whole_file(output) as file:
            write(results, file)
            file.flush()


@click.command("send_message")
@click.argument("project")
@click.argument("message")
def send_message(project: str, message: str) -> None:
    """Call a project's on_message with this text."""
    with controlling() as control:
        control.send_message(project, message)
    click.echo(f"Sent to {project}.")


COMMANDS = (export, send_message)
