"""The wheel: one classifier's active version, triggers, ideas and running jobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..domain.definition import CyclotronDefinition
from ..domain.errors import CyclotronError
from ..domain.items import Partition
from ..domain.labels import Row
from ..domain.questions import Answer, Context
from ..learning.head import Head
from ..learning.text import TextFeatures
from ..learning.training import TrainingSet
from ..optimizer.job import Job, Outcome
from ..optimizer.learner import Learner, Moment, Step
from ..optimizer.portfolio import Portfolio
from ..optimizer.run import run_job
from ..optimizer.services import Answers
from ..optimizer.transports import Completion, Messages
from ..providers.base import Capabilities

if TYPE_CHECKING:
    from .coordinator import Coordinator

Transition = tuple[str, tuple[Any, ...]]
"""The name of a method of `Learner`, and its arguments after the moment."""


class OutOfStep(CyclotronError):
    """The wheel has restarted, or made a transition that was never committed. It must be loaded again."""


class Wheel:
    """Holds nothing that the store lacks. Each call names the revision that the coordinator expects to find."""

    def __init__(
        self,
        definition: CyclotronDefinition,
        classifier: str,
        capabilities: Capabilities,
        coordinator: Coordinator,
    ) -> None:
        self._definition, self._classifier, self._capabilities = definition, classifier, capabilities
        self._coordinator = coordinator
        self._revision: int | None = None
        self._head: tuple[str, Callable[[], Head]] | None = None
        self._running: list[str] = []

    async def describe(self) -> dict[str, Any]:
        return {"stage": ", ".join(self._running) or None}

    async def load(self, revision: int, portfolio: Portfolio, schedule: str, head: bytes | None) -> None:
        self._learner = Learner(self._definition, self._classifier, portfolio, schedule)
        self._head = (portfolio.active.head, _lazily(head)) if head and portfolio.active.head else None
        self._revision = revision

    async def score(
        self, revision: int, answers: Sequence[Sequence[Answer]], text: TextFeatures
    ) -> tuple[list[list[float]], list[int]]:
        if revision != self._revision or not self._head or self._head[0] != self._learner.portfolio.active.head:
            raise OutOfStep
        return self._head[1]().score(answers, text)

    async def apply(self, revision: int, moment: Moment, transitions: Sequence[Transition]) -> Step:
        """Afterwards the wheel is at the next revision."""
        if revision != self._revision:
            raise OutOfStep
        self._revision = None
        for name, arguments in transitions:
            getattr(self._learner, name)(moment, *arguments)
        step = self._learner.take_step()
        if (active := self._learner.portfolio.active.head) and active in step.heads:
            self._head = (active, _lazily(step.heads[active]))
        self._revision = revision + 1
        return step

    async def run(self, job: Job, run: str, function: Any = run_job) -> Outcome:
        """Changes nothing, here or in the store. `run` is the pass to the job's frozen view."""
        self._running.append(job.kind)
        try:
            embeds = await self._coordinator.serve_job(run, "begin", ())
            services = _Services(self._coordinator, run, self._capabilities, embeds)
            outcome: Outcome = await function(self._definition, job, services)
        finally:
            self._running.remove(job.kind)
        return outcome


def _lazily(head: bytes) -> Callable[[], Head]:
    """Most early heads score small batches only, and so never here."""
    return cache(partial(Head.from_bytes, head))


class _Services:
    """`optimizer.services.Services`, answered by the coordinator."""

    def __init__(self, coordinator: Coordinator, run: str, capabilities: Capabilities, embeds: bool) -> None:
        self._coordinator, self._run, self._embeds = coordinator, run, embeds
        self.independent_questions = capabilities.independent_questions
        self.max_labels = capabilities.max_labels

    def _serve(self, name: str, *arguments: object) -> Any:
        return self._coordinator.serve_job(self._run, name, arguments)

    async def rows(
        self, partitions: Sequence[Partition], limit: int, *, after: int = 0, classifier: str | None = None
    ) -> list[Row]:
        return list(await self._serve("rows", partitions, limit, after, classifier))

    async def answers(
        self, rows: Sequence[Row], contexts: Sequence[Context], *, ask: bool, sibling: str | None = None
    ) -> list[list[Answers]]:
        return list(await self._serve("answers", [row.label.position for row in rows], contexts, ask, sibling))

    async def embeddings(self, rows: Sequence[Row]) -> NDArray[np.float16] | None:
        return await self._serve("embeddings", [row.label.position for row in rows]) if self._embeds else None

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float16] | None:
        return await self._serve("embed", texts) if self._embeds else None

    async def head(self, name: str) -> bytes:
        return bytes(await self._serve("head", name))

    async def blob(self, name: str) -> bytes:
        return bytes(await self._serve("blob", name))

    async def complete(self, messages: Messages, purpose: str) -> Completion:
        completion: Completion = await self._serve("complete", messages, purpose)
        return completion

    async def fit(self, training: TrainingSet) -> bytes | None:
        head: bytes | None = await self._serve("fit", training)
        return head
