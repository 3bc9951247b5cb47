"""Whether a run's export replaces the earlier one, or goes beside it. A project with no earlier run of its own
lacks what it failed to fetch, so the earlier export may be the only copy of that."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from pyspider_like.export.earlier_file import is_mostly_one_text, rows_in_file
from pyspider_like.export.files import whole_file
from pyspider_like.export.formats import Format, marked
from pyspider_like.export.objects import LocalCopy
from pyspider_like.model.runs import Run, Verdict
from pyspider_like.model.wording import counted
from pyspider_like.storage.s3 import S3Path

_NEARLY_ALL = 0.9


def is_first_and_partial(run: Run, ended: Sequence[Run]) -> bool:
    """Such a run lacks the results of the pages that it missed, which a later run would have kept."""
    has_earlier = any(each.run < run.run and each.verdict is not Verdict.BROKEN for each in ended)
    return run.verdict is Verdict.PARTIAL and not has_earlier


class Replacement:
    """A file or an object that is being written. While it is open, it can be compared with the earlier one."""

    def __init__(self, target: Path | S3Path, chosen: Format, rescues: bool = False) -> None:
        """With `rescues`, an object that cannot be uploaded is left in the working folder."""
        self._target, self._chosen = target, chosen
        self._copy = LocalCopy(target, rescues) if isinstance(target, S3Path) else None
        self._beside: Path | None = None

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            self.path = stack.enter_context(self._copy.opened()) if self._copy else Path(str(self._target))
            last = self._marked(Verdict.PARTIAL) if self.exists else self.path
            self._was_kept = last.is_file() and last.stat().st_mtime > self.path.stat().st_mtime
            self._file = stack.enter_context(whole_file(self.path, lambda: self._beside))
            yield self._file

    @property
    def exists(self) -> bool:
        return self.path.is_file()

    def lacks_rows(self, is_cut_short: bool) -> bool:
        """Whether a partial run has too few rows to replace the earlier export."""
        before, now = self._rows()
        if now >= before:
            return False
        if not self._was_kept or (is_cut_short and now < _NEARLY_ALL * before):
            return True
        # A page that always fails must not keep the file old for ever, so a second run like the last one counts.
        fewer, more = sorted([now, rows_in_file(self._marked(Verdict.PARTIAL), self._chosen)])
        return fewer < _NEARLY_ALL * more

    def fault_of_site(self, may_shrink: bool) -> str:
        """Why a site's pages, as `crawl` gives them, cannot be believed beside the earlier ones."""
        (before, now), name = self._rows(), self.path.name
        advice = f"If that is right, delete {self._target} and crawl again."
        if 2 * now < before and not may_shrink:
            return f"The results shrank from {before:,} in {name} to {now:,}. {advice}"
        is_alike = before > 1 and is_mostly_one_text(Path(self._file.name), self._chosen)
        if is_alike and not is_mostly_one_text(self.path, self._chosen):
            pages = counted(now, "page")
            return f"Most of its {pages} have one and the same text, unlike those in {name}. {advice}"
        return ""

    def put_beside(self, verdict: Verdict) -> str:
        """Leave the earlier export alone, and name this one after the verdict. Returns a note that says so."""
        self._beside = self._marked(verdict)
        place = marked(str(self._target), verdict) if self._copy else self._beside
        return (
            f"{self._target} is left as it was, since the run is {verdict}. "
            f"This run's {'pages' if self._chosen.is_of_pages else 'results'} are in {place}."
        )

    def _marked(self, verdict: Verdict) -> Path:
        return self.path.resolve().with_name(marked(self.path.name, verdict))

    def _rows(self) -> tuple[int, int]:
        """How many the earlier export has, and how many this one has."""
        if not self.exists:  # such as a pipe, which cannot be read back
            return 0, 0
        self._file.flush()
        return rows_in_file(self.path, self._chosen), rows_in_file(Path(self._file.name), self._chosen)
