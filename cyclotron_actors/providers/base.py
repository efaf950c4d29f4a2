"""The contract that every decision model meets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..domain.items import Values
from ..domain.questions import Question, Reply


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a provider declares about itself."""

    independent_questions: bool = True
    """Whether an answer is the same whatever else is asked beside it."""
    billable: bool = True
    """Whether a failed attempt may have cost money. If not, every failure is retried."""
    live: bool = False
    """Reached over HTTP, so a command needs `--confirm-live`."""
    concurrency: int = 16
    requests_per_second: float | None = None
    max_labels: int = 255


class Provider(ABC):
    """A decision model. Building one is cheap and opens nothing, so it can be copied to an actor.

    A provider makes exactly one attempt per call, and raises only `ProviderError`s. Retries, budgets and the
    cache belong to the caller.
    """

    identity: str
    """Part of every cache key. It changes whenever the same question could get another answer."""
    capabilities: Capabilities

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        """Group the questions, in order, into requests within the limits, or raise `RequestRejected`. Free."""
        return [questions]

    def max_dollars(self, state: Values, questions: Sequence[Question]) -> float | None:
        """The most that this request can cost, or None if the price is unknown."""
        return None if self.capabilities.billable else 0.0

    @abstractmethod
    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        """Send one request."""

    async def close(self) -> None:  # noqa: B027 - most providers hold nothing open
        """Release connections."""


class BlockingProvider(Provider):
    """A model that computes in this process. It is loaded in a model host, away from the coordinator."""

    @abstractmethod
    def answer(self, state: Values, questions: Sequence[Question]) -> Reply:
        """Answer one request, loading the model on first use. Called from one thread at a time."""

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        return self.answer(state, questions)
