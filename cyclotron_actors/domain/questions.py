"""What a decision model is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from .items import Text, Values, text_key
from .limits import MAX_LABELS, MAX_SUPPORTING_QUESTIONS
from .record import Record, hash_json

Answer = list[float] | int
"""Probabilities in the order of the question's labels, or, from a model that gives none, the label's index."""


def fold(name: str) -> str:
    """Names and labels that differ only in letter case or spacing are the same."""
    return " ".join(name.casefold().split())


def _distinct(labels: tuple[str, ...]) -> tuple[str, ...]:
    folded = {fold(label) for label in labels}
    if "" in folded or len(folded) < len(labels):
        raise ValueError("labels must not be blank, and must differ by more than letter case or spacing")
    return labels


Labels = Annotated[tuple[str, ...], Field(min_length=2, max_length=MAX_LABELS), AfterValidator(_distinct)]


class Example(Record):
    """A labelled training item shown to the decision model."""

    item_id: str
    values: Values
    label: str


class Question(Record):
    """One choice question with all of its context. Where each part goes in a request is the provider's choice."""

    instructions: str
    labels: tuple[str, ...]
    criteria: dict[str, str] = Field(default_factory=dict)
    """What each label means. A label may have none."""
    rubric: str = ""
    rubric_label: str | None = None
    """The label whose case the rubric makes, if the classifier has a positive label."""
    examples: tuple[Example, ...] = ()
    current_datetime: str | None = None

    @cached_property
    def key(self) -> str:
        """Covers all that a model can see of the question."""
        criteria = [self.criteria.get(label) for label in self.labels]
        examples = [(example.values, example.label) for example in self.examples]
        rubric = (self.rubric, self.rubric_label) if self.rubric else None
        return hash_json([self.instructions, self.labels, criteria, rubric, examples, self.current_datetime])[:16]

    @cached_property
    def example_keys(self) -> tuple[str, ...]:
        return tuple(text_key(example.values) for example in self.examples)

    def without_example(self, key: str) -> Self:
        """As it is asked about the item with this text key, which is never its own example."""
        if key not in self.example_keys:
            return self
        pairs = zip(self.examples, self.example_keys, strict=True)
        return self.but(examples=[example for example, own in pairs if own != key])

    def but(self, **changes: object) -> Self:
        """A changed copy. `model_copy` would carry the cached key over."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)


class SupportingQuestion(Record):
    """A question whose answer is a feature for the head. It sees the item alone, so classifiers can share it."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    instructions: Annotated[Text, Field(min_length=1)]
    labels: Labels = ("yes", "no")
    criteria: dict[str, Text] = Field(default_factory=dict)


class Mined(Record):
    """The training items that a context's words were copied or counted from.

    Their answers flatter it, as an example's would, so no head reads those answers and they score nothing.
    """

    up_to: int = 0
    """All training labels up to this `seq`."""
    items: tuple[str, ...] = ()


class Context(Record):
    """The language of one classifier: all that an idea can change."""

    rubric: Text = ""
    criteria: dict[str, Text] = Field(default_factory=dict)
    examples: tuple[Example, ...] = ()
    supporting_questions: Annotated[tuple[SupportingQuestion, ...], Field(max_length=MAX_SUPPORTING_QUESTIONS)] = ()
    current_datetime: bool = False
    """Whether the questions are told when the item arrived."""
    mined: Mined = Mined()

    @property
    def fingerprint(self) -> str:
        return hash_json(self.model_dump())


@dataclass(frozen=True, slots=True)
class Spend:
    """What one attempt used, as its provider reported. None is unknown, which is not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None


@dataclass(frozen=True, slots=True)
class Reply:
    """A decision model's validated reply to one request."""

    answers: list[Answer]
    """One per question, in the order asked."""
    model: str = ""
    """The version that really answered, where the provider says."""
    spend: Spend = Spend()
