"""Turns a reply into ideas, strictly. Every author's ideas pass the same checks before anything is paid for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, StrictBool

from ..domain.errors import InvalidInput
from ..domain.ideas import Change, Idea, Operator, RubricOperator, Stage
from ..domain.items import text_of
from ..domain.labels import Row
from ..domain.learning_events import IdeaProposed
from ..domain.questions import Example, SupportingQuestion, fold
from ..domain.record import Record, hash_bytes
from ..domain.validation import suggest, validate
from .briefing import MAX_EXAMPLE_CHARACTERS, Brief, can_be_example
from .portfolio import Kept

MIN_NOVELTY = 0.35
MAX_GROWTH = 6_000
"""Characters by which a proposal may lengthen a rubric or the criteria. Every later request pays for them."""
MAX_QUESTION_CHARACTERS = 2_000
MAX_EXAMPLES_CHARACTERS = 12_000


class _Reply(Record):
    ideas: Annotated[list[dict[str, Any]], Field(max_length=12)]


class _Proposal(Record):
    rationale: str = ""
    cites: list[str] = Field(default_factory=list)


class _Rubric(_Proposal):
    operator: RubricOperator = "mutate"
    rubric: str = ""
    criteria: dict[str, str] | None = None
    parents: list[str] = Field(default_factory=list)


class _Swap(Record):
    out: str
    into: str = Field(alias="in")


class _Examples(_Proposal):
    examples: list[str] | None = None
    swap: _Swap | None = None


class _Questions(_Proposal):
    question: SupportingQuestion | None = None
    remove: str | None = None
    current_datetime: StrictBool | None = None


def read_ideas(stage: Stage, brief: Brief, reply: object) -> tuple[list[Idea], list[str]]:
    """The valid ideas, and what is wrong with the others. A proposal that changes nothing is neither."""
    ideas, faults = [], []
    for number, proposal in enumerate(validate(_Reply, reply, "the reply").ideas, 1):
        try:
            idea = _READERS[stage](brief, proposal, f"idea {number}")
        except InvalidInput as error:
            faults.append(str(error))
            continue
        if idea.change.apply(brief.context) in (brief.context, brief.drafted):
            continue
        if fault := unusable(idea.change, brief) or _too_long(idea.change, brief):
            faults.append(f"idea {number}: {fault}")
        else:
            ideas.append(idea)
    return ideas, faults


def _idea(brief: Brief, given: _Proposal, place: str, operator: Operator, parents: list[str], **change: Any) -> Idea:
    cited = [_row(brief, name, place).item_id for name in given.cites]
    cited += brief.draft.cites if brief.draft else ()
    parts = {"operator": operator, "rationale": given.rationale[:1_000], "cites": list(dict.fromkeys(cited))[:32]}
    return validate(Idea, parts | {"parents": parents, "change": change}, place)


def _row(brief: Brief, name: str, place: str) -> Row:
    if name not in brief.by_ref:
        raise InvalidInput(f"{place}: {name[:40]!r} is not the ref of a training item")
    return brief.by_ref[name]


def _serving(brief: Brief, stage: Stage) -> list[str]:
    return [idea] if (idea := brief.portfolio.active.ideas.get(stage)) else []


def _read_rubric(brief: Brief, proposal: object, place: str) -> Idea:
    given = validate(_Rubric, proposal, place)
    if set(given.parents) - set(brief.history) or (given.operator == "combine" and len(set(given.parents)) != 2):
        raise InvalidInput(f"{place}: parents must be ids of earlier ideas, and `combine` needs two")
    revised = [brief.draft.id] if brief.draft else _serving(brief, "rubric")
    parents = given.parents or ([] if given.operator == "bold" else revised)
    drafted = brief.draft.change if brief.draft else Change()
    # A blank proposal never clears what works.
    criteria = {label: said.strip() for label, said in (given.criteria or {}).items() if said.strip()}
    rubric, criteria = given.rubric.strip() or drafted.rubric, (drafted.criteria or {}) | criteria
    return _idea(brief, given, place, given.operator, parents, rubric=rubric, criteria=criteria or None)


def _read_examples(brief: Brief, proposal: object, place: str) -> Idea:
    given = validate(_Examples, proposal, place)
    current = {f"e{index}": example for index, example in enumerate(brief.context.examples)}

    def example(name: str) -> Example:
        if name in current:
            return current[name]
        if not can_be_example(row := _row(brief, name, place)):
            raise InvalidInput(
                f"{place}: {name} is longer than an example may be ({MAX_EXAMPLE_CHARACTERS} characters)"
            )
        return example_of(row, brief)

    parents = _serving(brief, "examples")
    if given.swap and given.examples is None:
        new = example(given.swap.into)
        if given.swap.out not in current or current[given.swap.out].label != new.label:
            raise InvalidInput(f"{place}: a swap takes out a current example, and puts in an item of the same label")
        return _idea(brief, given, place, "swap", parents, examples=list((current | {given.swap.out: new}).values()))
    if given.swap or not given.examples or len(given.examples) > brief.settings.max_examples:
        raise InvalidInput(f"{place}: give either one swap or from 1 to {brief.settings.max_examples} examples")
    return _idea(brief, given, place, "seed", parents, examples=list(map(example, given.examples)))


def _read_questions(brief: Brief, proposal: object, place: str) -> Idea:
    given = validate(_Questions, proposal, place)
    if sum(part is not None for part in (given.question, given.remove, given.current_datetime)) != 1:
        raise InvalidInput(f"{place}: give exactly one of question, remove and current_datetime")
    if given.current_datetime is not None:
        return _idea(brief, given, place, "datetime", [], current_datetime=given.current_datetime)
    name = fold(given.question.name if given.question else given.remove or "")
    wordings = [key for key, idea in brief.history.items() if [fold(q.name) for q in idea.change.questions] == [name]]
    names = [fold(question.name) for question in brief.context.supporting_questions]
    if given.question:
        return _idea(
            brief, given, place, "revise" if name in names else "add", wordings[-1:], questions=[given.question]
        )
    if name not in names:
        raise InvalidInput(f"{place}: there is no supporting question {name[:100]!r} to remove")
    return _idea(brief, given, place, "remove", wordings[-1:], remove=[name])


_READERS = {"rubric": _read_rubric, "examples": _read_examples, "questions": _read_questions}


def example_of(row: Row, brief: Brief) -> Example:
    return Example(item_id=row.item_id, values=row.state, label=brief.classifier.labels[row.label.label])


def unusable(change: Change, brief: Brief) -> str | None:
    """Why the change cannot be made to the context that serves, if it cannot."""
    before, after, labels = brief.context, change.apply(brief.context), brief.classifier.labels
    if after == before:
        return "it changes nothing"
    if len(change.stages) != 1:
        return "an idea changes one of the rubric, the examples and the supporting questions"
    for label in (*(change.criteria or ()), *(example.label for example in change.examples or ())):
        if label not in labels:
            return f"{label[:100]!r} is not a label; {suggest(label, labels)}"
    if len({example.item_id for example in after.examples}) < len(after.examples):
        return "an example is listed twice"
    for question in change.questions:
        if len(question.labels) > brief.max_labels:
            return f"the decision model takes at most {brief.max_labels} labels in a question"
        if set(question.criteria) - set(question.labels):
            return f"the criteria of {question.name!r} name a label that it does not have"
    most = max(brief.settings.max_supporting_questions, len(before.supporting_questions))
    if len(after.supporting_questions) > most:
        return f"a classifier may have {most} supporting questions; revise or remove one"
    return None


def _too_long(change: Change, brief: Brief) -> str | None:
    before, after = (len(c.rubric + "".join(c.criteria.values())) for c in (brief.context, change.apply(brief.context)))
    if after > before + MAX_GROWTH:
        return f"the rubric and criteria are over {MAX_GROWTH:,} characters longer than before; shorten them"
    if sum(len(text_of(example.values)) for example in change.examples or ()) > MAX_EXAMPLES_CHARACTERS:
        return f"the examples take over {MAX_EXAMPLES_CHARACTERS:,} characters; choose fewer or shorter ones"
    if any(len(question.model_dump_json()) > MAX_QUESTION_CHARACTERS for question in change.questions):
        return f"the question takes over {MAX_QUESTION_CHARACTERS:,} characters; shorten it"
    return None


def novelty(rubric: str, earlier: Iterable[str]) -> float:
    """One minus the largest Jaccard overlap of word 3-shingles with any earlier rubric."""

    def shingles(text: str) -> set[tuple[str, ...]]:
        words = re.findall(r"\w+", text.casefold())
        return {tuple(words[start : start + 3]) for start in range(max(len(words) - 2, 1))}

    own = shingles(rubric)
    return 1 - max((len(own & other) / len(own | other) for other in map(shingles, earlier)), default=0.0)


def enter(idea: Idea, classifier: str, blobs: dict[str, bytes]) -> tuple[Kept, IdeaProposed]:
    """An idea's place in the portfolio and in the log. Its text goes into `blobs`."""
    data = idea.model_dump_json(exclude_defaults=True).encode()
    blobs[blob := hash_bytes(data)] = data
    shown = tuple(example.item_id for example in idea.change.examples or ())
    common: dict[str, Any] = {"blob": blob, "stage": idea.stage, "operator": idea.operator}
    event = IdeaProposed(classifier=classifier, idea=idea.id, parents=idea.parents, summary=idea.summary, **common)
    return Kept(id=idea.id, examples=shown, **common), event
