"""`cyclotron replay`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .exits import FAILED, PAUSED, RESUME, leave
from .options import FILE, FOLDER, Shared, shared_options
from .summary import show_dry_run, show_run, spending
from .terminal import progress_bars
from .variants import show_variants

if TYPE_CHECKING:
    from ..jobs.replay import ReplayReport


def _parse_vary(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[Any]]:
    """Values are read as a TOML list if they make one, and else split at commas, each as TOML or as plain text."""
    import tomllib

    def read(text: str, otherwise: list[Any]) -> list[Any]:
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return list(tomllib.loads(f"values = [{text}]")["values"]) or otherwise
        return otherwise

    vary = {}
    for key, equals, text in (each.partition("=") for each in given):
        if not (key.strip() and equals) or key.strip() in vary:
            raise click.BadParameter("write each key once, with its values, as in learning.text_features=true,false")
        vary[key.strip()] = read(text, [read(part, [part.strip()])[0] for part in text.split(",")])
    return vary


@click.command()
@click.argument("configs", metavar="CONFIG...", type=FILE, nargs=-1, required=True)
@click.argument("data", type=FILE)
@click.option("--out", type=FOLDER, required=True, help="Where the store and decisions.jsonl go.")
@click.option("--limit", type=click.IntRange(min=1), help="Stop after this many items.")
@click.option("--seeds", type=click.IntRange(min=1), help="Run this many seeds in parallel.")
@click.option(
    "--vary", metavar="KEY=A,B", multiple=True, callback=_parse_vary,
    help="Run each of these values of a config key in parallel. May be repeated.",
)  # fmt: skip
@click.option("--shuffle", is_flag=True, help="Let the seed decide the order of the items too.")
@click.option(
    "--review", type=click.Choice(["all", "program"]), default="all",
    help="Reveal every label, or only those that the review program asks for.",
)  # fmt: skip
@click.option("--parallel", type=click.IntRange(min=1), help="Runs at once. By default, what memory and cores allow.")
@click.option("--home", "homes", metavar="NODE", multiple=True, help="Deal the stores out to these nodes of a cluster.")
@shared_options
def replay(
    configs: tuple[Path, ...],
    data: Path,
    out: Path,
    parallel: int | None,
    homes: tuple[str, ...],
    shared: Shared,
    **plan: Any,
) -> None:
    """Decide each item, reveal its label, and learn. The same command again resumes.

    Several configs, seeds or values run in parallel under one cache and one ceiling, and end with a comparison.
    """
    import asyncio

    from ..domain.definition import CyclotronDefinition
    from ..jobs import replay as job
    from ..jobs.variants import plan_runs, variants_of

    loaded = [CyclotronDefinition.load(config) for config in configs]
    names = [[each.id for each in loaded], [config.stem for config in configs], [*map(str, configs)]]
    distinct = next((each for each in names if len(set(each)) == len(configs)), None)
    definitions = dict(zip(distinct, loaded, strict=True)) if distinct else loaded
    if shared.dry_run:
        runs = [run for own in plan_runs(definitions, data, out, **plan).values() for run in own]
        work = [(run.definition, run.rows, run.directory) for run in runs]
        return show_dry_run(work, out, shared)
    variants = [variant.definition for variant in variants_of(definitions, plan["vary"])]
    options: dict[str, Any] = {**plan, **shared.authorized(variants)}
    with progress_bars() as bars:
        report = asyncio.run(
            job.replay(definitions, data, out, parallel=parallel, homes=homes, on_progress=bars, **options)
        )
    if shared.as_json:
        click.echo(report.model_dump_json())
    else:
        show_variants(report) if report.comparison else show_run(report.runs[0], variants[0])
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
