"""`project` and its commands."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import structs

from pyspider_like.cli.commands import CommandGroup
from pyspider_like.cli.formatting import local_time, print_json, record_block, record_json, record_line, table
from pyspider_like.cli.options import (
    args_option,
    burst_option,
    callback_option,
    failed_option,
    json_option,
    rate_option,
)
from pyspider_like.cli.progress import Display, say
from pyspider_like.cli.runs import accept, deliver, rejected, runs
from pyspider_like.cli.settings import get_settings
from pyspider_like.control.summary import counts_block, summary
from pyspider_like.launch.logs import harmless
from pyspider_like.launch.operating import open_control
from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.errors import CrawlError, ProjectError, SearchError, StorageError
from pyspider_like.model.project import Script, name_for
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import TaskState
from pyspider_like.model.wording import counted
from pyspider_like.script.loading.source import paths_of, read_script

if TYPE_CHECKING:
    from pyspider_like.control.projects import Control


_name = click.argument("name")
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
_WAIT_SECONDS = 0.1
_WATCH_SECONDS = 0.3
_TASK_STATES = ["queued", "leased", "delayed", "succeeded", "failed", "cancelled"]


def _control() -> AbstractContextManager[Control]:
    return open_control(get_settings())


def _report(control: Control, name: str, message: str) -> None:
    """Say what was done, and what else it takes for the project to move."""
    status = control.status(name)
    needs_more = status.reason in (Reason.NOT_STARTED, Reason.STOPPED, Reason.NO_SCHEDULER)
    click.echo(f"{message} {status.why}" if needs_more else message)


@click.group(cls=CommandGroup)
def project() -> None:
    """Add, run and inspect projects."""


for _command in (runs, rejected, accept, deliver):
    project.add_command(_command)


@project.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", help="The project's name.  [default: the file's]")
@click.option("--start", is_flag=True, help="Start it too.")
@rate_option
@burst_option
@args_option
@click.option("--watch", is_flag=True, help="Keep running, and save the script again on each edit.")
def add(
    file: Path,
    name: str | None,
    start: bool,
    rate: float | None,
    burst: float | None,
    args: dict[str, str],
    watch: bool,
) -> None:
    """Create a project from a script, or update it."""
    name = name or name_for(file)
    with _control() as control:

        def save(script: Script, with_options: bool = False) -> None:
            # An edit under --watch must not undo what has been set elsewhere since the watch began.
            if with_options or control.projects.get(name) is None:
                draft = control.draft(name, script, rate, burst, args)
            else:
                draft = control.draft(name, script)
            loaded = control.load(draft)
            control.save(draft, loaded)
            loaded.unload()

        is_new = control.projects.get(name) is None
        script = read_script(file)
        save(script, with_options=True)
        if start:
            control.start(name)
        done = ("Added" if is_new else "Updated") + (" and started" if start else "")
        _report(control, name, f"{done} {name}.")
        if watch:
            _watch_script(file, script, save)


def _stamp(file: Path, script: Script) -> list[object]:
    stamps: list[object] = []
    for path in (file, *paths_of(script)):
        with suppress(OSError):
            stamps.append((path.stat().st_mtime_ns, path.stat().st_size))
    return stamps


def _watch_script(file: Path, script: Script, save: Callable[[Script], None]) -> None:
    click.echo(f"Watching {file}. Ctrl-C ends the watch, and leaves the project as it is.")
    handled: list[object] = []
    last = handled
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_WATCH_SECONDS)
            before, last = last, _stamp(file, script)
            if last != before or last == handled:  # an editor may still be writing
                continue
            handled = last
            try:
                if (latest := read_script(file)) != script:
                    script = latest
                    save(script)
                    click.echo(f"{time.strftime('%H:%M:%S')} Saved {file}.")
            except CrawlError as error:
                click.echo(
                    f"{time.strftime('%H:%M:%S')} Not saved, so the last version runs on. {error}", err=True
                )


@project.command("list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects, with their counts and why each waits."""
    with _control() as control:
        statuses = control.statuses()
    if as_json:
        print_json(statuses)
    elif statuses:
        rows = [
            (
                s.name,
                s.state.value,
                *(f"{n:,}" for n in (s.pending, s.succeeded, s.failed, s.results, s.speed)),
                s.run.verdict.value if s.run else "",
                s.reason.value,
            )
            for s in statuses
        ]
        header = ("NAME", "STATE", "PENDING", "SUCCEEDED", "FAILED", "RESULTS", "PAGES/S", "RUN", "WHY")
        click.echo(table([header, *rows], range(2, 7)))
    elif Path(folder := get_settings().data_path, "project.db").is_file():
        click.echo(
            f"There are no projects, but {folder} holds pyspider's: `import-pyspider {folder}` copies them."
        )
    else:
        click.echo("There are no projects. Add one with `project add SCRIPT`.")


@project.command()
@_name
@json_option
def status(name: str, as_json: bool) -> None:
    """Show a project's counts and speed, and why it waits."""
    with _control() as control:
        found = control.status(name)
    if as_json:
        print_json(found)
    else:
        click.echo(harmless(f"{name} ({found.state}): {found.why}\n{counts_block(found)}"))
        click.echo(
            f"  {'speed':<9} {found.speed:,g} pages a second (rate {found.rate:g}, burst {found.burst:g})"
        )


@project.command()
@_name
def start(name: str) -> None:
    """Run on_start, and go on with whatever is queued."""
    with _control() as control:
        control.start(name)
        _report(control, name, f"Started {name}.")


@project.command()
@_name
def stop(name: str) -> None:
    """Send no more of its tasks out. They stay queued."""
    with _control() as control:
        control.stop(name)
    click.echo(f"Stopped {name}.")


@project.command()
@_name
@click.option("--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Give up after this long.")
def wait(name: str, timeout: float | None) -> None:
    """Return when the crawl has finished and its results are stored and delivered.

    Exit 1 if its run is broken or a delivery has failed.
    """
    started = time.monotonic()
    with _control() as control, closing(Display()) as display:
        found = control.status(name)
        while not found.finished or found.is_delivering:
            is_stopped = not (found.state.crawls or found.finished)
            if is_stopped or (timeout is not None and time.monotonic() - started > timeout):
                raise ProjectError(f"{name} has not finished. {found.why}")
            display.show([found])
            time.sleep(_WAIT_SECONDS)
            try:
                found = control.status(name)
            except StorageError as error:
                found = structs.replace(found, reason=Reason.DATABASE_DOWN, why=str(error))
        warnings = control.search.warnings([name])
    for line in (summary(found, None), *warnings):
        say(line)
    sys.exit(int(found.is_broken or found.failed_delivery is not None))


@project.command()
@_name
def rerun(name: str) -> None:
    """Fetch everything again. Old results stay until they are replaced."""
    with _control() as control:
        done = f"Queued {counted(control.rerun(name), 'page')} of {name} again."
        is_snapshot = control.project(name).info.runs.snapshot
        _report(control, name, f"Began a new snapshot of {name}." if is_snapshot else done)


@project.command()
@_name
@callback_option
@failed_option
def reprocess(name: str, callback: str | None, failed: bool) -> None:
    """Run the present script over the archive, and fetch nothing."""
    with _control() as control:
        queued = counted(control.reprocess(name, Reprocessing(callback, failed)), "page")
        _report(control, name, f"Queued {queued} of {name} to be reprocessed.")


@project.command("retry-failed")
@_name
def retry_failed(name: str) -> None:
    """Queue the failed tasks again."""
    with _control() as control:
        queued = counted(control.retry_failed(name), "failed task")
        kept = f"Each keeps the options of its call: after an edit of those, use `project rerun {name}`."
        _report(control, name, f"Queued {queued} of {name} again. {kept}")


def _confirm(control: Control, name: str, question: str, yes: bool) -> None:
    found = control.status(name)
    try:
        agreed = yes or click.confirm(
            f"{question} {counted(found.pages, 'task')} and {counted(found.results, 'result')}?", err=True
        )
    except click.Abort:
        agreed = False
    if not agreed:
        raise ProjectError(f"{name} is unchanged. Answer y, or pass --yes.")


def _shrink_index(control: Control) -> None:
    """A result worker would drop the deleted documents, but none may be running."""
    from pyspider_like.search.index_file import drop_old_editions

    try:
        drop_old_editions(control.search, get_settings().folder)
    except SearchError as error:
        say(str(error))


@project.command()
@_name
@_yes
def reset(name: str, yes: bool) -> None:
    """Delete its tasks, results and archive, and keep its script."""
    with _control() as control:
        _confirm(control, name, f"Delete {name}'s", yes)
        control.reset(name)
        _shrink_index(control)
        _report(control, name, f"Reset {name}.")


@project.command()
@_name
@_yes
def delete(name: str, yes: bool) -> None:
    """Delete a project, with its tasks and results."""
    with _control() as control:
        _confirm(control, name, f"Delete {name}, with its", yes)
        control.delete(name)
        _shrink_index(control)
    click.echo(f"Deleted {name}.")


@project.command()
@_name
@click.option("--state", type=click.Choice(_TASK_STATES), help="Only the tasks in this state.")
@json_option
def tasks(name: str, state: str | None, as_json: bool) -> None:
    """List a project's tasks, one a line."""
    with _control() as control:
        wanted = TaskState[state.upper()] if state else None
        for record in control.tasks.records(control.project(name).name, wanted):
            if as_json:
                print_json(record_json(record))
            else:
                click.echo(record_line(record))


@project.command()
@_name
@click.argument("url_or_id")
@json_option
def task(name: str, url_or_id: str, as_json: bool) -> None:
    """Show one task: where it was found, its attempts, timings, error and log."""
    with _control() as control:
        record = control.task(name, url_or_id)
    if as_json:
        print_json(record_json(record))
    else:
        click.echo(record_block(record))


@project.command()
@_name
@click.argument("version", type=int, required=False)
def history(name: str, version: int | None) -> None:
    """List the saved versions of a project's script, or print one."""
    with _control() as control:
        versions = {each.version: each for each in control.projects.versions(control.project(name).name)}
    if version is None:
        for each in versions.values():
            click.echo(
                f"{each.version:>4}  {local_time(each.savetime)}  {len(each.script.source.splitlines()):,} lines"
            )
    elif version in versions:
        click.echo(versions[version].script.source, nl=False)
    else:
        raise ProjectError(
            f"{name} has no version {version}. Its versions are {min(versions)} to {max(versions)}."
        )
