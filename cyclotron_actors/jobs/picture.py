"""The learning curves of a replay's variants, as one picture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..store.database import storage_errors
from .comparison import Variants
from .run import RunReport

PICTURE_FILE = "learning-curves.svg"
MAX_PANELS = 4
MAX_LINES = 20
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


def draw_curves(variants: Variants, out: Path) -> Path | None:
    """A row per classifier, or one for their mean if they are many. None if no run has finished with a label."""
    finished = {name: [r for _, r in runs if r.state == "done"] for name, runs in list(variants.items())[:MAX_LINES]}
    reports = [report for runs in finished.values() for report in runs]
    if not (names := list({name: None for r in reports for name, own in r.classifiers.items() if own.curve})):
        return None
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import PercentFormatter

    panels = {name: [name] for name in names} if len(names) <= MAX_PANELS else {f"{len(names)} classifiers": names}
    styles = {name: {"color": f"C{index}", "marker": "os"[index // 10]} for index, name in enumerate(finished)}
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 3.2 * len(panels) + 0.25 * len(finished) + 0.6), layout="constrained")
        for (title, members), row in zip(panels.items(), figure.subplots(len(panels), 2, squeeze=False), strict=True):
            for axes, (key, label) in zip(row, (("accuracy", "accuracy"), ("macro_f1", "macro-F1")), strict=True):
                ends: set[int] = set()
                for name, runs in finished.items():
                    if points := _points(runs, members, key):
                        x, y, color = list(points), list(points.values()), styles[name]["color"]
                        axes.plot(x, [*map(np.mean, y)], markersize=4, **styles[name])
                        axes.fill_between(x, [*map(min, y)], [*map(max, y)], color=color, alpha=0.15, linewidth=0)
                        raw = _points(runs, members, f"raw_{key}")
                        axes.plot(list(raw), [*map(np.mean, raw.values())], ":", color=color)
                        ends.update(x)
                axes.set(title=f"{title}: {label} since the last point", xlabel="items decided", xscale="log")
                ticks = sorted(ends)[:: -(1 + len(ends) // 8)]
                axes.set_xticks(ticks, [f"{end:,}" for end in ticks])
                axes.minorticks_off()
                axes.yaxis.set_major_formatter(PercentFormatter(1))
                axes.grid(alpha=0.3)
        lines = [Line2D([], [], **style) for style in styles.values()] + [Line2D([], [], linestyle=":", color="grey")]  # type: ignore[arg-type]
        # An SVG file cannot hold control characters.
        labels = ["".join(filter(str.isprintable, name))[:110] for name in finished] + ["the raw model"]
        figure.legend(lines, labels, loc="outside lower center", frameon=False, title="Bands span the seeds.")
        with storage_errors(path := out / PICTURE_FILE):
            figure.savefig(path, metadata={"Date": None})
    return path


def _points(runs: Sequence[RunReport], classifiers: Sequence[str], key: str) -> dict[int, list[float]]:
    """By the number of items decided, each run's mean over the classifiers."""
    points = defaultdict(list)
    for run in runs:
        own = defaultdict(list)
        for stretch in (s for name in classifiers if name in run.classifiers for s in run.classifiers[name].curve):
            if (value := getattr(stretch, key)) is not None:
                own[stretch.end].append(value)
        for end, values in own.items():
            points[end].append(float(np.mean(values)))
    return dict(sorted(points.items()))
