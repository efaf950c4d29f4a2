"""A cyclotron's definition: what a config file holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from .errors import InvalidInput
from .items import Item, Text, Values
from .learning_settings import LearningSettings
from .limits import MAX_CLASSIFIERS, MAX_SUPPORTING_QUESTIONS
from .model_settings import OPERATING_SETTINGS, ModelSettings
from .optimizer_settings import OptimizerSettings, SelectionPolicy, SiblingPolicy
from .questions import Context, Labels, Question, SupportingQuestion, fold
from .record import Record, hash_json
from .review_program import ReviewProgram
from .validation import load_toml, suggest, validate

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=100)]


class ClassifierDefinition(Record):
    """One question about an item, and the context that it starts from."""

    id: Name
    question: Annotated[Text, Field(min_length=1)]
    labels: Labels
    positive_label: str | tuple[str, ...] | None = None
    rubric: Text = ""
    criteria: dict[str, Text] = Field(default_factory=dict)
    supporting_questions: Annotated[tuple[SupportingQuestion, ...], Field(max_length=MAX_SUPPORTING_QUESTIONS)] = ()
    selection: SelectionPolicy = Field(default_factory=SelectionPolicy)

    @model_validator(mode="after")
    def _names_known_labels(self) -> Self:
        named = [("positive_label", self.positive_labels, self.labels), ("criteria", tuple(self.criteria), self.labels)]
        named += [(f"criteria of {q.name!r}", tuple(q.criteria), q.labels) for q in self.supporting_questions]
        if self.selection.positive_class is not None:
            named.append(("selection, positive_class", (self.selection.positive_class,), self.labels))
        for key, used, known in named:
            for label in used:
                if label not in known:
                    raise ValueError(f"{key} names {label!r}, which is not a label; {suggest(label, known)}")
        if len(set(self.positive_labels)) == len(self.labels):
            raise ValueError("positive_label names every label; leave at least one out")
        _require_distinct("supporting questions", [question.name for question in self.supporting_questions])
        return self

    @property
    def positive_labels(self) -> tuple[str, ...]:
        return (self.positive_label,) if isinstance(self.positive_label, str) else self.positive_label or ()

    @property
    def positive_indices(self) -> tuple[int, ...]:
        return tuple(self.labels.index(label) for label in self.positive_labels)

    @property
    def context(self) -> Context:
        """The context of version 1."""
        return Context(rubric=self.rubric, criteria=self.criteria, supporting_questions=self.supporting_questions)

    def questions(self, context: Context) -> tuple[Question, ...]:
        """The main question, then the supporting ones. An empty `current_datetime` is filled in for each item."""
        time = "" if context.current_datetime else None
        main = Question(
            instructions=self.question,
            labels=self.labels,
            criteria=context.criteria,
            rubric=context.rubric,
            rubric_label=next(iter(self.positive_labels), None),
            examples=context.examples,
            current_datetime=time,
        )
        supporting = [
            Question(instructions=q.instructions, labels=q.labels, criteria=q.criteria, current_datetime=time)
            for q in context.supporting_questions
        ]
        return (main, *supporting)

    def label_named(self, typed: str) -> str:
        """The label that a person meant, whatever its letter case or spacing."""
        if typed in self.labels:
            return self.labels[self.labels.index(typed)]
        for label in self.labels:
            if fold(label) == fold(str(typed)):
                return label
        raise InvalidInput(f"{str(typed)[:100]!r} is not a label of {self.id!r}; {suggest(str(typed), self.labels)}")


class CyclotronDefinition(Record):
    """An ordered group of classifiers for one kind of item."""

    id: Name
    classifiers: Annotated[tuple[ClassifierDefinition, ...], Field(min_length=1, max_length=MAX_CLASSIFIERS)]
    fields: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Which of an item's values the model sees. By default, all."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides partitions and sampling."""
    model: ModelSettings = Field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    learning: LearningSettings = Field(default_factory=LearningSettings)
    review: ReviewProgram = Field(default_factory=ReviewProgram)
    sibling_policy: SiblingPolicy = Field(default_factory=SiblingPolicy)

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        _require_distinct("classifiers", [classifier.id for classifier in self.classifiers])
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML config. A mistake raises `InvalidInput`, naming the file, the place and the fix."""
        return validate(cls, load_toml(path), str(path))

    @property
    def fingerprint(self) -> str:
        """Covers all that can change a decision, so not how fast the model is driven."""
        return hash_json(self.model_dump(exclude={"model": {*OPERATING_SETTINGS}}))

    @property
    def shape(self) -> object:
        """What items and labels must fit. Definitions of one shape read the same data in the same way."""
        return self.fields, [(classifier.id, classifier.labels) for classifier in self.classifiers]

    def classifier(self, name: str | None = None) -> ClassifierDefinition:
        """The classifier with this id. The id may be left out where there is only one."""
        ids = [classifier.id for classifier in self.classifiers]
        if name is None and len(ids) > 1:
            raise InvalidInput(f"{self.id!r} has several classifiers; name one of: {', '.join(ids)}")
        if name is not None and name not in ids:
            raise InvalidInput(f"{self.id!r} has no classifier {name!r}; {suggest(name, ids)}")
        return self.classifiers[0 if name is None else ids.index(name)]

    def with_classifier(self, classifier: ClassifierDefinition | Mapping[str, Any]) -> Self:
        """A copy with this classifier last, or in place of the one with its id."""
        given = validate(ClassifierDefinition, classifier, "classifier")
        classifiers = {each.id: each for each in (*self.classifiers, given)}
        return validate(type(self), dict(self) | {"classifiers": tuple(classifiers.values())}, self.id)

    def without_classifier(self, name: str) -> Self:
        retired = self.classifier(name)
        if len(self.classifiers) == 1:
            raise InvalidInput(f"{name!r} is the only classifier of {self.id!r}; add another before retiring it")
        return self.model_copy(update={"classifiers": tuple(each for each in self.classifiers if each != retired)})

    def state_of(self, item: Item) -> Values:
        """What the model sees of an item, in an order that does not depend on how the item was written."""
        state = {name: item.values[name] for name in self.fields or sorted(item.values) if name in item.values}
        if not state:
            wanted = f"none of the fields {', '.join(self.fields)}" if self.fields else "no values"
            raise InvalidInput(f"item {item.id!r} has {wanted}, so there is nothing to decide on")
        return state

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """A copy with dotted keys replaced, as in `{"model.concurrency": 8, "classifiers.urgent.rubric": "…"}`."""
        data = self.model_dump(mode="json")
        data["classifiers"] = {classifier["id"]: classifier for classifier in data["classifiers"]}
        for key, value in settings.items():
            *tables, last = key.split(".")
            table = data
            for name in tables:
                if not isinstance(table.get(name), dict):
                    raise InvalidInput(f"{key}: there is no table {name!r}; {suggest(name, list(table))}")
                table = table[name]
            table[last] = value
        if isinstance(data["classifiers"], dict):
            data["classifiers"] = list(data["classifiers"].values())
        return validate(type(self), data, "settings")


def _require_distinct(what: str, names: list[str]) -> None:
    folded = [fold(name) for name in names]
    for name in names:
        if folded.count(fold(name)) > 1:
            raise ValueError(f"two {what} are named {name!r}; rename one")
