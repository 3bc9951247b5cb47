"""An entry of `deliver`, as an export. The exports are imported only for a project that has one."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from pyspider_like.model.concealing import Revealer, map_texts
from pyspider_like.model.deliveries import PLACEHOLDER, DeliveryReceipt, DeliveryTarget
from pyspider_like.model.errors import ConfigError, CrawlError, ExportError, ScriptError
from pyspider_like.model.masking import masked
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import RunConfig, Verdict

if TYPE_CHECKING:
    from pyspider_like.control.projects import Control
    from pyspider_like.export.request import ExportRequest


def check_deliver(config: RunConfig, secrets: Mapping[str, str]) -> None:
    """Makes every check that needs no connection."""
    for target in config.deliver:
        try:
            filled = map_texts(target.filled(1, "2000-01-01"), Revealer(secrets).setting)
            if found := PLACEHOLDER.search(filled.shown):
                raise ConfigError(f"{found[0]} is not filled in within a secret. Move it out of the secret.")
            if filled.output == "-":
                raise ConfigError("A delivery cannot go to standard output. Name a file.")
            request = _request("", None, filled)
            if request.table is None and (
                "\0" in filled.output or os.path.basename(filled.output) in ("", ".", "..")
            ):
                raise ConfigError("That is not a file's name. Give one such as exports/items-{date}.csv.")
            if request.table is None and request.format().name == "warc" and not config.archive:
                raise ConfigError('A WARC holds archived pages, so add "archive": True to crawl_config.')
        except CrawlError as error:
            raise ScriptError(f"deliver cannot write to {target.shown}. {_worded(error)}") from None


def make_delivery(
    control: Control, project: str, run: int, target: DeliveryTarget, secrets: Mapping[str, str]
) -> DeliveryReceipt:
    """`target` has its names filled in."""
    from pyspider_like.control.export_jobs import open_job
    from pyspider_like.control.exporting import export_results, write_job
    from pyspider_like.export.formats import marked
    from pyspider_like.export.replacing import Replacement, is_first_and_partial

    try:
        request = _request(project, run, map_texts(target, Revealer(secrets, " for the scheduler").setting))
        place = None if request.table is not None else request.target()
        if isinstance(path := place or request.table_export().destination.file, Path):
            _make_folder(path.parent)
        runs = control.runs.store
        ended = runs.numbered(project, run)
        if target.changes or not (place and ended and is_first_and_partial(ended, runs.ended(project))):
            return DeliveryReceipt(target.shown, export_results(control, request))
        written = Replacement(place, request.format())
        with open_job(control, request) as job, written.opened() as file:
            write_job(job, request, file)
            if not written.lacks_rows(is_cut_short=Reason.MAX_PAGES in ended.drops):
                return DeliveryReceipt(target.shown, job.notes)
            note = written.put_beside(Verdict.PARTIAL)
            return DeliveryReceipt(marked(target.shown, Verdict.PARTIAL), [*job.notes, note])
    except CrawlError as error:
        raise ExportError(_worded(error)) from None


def compare_with_delivered(
    control: Control, project: str, targets: Sequence[DeliveryTarget], secrets: Mapping[str, str]
) -> None:
    """For a crawl with no state: the fullest file or object that it would replace stands for its last good run."""
    from pyspider_like.export.earlier_file import measures_of_file
    from pyspider_like.export.objects import LocalCopy

    found = []
    for target in targets:
        filled = target.filled(1, date.today().isoformat())
        request = _request(project, None, map_texts(filled, Revealer(secrets).setting))
        if request.table is not None or (place := request.target()) is None:
            continue
        if not (os.path.isfile(place) if isinstance(place, Path) else place.facts()):
            continue
        if "{run}" in target.output and not control.runs.store.ended(project, 1):
            raise ConfigError(
                f"Without --data-path every run is run 1, so deliver would replace {filled.shown}. "
                "Give --data-path or delete that file, or put {date} in its name instead of {run}."
            )
        if not (target.changes or request.format().is_of_pages):
            with nullcontext(place) if isinstance(place, Path) else LocalCopy(place).opened() as path:
                if earlier := measures_of_file(path, request.format()):
                    found.append(earlier)
    if found:
        control.runs.store.compare_with(project, max(found, key=lambda each: len(each.whole.filled)))


def _request(project: str, run: int | None, target: DeliveryTarget) -> ExportRequest:
    from pyspider_like.export.request import ExportRequest

    return ExportRequest(
        project,
        os.path.expanduser(target.output),
        format_name=target.format,
        fields=tuple(dict.fromkeys(target.fields)),
        changes=target.changes,
        run=run,
        table=target.table,
        removed=target.removed,
        force=target.force,
        is_accepted=True,  # a broken run is owed only after `project accept`
    )


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ExportError(f"Cannot make the folder {os.path.abspath(folder)}: {error.strerror}.") from None


def _worded(error: CrawlError) -> str:
    """An export's errors name command-line options, which `deliver` has as keys."""
    text = masked(str(error))
    if re.search(r"(?<!\S)(-o|--(table|changes|format|removed|force|fields))\b", text):
        text += ' In deliver, these options are keys, as in {"output": URL, "table": "items"}.'
    return text
