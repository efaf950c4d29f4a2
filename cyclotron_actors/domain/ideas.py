"""Ideas: proposed changes to a classifier's context."""

from __future__ import annotations

from typing import Literal, get_args

from .items import Text
from .questions import Context, Example, Mined, SupportingQuestion, fold
from .record import Record, hash_json

Stage = Literal["rubric", "examples", "questions"]
STAGES: tuple[Stage, ...] = get_args(Stage)

RubricOperator = Literal["mutate", "bold", "target", "combine"]
QuestionOperator = Literal["add", "revise", "remove", "datetime", "element", "group", "ablation"]
Operator = RubricOperator | QuestionOperator | Literal["patch", "seed", "swap", "person"]
BY_PERSON: tuple[Operator, ...] = ("person", "group", "ablation")
"""A person may have seen development labels. So those cannot test these ideas, and no optimizer builds on them."""
Verdict = Literal["queued", "revived", "advanced", "screened_out", "promoted", "retired", "withdrawn"]
"""Only an idea that is `withdrawn`, because a label that it shows was corrected, can never return."""


class Change(Record):
    """What an idea does to a context. It is a difference, so that it still applies after another idea's promotion."""

    rubric: Text | None = None
    criteria: dict[str, Text] | None = None
    """Replaces the criteria of the labels that it names."""
    examples: tuple[Example, ...] | None = None
    questions: tuple[SupportingQuestion, ...] = ()
    """Each is added, or replaces the supporting question of its name."""
    remove: tuple[str, ...] = ()
    current_datetime: bool | None = None
    mined: Mined = Mined()

    @property
    def stages(self) -> list[Stage]:
        """The parts of a context that it touches. An idea touches exactly one."""
        rubric = self.rubric is not None or self.criteria is not None
        questions = bool(self.questions or self.remove) or self.current_datetime is not None
        touched = (rubric, self.examples is not None, questions)
        return [stage for stage, changes in zip(STAGES, touched, strict=True) if changes]

    def apply(self, context: Context) -> Context:
        """The changed context, which the caller checks against its limits."""
        questions = {fold(question.name): question for question in (*context.supporting_questions, *self.questions)}
        removed = {fold(name) for name in self.remove}
        replaced = {name: getattr(self, name) for name in ("rubric", "examples", "current_datetime")}
        changed = context.model_copy(
            update={name: value for name, value in replaced.items() if value is not None}
            | {
                "criteria": {label: said for label, said in (context.criteria | (self.criteria or {})).items() if said},
                "supporting_questions": tuple(question for name, question in questions.items() if name not in removed),
            }
        )
        items = tuple(dict.fromkeys((*context.mined.items, *self.mined.items)))[-64:]
        mined = Mined(up_to=max(context.mined.up_to, self.mined.up_to), items=items)
        return context if changed == context else changed.model_copy(update={"mined": mined})


class Idea(Record):
    """One proposal, with where it came from."""

    change: Change
    operator: Operator
    name: str = ""
    """What a person called it."""
    rationale: Text = ""
    parents: tuple[str, ...] = ()
    cites: tuple[str, ...] = ()
    """The ids of the training items that it was written from."""

    @property
    def id(self) -> str:
        """The same change is the same idea, whoever proposes it."""
        return hash_json(self.change.model_dump(exclude={"mined"}))[:10]

    @property
    def stage(self) -> Stage:
        return self.change.stages[0]

    @property
    def summary(self) -> str:
        change = self.change
        if self.stage == "rubric":
            words = "rubric: " + " ".join([change.rubric or "", *(change.criteria or {}).values()])
        elif change.examples is not None:
            words = f"{len(change.examples)} examples"
        else:
            parts = [f"question {question.name}: {question.instructions}" for question in change.questions]
            parts += [f"no question {name}" for name in change.remove]
            words = "; ".join(parts) or f"{'with' if change.current_datetime else 'without'} current_datetime"
        line = " ".join((f"{self.name}, {words}" if self.name else words).split())
        return line if len(line) <= 120 else line[:119] + "…"


class SiblingEffect(Record):
    """How a change to one classifier moved another's primary metric on its development labels."""

    classifier: str
    status: Literal["regressed", "no_regression", "insufficient_evidence"]
    metric: str
    labels: int
    before: float | None = None
    after: float | None = None
