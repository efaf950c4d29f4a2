"""Runs a job of any kind."""

from __future__ import annotations

from ..domain.definition import CyclotronDefinition
from .gate import gather_evidence
from .job import Job, Outcome
from .refit import refit
from .round import run_round
from .services import Services
from .workbench import Workbench


async def run_job(definition: CyclotronDefinition, job: Job, services: Services) -> Outcome:
    if job.kind == "refit":
        return await refit(definition, job, services)
    bench = Workbench(definition, job, services)
    await (run_round if job.kind == "round" else gather_evidence)(bench)
    outcome = bench.outcome
    needed = {head for trial in outcome.trials for pair in trial.frozen for head in (pair.incumbent, pair.idea)}
    outcome.frozen = {name: head for name, head in outcome.frozen.items() if name in needed}
    return outcome
