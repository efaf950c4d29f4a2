"""What one classifier has learned so far, and the ideas that it is testing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from pydantic import Field

from ..domain.definition import CyclotronDefinition
from ..domain.ideas import Change, Operator, Stage, Verdict
from ..domain.questions import Context
from ..domain.record import Record
from ..domain.versions import Version
from ..learning.evidence import ErrorBudget, Evidence
from ..learning.selection import Comparison

MAX_KEPT = 96
_GRACE = 80
"""A trial keeps its slot for this many labels, however it does."""
_PACE = 1 / 400
"""After that its log e-value must have grown by this much for each label, or a new idea may take its slot."""


def slots(definition: CyclotronDefinition) -> int:
    """How many trials a classifier may have at once. Many classifiers get fewer each, as all share one request."""
    return definition.optimizer.shadows or max(1, min(4, 16 // len(definition.classifiers)))


class Kept(Record):
    """An idea that can still be shown to the optimizer, or tried again."""

    id: str
    blob: str
    stage: Stage
    operator: Operator
    examples: tuple[str, ...] = ()
    verdict: Verdict = "queued"
    trials: int = 0
    screened_at: int = 0
    """How many labels there were at its last screen."""
    gain: float | None = None
    """At that screen, and so on training items alone, as is `fixed`."""
    fixed: tuple[int, ...] = ()
    """The `seq` of some labels that it got right and the incumbent got wrong."""

    @property
    def waiting(self) -> bool:
        return self.verdict in ("queued", "revived")


class FrozenHeads(Record):
    """Both sides' heads, fitted on the same training labels. They score the labels that come `after`."""

    after: int
    answered: int
    incumbent: str
    idea: str


class Trial(Record):
    """A live idea at the gate."""

    idea: str
    change: Change
    threshold: float
    chosen_at: int
    """The newest label that could have played a part in writing or choosing it."""
    later_only: bool
    """Its author may have seen the earlier development labels too."""
    forward: bool
    """Whether it answers every reviewed item, and not only development items."""
    rides_from: int = 0
    """The position at which it went live."""
    frozen: tuple[FrozenHeads, ...] = ()
    """Heads are frozen again as answers accumulate. The earlier ones stay, to recompute after a correction."""
    scored: int = 0
    """The newest label that `evidence` covers."""
    seen: int = 0
    """The labels that have arrived during it, evidence or not."""
    answered: int = 0
    evidence: Evidence
    comparison: Comparison = Comparison()

    @property
    def promising(self) -> bool:
        return self.seen < _GRACE or self.evidence.log_e_value > _PACE * self.seen

    @property
    def close_to_winning(self) -> bool:
        return self.promising and self.evidence.log_e_value > 2 and not self.evidence.proven

    def unscored(self) -> Self:
        """The same trial, to be scored again from its first label."""
        blank = {"evidence": Evidence(class_weights=self.evidence.class_weights), "comparison": Comparison()}
        answered = self.frozen[0].answered if self.frozen else 0
        return self.model_copy(update=blank | {"scored": 0, "seen": 0, "answered": answered})


class Portfolio(Record):
    """Saved whenever it changes, so it stays bounded: history belongs in the log."""

    active: Version
    corrections: int = 0
    """Counts the changes that make a running job's frozen view untrustworthy."""
    corrected: dict[str, int] = Field(default_factory=dict)
    """For the items corrected last, the `seq` of the first label: a correction is not a later label."""
    kept: dict[str, Kept] = Field(default_factory=dict)
    trials: tuple[Trial, ...] = ()
    budget: ErrorBudget = ErrorBudget()
    stubborn: tuple[int, ...] = ()
    """The `seq` of training labels that every idea of the last screen got wrong."""
    draft: str | None = None
    """The rubric idea that led the last screen. It is chosen on training labels alone, as the optimizer sees it."""
    guidance: str | None = None
    """The blob that holds what a person told the optimizer."""
    exposed: bool = False

    @property
    def shadows(self) -> tuple[Context, ...]:
        """The contexts of live ideas, whose questions ride in each item's own request."""
        return tuple(trial.change.apply(self.active.context) for trial in self.trials if trial.forward)

    @property
    def heads(self) -> set[str]:
        """The heads that the store must keep."""
        frozen = {head for trial in self.trials for pair in trial.frozen for head in (pair.incumbent, pair.idea)}
        return frozen | ({self.active.head} if self.active.head else set())

    def is_live(self, idea: str) -> bool:
        return any(trial.idea == idea for trial in self.trials)

    def keeping(self, ideas: Iterable[Kept]) -> dict[str, Kept]:
        """`kept` with these ideas too. When it is full the oldest losers go, rubrics last."""
        kept = self.kept | {idea.id: idea for idea in ideas}
        over = [idea for idea in kept.values() if not idea.waiting and idea.verdict != "advanced"]
        for idea in sorted(over, key=lambda idea: idea.stage == "rubric")[: max(len(kept) - MAX_KEPT, 0)]:
            del kept[idea.id]
        return kept
