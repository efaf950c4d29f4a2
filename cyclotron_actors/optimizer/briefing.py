"""What the optimizer is told: training items only, in a prompt whose size does not grow with the labels."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations, islice, zip_longest
from typing import Any, TypeVar

import orjson

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.ideas import BY_PERSON, Idea, Stage
from ..domain.items import text_of
from ..domain.labels import Row
from ..domain.optimizer_settings import OptimizerSettings
from ..domain.questions import Context, SupportingQuestion
from ..learning.selection import Selection
from .instructions import INSTRUCTIONS
from .job import Job
from .portfolio import Kept, Portfolio
from .services import Services
from .transports import Messages
from .workbench import FROZEN_ROWS

T = TypeVar("T")

BRIEFING_TOKENS = 10_400
"""With a rejected reply and its error after it, a prompt stays under 12,000."""
MAX_EXAMPLE_CHARACTERS = 3_000
_TOKEN = re.compile(r"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|\d{1,2}|\s{2}|\S")


def tokens(value: object) -> int:
    """An estimate for the value as JSON that errs high: a few letters, a mark, or one byte of any other script."""
    text = orjson.dumps(value).decode()
    return len(_TOKEN.findall(text)) + len(text.encode()) - len(text)


def clip(text: str, limit: int) -> str:
    kept = text[: limit * 5]
    while (size := tokens(kept)) > limit and kept:
        kept = kept[: len(kept) * limit // size]
    return kept if kept == text else kept + "…"


def fitting(entries: Iterable[Any], limit: int) -> list[Any]:
    """The first entries that fit in `limit` tokens."""
    kept = []
    for entry in entries:
        if (limit := limit - tokens(entry) - 1) < 0:
            break
        kept.append(entry)
    return kept


def in_turn(*kinds: Iterable[T]) -> Iterator[T]:
    """One of each kind in turn, so that a rare kind is heard."""
    return filter(None, chain.from_iterable(zip_longest(*kinds)))


def dealt(entries: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[T]:
    kinds = defaultdict(list)
    for entry in entries:
        kinds[key(entry)].append(entry)
    return in_turn(*kinds.values())


def ref(row: Row) -> str:
    return f"t{row.label.seq}"


def is_wrong(row: Row) -> bool:
    """By the prediction that was made before the label."""
    return row.label.label != row.label.predicted


def direction(row: Row) -> tuple[int, int]:
    return row.label.label, row.label.predicted


@dataclass
class Brief:
    """All that a proposal may be written from. Nothing in it comes from a development or holdout item."""

    classifier: ClassifierDefinition
    settings: OptimizerSettings
    portfolio: Portfolio
    rows: list[Row]
    """Training labels, oldest first."""
    history: dict[str, Idea]
    max_labels: int
    guidance: list[str] = field(default_factory=list)
    sibling_questions: list[SupportingQuestion] = field(default_factory=list)
    causes: list[dict[str, str]] = field(default_factory=list)
    """What diagnosis found."""
    draft: Idea | None = None
    """A rubric that does not serve yet, and that the next ones revise."""

    @property
    def context(self) -> Context:
        return self.portfolio.active.context

    @property
    def drafted(self) -> Context:
        return self.draft.change.apply(self.context) if self.draft else self.context

    @cached_property
    def by_ref(self) -> dict[str, Row]:
        return {ref(row): row for row in self.rows}

    def complementary(self) -> tuple[str, ...]:
        """The two earlier rubrics that fixed the most different training items."""
        fixed = {one.id: set(one.fixed) for one in self._own("rubric") if one.fixed}

        def apart(pair: tuple[str, ...]) -> int:
            return min(len(fixed[pair[0]] - fixed[pair[1]]), len(fixed[pair[1]] - fixed[pair[0]]))

        return max(filter(apart, combinations(list(fixed)[-12:], 2)), key=apart, default=())

    def item(self, row: Row) -> dict[str, Any]:
        label, labels = row.label, self.classifier.labels
        texts = {name: text_of({name: value}) for name, value in islice(row.state.items(), 12)}
        size = sum(map(len, texts.values())) or 1
        values = {clip(name, 12): clip(text, 24 + 300 * len(text) // size) for name, text in texts.items()}
        shown = {"ref": ref(row), "values": values, "label": clip(labels[label.label], 40)}
        if is_wrong(row):
            shown["wrongly_predicted"] = clip(labels[label.predicted], 40)
        if label.explanation:
            shown["explanation"] = clip(label.explanation, 150)
        return shown | ({"stubborn": "yes"} if label.seq in self.portfolio.stubborn else {})

    def task(self) -> dict[str, Any]:
        """The classifier as it stands, in at most about 4,000 tokens."""
        classifier, context = self.classifier, self.drafted
        counts = Counter(row.label.label for row in self.rows)
        room = max(1_000 // len(classifier.labels), 16)
        criteria = ([clip(label, 40), clip(said, room)] for label, said in context.criteria.items())
        return {
            "question": clip(classifier.question, 300),
            "label_counts": dict(fitting(([clip(n, 40), counts[i]] for i, n in enumerate(classifier.labels)), 1_100)),
            "objective": Selection(classifier).primary,
            "positive_labels": fitting(classifier.positive_labels, 60),
            "rubric": clip(context.rubric, 1_500),
            "criteria": dict(fitting(criteria, 1_100)),
        }

    def messages(self, stage: Stage) -> Messages:
        labels, context, active = self.classifier.labels, self.context, self.portfolio.active
        cells = Counter(map(direction, self.rows)).most_common()
        confusion = ({"label": labels[t], "predicted": labels[p], "count": count} for (t, p), count in cells)
        data = self.task() | {
            "confusion": fitting(confusion, 350),
            "guidance": fitting((clip(said, 300) for said in self.guidance), 700),
            "diagnosis": fitting(self.causes, 500),
            "earlier_ideas": fitting(self._earlier(stage), 1_300),
        }
        if active.stale_since is not None:
            data["note"] = "A label or explanation that the current context was written from has been corrected."
        if stage == "rubric":
            data["combine"] = self.complementary()
        elif stage == "examples":
            refs = {row.item_id: row for row in self.rows}
            current = [
                {"ref": f"e{index}", "label": clip(example.label, 40), "text": clip(text_of(example.values), 40)}
                | ({"same_as": ref(refs[example.item_id])} if example.item_id in refs else {})
                for index, example in enumerate(context.examples)
            ]
            data |= {"examples": fitting(current, 1_100), "max_examples": self.settings.max_examples}
        else:
            data |= {
                "supporting_questions": fitting(map(_question, context.supporting_questions), 700),
                "sibling_questions": fitting(map(_question, self.sibling_questions), 400),
                "current_datetime": context.current_datetime,
                "max_labels": self.max_labels,
            }
        rows = (row for row in self._telling_rows() if stage != "examples" or can_be_example(row))
        return prompt(INSTRUCTIONS[stage], data, map(self.item, rows))

    def _own(self, stage: Stage) -> list[Kept]:
        """The optimizer's earlier ideas, oldest first."""
        kept = (one for one in self.portfolio.kept.values() if one.operator not in BY_PERSON)
        return [one for one in kept if one.stage == stage and one.verdict != "withdrawn"]

    def _earlier(self, stage: Stage) -> Iterator[dict[str, Any]]:
        """With their results on training items. A verdict would tell of development labels, so none is given."""
        first = self.complementary()
        newest = self._own(stage)[::-1]
        for one in sorted(newest, key=lambda one: one.id not in first):
            idea = self.history[one.id]
            text = clip(idea.change.rubric or idea.summary, 400 if one.id in first else 120)
            yield {"id": one.id, "operator": one.operator, "text": text, "training_gain": one.gain}

    def _telling_rows(self) -> Iterator[Row]:
        """Explained errors, stubborn items, other explanations, other errors, and correct items as contrast."""
        rows = list({row.text_key: row for row in self.rows}.values())[::-1]
        right = sorted((row for row in rows if not is_wrong(row)), key=lambda row: row.label.confidence or 0)
        kinds = (
            [row for row in rows if is_wrong(row) and row.label.explanation],
            [row for row in rows if row.label.seq in self.portfolio.stubborn],
            [row for row in rows if not is_wrong(row) and row.label.explanation],
            [row for row in rows if is_wrong(row)],
            right,
        )
        mixed = in_turn(*(dealt(kind, direction) for kind in kinds))
        return islice({row.label.seq: row for row in mixed}.values(), 80)


def can_be_example(row: Row) -> bool:
    return len(text_of(row.state)) <= MAX_EXAMPLE_CHARACTERS


def _question(question: SupportingQuestion) -> dict[str, Any]:
    return question.model_dump() | {"instructions": clip(question.instructions, 150)}


def prompt(instructions: str, data: dict[str, Any], items: Iterable[dict[str, Any]]) -> Messages:
    """Users' text appears only inside JSON strings, apart from the instructions. Items take the room that is left."""
    room = BRIEFING_TOKENS - tokens(instructions) - tokens(data) - 20
    content = orjson.dumps(data | {"items": fitting(items, room)}).decode()
    return [{"role": "system", "content": instructions}, {"role": "user", "content": content}]


async def gather_brief(definition: CyclotronDefinition, job: Job, services: Services) -> Brief:
    portfolio = job.portfolio
    own = portfolio.active.context.supporting_questions
    shared: Sequence[SupportingQuestion] = [
        question for version in job.siblings.values() for question in version.context.supporting_questions
    ]
    return Brief(
        classifier=definition.classifier(job.classifier),
        settings=definition.optimizer,
        portfolio=portfolio,
        rows=await services.rows(["training"], FROZEN_ROWS),
        history={one.id: Idea.model_validate_json(await services.blob(one.blob)) for one in portfolio.kept.values()},
        max_labels=services.max_labels,
        guidance=orjson.loads(await services.blob(portfolio.guidance)) if portfolio.guidance else [],
        sibling_questions=list({question.name: question for question in shared if question not in own}.values()),
    )
