"""Reports, as people read them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .terminal import console, number, percent, plain, table

if TYPE_CHECKING:
    from ..domain.budget import Usage
    from ..domain.definition import ClassifierDefinition, CyclotronDefinition
    from ..domain.items import Item
    from ..domain.metrics import Interval
    from ..domain.status import Status
    from ..jobs.estimate import Estimate
    from ..jobs.report import ClassifierReport
    from ..jobs.run import RunReport
    from .options import Shared

DETAILED_CLASSIFIERS = 4
DETAILED_LABELS = 12


def needs(estimate: Estimate) -> str:
    cost = "an unknown amount" if estimate.max_dollars is None else f"at most ${estimate.max_dollars:,.4f}"
    rejected = f" {estimate.rejected:,} are past the provider's limits." if estimate.rejected else ""
    return f"{estimate.items:,} items need {estimate.requests:,} new requests, costing {cost}.{rejected}"


def show_dry_run(
    work: Iterable[tuple[CyclotronDefinition, Iterable[Item], Path]], folder: Path, shared: Shared
) -> None:
    """`work` has each run's definition, items and store, and `folder` is their workspace."""
    import asyncio

    from ..jobs.estimate import estimate

    found = asyncio.run(estimate(work, shared.cache or folder))
    words = f"{needs(found)} Learning may add more, up to the ceiling."
    click.echo(found.model_dump_json() if shared.as_json else words)


def spending(usage: Usage) -> str:
    calls = f", {usage.optimizer_calls:,} optimizer calls" if usage.optimizer_calls else ""
    cost = f", ${usage.dollars:,.4f}" if usage.dollars else ""
    return f"{usage.requests:,} requests{calls}{cost}"


def show_run(run: RunReport, definition: CyclotronDefinition) -> None:
    out = console()
    out.print(
        plain(f"{run.name}: {run.items:,} items decided, {run.reviews:,} reviewed, in {run.directory}"), style="bold"
    )
    if len(run.classifiers) <= DETAILED_CLASSIFIERS:
        for classifier in definition.classifiers:
            _show_classifier(classifier, run.classifiers[classifier.id], run.reviews < run.items)
        return
    rows = [
        (
            name,
            r.version,
            percent(r.accuracy),
            *map(percent, (r.macro_f1, r.recent.macro_f1, r.recent_raw.macro_f1)),
            number(r.recent.ece),
        )
        for name, r in run.classifiers.items()
    ]
    out.print(
        table(["classifier", "version", "accuracy", "macro-F1", "recent macro-F1", "recent raw", "recent ECE"], rows)
    )


def _show_classifier(classifier: ClassifierDefinition, report: ClassifierReport, partly_reviewed: bool) -> None:
    out, overall = console(), report.overall
    serving = f"{report.refits} refits" if report.has_head else "no head, so the raw answer serves"
    out.print(f"\n{classifier.id}: version {report.version}, {report.promotions} promotions, {serving}", style="bold")
    if not overall.count:
        out.print("No decided item has a label, so nothing can be measured.")
        return
    curve = [
        (
            f"{s.start + 1:,}-{s.end:,}",
            *map(percent, (s.accuracy, s.raw_accuracy, s.majority_accuracy, s.macro_f1, s.raw_macro_f1)),
        )
        for s in report.curve
    ]
    out.print(table(["items", "accuracy", "raw model", "majority", "macro-F1", "raw model"], curve))
    out.print(
        f"Over all {overall.count:,} labels: accuracy {_within(overall.accuracy, overall.accuracy_interval)}, "
        f"balanced accuracy {percent(overall.balanced_accuracy)}, macro-F1 {percent(overall.macro_f1)}, "
        f"Brier {number(overall.brier)}, log loss {number(overall.log_loss)}, ECE {number(overall.ece)}."
        + (f" Accuracy after review: {percent(report.accuracy_after_review)}." if partly_reviewed else "")
    )
    if len(classifier.labels) <= DETAILED_LABELS:
        rows = [
            (
                label,
                f"{m.support:,}",
                _within(m.precision, m.precision_interval),
                _within(m.recall, m.recall_interval),
                percent(m.f1),
            )
            for label, m in zip(classifier.labels, overall.per_class, strict=True)
        ]
        out.print(table(["label", "items", "precision", "recall", "F1"], rows))


def _within(share: float | None, interval: Interval | None) -> str:
    return percent(share) + (f" ({interval[0] * 100:.0f}-{interval[1] * 100:.0f})" if interval else "")


def status_lines(status: Status) -> list[str]:
    who, alignment, calibration, rate = status.cyclotron, status.alignment, status.calibration, status.review_rate
    lines = [
        f"{who.id} / {who.classifier}: version {who.version}, {who.refits} refits. {who.serving}",
        f"  Alignment    accuracy {percent(alignment.accuracy)}, precision {percent(alignment.precision)}, "
        f"recall {percent(alignment.recall)}. {alignment.measured_on}",
        f"  Calibration  says {percent(calibration.says_sure)} sure, is {percent(calibration.is_right)} right",
        f"  Review       {rate.rate:.0%} ({rate.state}). {rate.reason} {rate.next_step or ''}",
        f"  Waiting      {status.pending.decisions_awaiting_review:,} decisions await review",
    ]
    if unreviewed := alignment.unreviewed:
        estimate = _within(unreviewed.estimate, (unreviewed.low, unreviewed.high))
        lines.append(f"  Unreviewed   {unreviewed.decisions:,} decisions, an estimated {estimate} right")
    if status.last_change:
        lines.append(f"  Last change  {status.last_change.summary}")
    if status.pending.stale_since:
        lines.append(f"  Stale        since {status.pending.stale_since:%Y-%m-%d %H:%M} UTC, after a correction")
    return [plain(line) for line in lines]
