"""Ranks ideas on a matched window of training labels, out of fold. This chooses what to test, and proves nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from ..domain.ideas import Idea
from ..domain.labels import Row
from ..domain.questions import Context
from ..learning.selection import Scored
from .scoring import held_out_loss, score
from .services import Answers
from .workbench import Workbench

_FIRST_LOOK = 48
"""The requests after which a screen stops if its outcome is clear. The rest of the grant then buys evidence."""
_CLEAR_LEAD = 2.5
_FEWEST_MISTAKES = 8
"""With fewer mistakes to fix, as on a rare class, a first look shows too little."""
_FAIR_WINDOW = 50
"""An idea that the grant left with fewer answers does not narrow the window of those that have more."""


def is_worthwhile(before: bytes, after: bytes, labels: int) -> bool:
    """Whether a fall in log loss earns a share of the error budget: beyond easy chance, and enough to be proven."""
    return held_out_loss(before) - held_out_loss(after) > max(2 / labels, 0.03 * held_out_loss(before))


@dataclass(slots=True)
class Screened:
    """One idea on the window."""

    id: str
    idea: Idea
    context: Context
    answers: list[Answers]
    results: list[tuple[Row, Scored]]
    gain: float | None
    """The fall in log loss out of fold, from the incumbent's answers to the idea's. None with too few labels."""
    fits_better: bool

    @property
    def fixed(self) -> list[Row]:
        return [row for row, scored in self.results if scored.idea == scored.truth != scored.incumbent]

    @property
    def lead(self) -> float:
        """The mean fall in Brier score, in standard errors."""
        gains = [scored.incumbent_brier - scored.idea_brier for _, scored in self.results]
        return fmean(gains) / (stdev(gains) / sqrt(len(gains)) + 1e-9) if len(gains) > 1 else 0.0

    @property
    def measurably_worse(self) -> bool:
        """By a one-sided paired test at 5%."""
        return self.lead < -1.645

    @property
    def worthwhile(self) -> bool:
        return self.fits_better and self.lead > 1

    @property
    def finding(self) -> str:
        if self.gain is None:
            return "There were too few labels to screen it"
        broke = sum(scored.incumbent == scored.truth != scored.idea for _, scored in self.results)
        return (
            f"On {len(self.results)} training labels it fixed {len(self.fixed)} and broke {broke}, "
            f"and log loss out of fold {'fell' if self.gain > 0 else 'rose'} by {abs(self.gain):.3f}"
        )


class Window:
    """The training labels on which the incumbent and all of a round's ideas were asked, in one request per item."""

    def __init__(self, bench: Workbench, rows: Sequence[Row]) -> None:
        self._bench, self._rows = bench, rows
        self._incumbent: list[Answers] = []

    async def screen(self, ideas: dict[str, Idea], requests: int) -> list[Screened]:
        """Best first. Ideas that the decision model refuses are left out."""
        bench = self._bench
        ideas = await self._accepted(ideas)
        spent = bench.outcome.requests
        screened = await self._look(ideas, min(requests, _FIRST_LOOK))
        if requests > _FIRST_LOOK and not _settled(screened):
            screened = await self._look(ideas, requests - (bench.outcome.requests - spent))
        bench.record("screen", {one.id: one.results for one in screened})
        return sorted(screened, key=lambda one: -(one.gain or 0.0))

    async def _look(self, ideas: dict[str, Idea], requests: int) -> list[Screened]:
        bench = self._bench
        contexts = [idea.change.apply(bench.incumbent) for idea in ideas.values()]
        self._incumbent, *answers = await bench.ask(self._rows, [bench.incumbent, *contexts], requests)
        # Ideas that return have older answers too, which would make the gains incomparable.
        counts = [sum(map(bool, given)) for given in answers]
        enough = min(_FAIR_WINDOW, max(counts, default=0))
        covered = [given for given, count in zip(answers, counts, strict=True) if count >= enough]
        self._incumbent = [own if all(others) else None for own, *others in zip(self._incumbent, *covered, strict=True)]
        return [
            await self._measure(idea_id, idea, context, given)
            for (idea_id, idea), context, given in zip(ideas.items(), contexts, answers, strict=True)
        ]

    async def _accepted(self, ideas: dict[str, Idea]) -> dict[str, Idea]:
        """One idea's text can make a request fail, and all share it. So an item that was answered before tries them."""
        bench = self._bench
        contexts = {idea_id: idea.change.apply(bench.incumbent) for idea_id, idea in ideas.items()}
        shown = {example.item_id for context in contexts.values() for example in context.examples}
        rows = [row for row in self._rows if row.item_id not in shown][-1:] or self._rows[-1:]
        if not rows or all(side[0] for side in await bench.insist(rows, list(contexts.values()))):
            return ideas
        if not (await bench.insist(rows, [bench.incumbent]))[0][0]:
            return ideas
        refused = [key for key, context in contexts.items() if not (await bench.insist(rows, [context]))[0][0]]
        for idea_id in refused:
            bench.judge(idea_id, "screened_out", "The decision model gave no answer to a request that held it.")
        return {idea_id: idea for idea_id, idea in ideas.items() if idea_id not in refused}

    async def _measure(self, idea_id: str, idea: Idea, context: Context, answers: list[Answers]) -> Screened:
        bench = self._bench
        matched = bench.matched(self._rows, context, self._incumbent, answers)
        rows, sides = [self._rows[index] for index in matched], (self._incumbent, answers)
        old = await bench.fit(bench.incumbent, self._rows, self._incumbent, matched, text=False)
        new = await bench.fit(context, self._rows, answers, matched, text=False)
        predictions = [
            await bench.predict(head, rows, [side[index] for index in matched])
            for head, side in zip((old, new), sides, strict=True)
        ]
        results = list(zip(rows, score(rows, *predictions), strict=True))
        gain = round(held_out_loss(old) - held_out_loss(new), 4) if old and new else None
        return Screened(
            idea_id, idea, context, answers, results, gain, bool(old and new and is_worthwhile(old, new, len(rows)))
        )

    async def is_redundant(self, weaker: Screened, stronger: Screened) -> bool:
        """Whether a new supporting question tells the head nothing once it has a stronger one."""
        bench, known = self._bench, len(self._bench.incumbent.supporting_questions)
        if not all(one.idea.operator in ("add", "element") and one.gain for one in (weaker, stronger)):
            return False
        questions = (*stronger.context.supporting_questions, *weaker.context.supporting_questions[known:])
        together = stronger.context.model_copy(update={"supporting_questions": questions})
        answers = [a and b and a + b[1 + known :] for a, b in zip(stronger.answers, weaker.answers, strict=True)]
        matched = bench.matched(self._rows, together, self._incumbent, answers)
        alone = await bench.fit(stronger.context, self._rows, stronger.answers, matched, text=False)
        both = await bench.fit(together, self._rows, answers, matched, text=False)
        return bool(alone and both and not is_worthwhile(alone, both, len(matched)))


def _settled(screened: Sequence[Screened]) -> bool:
    """Whether more labels would hardly change the outcome: an idea is far ahead of the incumbent, or all are behind."""
    lead = max((one.lead for one in screened), default=0.0)
    mistakes = min((sum(s.incumbent != s.truth for _, s in one.results) for one in screened), default=0)
    return mistakes >= _FEWEST_MISTAKES and not 0 < lead < _CLEAR_LEAD


def stubborn(screened: Sequence[Screened], limit: int = 24) -> tuple[int, ...]:
    """The newest labels that the incumbent and every idea got wrong."""
    results = [(row.label.seq, scored) for one in screened for row, scored in one.results]
    solved = {seq for seq, scored in results if scored.truth in (scored.incumbent, scored.idea)}
    return tuple(sorted({seq for seq, _ in results} - solved)[-limit:])
