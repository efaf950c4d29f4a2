"""The `[optimizer]` table of a config, and the policies that a promotion must satisfy."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .ideas import STAGES, Stage
from .limits import MAX_SUPPORTING_QUESTIONS
from .model_settings import BaseUrl
from .record import Record, Share

Metric = Literal["accuracy", "precision", "recall", "f1", "balanced_accuracy", "brier"]


class OptimizerSettings(Record):
    """Who proposes ideas, when, and how they are tested."""

    model_config = ConfigDict(hide_input_in_errors=True)

    transport: Literal["builtin", "openai", "litellm", "agent", "none"] = "builtin"
    model: str | None = None
    base_url: BaseUrl | None = None
    timeout_seconds: PositiveFloat = 180.0
    max_output_tokens: PositiveInt = 8_000
    input_price: NonNegativeFloat | None = None
    """Dollars per million input tokens."""
    output_price: NonNegativeFloat | None = None

    stages: tuple[Stage, ...] = STAGES
    """The stages that triggers start. `step` runs any."""
    diagnosis: bool = False
    """Whether the LLM looks for the root causes of errors before it writes rubrics and questions."""
    rubric_every: PositiveInt = 32
    """Labels between two runs of a stage, before any back-off."""
    examples_every: PositiveInt = 40
    questions_every: PositiveInt = 40
    rubric_changes_every: PositiveInt = 2
    """The label transitions that make the rubric stage due."""
    max_examples: int = Field(default=32, ge=1, le=255)
    max_supporting_questions: int = Field(default=8, ge=1, le=MAX_SUPPORTING_QUESTIONS)

    promotion: Literal["evidence", "best"] = "evidence"
    """`best` promotes any gain on the development labels, and so also promotes noise."""
    alpha: float = Field(default=0.05, gt=0, lt=1)
    """The chance of any promotion on evidence when no idea is better, over all of a classifier's ideas."""
    shadows: int | None = Field(default=None, ge=0, le=16)
    """How many live ideas answer new items. By default up to 4 where they ride in the item's request, else none."""
    request_allowance: NonNegativeFloat = 0.8
    """The requests that learning may use for each of the first 1,000 items. Later items earn an eighth of it."""

    @model_validator(mode="after")
    def _fits_transport(self) -> Self:
        if self.transport == "litellm" and not self.model:
            raise ValueError("transport 'litellm' needs a model; add one, as provider/model")
        if self.transport == "builtin" and (self.model or self.base_url):
            raise ValueError("transport 'builtin' uses no LLM; set transport to 'openai' or 'litellm'")
        return self

    @property
    def uses_llm(self) -> bool:
        return self.transport not in ("builtin", "none")


class SelectionPolicy(Record):
    """What "better" means for a classifier."""

    primary: Metric | None = None
    """By default F1 where there is a positive label, else accuracy."""
    secondary: Metric | None = None
    """It may not fall by more than `max_secondary_regression`, and it breaks ties."""
    minimum_secondary: Share | None = None
    max_secondary_regression: Share = 0.0
    positive_class: str | None = None
    """Whose precision, recall and F1 count. By default the classifier's `positive_label`."""
    aggregation: Literal["positive", "macro"] = "positive"
    """`macro` averages them over all classes, as happens anyway without a positive label."""
    evaluation_weighting: Literal["natural", "equal_class"] = "natural"
    min_evaluation_per_class: NonNegativeInt | None = None
    """A promotion waits for this many labels of every class. By default 20 under `promotion = "best"`, else 0."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.secondary is None and (self.minimum_secondary is not None or self.max_secondary_regression):
            raise ValueError("a floor or allowed regression needs a secondary metric; add `secondary`")
        if self.secondary == "brier" and self.minimum_secondary is not None:
            raise ValueError("a lower Brier score is better, so it has no floor; remove `minimum_secondary`")
        if self.secondary and self.secondary == self.primary:
            raise ValueError("primary and secondary are the same; change one")
        if self.positive_class is not None and self.aggregation == "macro":
            raise ValueError("a macro average has no positive class; remove one of the two")
        return self


class SiblingPolicy(Record):
    """What happens when a change to one classifier alters another's answers."""

    action: Literal["refuse", "record"] = "refuse"
    max_regression: Share = 0.0
    """How far a sibling's primary metric may fall."""
