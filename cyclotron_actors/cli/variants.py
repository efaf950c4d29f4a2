"""The comparison table of a replay with several runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .summary import DETAILED_CLASSIFIERS
from .terminal import console, plain, table

if TYPE_CHECKING:
    from ..jobs.comparison import Figure, Scores
    from ..jobs.replay import ReplayReport


def show_variants(report: ReplayReport) -> None:
    out, variants = console(), report.comparison
    names = list(dict.fromkeys(name for variant in variants for name in variant.classifiers))
    sections: dict[str, list[Scores | None]] = {name: [v.classifiers.get(name) for v in variants] for name in names}
    if len(names) > DETAILED_CLASSIFIERS:
        sections = {f"mean of {len(names)} classifiers": [variant.overall for variant in variants]}
    for title, column in sections.items():
        for label, key in (("accuracy", "accuracy"), ("macro-F1", "macro_f1")):
            rows = [(v.name, *_cells(getattr(s, key))) for v, s in zip(variants, column, strict=True) if s]
            headers = [f"{title}: {label}", "mean", "interval", "difference", "interval"][: 3 + 2 * (len(variants) > 1)]
            out.print(table(headers, [row[: len(headers)] for row in rows]), end="")
    costs = [
        (
            v.name,
            f"{v.finished} of {v.runs}",
            "" if v.labels is None else f"{v.labels:,.0f}",
            f"{v.requests:,}",
            f"{v.optimizer_calls:,}",
            "unknown" if v.dollars is None else f"${v.dollars:,.4f}",
        )
        for v in variants
    ]
    out.print(table(["variant", "runs done", "labels", "requests", "LLM calls", "cost"], costs))
    paired = " Differences are in points from the first variant, paired by seed and item." * (len(variants) > 1)
    out.print(f"Intervals are 95%, over items and seeds.{paired} A shared answer costs the run that asked first.")
    if report.picture:
        out.print(plain(f"Learning curves: {report.picture}"), soft_wrap=True)


def _cells(figure: Figure) -> list[str]:
    cells = [f"{figure.mean:.1%}", "{:.1f} to {:.1f}".format(*(100 * end for end in figure.interval)), "", ""]
    if figure.difference is not None and (within := figure.difference_interval):
        cells[2:] = f"{100 * figure.difference:+.1f}", "{:+.1f} to {:+.1f}".format(*(100 * end for end in within))
    return cells
