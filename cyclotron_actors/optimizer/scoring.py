"""Scores an idea beside the incumbent, item by item, for a round, a trial or a screen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..domain.labels import Row
from ..domain.ledger import Measurements
from ..domain.questions import Answer
from ..domain.record import hash_bytes
from ..learning.blocks import Floats, Indices, raw_probabilities
from ..learning.evidence import brier
from ..learning.head import Head, summary_of
from ..learning.selection import Scored
from ..learning.text import TextFeatures


class Predictions(NamedTuple):
    probabilities: Floats
    choices: Indices


def predictions(
    head: Head | None, answers: Sequence[Sequence[Answer]], classes: int, text: TextFeatures | None = None
) -> Predictions:
    """Without a head, the raw answer speaks."""
    if head is None:
        raw = raw_probabilities([answer[0] for answer in answers], classes)
        return Predictions(raw, raw.argmax(axis=1))
    probabilities = head.predict(answers, text or TextFeatures())
    return Predictions(probabilities, head.choose(probabilities))


def score(rows: Sequence[Row], incumbent: Predictions, idea: Predictions) -> list[Scored]:
    truth = np.array([row.label.label for row in rows], np.intp)
    weights = np.array([1 / (row.label.propensity or 1) for row in rows])
    briers = (brier(incumbent.probabilities, truth), brier(idea.probabilities, truth))
    return list(
        map(Scored, *(column.tolist() for column in (truth, incumbent.choices, idea.choices, weights, *briers)))
    )


def held_out_loss(head: bytes) -> float:
    """A head's log loss out of fold, on the rows whose answers it read."""
    return float(summary_of(head)["out_of_fold"]["head"]["log_loss"] or 0.0)


def measurements(
    names: Sequence[str], results: Mapping[str, Sequence[tuple[Row, Scored]]], blobs: dict[str, bytes]
) -> str:
    """Puts each idea's results into `blobs`, and returns their name there."""
    items = {row.item_id: row.label.label for scored in results.values() for row, _ in scored}
    place = {item: index for index, item in enumerate(items)}
    ideas = {
        idea: [(place[row.item_id], s.incumbent, s.idea, round(s.incumbent_brier - s.idea_brier, 3)) for row, s in on]
        for idea, on in results.items()
    }
    labels = {index: names[index] for on in results.values() for _, s in on for index in s[:3]}
    data = Measurements(labels=labels, items=list(items.items()), ideas=ideas).model_dump_json().encode()
    blobs[name := hash_bytes(data)] = data
    return name
