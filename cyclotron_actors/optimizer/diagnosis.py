"""Looks for the root causes of the incumbent's commonest mistakes, and keeps those whose patches work."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from ..domain.ideas import Change, Idea
from ..domain.items import text_of
from ..domain.labels import Row
from ..domain.learning_events import StageFinished
from ..domain.questions import SupportingQuestion, fold
from ..domain.record import Record, draw, hash_json
from ..domain.validation import validate
from .briefing import Brief, clip, direction, fitting, in_turn, is_wrong, prompt, ref
from .conversation import consult, side_by_side
from .instructions import INSTRUCTIONS
from .proposals import unusable
from .workbench import Workbench

_CELLS = 2
_SAMPLE = 6
"""Errors in each of a cell's three samples. A cell needs two for each to be diagnosed."""
_CONTRASTS = 4
Short = Annotated[str, Field(min_length=1, max_length=800)]


class _Quote(Record):
    ref: str
    quote: Short


class _Cause(Record):
    cause: Short
    evidence: Annotated[list[_Quote], Field(max_length=12)]
    patch: Short
    element: Short | None = None


class _Causes(Record):
    causes: Annotated[list[_Cause], Field(max_length=3)]


@dataclass(frozen=True)
class _Cell:
    """One kind of mistake, dealt into disjoint samples that each have correct items as contrast."""

    first: list[Row]
    second: list[Row]
    held_aside: list[Row]


async def diagnose(bench: Workbench, brief: Brief) -> list[Idea]:
    """The patches that survive and the causes' element questions, as ideas. Survivors also join the brief."""
    cells = _cells(brief, bench.definition.seed)
    ideas, notes, failed = [], [], False
    for cell, (causes, faults) in zip(cells, await side_by_side(_causes(bench, brief, c) for c in cells), strict=True):
        failed = failed or bool(faults)
        notes += faults
        patches = [Change(rubric=f"{brief.context.rubric}\n{cause.patch}".strip()[:50_000]) for cause in causes]
        contexts = [bench.incumbent, *(patch.apply(bench.incumbent) for patch in patches)]
        answers = await bench.ask(cell.held_aside if causes else [], contexts)
        for cause, patch, patched in zip(causes, patches, answers[1:], strict=True):
            fixed, broke = await _try_patch(bench, cell.held_aside, answers[0], patched)
            notes.append(f"{clip(cause.cause, 60)} (its patch fixed {fixed} held-aside items and broke {broke})")
            cites = tuple(dict.fromkeys(brief.by_ref[quote.ref].item_id for quote in cause.evidence))
            if fixed > broke:
                brief.causes.append({"cause": clip(cause.cause, 100), "patch": clip(cause.patch, 120)})
                ideas.append(Idea(change=patch, operator="patch", rationale=cause.cause, cites=cites))
            if cause.element:
                question = SupportingQuestion(
                    name=f"element_{hash_json(cause.element)[:6]}", instructions=cause.element
                )
                change = Change(questions=(question,))
                ideas.append(Idea(change=change, operator="element", rationale=cause.cause, cites=cites))
    ideas = [idea for idea in ideas if not unusable(idea.change, brief)]
    status = "proposed" if ideas else "failed" if failed else "nothing"
    summary = "; ".join(notes)[:2_000] or ("no cause was found" if cells else "no kind of mistake is common enough")
    bench.outcome.events.append(
        StageFinished(classifier=bench.classifier.id, stage="diagnosis", status=status, summary=summary)
    )
    return ideas


def _cells(brief: Brief, seed: int) -> list[_Cell]:
    version = brief.portfolio.active.number
    rows = list({row.text_key: row for row in brief.rows if row.label.version == version}.values())
    cells = []
    for cell, count in Counter(direction(row) for row in rows if is_wrong(row)).most_common(_CELLS):
        if count >= 6:
            errors = [row for row in rows if direction(row) == cell][-3 * _SAMPLE :]
            errors.sort(key=lambda row: draw("diagnosis", seed, row.text_key))
            # Those of the label that was wrongly given show what a patch must not break.
            right = [row for row in rows if direction(row) == (cell[1], cell[1])]
            near = sorted(right, key=lambda row: row.label.confidence or 0)[: 3 * _CONTRASTS]
            cells.append(_Cell(*(errors[part::3] + near[part::3] for part in range(3))))
    return cells


async def _causes(bench: Workbench, brief: Brief, cell: _Cell) -> tuple[list[_Cause], list[str]]:
    async def ask(task: str, rows: list[Row], **more: Any) -> tuple[list[_Cause], list[str]]:
        messages = prompt(INSTRUCTIONS[task], brief.task() | more, map(brief.item, rows))
        return await consult(bench.services, messages, f"diagnosis: {task}", partial(_verified, rows))

    found = await side_by_side(ask("causes", sample) for sample in (cell.first, cell.second))
    analyses = [fitting((cause.model_dump() for cause in causes), 1_400) for causes, _ in found]
    if not any(analyses):
        return [], [fault for _, faults in found for fault in faults]
    return await ask("reconcile", list(in_turn(cell.first, cell.second)), analyses=analyses)


def _verified(rows: list[Row], reply: object) -> tuple[list[_Cause], list[str]]:
    """A cause stands only on words that two of the mistaken items, or their explanations, really hold."""
    texts = {ref(row): fold(f"{text_of(row.state)} {row.label.explanation or ''}") for row in rows if is_wrong(row)}
    causes, faults = [], []
    for number, cause in enumerate(validate(_Causes, reply, "the reply").causes, 1):
        real = [q for q in cause.evidence if fold(q.quote) and fold(q.quote) in texts.get(q.ref, "")]
        if len({quote.ref for quote in real}) >= 2:
            causes.append(cause.model_copy(update={"evidence": real}))
        else:
            faults.append(f"cause {number}: quote exact words from at least two of the mistaken items")
    return causes, faults


async def _try_patch(bench: Workbench, rows: list[Row], before: list[Any], after: list[Any]) -> tuple[int, int]:
    """How many items the decision model's own answer gets right only with the patch, and only without it."""
    both = [index for index in range(len(rows)) if before[index] and after[index]]
    part = [rows[index] for index in both]
    truth = [row.label.label for row in part]
    was, now = [(await bench.predict(None, part, [side[i] for i in both])).choices == truth for side in (before, after)]
    return int((now & ~was).sum()), int((was & ~now).sum())
