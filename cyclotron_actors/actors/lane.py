"""One model's concurrency and rate, shared fairly between the cyclotrons that use it."""

from __future__ import annotations

from dataclasses import dataclass

LIVE, REPLAY, LEARNING = range(3)
"""Priorities, most urgent first."""

SILENCE_SECONDS = 10
BURST_SECONDS = 0.1


@dataclass(slots=True)
class Demand:
    priority: int
    slots: int
    """How many requests the owner could have in flight."""
    held: int
    """How many it may have in flight until it hears otherwise."""
    heard: float
    served: float = 0
    """When it was last given a share of the rate."""
    starved: bool = False


class Lane:
    """Slots are leased, not taken per request, and are lent again only once their holder says that they are free."""

    def __init__(self, now: float) -> None:
        self.demands: dict[str, Demand] = {}
        self._tokens = 1.0
        self._filled = now

    def lease(self, owner: str, priority: int, slots: int, using: int, capacity: int, now: float) -> int:
        """How many requests `owner` may have in flight from now on."""
        served = self.demands[owner].served if owner in self.demands else 0
        self.demands = {o: d for o, d in self.demands.items() if o != owner and now - d.heard < SILENCE_SECONDS}
        if not slots and not using:
            return 0
        free = capacity - sum(demand.held for demand in self.demands.values())
        mine = self.demands[owner] = Demand(priority, slots, using, now, served)
        # Max-min fairness. The smallest demands go first, and what they leave is shared by the rest.
        left, order = (
            capacity,
            sorted(self.demands.items(), key=lambda pair: (pair[1].slots, pair[1].priority, pair[0])),
        )
        for index, (name, demand) in enumerate(order):
            share = min(demand.slots, -(-left // (len(order) - index)))
            if name == owner:
                break
            left -= share
        granted = max(0, min(share, free))
        mine.held = max(using, granted)
        return granted

    def take(self, owner: str, wanted: int, per_second: float, now: float) -> int:
        """How many of `wanted` requests the rate allows now. The most urgent go first, and equals take turns."""
        self._tokens = min(self._tokens + (now - self._filled) * per_second, 1 + per_second * BURST_SECONDS)
        self._filled = now
        if not wanted:
            return 0
        mine = self.demands[owner]
        ahead = any(
            other.starved and now - other.heard < 0.5 and (other.priority, other.served) < (mine.priority, mine.served)
            for other in self.demands.values()
        )
        taken = 0 if ahead else min(wanted, int(self._tokens))
        self._tokens -= taken
        mine.starved = taken < wanted
        mine.served = now if taken else mine.served
        return taken
