"""`cyclotron replay`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .exits import FAILED, PAUSED, RESUME, leave
from .options import FILE, FOLDER, Shared, shared_options
from .summary import show_estimate, show_run, spending
from .terminal import progress_bars

if TYPE_CHECKING:
    from ..actors.replaying import ReviewMode
    from ..jobs.replay import ReplayReport


@click.command()
@click.argument("config", type=FILE)
@click.argument("data", type=FILE)
@click.option("--out", type=FOLDER, required=True, help="Where the store and decisions.jsonl go.")
@click.option("--limit", type=click.IntRange(min=1), help="Stop after this many items.")
@click.option("--seeds", type=click.IntRange(min=1), help="Run this many seeds in parallel.")
@click.option("--shuffle", is_flag=True, help="Let the seed decide the order of the items too.")
@click.option(
    "--review", type=click.Choice(["all", "program"]), default="all",
    help="Reveal every label, or only those that the review program asks for.",
)  # fmt: skip
@shared_options
def replay(
    config: Path,
    data: Path,
    out: Path,
    limit: int | None,
    seeds: int | None,
    shuffle: bool,
    review: ReviewMode,
    shared: Shared,
) -> None:
    """Decide each item, reveal its label, and learn. The same command again resumes."""
    import asyncio

    from ..domain.definition import CyclotronDefinition
    from ..jobs import replay as job
    from ..jobs.estimate import estimate

    definition = CyclotronDefinition.load(config)
    if shared.dry_run:
        runs = job.plan_runs(definition, data, out, limit, seeds, shuffle, review)
        work = [(run.definition, run.rows, run.directory) for run in runs]
        return show_estimate(asyncio.run(estimate(work, shared.cache or out)), shared.as_json)
    options = shared.authorized([definition])
    with progress_bars() as bars:
        report = asyncio.run(
            job.replay(
                definition,
                data,
                out,
                limit=limit,
                seeds=seeds,
                shuffle=shuffle,
                review=review,
                on_progress=bars,
                **options,
            )
        )
    if shared.as_json:
        click.echo(report.model_dump_json())
    else:
        for run in report.runs:
            show_run(run, definition)
        click.echo(f"{spending(report.usage)}, {report.seconds:.1f} s.")
    return exit_after(report)


def exit_after(report: ReplayReport) -> None:
    notes = [
        f"{run.name}: item {item} failed: {reason}" for run in report.runs for item, reason in run.failures.items()
    ]
    notes += [f"{run.name}: {run.failed:,} items failed and were skipped." for run in report.runs if run.failed]
    notes += [f"{run.name} {run.state} after {run.items:,} items: {run.reason}." for run in report.runs if run.reason]
    states = {run.state for run in report.runs}
    if notes:
        status = PAUSED if "paused" in states and "stopped" not in states else FAILED
        leave(status, "\n".join(notes + [RESUME] * (states != {"done"})))
