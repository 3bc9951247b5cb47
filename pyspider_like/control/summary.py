"""A project's counts and its latest run, as lines of text."""

from collections.abc import Mapping, Sequence

from pyspider_like.control.status import ProjectStatus, ProxyStatus
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import Run, Verdict
from pyspider_like.model.wording import counted

_MOST_PROXIES_SHOWN = 12


def progress_line(status: ProjectStatus) -> str:
    return (
        f"{status.name}: {status.succeeded:,} succeeded, {status.failed:,} failed, {status.pending:,} pending, "
        f"{counted(status.results, 'result')}, {status.speed:,g} pages/s. {status.why}"
    )


def counts_block(status: ProjectStatus, run: Run | None = None) -> str:
    """The counts of that run, or else of the project's whole life."""
    counts = run or status
    pages = f"{run.pages - run.failed if run else status.succeeded:,} succeeded, {counts.failed:,} failed"
    pages += f", {status.pending:,} pending" if status.pending else ""
    pages += f", {status.cancelled:,} cancelled" if status.cancelled and not run else ""
    has_changes = run is not None and run.verdict is not Verdict.RUNNING
    gone = status.results - run.results if run and has_changes else 0
    rows = {
        "pages": pages,
        "results": f"{status.results:,}" + (f", of which {gone:,} gone" if gone > 0 else ""),
        "changes": _changes_line(run) if run and has_changes else "",
        "rejected": f"{run.rejected:,}" if run and run.rejected else "",
        "retries": f"{counts.retries:,}" if counts.retries else "",
        "failures": _by_reason(counts.failures),
        "dropped": _by_reason(counts.drops),
        "proxies": f"\n{' ' * 12}".join(proxy_lines(status.proxies)),
        "delivery": f"\n{' ' * 12}".join(delivery.sentence for delivery in status.deliveries),
        "unsent": counted(status.undelivered, "notification") if status.undelivered else "",
    }
    return "\n".join(f"  {label:<9} {text}" for label, text in rows.items() if text)


def proxy_lines(proxies: Sequence[ProxyStatus]) -> list[str]:
    """Of a large pool, those in trouble come first."""
    shown = sorted(proxies, key=lambda proxy: proxy.state == "working")[:_MOST_PROXIES_SHOWN]
    lines = []
    for proxy in shown:
        state = {"resting": "resting for", "blocked": "blocked by"}.get(proxy.state)
        state = f"{state} {proxy.blocked_by}" if state else proxy.state
        lines.append(f"{proxy.name} is {state}: {proxy.answered:,} answered, {proxy.blocked:,} blocked")
    more = len(proxies) - len(shown)
    return [*lines, f"and {more:,} more, which `project status --json` lists"] if more else lines


def _changes_line(run: Run) -> str:
    return f"{run.new:,} new, {run.changed:,} changed, {run.removed:,} removed" if run.changes else "none"


def summary(status: ProjectStatus, seconds: float | None, is_kept: bool = True) -> str:
    """Describes the latest run. A crawl whose state is not kept gets no advice that needs the state."""
    ending = "finished" if status.finished else "stopped"
    took = "" if seconds is None else f" after {seconds:,.1f} s"
    run, verdict = status.run, ""
    if run is not None and run.verdict is not Verdict.RUNNING:
        verdict = f"\n  {'verdict':<9} Run {run.run} is {run.verdict}. {run.why if is_kept else run.why_without_advice}"
    return f"{status.name}: {ending}{took}\n{counts_block(status, run)}{verdict}"


def _by_reason(counts: Mapping[Reason, int]) -> str:
    return ", ".join(
        f"{count:,} {reason}" for reason, count in sorted(counts.items(), key=lambda pair: -pair[1])
    )
