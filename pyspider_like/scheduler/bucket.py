"""A project's rate: a token bucket."""

import math

_GATHER_SECONDS = 0.04


class TokenBucket:
    def __init__(self, rate: float, burst: float, now: float) -> None:
        self.rate = rate
        self.burst = max(burst, 1)
        # An empty bucket gathers a few tokens: released singly, each page would cost every stage a commit.
        # Half the burst at most, so that none spills over while it waits.
        self.batch_size = max(int(min(rate * _GATHER_SECONDS, self.burst / 2, 1000)), 1)
        self._tokens = self.burst
        self._filled = now

    @property
    def level(self) -> tuple[float, float, float] | None:
        """What `resume` takes. None if there is no limit."""
        return None if math.inf in (self.rate, self.burst) else (self._tokens, self._filled, self.rate)

    def resume(self, level: tuple[float, float, float] | None, now: float) -> None:
        """Go on from an earlier bucket. What was gathered at a higher rate, or an unknown one, is not kept."""
        tokens, self._filled, rate = level or (1, now, math.inf)
        if rate > self.rate:
            tokens, self._filled = min(tokens, 1), now
        self._tokens = min(tokens, self.burst)

    def available(self, now: float) -> float:
        """Whole tokens. A rate of 0 holds everything, burst included."""
        if self.rate in (0, math.inf):
            return self.rate
        self._tokens = min(self.burst, self._tokens + max(now - self._filled, 0) * self.rate)
        self._filled = now
        return self._tokens if math.isinf(self._tokens) else math.floor(self._tokens)

    def spend(self, tokens: int) -> None:
        self._tokens -= tokens

    def ready_at(self) -> float:
        """When there will be a whole batch of tokens."""
        return self._filled + (self.batch_size - self._tokens) / self.rate if self.rate else math.inf
