"""The learning curves of a replay's variants, as one picture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from math import ceil, floor, log
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..store.database import storage_errors
from .comparison import Variants
from .run import RunReport

PICTURE_FILE = "learning-curves.svg"
MAX_PANELS = 4
MAX_LINES = 20
_COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#777", "#bcbd22", "#17becf")
_MEASURES = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
_WIDTH, _HEIGHT, _MARGIN, _ROW = 400, 220, 50, 20
"""In pixels: a plot, the space on each side of it, and a row of the legend."""

Points = dict[int, list[float]]


def draw_curves(variants: Variants, out: Path) -> Path | None:
    """A row per classifier, or one for their mean if they are many. None if no run has finished with a label."""
    finished = {name: [r for _, r in runs if r.state == "done"] for name, runs in list(variants.items())[:MAX_LINES]}
    reports = [report for runs in finished.values() for report in runs]
    if not (names := list({name: None for r in reports for name, own in r.classifiers.items() if own.curve})):
        return None
    panels = {name: [name] for name in names} if len(names) <= MAX_PANELS else {f"{len(names)} classifiers": names}
    across, down = _WIDTH + 2 * _MARGIN, _HEIGHT + 2 * _MARGIN
    size = {"width": str(2 * across), "height": str(down * len(panels) + _ROW * (len(finished) + 2))}
    svg = Element("svg", size, xmlns="http://www.w3.org/2000/svg", style="font: 12px sans-serif")
    _add(svg, "rect", **size, fill="white")
    for row, (title, members) in enumerate(panels.items()):
        for column, (key, measure) in enumerate(_MEASURES.items()):
            plot = _add(svg, "g", transform=f"translate({column * across + _MARGIN} {row * down + _MARGIN})")
            heading = f"{title[:36]}: {measure} since the last point"
            _add(plot, "text", heading, x=_WIDTH / 2, y=-16, text_anchor="middle", font_weight="bold")
            lines = [(_points(runs, members, key), _points(runs, members, f"raw_{key}")) for runs in finished.values()]
            _plot(plot, lines)
    for index, name in enumerate([*finished, "Dotted lines are the raw model. Bands span the seeds."]):
        entry = _add(svg, "g", transform=f"translate({_MARGIN} {down * len(panels) + _ROW * (index + 0.5)})")
        _add(entry, "text", name[:130], x=32, y=4)
        if index < len(finished):
            _line(entry, [(0, 0), (24, 0)], index)
    with storage_errors(path := out / PICTURE_FILE):
        ElementTree.ElementTree(svg).write(path, encoding="utf-8")
    return path


def _plot(plot: Element, lines: Sequence[tuple[Points, Points]]) -> None:
    """Each line is a variant's final and raw figures. The items are on a logarithmic scale."""
    ends = sorted({end for final, _ in lines for end in final})
    shares = [share for pair in lines for points in pair for own in points.values() for share in own]
    if not ends:
        return
    step = 5 if max(shares) - min(shares) < 0.3 else 10
    low, high = min(floor(min(shares) * 100 / step) * step, 100 - step), ceil(max(shares) * 100 / step) * step
    high = max(high, low + step)

    def place(end: int, share: float) -> tuple[float, float]:
        along = log(end / ends[0]) / log(ends[-1] / ends[0]) if len(ends) > 1 else 0.5
        return round(along * _WIDTH, 1), round((high - share * 100) / (high - low) * _HEIGHT, 1)

    for percent in range(low, high + 1, step):
        y = place(ends[0], percent / 100)[1]
        _add(plot, "path", d=f"M0 {y}h{_WIDTH}", stroke="#ddd")
        _add(plot, "text", f"{percent}%", x=-8, y=y + 4, text_anchor="end")
    for end in ends[:: -(1 + len(ends) // 8)]:
        _add(plot, "text", f"{end:,}", x=place(end, 0)[0], y=_HEIGHT + 18, text_anchor="middle")
    _add(plot, "text", "items decided", x=_WIDTH / 2, y=_HEIGHT + 36, text_anchor="middle")
    for index, (final, raw) in enumerate(lines):
        tops, bottoms, means = ([place(end, of(own)) for end, own in final.items()] for of in (max, min, fmean))
        colour = _COLOURS[index % len(_COLOURS)]
        _add(plot, "polygon", points=_listed(tops + bottoms[::-1]), fill=colour, opacity=0.15)
        raws = _listed([place(end, fmean(own)) for end, own in raw.items()])
        _add(plot, "polyline", points=raws, fill="none", stroke=colour, stroke_width=1.5, stroke_dasharray="2 3")
        _line(plot, means, index)


def _line(parent: Element, places: Sequence[tuple[float, float]], index: int) -> None:
    """Once the colours are used up, the marks are hollow."""
    colour = _COLOURS[index % len(_COLOURS)]
    group = _add(parent, "g", stroke=colour, stroke_width=1.5, fill=colour if index < len(_COLOURS) else "white")
    _add(group, "polyline", points=_listed(places), fill="none")
    for x, y in places:
        _add(group, "circle", cx=x, cy=y, r=2.5)


def _add(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    child = ElementTree.SubElement(
        parent, tag, {key.replace("_", "-"): str(value) for key, value in attributes.items()}
    )
    # XML cannot hold control characters.
    child.text = "".join(filter(str.isprintable, text))
    return child


def _listed(places: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in places)


def _points(runs: Sequence[RunReport], classifiers: Sequence[str], key: str) -> Points:
    """By the number of items decided, each run's mean over the classifiers."""
    points = defaultdict(list)
    for run in runs:
        own = defaultdict(list)
        for stretch in (s for name in classifiers if name in run.classifiers for s in run.classifiers[name].curve):
            if (value := getattr(stretch, key)) is not None:
                own[stretch.end].append(value)
        for end, values in own.items():
            points[end].append(fmean(values))
    return dict(sorted(points.items()))
