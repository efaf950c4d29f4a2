"""`cyclotron screen`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .exits import FAILED, PAUSED, RESUME, leave
from .options import FILE, FOLDER, Shared, shared_options
from .summary import needs, spending
from .terminal import console, plain, progress_bars, table

if TYPE_CHECKING:
    from ..domain.definition import CyclotronDefinition
    from ..jobs.screen import ScreenReport

SHOWN_ITEMS = 8


@click.command()
@click.argument("config", type=FILE)
@click.argument("data", type=FILE)
@click.option("--ideas", type=FILE, required=True, help="A TOML file of [[ideas]].")
@click.option("--out", type=FOLDER, required=True, help="Where the answers and screen.json go.")
@click.option("--limit", type=click.IntRange(min=1), help="Use only this many items.")
@click.option("--apply", "store", type=FOLDER, help="Submit the winner to the gate of the store in this folder.")
@shared_options
def screen(
    config: Path, data: Path, ideas: Path, out: Path, limit: int | None, store: Path | None, shared: Shared
) -> None:
    """Test several ideas at once on labelled data, and rank them. The same command again resumes."""
    import asyncio

    from ..domain.definition import CyclotronDefinition
    from ..jobs.screen import REPORT_FILE, Screen

    definition = CyclotronDefinition.load(config)
    job = Screen(definition, data, ideas, limit)
    if shared.dry_run:
        estimate = asyncio.run(job.estimate(shared.cache or out))
        return click.echo(estimate.model_dump_json() if shared.as_json else f"At the most, {needs(estimate)}")
    options = shared.authorized([definition], learns=False)
    with progress_bars() as bars:
        report = asyncio.run(job.run(out, bars, options))
    if shared.as_json:
        click.echo(report.model_dump_json())
    else:
        _show(report)
        click.echo(plain(f"{spending(report.usage)}. The whole report is in {out / REPORT_FILE}"))
    if report.reason:
        leave(PAUSED if report.state == "paused" else FAILED, f"The screen {report.state}: {report.reason}. {RESUME}")
    if store and report.winners:
        asyncio.run(_apply(report, store, definition))
        click.echo(plain(f"Submitted to {store}, whose gate will judge it on the labels that come next."), err=True)
    if report.failed:
        leave(FAILED, f"{report.failed:,} items were rejected by the provider, and count for no idea.")
    return None


async def _apply(report: ScreenReport, store: Path, definition: CyclotronDefinition) -> None:
    from ..client.cyclotron import Cyclotron

    opening = Cyclotron.open(store, definition, runtime="inline", cache_only=True, background=False, editions=False)
    async with opening as cyclotron:
        for winner in report.winners:
            await cyclotron.submit_idea(**dict(winner))


def _show(report: ScreenReport) -> None:
    out = console()
    for classifier in dict.fromkeys(idea.classifier for idea in report.ideas):
        ideas = [idea for idea in report.ideas if idea.classifier == classifier]
        rows = [
            (i.name, i.verdict.replace("_", " "), f"{i.items:,}")
            + ((f"{i.gain:+.3f}", "{:+.3f} to {:+.3f}".format(*i.interval), len(i.fixed), len(i.broke)) * bool(i.items))
            for i in ideas
        ]
        out.print(table([classifier, "verdict", "items", "gain", "95% interval", "fixed", "broke"], rows, left=2))
        best = ideas[0]
        if best.verdict != "winner":
            why = "The screen is unfinished." if report.reason else "No idea was shown to beat the config's context."
            out.print(f"No winner. {why}", style="bold")
            continue
        out.print(plain(f"The winner is {best.name}. {best.reason}"), style="bold")
        for verb, items in (("fixed", best.fixed), ("broke", best.broke)):
            more = f" and {len(items) - SHOWN_ITEMS:,} more" if len(items) > SHOWN_ITEMS else ""
            out.print(plain(f"It {verb} {', '.join(items[:SHOWN_ITEMS]) or 'no item'}{more}."))
    out.print("Gain is the fall in Brier score, so more is better.")
