"""Runs a job of any kind."""

from __future__ import annotations

from ..domain.definition import CyclotronDefinition
from .job import Job, Outcome
from .refit import refit
from .services import Services


async def run_job(definition: CyclotronDefinition, job: Job, services: Services) -> Outcome:
    return await refit(definition, job, services)
