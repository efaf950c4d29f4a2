"""The typed events of a cyclotron's log."""

from __future__ import annotations

from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from .decisions import Decision, Review
from .event_base import BaseEvent
from .items import Partition
from .learning_events import LearningEvent
from .questions import Answer


class Decided(BaseEvent):
    """An item was decided."""

    type: Literal["decision"] = "decision"
    decision: Decision
    partition: Partition
    raw: dict[str, Answer]
    """The decision model's own main answer, for each classifier whose head made the result."""
    row: int | None = None
    """In a replay, the index of the item in its data."""


class ItemFailed(BaseEvent):
    """A replay skipped an item that the provider will never answer."""

    type: Literal["item_failed"] = "item_failed"
    item_id: str
    row: int
    reason: str


class Reviewed(BaseEvent):
    """A person labelled, corrected or closed a decision."""

    type: Literal["review"] = "review"
    review: Review


class ReviewUndone(BaseEvent):
    """A decision's labels were retracted, and it is open again."""

    type: Literal["undo"] = "undo"
    decision_id: str
    classifiers: tuple[str, ...]


class ReviewRateChanged(BaseEvent):
    """The review program, or a person, changed how much is reviewed."""

    type: Literal["review_rate"] = "review_rate"
    summary: str


class DefinitionChanged(BaseEvent):
    """The store was created, or opened with another definition."""

    type: Literal["definition"] = "definition"
    edition: int
    definition: str
    """The blob that holds the `CyclotronDefinition`."""
    summary: str


class ModelChanged(BaseEvent):
    """The provider began to answer with another model version. Heads fitted on the old one's answers are dropped."""

    type: Literal["model_changed"] = "model_changed"
    before: str
    after: str


class OptimizerExchange(BaseEvent):
    """One call to the optimizer LLM, exactly as it was sent and answered."""

    type: Literal["optimizer_exchange"] = "optimizer_exchange"
    kind: str
    """The kind of job that made it."""
    purpose: str
    prompt: str
    """The blob that holds the messages as JSON."""
    reply: str | None
    """The blob that holds the content, finish reason, tool calls, model and usage as JSON."""
    error: str | None = None


Event = Annotated[
    Decided
    | ItemFailed
    | Reviewed
    | ReviewUndone
    | ReviewRateChanged
    | DefinitionChanged
    | ModelChanged
    | OptimizerExchange
    | LearningEvent,
    Field(discriminator="type"),
]

APPLICATION_EVENTS = (
    *("decision", "review", "undo", "review_rate"),
    *("promoted", "refit", "dropped", "restored", "redefined", "definition", "model_changed"),
)
"""The types that `subscribe` gives. `trace_events` gives all."""


@cache
def _adapter() -> TypeAdapter[list[Event]]:
    return TypeAdapter(list[Event])


def parse_events(json_array: bytes) -> list[Event]:
    return _adapter().validate_json(json_array)
