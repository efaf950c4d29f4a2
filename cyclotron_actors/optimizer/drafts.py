"""An LLM's rubrics build on each other before the gate, which proves one large gain far sooner than several small."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..domain.ideas import Idea
from ..domain.labels import Row
from .briefing import Brief, dealt, direction, is_wrong
from .conversation import consult
from .proposals import read_ideas
from .refit import BACKFILL_ITEMS
from .scoring import predictions
from .services import Answers, Services
from .workbench import Workbench

_REVISIONS = 2
_RECENT = 64
_ERRORS, _CONTRASTS = 12, 4
"""Before a rubric is revised, it is tried on recent items that its parent got wrong, and on a few that it got right."""
_FEWEST_ERRORS = 3
_FOR_THE_SCREEN = 0.6
"""The share of a round's grant that those tries leave alone."""


async def drafting(brief: Brief, services: Services) -> Brief:
    """The rubric stage's brief. It shows the leading rubric with its own mistakes, not those of an earlier version."""
    brief = replace(brief, draft=brief.history.get(brief.portfolio.draft or ""))
    serving = brief.portfolio.active.number
    rows = [row for row in brief.rows[-BACKFILL_ITEMS:] if brief.draft or row.label.version != serving]
    (answers,) = await services.answers(rows, [brief.drafted], ask=False)
    return _answering(brief, rows, answers)


async def write_rubrics(bench: Workbench, brief: Brief) -> tuple[list[Idea], list[str]]:
    """The LLM's rubrics, last revision first, and what was wrong with its replies."""
    brief, reserve = await drafting(brief, bench.services), bench.requests_left * _FOR_THE_SCREEN
    ideas: list[Idea] = []
    faults: list[str] = []
    for revisions_left in range(_REVISIONS * bench.shares_requests, -1, -1):
        read = partial(read_ideas, "rubric", brief)
        found, wrong = await consult(bench.services, brief.messages("rubric"), "rubric", read)
        found = [idea for idea in found if idea.id not in {known.id for known in ideas}]
        ideas, faults = found + ideas, faults + wrong
        if not (revisions_left and found and (ahead := await _try_out(bench, brief, found, reserve))):
            break
        brief = ahead
    return ideas, faults


async def _try_out(bench: Workbench, brief: Brief, ideas: Sequence[Idea], reserve: float) -> Brief | None:
    """The brief for revising the best of the ideas, if that fixed more items than it broke and left some to fix."""
    recent = brief.rows[-_RECENT:][::-1]
    errors = list(dealt(filter(is_wrong, recent), direction))[:_ERRORS]
    rows = errors + list(dealt((row for row in recent if not is_wrong(row)), direction))[:_CONTRASTS]
    if len(errors) < _FEWEST_ERRORS or bench.requests_left - len(rows) < reserve:
        return None
    contexts = [idea.change.apply(bench.incumbent) for idea in ideas]
    # One item goes first, since the model may refuse every request that holds one of these texts.
    if not all(side[0] for side in await bench.ask(rows[:1], contexts)):
        return None
    sides = zip(ideas, await bench.ask(rows, contexts), strict=True)
    tried = {row.label.seq for row in rows}

    def mistakes(revised: Brief) -> int:
        return sum(is_wrong(row) for row in revised.rows if row.label.seq in tried)

    best = min((_answering(replace(brief, draft=idea), rows, answers) for idea, answers in sides), key=mistakes)
    return best if _FEWEST_ERRORS <= mistakes(best) < len(errors) else None


def _answering(brief: Brief, rows: Sequence[Row], answers: Sequence[Answers]) -> Brief:
    """The brief with the decision model's own answers as the predictions of those rows that have one."""
    given = {row.label.seq: answer for row, answer in zip(rows, answers, strict=True) if answer}
    choices = predictions(None, list(given.values()), len(brief.classifier.labels)).choices
    chosen = dict(zip(given, choices.tolist(), strict=True))
    labels = (row.label._replace(predicted=chosen.get(row.label.seq, row.label.predicted)) for row in brief.rows)
    return replace(brief, rows=[row._replace(label=label) for row, label in zip(brief.rows, labels, strict=True)])
