"""The tools of one round or evidence job: asking within its grant, fitting and scoring heads, and noting results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from ..domain.definition import CyclotronDefinition
from ..domain.ideas import Idea, Verdict
from ..domain.items import text_of
from ..domain.labels import Row
from ..domain.learning_events import IdeaJudged, IdeasMeasured
from ..domain.model_settings import ModelSettings
from ..domain.questions import Context
from ..learning.head import Head
from ..learning.selection import Scored, Selection
from ..learning.text import text_features
from .job import Job, Outcome
from .portfolio import slots
from .refit import fit, flattering
from .scoring import Predictions, measurements, predictions
from .services import Answers, Services

FROZEN_ROWS = 1_000
"""The newest training labels that a round reads, and that frozen heads are fitted on."""
MAX_IDEAS = 24
"""In one screen."""


class Workbench:
    def __init__(self, definition: CyclotronDefinition, job: Job, services: Services) -> None:
        self.definition, self.job, self.services = definition, job, services
        self.settings, self.portfolio = definition.optimizer, job.portfolio
        self.classifier = definition.classifier(job.classifier)
        self.selection = Selection(self.classifier)
        self.incumbent = job.portfolio.active.context
        self.outcome = Outcome()
        room = _questions_per_request(definition.model) if services.independent_questions else 0
        own = 1 + len(self.incumbent.supporting_questions)
        self.shares_requests = room >= own + MAX_IDEAS
        """Whether a backfill asks about all its ideas in one request per item."""
        self.rides = room >= len(definition.classifiers) * (own + slots(definition))
        """Whether every classifier's live ideas fit in an item's own request."""
        self._fits: dict[tuple[object, ...], bytes | None] = {}

    @property
    def requests_left(self) -> int:
        return self.job.requests - self.outcome.requests

    async def ask(
        self,
        rows: Sequence[Row],
        contexts: Sequence[Context],
        limit: int | None = None,
        rode: Callable[[Row], bool] = lambda row: False,
    ) -> list[list[Answers]]:
        """Each context's answers, paying for missing ones from the newest row back, up to `limit` and the grant.

        A row on which these questions `rode` is in the cache, and costs nothing.
        """
        answers = await self.services.answers(rows, contexts, ask=False)
        left, chosen = self.requests_left if limit is None else min(limit, self.requests_left), []
        for index in reversed(range(len(rows))):
            missing = sum(side[index] is None for side in answers)
            price = 0 if rode(rows[index]) else min(missing, 1) if self.shares_requests else missing
            if missing and price <= max(left, 0):
                left -= price
                self.outcome.requests += price
                chosen.append(index)
        if chosen:
            asked = await self.services.answers([rows[index] for index in chosen], contexts, ask=True)
            for side, found in zip(answers, asked, strict=True):
                for index, answer in zip(chosen, found, strict=True):
                    side[index] = answer or side[index]
        return answers

    async def insist(
        self, rows: Sequence[Row], contexts: Sequence[Context], sibling: str | None = None
    ) -> list[list[Answers]]:
        """For a safety check, which may overdraw the grant. Later jobs make up for it."""
        self.outcome.requests += len(rows) * (1 if self.shares_requests else len(contexts))
        return await self.services.answers(rows, contexts, ask=True, sibling=sibling)

    def matched(
        self, rows: Sequence[Row], context: Context, incumbent: Sequence[Answers], idea: Sequence[Answers]
    ) -> list[int]:
        """The rows that both sides answered, and that neither was made from."""
        old, new = flattering(self.incumbent), flattering(context)
        return [i for i, row in enumerate(rows) if incumbent[i] and idea[i] and not (old(row) or new(row))]

    async def fit(
        self, context: Context, rows: Sequence[Row], answers: Sequence[Answers], only: Sequence[int], text: bool
    ) -> bytes | None:
        """A head that reads the answers of the rows at `only`. Several ideas often need the same incumbent's."""
        key = (context.fingerprint, text, len(rows), *(rows[index].label.seq for index in only))
        if key not in self._fits:
            used = set(only)
            given = [answer if index in used else None for index, answer in enumerate(answers)]
            self._fits[key] = await fit(self.definition, self.classifier, context, rows, given, self.services, text)
        return self._fits[key]

    async def predict(
        self, head: bytes | None, rows: Sequence[Row], answers: Sequence[Answers], classes: int | None = None
    ) -> Predictions:
        """For rows that were all answered."""
        fitted, texts, embeddings = Head.from_bytes(head) if head and rows else None, None, None
        if fitted:
            texts = [text_of(row.state) for row in rows] if fitted.uses_ngrams else None
            embeddings = await self.services.embeddings(rows) if fitted.uses_embeddings else None
        given = [answer for answer in answers if answer]
        return predictions(fitted, given, classes or len(self.classifier.labels), text_features(texts, embeddings))

    async def idea(self, idea_id: str) -> Idea:
        name = (self.outcome.kept.get(idea_id) or self.portfolio.kept[idea_id]).blob
        return Idea.model_validate_json(self.outcome.blobs.get(name) or await self.services.blob(name))

    def judge(self, idea_id: str, verdict: Verdict, reason: str, **figures: Any) -> None:
        judged = IdeaJudged(classifier=self.classifier.id, idea=idea_id, verdict=verdict, reason=reason, **figures)
        self.outcome.verdicts.append(judged)
        self.outcome.changes_questions = True

    def record(self, phase: Literal["screen", "evidence"], results: Mapping[str, Sequence[tuple[Row, Scored]]]) -> None:
        """Put each idea's results in the ledger, item by item."""
        if any(results.values()):
            blob = measurements(self.classifier.labels, results, self.outcome.blobs)
            self.outcome.events.append(
                IdeasMeasured(classifier=self.classifier.id, phase=phase, blob=blob, requests=self.outcome.requests)
            )


def _questions_per_request(model: ModelSettings) -> int:
    return (
        1
        if model.provider == "chat"
        else model.max_questions or (64 if model.provider in ("systemone", "laya") else 10_000)
    )
