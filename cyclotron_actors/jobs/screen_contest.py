"""One classifier's part of a screen: its rounds, the heads that score them, and its ledger."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence

import numpy as np

from ..actors.fitter import Fitter
from ..domain.event_base import BaseEvent
from ..domain.ideas import Verdict
from ..domain.learning_events import IdeaJudged, IdeasMeasured
from ..domain.ledger import Ledger
from ..domain.questions import Answer, Context
from ..learning.halving import Halving, Scores
from ..learning.head import Head
from ..learning.selection import Scored, Selection
from ..learning.training import MAX_ROWS, TrainingSet
from ..optimizer.ledger import build_ledger
from ..optimizer.proposals import enter
from ..optimizer.scoring import Predictions, measurements, predictions, score
from .screen_ideas import Entrants

INCUMBENT = ""
"""No idea has this name."""
_IN_LEDGER: dict[str, Verdict] = {
    "winner": "advanced",
    "confirmed": "advanced",
    "unconfirmed": "retired",
    "screened_out": "screened_out",
    "unfinished": "queued",
}


class Contest:
    """Each side speaks through a head that reads its answers, and no head scores a label that it was fitted on.

    A round's heads are fitted on the earlier rounds. The first has none before it, so its halves score each other.
    """

    def __init__(self, entrants: Entrants, items: int, seed: int, alpha: float, fitter: Fitter) -> None:
        self.classifier, self.ideas, self._rows = entrants.classifier, entrants.ideas, entrants.rows
        self._seed, self._fitter, self._selection = seed, fitter, Selection(entrants.classifier)
        blank = self._selection.blank_evidence([row.label.label for row in self._rows.values()])
        self.halving = Halving(list(self.ideas), items, seed=seed, alpha=alpha, blank=blank)
        incumbent = self.classifier.context
        self.contexts = {INCUMBENT: incumbent} | {name: i.change.apply(incumbent) for name, i in self.ideas.items()}
        self.answers: dict[str, dict[int, list[Answer]]] = {name: {} for name in self.contexts}
        self._earlier: list[int] = []
        self._blobs: dict[str, bytes] = {}
        self._events: list[BaseEvent] = [enter(i, self.classifier.id, self._blobs)[1] for i in self.ideas.values()]

    async def advance(self) -> None:
        """Finish the current round, whose items have all been asked."""
        current = self.halving.round
        assert current
        items = [item for item in current.items if item in self._rows and item in self.answers[INCUMBENT]]
        halves = [(items[::2], items[1::2]), (items[1::2], items[::2])]
        folds = [(self._earlier, items)] if self._earlier or current.confirming else halves
        names = (INCUMBENT, *current.ideas)
        said = dict(zip(names, await asyncio.gather(*(self._predict(name, folds) for name in names)), strict=True))
        scores, results = {}, {}
        for name in current.ideas:
            shared = [item for item in items if item in said[name]]
            rows = [self._rows[item] for item in shared]
            old, new = (_stacked([said[side][item] for item in shared]) for side in (INCUMBENT, name))
            truth, chances = [row.label.label for row in rows], [row.label.propensity or 1 for row in rows]
            scores[name] = Scores(old.probabilities, new.probabilities, truth, chances)
            scored: list[Scored] = score(rows, old, new) if rows else []
            results[self.ideas[name].id] = list(zip(rows, scored, strict=True))
        self.halving.advance(scores)
        self._earlier += items
        blob = measurements(self.classifier.labels, results, self._blobs)
        phase = "evidence" if current.confirming else "screen"
        self._events.append(IdeasMeasured(classifier=self.classifier.id, phase=phase, blob=blob, requests=len(items)))

    def ledger(self) -> Ledger:
        judged = [
            IdeaJudged(
                classifier=self.classifier.id,
                idea=self.ideas[standing.name].id,
                verdict=_IN_LEDGER[standing.verdict],
                labels=standing.items,
                **standing.model_dump(include={"reason", "gain", "e_value"}),
            )
            for standing in self.halving.standings()
        ]
        return build_ledger([*self._events, *judged], self._blobs)

    async def _predict(
        self, name: str, folds: Sequence[tuple[list[int], list[int]]]
    ) -> dict[int, tuple[list[float], int]]:
        answers = self.answers[name]
        said: dict[int, tuple[list[float], int]] = {}
        for fitted_on, wanted in folds:
            if items := [item for item in wanted if item in answers]:
                head = await self._fit(self.contexts[name], {i: answers[i] for i in fitted_on if i in answers})
                probabilities, choices = predictions(head, [answers[i] for i in items], len(self.classifier.labels))
                said |= dict(zip(items, zip(probabilities.tolist(), choices.tolist(), strict=True), strict=True))
        return said

    async def _fit(self, context: Context, answers: Mapping[int, list[Answer]]) -> Head | None:
        items = list(answers)[-MAX_ROWS:]
        rows = [self._rows[item] for item in items]
        training = TrainingSet(
            classes=len(self.classifier.labels),
            positive=self._selection.positive,
            labels=[row.label.label for row in rows],
            weights=[1 / (row.label.propensity or 1) for row in rows],
            groups=[row.text_key for row in rows],
            widths=[len(question.labels) for question in self.classifier.questions(context)],
            answers=[answers[item] for item in items],
            objective=self._selection.objective,
            seed=self._seed,
        )
        data = await self._fitter.fit(training)
        return Head.from_bytes(data) if data else None


def _stacked(said: Sequence[tuple[list[float], int]]) -> Predictions:
    return Predictions(np.array([chances for chances, _ in said]), np.array([choice for _, choice in said], np.intp))
