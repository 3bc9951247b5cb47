"""The commands of `project` that are about runs."""

import click

from pyspider_like.cli.formatting import local_time, print_json, table
from pyspider_like.cli.options import json_option
from pyspider_like.cli.settings import get_settings
from pyspider_like.launch.logs import harmless
from pyspider_like.launch.operating import open_control
from pyspider_like.model.runs import RunWithDeliveries
from pyspider_like.model.wording import duration

_HEADER = (
    "RUN",
    "TRIGGER",
    "STARTED",
    "TOOK",
    "PAGES",
    "FAILED",
    "NEW",
    "CHANGED",
    "REMOVED",
    "VERDICT",
    "WHY",
)
_LONGEST_RECORD = 300


@click.command()
@click.argument("name")
@json_option
def runs(name: str, as_json: bool) -> None:
    """List its runs, newest first, with their verdicts and changes."""
    with open_control(get_settings()) as control:
        found = control.runs.listed(control.project(name))
    if as_json:
        for run in found:
            print_json(run)
    elif found:
        rows = [_HEADER, *map(_row, found)]
        if any(run.deliveries for run in found):
            states = [
                "DELIVERY",
                *(", ".join(dict.fromkeys(d.state for d in run.deliveries)) for run in found),
            ]
            rows = [(*row[:-1], state, row[-1]) for row, state in zip(rows, states, strict=True)]
        click.echo(harmless(table(rows, range(3, 9))))
    else:
        click.echo(f"{name} has had no run yet. `project start {name}` begins one.")


def _row(run: RunWithDeliveries) -> tuple[str, ...]:
    took = "" if run.ended is None else duration(run.ended - run.started)
    counts = (f"{count:,}" for count in (run.pages, run.failed, run.new, run.changed, run.removed))
    return (
        str(run.run),
        run.trigger,
        local_time(run.started),
        took,
        *counts,
        run.verdict,
        " ".join([run.why_without_advice, *(each.sentence for each in run.deliveries if each.has_failed)]),
    )


@click.command()
@click.argument("name")
@json_option
def rejected(name: str, as_json: bool) -> None:
    """List the records that are set aside, each with why."""
    with open_control(get_settings()) as control:
        for each in control.runs.store.rejected(control.project(name).name):
            if as_json:
                print_json(each)
            else:
                click.echo(
                    harmless(f"{each.url}  {each.why}\n  {bytes(each.record).decode()[:_LONGEST_RECORD]}")
                )


@click.command()
@click.argument("name")
def deliver(name: str) -> None:
    """Try its failed deliveries again now, and deliver its last good run wherever that is missing."""
    with open_control(get_settings()) as control:
        control.runs.deliver(control.project(name))
        found = control.status(name)
        is_alive = control.tasks.overview().scheduler_alive
    for delivery in found.deliveries:
        click.echo(harmless(delivery.sentence))
    if found.is_delivering:
        click.echo(
            f"`project wait {name}` waits for that."
            if is_alive
            else "The scheduler delivers, and none is alive. Run `all`, `scheduler` or `one`."
        )


@click.command()
@click.argument("name")
def accept(name: str) -> None:
    """Accept its latest run's results as right, and compare later runs with it."""
    with open_control(get_settings()) as control:
        number = control.runs.accept(control.project(name).name)
    click.echo(f"Later runs of {name} are compared with run {number}.")
