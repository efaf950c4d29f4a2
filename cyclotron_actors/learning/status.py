"""Builds a classifier's status from its latest reviews."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.metrics import Metrics
from ..domain.status import Alignment, Calibration, CurvePoint, Identity, LastChange, Pending, Status
from .metrics import Tally
from .review import ReviewState

WINDOW = 200

Reviewed = tuple[int, int, float | None, float]
"""The true and the predicted label's index, the confidence, and the propensity."""


def build_status(
    definition: CyclotronDefinition,
    classifier: ClassifierDefinition,
    *,
    version: int,
    refits: int,
    fingerprint: str,
    has_head: bool,
    recent: Sequence[Reviewed],
    review: ReviewState,
    last_change: LastChange | None,
    awaiting_review: int,
    stale_since: float | None,
    now: float,
) -> Status:
    """`recent` holds the latest reviews that the cyclotron asked for, oldest first."""
    recent = list(recent)[-WINDOW:]
    metrics = _measure(classifier, recent)
    with_confidence = [row for row in recent if row[2] is not None]
    serving = "A head fitted on the labels" if has_head else "The decision model's raw answer"
    return Status(
        as_of=now,
        cyclotron=Identity(
            id=definition.id,
            classifier=classifier.id,
            version=version,
            refits=refits,
            fingerprint=fingerprint,
            serving=f"{serving} gives each decision.",
        ),
        alignment=Alignment(
            window=WINDOW,
            labels=len(recent),
            accuracy=_bounded(metrics.accuracy),
            precision=_bounded(metrics.precision),
            recall=_bounded(metrics.recall),
            positive_label=", ".join(classifier.positive_labels) or None,
            measured_on=_measured_on(recent, bool(classifier.positive_labels)),
            unreviewed=review.unreviewed(),
        ),
        calibration=_calibration(metrics if with_confidence == recent else _measure(classifier, with_confidence)),
        review_rate=review.describe(now),
        last_change=last_change,
        pending=Pending(decisions_awaiting_review=awaiting_review, stale_since=stale_since),
    )


def _measure(classifier: ClassifierDefinition, recent: list[Reviewed]) -> Metrics:
    tally = Tally(len(classifier.labels), classifier.positive_indices)
    if recent:
        truth, predicted, confidence, propensity = map(np.array, zip(*recent, strict=True))
        # Status shows no figure that needs the other labels' probabilities.
        probabilities = None if None in confidence else np.eye(tally.classes)[predicted] * confidence[:, None]
        tally.add(truth, predicted, probabilities, 1 / propensity)
    return tally.report()


def _calibration(metrics: Metrics) -> Calibration:
    curve = tuple(
        CurvePoint(bin=band.bin, count=band.count, confidence=_bounded(band.confidence), accuracy=band.accuracy)
        for band in metrics.curve
        if band.count
    )
    says_sure, is_right = _bounded(metrics.mean_confidence), _bounded(metrics.accuracy)
    if says_sure is None or is_right is None:
        return Calibration()
    return Calibration(says_sure=says_sure, is_right=is_right, gap_points=abs(says_sure - is_right) * 100, curve=curve)


def _measured_on(recent: list[Reviewed], has_positive: bool) -> str:
    if not recent:
        return "No requested review has come yet."
    reviews = "the one review" if len(recent) == 1 else f"the last {len(recent)} reviews"
    weighted = ", each weighted by how many decisions it stands for" if any(row[3] < 1 for row in recent) else ""
    macro = "" if has_positive else " Precision and recall are means over the labels."
    return f"Measured on {reviews} that the cyclotron asked for{weighted}.{macro}"


def _bounded(share: float | None) -> float | None:
    """Sums of weights can round to just above 1."""
    return None if share is None else min(share, 1.0)
