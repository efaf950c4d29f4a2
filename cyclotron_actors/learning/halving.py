"""The plan of a screen: successive halving of ideas, then the gate's test on items that chose nothing.

    screen = Halving(names, len(items), seed=seed)
    while (current := screen.round) is not None:
        # One request per item in `current.items` asks the incumbent and all of `current.ideas`.
        screen.advance({name: Scores(incumbent, answers[name], truth) for name in current.ideas})
    screen.winner, screen.standings()

The plan depends only on its arguments and the scores, so a screen resumes by running again over cached answers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil, log2
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..domain.errors import InvalidInput
from ..domain.record import Record
from .evidence import POWERS, Evidence, logits_of, tempered, tempered_brier

Verdict = Literal["winner", "confirmed", "unconfirmed", "screened_out", "unfinished"]

_SELECTING = 0.5
"""The share of the items that chooses the finalists."""
_SMALLEST_ROUND = 20
_FINALISTS = 2


class Round(NamedTuple):
    """Ideas to score, and the indices of the items to score them on. No item is in two rounds."""

    ideas: tuple[str, ...]
    items: tuple[int, ...]
    confirming: bool


class Scores(NamedTuple):
    """One idea's round: two arrays of (items, classes) and the true class indices. Leave out failed items."""

    incumbent: ArrayLike
    idea: ArrayLike
    truth: ArrayLike
    propensities: ArrayLike = 1.0
    """One, or one an item."""


class Standing(Record):
    """How one idea did."""

    name: str
    verdict: Verdict
    reason: str
    items: int
    """All the items that it was scored on."""
    gain: float
    """Its fall in Brier score. A finalist's is from the confirming items alone, so being chosen does not inflate it."""
    interval: tuple[float, float]
    e_value: float | None = None


class Halving:
    """If no idea is better than the incumbent, the chance of naming a winner is at most `alpha`.

    Raw answers are rarely calibrated, and the incumbent gets its best temperature in any case. So each idea gets one
    too, chosen on the selecting items. `blank` is the evidence that each idea starts with.
    """

    def __init__(
        self,
        ideas: Sequence[str],
        items: int,
        *,
        seed: int = 0,
        alpha: float = 0.05,
        blank: Evidence | None = None,
    ) -> None:
        if not ideas or len(set(ideas)) < len(ideas):
            raise InvalidInput("a screen needs at least one idea, and a different name for each")
        if items < 1:
            raise InvalidInput("a screen needs labelled items; give some")
        finalists, selecting = min(len(ideas), _FINALISTS), int(items * _SELECTING)
        if len(ideas) == finalists:
            selecting = min(selecting // 2, 200)  # Only temperatures are to be chosen.
        rounds = min(max(ceil(log2(len(ideas) / finalists)), 1), selecting // _SMALLEST_ROUND)
        order = np.random.default_rng(seed).permutation(items)
        self._items = np.split(order, [selecting * (done + 1) // rounds for done in range(rounds)])
        self._survivors = [round(finalists * (len(ideas) / finalists) ** (left / rounds)) for left in range(rounds)]
        self._threshold = (finalists if rounds else len(ideas)) / alpha
        self._blank = blank or Evidence()
        self._evidence = dict.fromkeys(ideas, self._blank)
        self._scores: dict[str, list[Scores]] = {name: [] for name in ideas}
        self._powers = dict.fromkeys(ideas, 1.0)
        self._alive = tuple(ideas)
        self._dropped: dict[str, int] = {}
        self._done = 0

    @property
    def round(self) -> Round | None:
        """What to score next, or None when the screen is over."""
        if self._done == len(self._items):
            return None
        return Round(self._alive, tuple(self._items[self._done].tolist()), self._done == len(self._items) - 1)

    def advance(self, scores: Mapping[str, Scores]) -> None:
        """Finish the current round, given the scores of each of its ideas."""
        current = self.round
        if current is None or set(scores) != set(current.ideas):
            raise ValueError("give scores for exactly the ideas of the current round")
        for name, scored in scores.items():
            if np.size(scored.truth):
                chances = np.broadcast_to(scored.propensities, np.shape(scored.truth))
                self._scores[name].append(scored._replace(propensities=chances))
            if current.confirming:
                self._evidence[name] = self._weigh(name, scored, self._threshold)
            elif self._scores[name]:
                self._evidence[name] = self._weigh_all(name)
        self._done += 1
        if not current.confirming:
            ranked = sorted(self._alive, key=self._merit, reverse=True)
            kept = ranked[: self._survivors[-self._done]]
            self._dropped |= dict.fromkeys(ranked[len(kept) :], self._done)
            self._alive = tuple(name for name in self._alive if name in kept)

    @property
    def winner(self) -> str | None:
        """The confirmed finalist with the largest gain. An unfinished screen has none."""
        proven = [name for name in self._alive if self._confirmed(name)]
        return max(proven, key=self._merit, default=None)

    def standings(self) -> list[Standing]:
        """Best first: by how far each idea got, then by its gain."""

        def rank(name: str) -> tuple[bool, int, float]:
            return self._confirmed(name), self._dropped.get(name, len(self._items)), self._merit(name)

        return [self._standing(name) for name in sorted(self._evidence, key=rank, reverse=True)]

    def _confirmed(self, name: str) -> bool:
        return self.round is None and self._evidence[name].proven and self._evidence[name].gain > 0

    def _merit(self, name: str) -> float:
        return self._evidence[name].gain if self._evidence[name].count else -np.inf

    def _weigh(self, name: str, scores: Scores, threshold: float) -> Evidence:
        if not np.size(scores.truth):
            return self._blank
        idea = tempered(logits_of(np.asarray(scores.idea, dtype=float)), self._powers[name])
        floor = np.min(scores.propensities)
        return self._blank.extended(scores.incumbent, idea, scores.truth, scores.propensities, threshold, floor)

    def _weigh_all(self, name: str) -> Evidence:
        """Over all the selecting rounds so far. It ranks, and can prove nothing."""
        incumbent, idea, truth, chances = map(np.concatenate, zip(*self._scores[name], strict=True))
        weights = np.array(self._blank.class_weights or np.ones(idea.shape[1]))[truth] / chances
        losses = np.array(tempered_brier(logits_of(idea), truth, POWERS[1:])) @ weights
        self._powers[name] = float(POWERS[1:][losses.argmin()])
        return self._weigh(name, Scores(incumbent, idea, truth, chances), np.inf)

    def _standing(self, name: str) -> Standing:
        evidence, tested = self._evidence[name], self.round is None and name in self._alive
        on_fresh = f"on {evidence.count} items that played no part in choosing it"
        verdict: Verdict
        if name in self._dropped:
            verdict, reason = "screened_out", f"Other ideas were ahead after round {self._dropped[name]}."
        elif not tested:
            verdict, reason = "unfinished", "The screen stopped before it was judged."
        elif not self._confirmed(name):
            verdict, reason = "unconfirmed", f"It was not shown to beat the incumbent {on_fresh}."
        elif name == self.winner:
            verdict, reason = "winner", f"It beat the incumbent {on_fresh}."
        else:
            verdict, reason = "confirmed", f"It beat the incumbent {on_fresh}, but by less than the winner."
        return Standing(
            name=name,
            verdict=verdict,
            reason=reason,
            items=sum(np.size(scores.truth) for scores in self._scores[name]),
            gain=evidence.gain,
            interval=evidence.interval,
            e_value=evidence.e_value if tested else None,
        )
