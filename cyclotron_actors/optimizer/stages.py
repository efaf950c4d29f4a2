"""Runs a round's stages side by side. Each asks the optimizer for ideas that change one part of the context."""

from __future__ import annotations

import asyncio
from functools import partial

from ..domain.ideas import Idea, Stage
from ..domain.learning_events import StageFinished
from .briefing import Brief
from .builtin import builtin_ideas
from .conversation import consult, side_by_side
from .diagnosis import diagnose
from .drafts import write_rubrics
from .proposals import read_ideas
from .workbench import Workbench


async def propose(bench: Workbench, brief: Brief) -> list[Idea]:
    stages, settings = bench.job.stages if brief.rows else (), bench.settings
    ideas = []
    if settings.diagnosis and settings.uses_llm and {"rubric", "questions"} & set(stages):
        ideas = [idea for idea in await diagnose(bench, brief) if idea.stage in stages]
    for stage, (found, faults) in zip(stages, await side_by_side(_run(bench, brief, s) for s in stages), strict=True):
        summary = f"{len(found)} ideas" + (f"; rejected: {' '.join(faults)[:600]}" if faults else "")
        status = "proposed" if found else "failed" if faults else "nothing"
        bench.outcome.events.append(
            StageFinished(classifier=bench.classifier.id, stage=stage, status=status, summary=summary)
        )
        ideas += found
    return ideas


async def _run(bench: Workbench, brief: Brief, stage: Stage) -> tuple[list[Idea], list[str]]:
    if bench.settings.uses_llm and stage == "rubric":
        return await write_rubrics(bench, brief)
    if bench.settings.uses_llm:
        return await consult(bench.services, brief.messages(stage), stage, partial(read_ideas, stage, brief))
    embeddings = await bench.services.embeddings(brief.rows) if stage == "examples" else None
    # Mining takes up to a second, during which the wheel has decisions to score.
    return await asyncio.to_thread(builtin_ideas, stage, brief, embeddings)
