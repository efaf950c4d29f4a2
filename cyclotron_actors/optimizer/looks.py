"""What a person's calls need to read inside a wheel. Each has the form of `run_job`, and pays for nothing."""

from __future__ import annotations

from collections.abc import Sequence

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.ideas import Idea, Stage
from .briefing import gather_brief
from .drafts import drafting
from .job import Job
from .proposals import example_of, unusable
from .services import Services
from .transports import Messages

_EXAMPLE_ROWS = 20_000


async def preview(stage: Stage, definition: CyclotronDefinition, job: Job, services: Services) -> Messages:
    brief = await gather_brief(definition, job, services)
    return (await drafting(brief, services) if stage == "rubric" else brief).messages(stage)


async def checked(
    idea: Idea, example_ids: Sequence[str] | None, definition: CyclotronDefinition, job: Job, services: Services
) -> Idea:
    """The idea with its examples filled in, if it applies to the context that serves."""
    brief = await gather_brief(definition, job, services)
    if example_ids is not None:
        rows = {row.item_id: row for row in await services.rows(["training"], _EXAMPLE_ROWS)}
        if strangers := [item for item in example_ids if item not in rows]:
            raise InvalidInput(
                f"item {strangers[0]!r} cannot be an example: only the newest {_EXAMPLE_ROWS:,} labelled items of the "
                "training partition can; choose another"
            )
        examples = tuple(example_of(rows[item], brief) for item in example_ids)
        idea = idea.model_copy(update={"change": idea.change.model_copy(update={"examples": examples})})
    if fault := unusable(idea.change, brief):
        raise InvalidInput(f"this idea cannot be tried: {fault}")
    return idea
