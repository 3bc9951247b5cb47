"""A project's counts, in words."""

from collections.abc import Mapping, Sequence

from pyspider_like.control.status import ProjectStatus
from pyspider_like.model.reasons import Reason


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_reason(counts: Mapping[Reason, int]) -> str:
    return ", ".join(
        f"{count:,} {reason}" for reason, count in sorted(counts.items(), key=lambda pair: -pair[1])
    )


def progress_line(status: ProjectStatus) -> str:
    return (
        f"{status.name}: {status.succeeded:,} succeeded, {status.failed:,} failed, {status.pending:,} pending, "
        f"{counted(status.results, 'result')}, {status.speed:,g} pages/s. {status.why}"
    )


def counts_block(status: ProjectStatus) -> str:
    pages = f"{status.succeeded:,} succeeded, {status.failed:,} failed"
    pages += "".join(
        f", {count:,} {state}"
        for count, state in ((status.pending, "pending"), (status.cancelled, "cancelled"))
        if count
    )
    rows = {
        "pages": pages,
        "results": f"{status.results:,}",
        "retries": f"{status.retries:,}" if status.retries else "",
        "failures": by_reason(status.failures),
        "dropped": by_reason(status.drops),
    }
    return "\n".join(f"  {label:<9} {text}" for label, text in rows.items() if text)


def summary(status: ProjectStatus, seconds: float | None) -> str:
    ending = "finished" if status.finished else "stopped"
    took = "" if seconds is None else f" after {seconds:,.1f} s"
    note = ", and on_start failed" if status.start_failed else ""
    return f"{status.name}: {ending}{took}{note}\n{counts_block(status)}"


def table(rows: Sequence[Sequence[str]], numbers: range = range(0)) -> str:
    """Aligned columns. Those in `numbers` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[at]) if at in numbers else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
