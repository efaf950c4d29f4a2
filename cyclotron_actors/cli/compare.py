"""`cyclotron compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .exits import FAILED, leave
from .options import FOLDER, Shared, shared_options
from .summary import DETAILED_CLASSIFIERS, needs
from .terminal import console, number, percent, plain, progress_bars, table

if TYPE_CHECKING:
    from ..jobs.compare_preflight import Preflight
    from ..jobs.compare_report import ClassifierComparison, ComparisonReport
    from ..jobs.estimate import Estimate

SHOWN_DISAGREEMENTS = 10


@click.command()
@click.argument("first", type=FOLDER, metavar="RUN")
@click.argument("second", type=FOLDER, metavar="[RUN]", required=False)
@click.option("--out", type=FOLDER, help="Where the answers and comparison.json go. By default, beside the first RUN.")
@click.option("--limit", type=click.IntRange(min=1), default=200, show_default=True, help="The most items to compare.")
@shared_options
def compare(first: Path, second: Path | None, out: Path | None, limit: int, shared: Shared) -> None:
    """Compare two runs on protected items, or one run's first version with its last. Neither store changes."""
    import asyncio

    from ..jobs import compare as job

    frozen, path = asyncio.run(job.prepare(first, second, out, limit))
    if path.exists():
        click.echo(plain(f"Resuming with the versions frozen in {path}; delete it to start anew."), err=True)
    if shared.dry_run:
        return _show_preflight(frozen, asyncio.run(frozen.estimate(shared.cache or path.parent)), shared.as_json)
    asked = [frozen.sides[side].definition for sides, _ in frozen.lacking() for side in sides]
    options = shared.authorized(asked, learns=False)
    with progress_bars() as bars:
        report = asyncio.run(job.finish(frozen, path, (), bars, options))
    if shared.as_json:
        click.echo(report.model_dump_json())
    else:
        _show_report(report)
        click.echo(plain(f"\n{report.requests:,} requests. The whole report is in {path.with_name(job.REPORT_FILE)}"))
    if report.failed:
        leave(FAILED, f"{report.failed:,} items were rejected by the provider, and count for neither side.")
    return None


def _show_preflight(frozen: Preflight, estimate: Estimate, as_json: bool) -> None:
    import orjson

    if as_json:
        selection = {"counts": frozen.counts, "eligible": frozen.eligible, "excluded": frozen.excluded}
        return click.echo(orjson.dumps(estimate.model_dump() | selection | {"fingerprint": frozen.fingerprint}))
    lines = [f"{len(frozen.cases):,} of {frozen.eligible:,} shared protected items are selected."]
    lines += [f"  {name}: {_listed(counts)}" for name, counts in frozen.counts.items()]
    lines += [f"Left out: {_listed(frozen.excluded)}."] if frozen.excluded else []
    return click.echo(plain("\n".join([*lines, needs(estimate)])))


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _show_report(report: ComparisonReport) -> None:
    out = console()
    for name, result in report.classifiers.items():
        out.print(plain(f"{name}: {result.verdict}"), style="bold")
        if len(report.classifiers) <= DETAILED_CLASSIFIERS:
            _show_details(report, result)
    for note in report.notes:
        out.print(plain(note))


def _show_details(report: ComparisonReport, result: ClassifierComparison) -> None:
    from ..domain.items import text_of

    out, (low, high) = console(), result.interval
    rows = [
        (name, side.version, kind, *map(percent, (m.accuracy, m.precision, m.recall, m.f1)), number(m.brier))
        for name, side in ((report.first, result.first), (report.second, result.second))
        for kind, m in (("final", side.final), ("raw", side.raw))
    ]
    out.print(table(["run", "version", "answer", "accuracy", "precision", "recall", "F1", "Brier"], rows, left=3))
    rates = f"of {' or '.join(result.positive_labels)}" if result.positive_labels else "means over the labels"
    absent = [label for label, count in result.counts.items() if not count]
    out.print(
        plain(
            f"{report.second} fixed {result.fixed:,} items and broke {result.broke:,}. "
            f"The change is {result.change * 100:+.1f} points (about 95%: {low * 100:+.1f} to {high * 100:+.1f}). "
            f"Precision, recall and F1 are {rates}." + (f" No item is labelled {', '.join(absent)}." if absent else "")
        )
    )
    if shown := result.disagreements[:SHOWN_DISAGREEMENTS]:
        out.print(f"\nDisagreements, {len(shown)} of {len(result.disagreements):,}:")
        cells = [(d.item_id, d.label, *d.said, " ".join(text_of(d.values).split())[:80]) for d in shown]
        out.print(table(["item", "label", report.first, report.second, "text"], cells, left=5))
