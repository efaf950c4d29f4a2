"""`replay`: labelled data through one or more definitions, under one cache and one ceiling."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Unpack

from ..actors.replaying import ReviewMode
from ..client.workspace import Workspace, WorkspaceOptions
from ..domain.budget import Usage
from ..domain.errors import CyclotronError, InvalidInput
from ..domain.keys import ambient_keys, mask
from ..domain.record import Record
from ..optimizer.transports import Transport
from ..providers.user import BatchedDecisionModel
from ..runtime.admission import runs_at_once
from ..store.database import storage_errors
from .comparison import VariantReport, compare_variants
from .picture import draw_curves
from .rows import Data
from .run import OnProgress, Run, RunReport, replay_run
from .variants import Definitions, Vary, plan_runs


class ReplayReport(Record):
    requests: int
    """New attempts in this invocation, as are `optimizer_calls` and `usage`."""
    optimizer_calls: int
    seconds: float
    """From the first run's start to the last one's end, so without starting and stopping the first actors."""
    usage: Usage
    runs: tuple[RunReport, ...]
    comparison: tuple[VariantReport, ...] = ()
    """Where there are several runs, as is `picture`, the path of their learning curves."""
    picture: str | None = None


async def replay(
    definition: Definitions,
    data: Data,
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    seeds: int | None = None,
    vary: Vary | None = None,
    shuffle: bool = False,
    review: ReviewMode = "all",
    parallel: int | None = None,
    homes: Sequence[str] = (),
    model: BatchedDecisionModel | None = None,
    optimizer: Transport | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[WorkspaceOptions],
) -> ReplayReport:
    """Decide each item, reveal its labels, learn. `data` is a file or labelled items. The same call again resumes.

    Several definitions, `seeds` and `vary` make several runs. `parallel` of them run at once, by default as many as
    the memory and cores allow, and one that fails is reported as stopped while the others go on. Their stores are
    dealt out to the nodes named in `homes`, or else are on the caller's own.
    """
    if parallel is not None and parallel < 1:
        raise InvalidInput("parallel must be at least 1")
    began = time.perf_counter()
    variants = plan_runs(definition, data, Path(out), limit, seeds, shuffle, review, vary)
    runs, homes = [run for own in variants.values() for run in own], [homes] if isinstance(homes, str) else homes
    checking = time.perf_counter() - began
    spans: list[tuple[float, float]] = []
    errors: list[Exception] = []

    async def go(run: Run, home: str | None) -> RunReport:
        report, done = None, 0

        def note(name: str, rows: int, total: int) -> None:
            nonlocal done
            done = rows
            if on_progress:
                on_progress(name, rows, total)

        try:
            async with (
                admitted,
                workspace.open(run.directory, run.definition, model, optimizer, editions=False, home=home) as cyclotron,
            ):
                with storage_errors(run.directory):
                    run.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                started = time.perf_counter()
                report = await replay_run(cyclotron, run, note)
                spans.append((started, time.perf_counter()))
        except Exception as error:
            errors.append(error)
            return report or _stopped(run, done, error)
        return report

    async with Workspace(out, **options) as workspace:
        if len(runs) > 1:
            runtime = (await workspace.commons()).runtime
            for home in homes:
                await runtime.home(home)
            parallel = parallel or await runs_at_once(runtime, [run.definition for run in runs], homes)
            for run in runs if on_progress else ():
                on_progress(run.name, 0, len(run.rows))  # type: ignore[misc]
        admitted = asyncio.Semaphore(parallel or 1)
        reports = await asyncio.gather(*map(go, runs, cycle(homes or [None])))
        if not spans:
            raise errors[0]
        usage = await workspace.usage()
    seconds = checking + max(end for _, end in spans) - min(start for start, _ in spans)
    report = ReplayReport(
        requests=usage.requests, optimizer_calls=usage.optimizer_calls, seconds=seconds, usage=usage, runs=reports
    )
    if len(runs) == 1:
        return report
    in_order = iter(reports)
    results = {name: [(run, next(in_order)) for run in own] for name, own in variants.items()}
    comparison = await asyncio.to_thread(compare_variants, results)
    picture = await asyncio.to_thread(draw_curves, results, Path(out))
    return report.model_copy(update={"comparison": tuple(comparison), "picture": picture and str(picture)})


def _stopped(run: Run, items: int, error: Exception) -> RunReport:
    """For a run that ended without a report of its own."""
    reason = (
        str(error) if isinstance(error, CyclotronError) else mask(f"{type(error).__name__}: {error}", ambient_keys())
    )
    return RunReport(
        name=run.name,
        directory=str(run.directory),
        state="stopped",
        reason=reason,
        items=items,
        failed=0,
        failures={},
        reviews=0,
        digest="",
        seconds=0,
        usage=Usage(),
        classifiers={},
    )
