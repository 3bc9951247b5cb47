"""A project's rate: a token bucket."""

import math


class TokenBucket:
    def __init__(self, rate: float, burst: float, now: float) -> None:
        self.rate = rate
        self.burst = max(burst, 1)
        self._tokens = self.burst
        self._filled = now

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
        """When the next token is whole."""
        return self._filled + (1 - self._tokens) / self.rate if self.rate else math.inf
