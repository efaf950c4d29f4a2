"""All that a job can do to the world. The same job on the same store gets the same results from these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from ..domain.items import Partition
from ..domain.labels import Row
from ..domain.questions import Answer, Context
from .transports import Completion, Messages

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ..learning.training import TrainingSet

Answers = list[Answer] | None
"""One item's answers under one context, the main one first. None if any is missing or its request failed."""


class Services(Protocol):
    """A job's view of the store, frozen when the job started."""

    independent_questions: bool
    max_labels: int
    """The most options that the decision model takes in one question."""

    async def complete(self, messages: Messages, purpose: str) -> Completion:
        """Ask the optimizer LLM through the cache and the ceiling, and record the exchange.

        Raises `Paused` at a ceiling, and `ProviderError` on failure.
        """

    async def rows(
        self, partitions: Sequence[Partition], limit: int, *, after: int = 0, classifier: str | None = None
    ) -> list[Row]:
        """The newest `limit` active labels with `seq > after`, oldest first. Holdout labels are never given."""

    async def answers(
        self, rows: Sequence[Row], contexts: Sequence[Context], *, ask: bool, sibling: str | None = None
    ) -> list[list[Answers]]:
        """For each context, each row's answers.

        With `ask`, what is missing is requested: one request per item for all the contexts together, where questions
        are independent. An item is never shown as its own example. With `sibling`, the answers are that classifier's,
        as it is asked beside each context. Raises `Paused` at a ceiling; the job is then run again later.
        """

    async def embeddings(self, rows: Sequence[Row]) -> NDArray[np.float16] | None:
        """None if this cyclotron uses no embeddings."""

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float16] | None:
        """Embeddings of other texts, or None as above."""

    async def fit(self, training: TrainingSet) -> bytes | None:
        """Run `fit_head` as a task."""

    async def head(self, name: str) -> bytes:
        """A head that the job's portfolio, or a sibling's version, names."""

    async def blob(self, name: str) -> bytes:
        """A blob that the job's portfolio names."""
