"""How a purchaser treats a provider that is busy or failing."""

from __future__ import annotations

from ..domain.errors import ProviderBusy, ProviderDown, ProviderError

MAX_ROUNDS = 8
"""With waits that double from 0.1 s, a provider gets about half a minute to recover."""
FIRST_ROUNDS = 5
"""One that has never answered gets three seconds: more likely, its address is wrong."""
MAX_WAIT_SECONDS = 120
MAX_FAILURES = 8


class Backoff:
    """After a refusal, everything waits and then one request probes, so an outage costs few attempts."""

    def __init__(self) -> None:
        self.until = 0.0
        self._rounds = 0
        self._failures = 0
        self._patience = FIRST_ROUNDS

    @property
    def probing(self) -> bool:
        return self._rounds > 0

    def answered(self) -> None:
        self._rounds = self._failures = 0
        self._patience = MAX_ROUNDS

    def busy(self, error: ProviderBusy, now: float) -> ProviderDown | None:
        """Returns the error that stops all work, once waiting is no longer worth it."""
        # Refusals of requests that were sent together are one round.
        self._rounds += now >= self.until
        wait = error.retry_after or 0.1 * 2 ** min(self._rounds - 1, MAX_ROUNDS)
        if self._rounds > self._patience or wait > MAX_WAIT_SECONDS:
            return ProviderDown(f"the provider is still unavailable: {error}")
        self.until = max(self.until, now + wait)
        return None

    def failed(self, error: ProviderError) -> ProviderDown | None:
        self._failures += 1
        if self._failures < MAX_FAILURES:
            return None
        return ProviderDown(f"{self._failures} requests in a row failed, the last with: {error}")
