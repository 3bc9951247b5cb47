"""Commands that move data in and out."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyspider_like.cli.options import get_settings, output_option
from pyspider_like.cli.project import controlling

if TYPE_CHECKING:
    from pyspider_like.compat.pyspider_import import ProjectReport


@click.command()
@click.argument("project")
@output_option("Write to this file.")
@click.option(
    "--format",
    "format_name",
    metavar="jsonl|json|csv|xlsx|parquet|txt",
    help="[default: by the file's ending, or else jsonl]",
)
@click.option(
    "--since", metavar="WHEN", help="Only results stored since then: 2026-03-01, 14:30, 2h, '3 days'."
)
@click.option("--fields", metavar="A,B", help="Only these fields, in this order.")
def export(
    project: str, output: Path | None, format_name: str | None, since: str | None, fields: str | None
) -> None:
    """Write a project's results, by default as JSON Lines to standard output."""
    import signal
    from contextlib import closing, nullcontext

    from pyspider_like.export import Job, format_for, parse_fields, parse_since, whole_file

    path = None if output == Path("-") else output
    chosen, start, names = format_for(path, format_name), parse_since(since), parse_fields(fields)
    if chosen.is_binary and path is None and sys.stdout.isatty():
        raise click.UsageError(f"A terminal cannot show {chosen.name}. Add -o {project}.{chosen.name}.")
    # Unwind, so that no draft or temporary file stays behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with (
        controlling() as control,
        closing(control.results.snapshot([control.project(project).name], start)) as results,
        whole_file(path) if path else nullcontext(sys.stdout.buffer) as file,
        closing(chosen.chunks(job := Job(results, names))) as chunks,
    ):
        file.writelines(chunks)
        file.flush()
    for note in job.notes:
        click.echo(note, err=True)


@click.command("send_message")
@click.argument("project")
@click.argument("message")
def send_message(project: str, message: str) -> None:
    """Call a project's on_message with this text."""
    with controlling() as control:
        control.send_message(project, message)
    click.echo(f"Sent to {project}.")


@click.command("import-pyspider")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
def import_pyspider(folder: Path) -> None:
    """Bring over the projects, tasks and results in pyspider's data folder.

    DIR is only read, and projects arrive stopped. Running this again adds only what is missing.
    """
    from pyspider_like.compat.pyspider_folder import PyspiderFolder
    from pyspider_like.compat.pyspider_import import folder_remarks, import_project
    from pyspider_like.storage.importing import ImportStore
    from pyspider_like.storage.tables import Part

    whole = True
    with PyspiderFolder(folder) as source:
        rows = source.projects()  # first, so that a wrong DIR leaves no data folder behind
        with get_settings().databases(Part) as databases:
            for row in rows:
                report = import_project(source, ImportStore(databases), row)
                _print_report(report)
                whole = whole and not report.errors
        for remark in folder_remarks(source, rows):
            click.echo(remark, err=True)
    if not whole:
        raise click.ClickException(
            "Not everything was imported. Mend what is named above, and run this again."
        )
    click.echo(
        "Imported projects arrive stopped: `project start NAME` resumes one." if rows else "No projects."
    )


def _print_report(report: ProjectReport) -> None:
    from pyspider_like.cli.formatting import counted

    if report.accepted:
        old = f" {counted(report.old_tasks, 'task')} and {counted(report.old_results, 'result')} were already here."
        click.echo(
            f"{report.name}: imported {counted(report.tasks, 'task')} and {counted(report.results, 'result')}."
            + (old if report.old_tasks or report.old_results else "")
        )
    for (noun, fate), loss in report.losses.items():
        click.echo(f"{report.name}: {counted(loss.rows, noun)} {fate}. For example: {loss.example}", err=True)
    for line in report.warnings + report.errors:
        click.echo(f"{report.name}: {line}", err=True)


COMMANDS = (export, send_message, import_pyspider)
