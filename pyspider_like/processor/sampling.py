"""Choosing the failed pages that are sent along to be kept."""

import time
from collections import Counter

from msgspec import structs

from pyspider_like.model.causes import cause_of
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page, pack_sample
from pyspider_like.model.task import Kind

_FOR_A_CAUSE = 3
_IN_ALL = 100
_PERIOD_SECONDS = 60


class Sampler:
    """Few, or a project whose every page fails would send the whole site through the scheduler."""

    def __init__(self) -> None:
        self._sent: Counter[tuple[str, int, str]] = Counter()
        self._since = 0.0

    def attach(self, outcome: Outcome, page: Page) -> Outcome:
        if outcome.reason is None or page.reason is not None or page.task.options.kind is not Kind.PAGE:
            return outcome
        if time.monotonic() - self._since > _PERIOD_SECONDS:
            self._sent, self._since = Counter(), time.monotonic()
        key = (
            page.task.project,
            page.task.revision,
            cause_of(outcome.reason, page.status_code, outcome.track.error),
        )
        if self._sent[key] >= _FOR_A_CAUSE or self._sent.total() >= _IN_ALL:
            return outcome
        self._sent[key] += 1
        return structs.replace(outcome, sample=pack_sample(page))
