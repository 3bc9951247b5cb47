"""`one`: crawl in the foreground, to the end."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
from msgspec import structs

from pyspider_like.cli.options import callback_option, failed_option, one_crawl_options, output_option
from pyspider_like.cli.progress import Display, repeating, say
from pyspider_like.cli.settings import COMPONENTS, get_settings, was_given
from pyspider_like.control.summary import summary
from pyspider_like.launch.logs import prints_as_records
from pyspider_like.launch.one_crawl import OneCrawl
from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.errors import ConfigError, ExportError, StorageError
from pyspider_like.model.open_files import check_file_limit
from pyspider_like.model.project import Project, name_for
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import Verdict
from pyspider_like.runtime.stop import on_signals
from pyspider_like.runtime.watchdog import watchdog
from pyspider_like.script import console
from pyspider_like.script.loading.source import read_script
from pyspider_like.script.overrides import with_max_depth

if TYPE_CHECKING:
    from pyspider_like.control.status import ProjectStatus
    from pyspider_like.export import Format, ResultFeed
    from pyspider_like.export.folder import FolderReport, MarkdownFolder
    from pyspider_like.export.replacing import Replacement


@click.command()
@click.argument("scripts", metavar="SCRIPT...", nargs=-1, required=True, type=click.Path(path_type=Path))
@output_option("Write the results here.")
@one_crawl_options
@click.option(
    "--reprocess", is_flag=True, help="With --data-path: run the script over the archive, and fetch nothing."
)
@callback_option
@failed_option
@click.option(
    "--replay",
    metavar="WARC",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Answer every fetch from this WARC file, or folder of them. Repeatable.",
)
def one(
    scripts: tuple[Path, ...],
    output: str | None,
    processor_num: int | None,
    reprocess: bool,
    callback: str | None,
    failed: bool,
    replay: tuple[Path, ...],
    **options: Any,
) -> None:
    """Crawl to the end, and print the results as JSON Lines.

    The state is temporary. With --data-path it is kept, and running the command again resumes the crawl.
    """
    limits = Reprocessing(callback, failed)
    if reprocess:
        _check_reprocess(options["rerun"])
    elif limits.is_limited:
        raise click.UsageError("--callback and --failed limit a reprocess, so add --reprocess.")
    if replay and reprocess:
        raise click.UsageError("--replay reads WARC files, and --reprocess the archive. Give one of them.")
    if output and Path(output).resolve() in map(Path.resolve, replay):
        raise click.UsageError(f"-o would replace {output}, which is being replayed. Give it another name.")
    with prepare_crawl(processor_num, options["interactive"], options["rerun"]) as crawl:
        status = crawl_scripts(
            crawl, scripts, output, reprocess=limits if reprocess else None, replay=replay, **options
        )
    sys.exit(status)


def _check_reprocess(rerun: bool) -> None:
    if rerun:
        raise click.UsageError("--rerun fetches everything, and --reprocess nothing. Give one of them.")
    if not was_given("data_path"):
        raise click.UsageError(
            '--reprocess needs an archive. Add "archive": True to crawl_config, crawl once with --data-path '
            "before `one`, and give the same --data-path here."
        )


def prepare_crawl(processor_num: int | None, interactive: bool, rerun: bool) -> OneCrawl:
    if interactive and processor_num:
        raise click.UsageError("-i runs the callbacks in this process, so leave --processor-num out.")
    check_file_limit()
    keep_state = was_given("data_path")
    if rerun and not keep_state:
        command = click.get_current_context().command.name
        raise click.UsageError(f"--rerun needs an earlier run, so give --data-path, before `{command}`.")
    # A cluster's config file must not turn a trial crawl into writes to the cluster's databases.
    unused = {
        part: None
        for part in ("taskdb", "projectdb", "resultdb")
        if not keep_state and not was_given(part, anywhere=False)
    }
    return OneCrawl(get_settings(*COMPONENTS, **unused), keep_state, processor_num or 0)


def crawl_scripts(
    crawl: OneCrawl,
    scripts: Sequence[Path],
    output: Path | str | None,
    rate: float | None,
    burst: float | None,
    args: dict[str, str],
    interactive: bool,
    rerun: bool = False,
    *,
    format_name: str | None = None,
    max_pages: int | None = None,
    max_depth: int | None = None,
    name: str | None = None,
    folder: MarkdownFolder | None = None,
    is_site: bool = False,
    on_fault: Callable[[str], None] | None = None,
    reprocess: Reprocessing | None = None,
    replay: Sequence[Path] = (),
) -> int:
    """Returns the exit status. `name` is for a single script's project, and `folder` takes the place of `output`.
    `is_site` says that the results are all of a site's pages, as `crawl` gives them. `on_fault` is told why the
    run is broken, where only the earlier output shows it."""
    # These import SQLAlchemy, which must not load before the processors' subprocesses are spawned.
    from pyspider_like.export import write_json_lines
    from pyspider_like.export.earlier_file import measures_of_file
    from pyspider_like.export.provenance import write_provenance
    from pyspider_like.export.replacing import Replacement
    from pyspider_like.export.request import format_of, target_of

    target = target_of(output)
    control, chosen = crawl.control, format_of(target, format_name)
    written = None if target is None else Replacement(target, chosen, rescues=True)
    if chosen.is_binary and target is None and sys.stdout.isatty():
        raise click.UsageError(f"A terminal cannot show {chosen.name}. Add -o results.{chosen.name}.")
    if chosen.is_of_pages and is_site:
        raise click.UsageError(
            '`crawl` keeps no responses. For a WARC, give `one` a script with "archive": True.'
        )
    # A WARC has no results, which would otherwise be lost with a temporary state.
    streams = folder is None and (chosen.name == "jsonl" if target is None else chosen.is_of_pages)
    signals: list[int] = []
    notes: list[str] = []
    fault = ""  # why the run is broken, where only the earlier output shows it

    def interrupt(number: int) -> None:
        signals.append(number)
        crawl.stop.set()

    with ExitStack() as stack:
        stack.enter_context(on_signals(interrupt))
        file = stack.enter_context(written.opened()) if written else None
        stdout = stack.enter_context(_reserving_stdout())
        if not interactive:
            console.on_takeover.append(stack.enter_context(prints_as_records()))
        sys.breakpointhook = console.enter_debugger
        drafts: dict[str, Project] = {}
        for path in scripts:
            project = name or name_for(path)
            if project in drafts:
                raise ConfigError(f"Two scripts would both be the project {project}. Rename {path}.")
            script = with_max_depth(read_script(path), max_depth)
            drafts[project] = control.draft(project, script, rate, burst, args)
        started = time.monotonic()
        loaded = {project: (draft, control.load(draft, drafts)) for project, draft in drafts.items()}
        for draft, each in loaded.values():  # the scheduler reads these settings from `info`
            each.info = structs.replace(each.info, max_pages=max_pages or each.info.max_pages)
            # A site's rerun is a snapshot, and stays one when it is resumed.
            if is_site and (rerun or (draft.info.runs.snapshot and not control.status(draft.name).finished)):
                runs = structs.replace(each.info.runs, snapshot=True, believes_blank_pages=True)
                each.info = structs.replace(each.info, runs=runs)
        if chosen.is_of_pages and (
            bare := [key for key, (_, each) in loaded.items() if not each.info.runs.archive]
        ):
            raise ConfigError(
                f'A WARC holds archived pages. Put "archive": True in the crawl_config of {bare[0]}.'
            )
        if replay:
            with on_signals(lambda number: sys.exit(128 + number)):  # no crawl is there yet to stop
                notes += crawl.replay(replay)
        # With no earlier run, the file that a single script would replace is what its run is compared with.
        single = next(iter(drafts.values())) if len(drafts) == 1 and not crawl.keep_state else None
        if single and written and (earlier := measures_of_file(written.path, chosen, single)):
            control.runs.store.compare_with(single.name, earlier)
        crawl.start(loaded, rerun, reprocess)
        _watch(crawl, crawl.feed if streams else None, stdout, interactive)
        statuses = crawl.statuses()
        if streams:
            write_json_lines(crawl.feed.rest(), stdout)
        if folder is not None:
            notes, fault = _write_folder(folder, crawl, statuses[0])
        elif file is None or written is None:
            if not streams:
                _export(crawl, list(drafts), chosen, stdout, None)
        else:
            _export(crawl, list(drafts), chosen, file, written.path)
            if single:
                write_provenance(file, single, control.results.state(single.name).fields.stored)
            if is_site and not statuses[0].is_broken:
                fault = written.fault_of_site(may_shrink=crawl.keep_state or _is_cut_short(statuses[0]))
            if written.exists and (
                verdict := Verdict.BROKEN if fault else _why_keep(crawl, statuses, written)
            ):
                notes.append(written.put_beside(verdict))
        if not is_site:
            notes += control.search.warnings(drafts)
    if fault:
        if on_fault:
            on_fault(fault)
        statuses = [_as_broken(status, fault) for status in statuses]
    for status in statuses:
        say(summary(status, time.monotonic() - started, crawl.keep_state))
    for note in notes:
        say(note)
    if signals:
        return 128 + signals[0]
    return int(bool(fault) or any(status.is_broken or status.failed_delivery for status in statuses))


def _as_broken(status: ProjectStatus, why: str) -> ProjectStatus:
    if status.run is None:
        return status
    run = structs.replace(status.run, verdict=Verdict.BROKEN, why=why, advice="")
    return structs.replace(status, run=run)


def _is_cut_short(status: ProjectStatus) -> bool:
    """Stopped or limited by the user, who then does not expect the whole site."""
    return not status.finished or (status.run is not None and Reason.MAX_PAGES in status.run.drops)


def _write_folder(folder: MarkdownFolder, crawl: OneCrawl, status: ProjectStatus) -> FolderReport:
    is_whole = status.finished and status.run is not None and status.run.verdict is Verdict.COMPLETE
    return folder.write(
        lambda: crawl.control.results.snapshot([status.name]),
        status.is_broken,
        is_whole,
        _is_cut_short(status),
    )


def _why_keep(crawl: OneCrawl, statuses: Sequence[ProjectStatus], written: Replacement) -> Verdict | None:
    """What is wrong with the run, if that must keep it from replacing the earlier output."""
    if any(status.is_broken for status in statuses):
        return Verdict.BROKEN
    if crawl.keep_state:  # which has the earlier runs' results too
        return None
    if not all(status.finished for status in statuses):
        return Verdict.PARTIAL
    is_partial = any(status.run and status.run.verdict is Verdict.PARTIAL for status in statuses)
    return Verdict.PARTIAL if is_partial and written.lacks_rows(any(map(_is_cut_short, statuses))) else None


def _export(
    crawl: OneCrawl, projects: list[str], chosen: Format, file: IO[bytes], output: Path | None
) -> None:
    from pyspider_like.export import ExportJob, whole_file, write_json_lines

    if chosen.is_of_pages:
        pages = chain.from_iterable(map(crawl.control.results.archive.read, projects))
        job = ExportJob((), pages=pages)
    else:
        job = ExportJob(crawl.control.results.snapshot(projects))
    try:
        file.writelines(chosen.chunks(job))
    except (ExportError, StorageError) as error:
        # The crawl's state may be temporary, and its results must not be deleted with it.
        rescue = Path(f"{output or f'{projects[0]}-{os.getpid()}'}.jsonl")
        with whole_file(rescue) as other:
            write_json_lines(crawl.control.results.snapshot(projects), other)
        raise ExportError(f"{error} The results are in {rescue} instead.") from None
    for note in job.notes:
        say(note)


def _watch(crawl: OneCrawl, feed: ResultFeed | None, stdout: IO[bytes], interactive: bool) -> None:
    """Show progress, and print the results in `feed`, until the crawl ends."""
    from pyspider_like.export import write_json_lines

    shares_terminal = stdout.isatty() and sys.stderr.isatty()
    with closing(Display()) as display:

        def refresh() -> None:
            if feed is not None:
                if shares_terminal:
                    display.draw([])
                write_json_lines(feed.fresh(), stdout)
                stdout.flush()
            unfinished = [status for status in crawl.statuses() if not status.finished]
            # While the crawl stops, a status would report its components as dead.
            if not crawl.stop.is_set():
                display.show(unfinished)

        console.on_takeover.append(display.close)
        inspect = None
        if interactive:
            from pyspider_like.cli.interactive import Inspector

            inspect = Inspector(crawl).inspect
        with repeating(refresh, min(display.interval, 0.25), crawl.stop.set), ExitStack() as stack:
            if crawl.runs_callbacks and not interactive:
                # A breakpoint switches the watchdog off, since a person may take any time.
                console.on_takeover.append(stack.enter_context(watchdog()))
            crawl.work(inspect)


@contextmanager
def _reserving_stdout() -> Iterator[IO[bytes]]:
    """Keep standard output for results. Whatever a script or its libraries print goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "wb") as results:
        os.dup2(2, 1)
        try:
            yield results
        finally:
            sys.stdout.flush()
            os.dup2(results.fileno(), 1)
