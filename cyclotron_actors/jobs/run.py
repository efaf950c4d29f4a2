"""One run of a replay: a definition, its data, and the store that it fills."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import orjson

from ..actors.replaying import FILE_STREAM, ReviewMode, Stream
from ..client.cyclotron import Cyclotron
from ..client.streaming import stream_items
from ..domain.budget import Usage
from ..domain.definition import CyclotronDefinition
from ..domain.errors import CacheMiss, CeilingReached, CyclotronError
from ..domain.record import Record
from ..store.database import storage_errors
from ..store.store import Store
from .report import ClassifierReport, Scorer
from .rows import Rows

PAGE = 2000
DECISIONS_FILE = "decisions.jsonl"

OnProgress = Callable[[str, int, int], object]
"""Given a run's name, its rows done, and its rows in all."""
RunState = Literal["done", "paused", "stopped"]


@dataclass(frozen=True, slots=True)
class Run:
    name: str
    directory: Path
    definition: CyclotronDefinition
    rows: Rows
    review: ReviewMode


class RunReport(Record):
    name: str
    directory: str
    state: RunState
    """Paused at a ceiling, or stopped by a failure. The same call resumes either."""
    reason: str | None
    items: int
    failed: int
    """Items that the provider rejected for good. `failures` has the first few, by item id."""
    failures: dict[str, str]
    reviews: int
    digest: str
    seconds: float
    usage: Usage
    """Over all invocations of this run."""
    classifiers: dict[str, ClassifierReport]


def state_after(error: Exception | None) -> RunState:
    return "done" if error is None else "paused" if isinstance(error, CeilingReached | CacheMiss) else "stopped"


async def replay_run(cyclotron: Cyclotron, run: Run, on_progress: OnProgress | None) -> RunReport:
    """The decisions file is written anew from the log, beside the replay, so it is whole after any crash."""
    started, coordinator = time.perf_counter(), cyclotron.connection.coordinator
    stream = Stream(FILE_STREAM, len(run.rows), run.review, cyclotron.connection.terms)
    partial = run.directory / f"{DECISIONS_FILE}.partial"
    cursor = scored = 0
    with storage_errors(partial), partial.open("wb") as file:
        scorer = Scorer(run.definition, run.rows.truth, file)
        async with aclosing(stream_items(cyclotron.connection, stream, lambda: run.rows)) as updates:
            async for progress in updates:
                while progress.rows - progress.failed - scored >= (1 if progress.finished else PAGE // 2):
                    events = orjson.loads(await coordinator.read(Store.events, cursor, PAGE, ["decision"]))
                    scorer.add(events)
                    cursor, scored = events[-1]["seq"], scorer.items
                if on_progress:
                    on_progress(run.name, progress.rows, stream.rows)
    partial.replace(run.directory / DECISIONS_FILE)
    if progress.error and not isinstance(progress.error, CyclotronError):
        raise progress.error
    failures = await cyclotron.trace_events(limit=5, types=["item_failed"])
    versions = {c.id: (await cyclotron.versions(c.id))[-1] for c in run.definition.classifiers}
    return RunReport(
        name=run.name,
        directory=str(run.directory),
        state=state_after(progress.error),
        reason=progress.error and str(progress.error),
        items=scorer.items,
        failed=progress.failed,
        failures={event.item_id: event.reason for event in failures if event.type == "item_failed" and progress.failed},
        reviews=scorer.reviews,
        digest=scorer.digest,
        usage=await cyclotron.usage(),
        classifiers=scorer.report(versions),
        seconds=time.perf_counter() - started,
    )
