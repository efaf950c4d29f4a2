"""Checks and prices what any model sends back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..domain.errors import AttemptFailed, ProviderError, RequestRejected
from ..domain.questions import Spend


class PaidFailure(ProviderError):
    """A reply came, and was billed, but holds no answer. `spend` is what it cost."""

    def __init__(self, message: str, spend: Spend | None = None) -> None:
        super().__init__(message)
        self.spend = spend or Spend()


class UnusableReply(PaidFailure, AttemptFailed):
    """The reply is malformed."""


class DeclinedReply(PaidFailure, RequestRejected):
    """The model refused, or read only part of the request."""


MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
"""What reading a reply of the wrong shape raises."""


def describe(error: Exception) -> str:
    """What one of `MALFORMED` says about the reply."""
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return str(error) if isinstance(error, ValueError) else "it has the wrong shape"


def distribution(probabilities: Mapping[str, Any], labels: Sequence[str]) -> list[float]:
    """The probabilities in the order of `labels`, summing to 1. Raises one of `MALFORMED` if they are none."""
    values = [probabilities[label] for label in labels]
    if len(probabilities) != len(values):
        raise ValueError("it has probabilities for labels that were not offered")
    total = sum(values)
    # Rounding to two decimals moves each value by up to 0.005. A NaN fails the comparison.
    if not (abs(total - 1) <= 0.02 + 0.005 * len(values) and total > 0 and min(values) >= 0 and max(values) < 1.001):
        raise ValueError("its probabilities are not between 0 and 1 with a sum of 1")
    return [float(value / total) for value in values]


@dataclass(frozen=True, slots=True)
class Prices:
    """Dollars per million tokens. None is unknown, which is not free."""

    input: float | None
    output: float | None

    def dollars(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if self.input is None or self.output is None:
            return None
        if (self.input and input_tokens is None) or (self.output and output_tokens is None):
            return None
        return (self.input * (input_tokens or 0) + self.output * (output_tokens or 0)) / 1e6

    def spend(self, usage: object, input_field: str = "input_tokens", output_field: str = "output_tokens") -> Spend:
        """Read a reply's `usage`. A cost that the server states, as OpenRouter does, wins over the prices."""
        if not isinstance(usage, dict):
            return Spend(dollars=self.dollars(None, None))
        read, written, cost = usage.get(input_field), usage.get(output_field), usage.get("cost")
        # No request is empty, so a count of zero stands for a missing one.
        read = read if type(read) is int and read > 0 else None
        written = written if read and type(written) is int and written >= 0 else None
        stated = isinstance(cost, int | float) and cost >= 0
        return Spend(read, written, cost if stated else self.dollars(read, written))
