"""What the web UI shows of a project's runs. Unlike `project runs`, it does not judge the open run, which would
read all of its changes and failures every few seconds."""

from collections import defaultdict
from typing import Annotated

from msgspec import Meta, structs

from pyspider_like.control.projects import Control
from pyspider_like.model.runs import Run, RunWithDeliveries, Verdict
from pyspider_like.storage.paging import Cursor, Listing, listing
from pyspider_like.storage.result_state import Tracking
from pyspider_like.storage.runs import no_such_run

_Number = tuple[Annotated[int, Meta(ge=0, lt=2**30)]]
_NOT_JUDGED = "Its verdict and its counts of results and changes come when it ends."


class RunDetails(RunWithDeliveries, frozen=True, kw_only=True):
    """A run, and what can still be had of it or done with it."""

    is_first: Annotated[bool, Meta(description="No results came before it, so all of its own are new.")]
    is_pruned: Annotated[bool, Meta(description="Its changes and results are no longer kept.")]
    is_last_good: Annotated[bool, Meta(description="The next run is compared with it.")]
    can_be_accepted: Annotated[
        bool, Meta(description="It is the latest, and what it lost may be rightly gone.")
    ]


def run_views(control: Control, name: str, cursor_text: str | None, size: int) -> Listing[RunDetails]:
    """The newest come first."""
    cursor = Cursor.read(cursor_text, _Number)
    running, tracking = _standing(control, name)
    numbers = range(control.runs.store.earliest(name) or 1, tracking.runs + bool(running) + 1)
    if cursor.backwards:
        numbers = range(max(numbers.start, cursor.key[0] + 1 if cursor.key else 0), numbers.stop)[: size + 1]
    else:
        numbers = range(numbers.start, min(numbers.stop, cursor.key[0] if cursor.key else numbers.stop))
        numbers = numbers[-size - 1 :]
    found = [((view.run,), view) for view in _views(control, name, numbers, running, tracking)]
    return listing(found[::-1] if cursor.backwards else found, cursor, size)


def run_view(control: Control, name: str, number: int) -> RunDetails:
    running, tracking = _standing(control, name)
    latest = tracking.runs + bool(running)
    if 1 <= number <= latest and (
        views := _views(control, name, range(number, number + 1), running, tracking)
    ):
        return views[0]
    raise no_such_run(name, number, latest)


def _standing(control: Control, name: str) -> tuple[Run | None, Tracking]:
    """The open run, which is None if resultdb has just seen it end, and resultdb's record of the runs."""
    run, tracking = control.status(name).run, control.results.state(name).tracking
    is_open = run is not None and run.verdict is Verdict.RUNNING and run.run > tracking.runs
    return run if is_open else None, tracking


def _views(
    control: Control, name: str, numbers: range, running: Run | None, tracking: Tracking
) -> list[RunDetails]:
    ended = control.runs.store.between(name, numbers.start, min(numbers.stop - 1, tracking.runs))
    runs = [(each.run, each.span.is_first) for each in ended]
    if running and running.run in numbers:
        runs.insert(0, (structs.replace(running, why=_NOT_JUDGED), not tracking.logs_changes))
    deliveries = defaultdict(list)
    for delivery in control.tasks.deliveries_of(name):
        deliveries[delivery.run].append(delivery)
    return [
        RunDetails(
            **structs.asdict(run),
            deliveries=deliveries[run.run],
            is_first=is_first,
            is_pruned=run.run <= tracking.pruned,
            is_last_good=run.run == tracking.good_run,
            can_be_accepted=run.run == tracking.runs
            and tracking.latest is not None
            and run.suggests_accepting,
        )
        for run, is_first in runs
    ]
