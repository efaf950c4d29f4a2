"""What may be spent, what was spent, and on what terms an answer is obtained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import NonNegativeFloat, NonNegativeInt

from .record import Record

WORKSPACE = "workspace"
"""The account that everything is charged to."""

CachePolicy = Literal["reuse", "cache_only", "refresh"]


class Limits(Record):
    """The ceiling of one account. None is no limit."""

    max_requests: NonNegativeInt | None = None
    max_optimizer_calls: NonNegativeInt | None = None
    max_dollars: NonNegativeFloat | None = None


class Usage(Record):
    """Counts every attempt, failed ones too."""

    requests: int = 0
    optimizer_calls: int = 0
    failed: int = 0
    """Attempts of either kind that gave no answer."""
    input_tokens: int = 0
    output_tokens: int = 0
    optimizer_input_tokens: int = 0
    optimizer_output_tokens: int = 0
    dollars: float = 0
    """An attempt in flight, or one that may have been billed, counts at the most that it could cost."""
    unpriced: int = 0
    """Attempts whose price is unknown, and so missing from `dollars`."""
    answered: int = 0
    seconds: float = 0
    """The total latency of the `answered` decision requests."""

    @property
    def mean_latency(self) -> float | None:
        return self.seconds / self.answered if self.answered else None


class Account(Record):
    """A named budget: a workspace's, a cyclotron's, or one invocation's."""

    limits: Limits = Limits()
    usage: Usage = Usage()


def budget_left(accounts: Sequence[Account]) -> Limits:
    """What can still be spent under all of them."""
    left: dict[str, Any] = {}
    for account in accounts:
        for name, most in account.limits:
            if most is not None:
                room = max(0, most - getattr(account.usage, name.removeprefix("max_")))
                left[name] = min(room, left[name]) if name in left else room
    return Limits.model_validate(left)


class Terms(NamedTuple):
    """Travels with each call that may pay."""

    accounts: tuple[str, ...] = ()
    """Every attempt is charged to all of these, and must fit in all."""
    cache: CachePolicy = "reuse"
    retry_failed: bool = False
