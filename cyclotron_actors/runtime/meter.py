"""How busy one actor is."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

WINDOW_SECONDS = 10


class Meter:
    def __init__(self) -> None:
        self.queue = self.calls = 0
        self.seconds = 0.0
        self._readings: deque[tuple[float, int, float, int]] = deque()

    def read(self, decisions: int | None) -> dict[str, Any]:
        """Rates are measured from the newest earlier reading that is a window old, or else from the first."""
        now, readings = time.monotonic(), self._readings
        readings.append((now, self.calls, self.seconds, decisions or 0))
        while len(readings) > 1 and now - readings[1][0] >= WINDOW_SECONDS:
            readings.popleft()
        then, calls, seconds, decided = readings[0]
        elapsed, calls = max(now - then, 1e-3), self.calls - calls
        return {
            "queue": self.queue,
            "calls": self.calls,
            "calls_per_second": round(calls / elapsed, 2),
            "latency_ms": round(1000 * (self.seconds - seconds) / calls, 2) if calls else None,
            "decisions_per_second": None if decisions is None else round((decisions - decided) / elapsed, 2),
        }
