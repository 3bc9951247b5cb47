"""pyspider's `counter(time, type)`."""

from collections.abc import Iterable

from pyspider_like.model.errors import RequestError
from pyspider_like.model.history import SPANS

_LARGEST_INTEGER = 2**31 - 1  # that XML-RPC can carry


def check_counter(span: object, kind: object) -> None:
    for name, value, choices in (("time", span, [*SPANS, "all"]), ("type", kind, ["sum", "avg"])):
        if value not in choices:
            raise RequestError(f"counter's {name} is one of {', '.join(choices)}, not {value!r:.40}.")


def amount(count: int) -> int | float:
    return count if count <= _LARGEST_INTEGER else float(count)


def counted(counts: Iterable[tuple[str, int]], span: str, kind: str) -> dict[str, int | float]:
    """An average is for each second of the span."""
    averages = kind == "avg" and span in SPANS
    return {name: count / SPANS[span] if averages else amount(count) for name, count in counts}
