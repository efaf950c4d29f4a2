"""`replay`: labelled data through one or more definitions, under one cache and one ceiling."""

from __future__ import annotations

import asyncio
import os
import time
from pathlib import Path
from typing import Unpack

from ..actors.replaying import ReviewMode
from ..client.workspace import Workspace, WorkspaceOptions
from ..domain.budget import Usage
from ..domain.definition import CyclotronDefinition
from ..domain.record import Record
from ..optimizer.transports import Transport
from ..providers.user import BatchedDecisionModel
from .rows import Data, Rows
from .run import OnProgress, Run, RunReport, replay_run


class ReplayReport(Record):
    requests: int
    """New attempts in this invocation, as are `optimizer_calls` and `usage`."""
    optimizer_calls: int
    seconds: float
    """Without starting and stopping the actors."""
    usage: Usage
    runs: tuple[RunReport, ...]


def plan_runs(
    definition: CyclotronDefinition,
    data: Data,
    out: Path,
    limit: int | None,
    seeds: int | None,
    shuffle: bool,
    review: ReviewMode,
) -> list[Run]:
    """Checks all the data. A single run's store is `out` itself, and several get a folder each inside it."""
    rows = Rows(data, definition, None if shuffle else limit, keep=shuffle)
    runs = []
    for seed in range(definition.seed, definition.seed + (seeds or 1)):
        name = f"seed-{seed}" if seeds else definition.id
        own = rows.shuffled(seed, limit) if shuffle else rows
        runs.append(Run(name, out / name if seeds else out, definition.model_copy(update={"seed": seed}), own, review))
    return runs


async def replay(
    definition: CyclotronDefinition,
    data: Data,
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    seeds: int | None = None,
    shuffle: bool = False,
    review: ReviewMode = "all",
    model: BatchedDecisionModel | None = None,
    optimizer: Transport | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[WorkspaceOptions],
) -> ReplayReport:
    """Decide each item, reveal its labels, learn. `data` is a file or labelled items. The same call again resumes."""
    began = time.perf_counter()
    runs = plan_runs(definition, data, Path(out), limit, seeds, shuffle, review)
    checking = time.perf_counter() - began
    spans: list[tuple[float, float]] = []

    async def go(run: Run) -> RunReport:
        async with workspace.open(run.directory, run.definition, model, optimizer, editions=False) as cyclotron:
            started = time.perf_counter()
            report = await replay_run(cyclotron, run, on_progress)
            spans.append((started, time.perf_counter()))
            return report

    async with Workspace(out, **options) as workspace:
        reports = await asyncio.gather(*map(go, runs))
        usage = await workspace.usage()
    seconds = checking + max(end for _, end in spans) - min(start for start, _ in spans)
    return ReplayReport(
        requests=usage.requests, optimizer_calls=usage.optimizer_calls, seconds=seconds, usage=usage, runs=reports
    )
