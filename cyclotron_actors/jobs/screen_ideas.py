"""A person's ideas for a screen, as written in a file, and the labelled items that they are tried on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.ideas import Change, Idea
from ..domain.items import Id, LabeledItem, Text, text_key
from ..domain.labels import Label, Row
from ..domain.questions import SupportingQuestion
from ..domain.record import Record
from ..domain.validation import load_toml, validate
from ..domain.versions import Version
from ..optimizer.briefing import Brief
from ..optimizer.portfolio import Portfolio
from ..optimizer.proposals import example_of, unusable

MAX_IDEAS = 1_000


class Submission(Record):
    """One entry of an ideas file. Its fields are the arguments of `Cyclotron.submit_idea`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Id
    classifier: str | None = None
    rubric: Text | None = None
    criteria: dict[str, Text] | None = None
    example_ids: tuple[Id, ...] | None = None
    supporting_questions: tuple[SupportingQuestion, ...] = ()
    remove_questions: tuple[str, ...] = ()
    current_datetime: bool | None = None


class _IdeasFile(Record):
    ideas: Annotated[tuple[Submission, ...], Field(min_length=1, max_length=MAX_IDEAS)]


Ideas = str | os.PathLike[str] | Iterable[Submission | Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class Entrants:
    """One classifier's ideas by name, and its rows by their index among the screen's items."""

    classifier: ClassifierDefinition
    ideas: dict[str, Idea]
    rows: dict[int, Row]


def read_submissions(ideas: Ideas, definition: CyclotronDefinition) -> tuple[dict[str, Submission], str]:
    """By name, each with its classifier filled in; and what to call their source in an error."""
    source, data = (str(ideas), load_toml(ideas)) if isinstance(ideas, str | os.PathLike) else ("ideas", None)
    named: dict[str, Submission] = {}
    for given in validate(_IdeasFile, {"ideas": ideas} if data is None else data, source).ideas:
        if given.name in named:
            raise InvalidInput(f"{source}: two ideas are named {given.name!r}; rename one")
        try:
            named[given.name] = given.model_copy(update={"classifier": definition.classifier(given.classifier).id})
        except InvalidInput as error:
            raise InvalidInput(f"{source}: idea {given.name!r}: {error}") from None
    return named, source


def line_up(
    definition: CyclotronDefinition,
    data: Sequence[LabeledItem],
    submissions: Iterable[Submission],
    source: str,
    max_labels: int,
) -> tuple[list[LabeledItem], list[Entrants]]:
    """The items that can be evidence, and the checked ideas.

    Left out are the ideas' examples, items that a reviewer chose, and repeats, which could confirm what they selected.
    """
    states = [definition.state_of(item) for item in data]
    keys = [text_key(state) for state in states]
    briefs: dict[str, Brief] = {}
    ideas: dict[str, dict[str, Idea]] = {}
    for given in submissions:
        classifier = definition.classifier(given.classifier)
        if (name := classifier.id) not in briefs:
            rows = [
                Row(
                    Label(0, at, label, label, None, 1, "training", item.propensity, None),
                    item.id,
                    states[at],
                    keys[at],
                )
                for at, item in enumerate(data)
                if name in item.labels
                for label in [classifier.labels.index(item.labels[name])]
            ]
            portfolio = Portfolio(active=Version(context=classifier.context))
            briefs[name] = Brief(classifier, definition.optimizer, portfolio, rows, {}, max_labels)
        idea = _idea(given, briefs[name], place := f"{source}: idea {given.name!r}")
        if twins := [other.name for other in ideas.setdefault(name, {}).values() if other.id == idea.id]:
            raise InvalidInput(f"{place} is the same as {twins[0]!r}; remove one")
        ideas[name][given.name] = idea

    examples = [example for own in ideas.values() for idea in own.values() for example in idea.change.examples or ()]
    seen = {text_key(example.values) for example in examples}
    places: dict[int, int] = {}
    for at, item in enumerate(data):
        if item.propensity and item.labels.keys() & briefs.keys() and keys[at] not in seen:
            seen.add(keys[at])
            places[at] = len(places)
    entrants = []
    for name, brief in briefs.items():
        if not (own := {places[row.label.position]: row for row in brief.rows if row.label.position in places}):
            raise InvalidInput(f"no item is labelled for {name!r}, apart from any examples; a screen needs labels")
        entrants.append(Entrants(brief.classifier, ideas[name], own))
    return [data[at] for at in places], entrants


def _idea(given: Submission, brief: Brief, place: str) -> Idea:
    examples = None
    if given.example_ids is not None:
        rows = {row.item_id: row for row in brief.rows}
        if strangers := [item for item in given.example_ids if item not in rows]:
            raise InvalidInput(f"{place}: the data has no labelled item {strangers[0]!r}; choose another example")
        examples = [example_of(rows[item], brief) for item in given.example_ids]
    change = Change(
        **given.model_dump(include={"rubric", "criteria", "current_datetime"}),
        examples=examples,
        questions=given.supporting_questions,
        remove=given.remove_questions,
    )
    if fault := unusable(change, brief):
        raise InvalidInput(f"{place} cannot be tried: {fault}")
    return Idea(change=change, operator="person", name=given.name)
