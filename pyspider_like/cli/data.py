"""Commands that move data in and out."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyspider_like.cli.options import get_settings
from pyspider_like.cli.project import controlling

if TYPE_CHECKING:
    from pyspider_like.control.pyspider_import import ProjectReport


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


@click.command("import-pyspider")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
def import_pyspider(folder: Path) -> None:
    """Bring over the projects, tasks and results in pyspider's data folder.

    DIR is only read, and projects arrive stopped. Running this again adds only what is missing.
    """
    from pyspider_like.control.pyspider_import import folder_remarks, import_project
    from pyspider_like.storage.importing import ImportStore
    from pyspider_like.storage.pyspider_folder import PyspiderFolder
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
    from pyspider_like.cli.wording import counted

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
