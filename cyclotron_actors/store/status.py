"""A classifier's status, read from the store alone, so that it needs no actor."""

from __future__ import annotations

import time
from typing import get_args

import orjson

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import Partition
from ..domain.status import LastChange, Status
from ..learning.review import ReviewState
from ..learning.status import WINDOW, build_status
from .checkpoint import Checkpoint
from .store import Store

CHANGES = {
    "promoted": "promoted",
    "refit": "refit",
    "dropped": "dropped",
    "restored": "definition",
    "redefined": "definition",
}


async def read_status(store: Store, name: str | None) -> Status:
    definition = await store.definition()
    classifier = definition.classifier(name or definition.classifiers[0].id)
    return await _status(store, definition, await store.checkpoint(), classifier)


async def read_statuses(store: Store) -> list[Status]:
    definition, checkpoint = await store.definition(), await store.checkpoint()
    return [await _status(store, definition, checkpoint, classifier) for classifier in definition.classifiers]


async def _status(
    store: Store, definition: CyclotronDefinition, checkpoint: Checkpoint, classifier: ClassifierDefinition
) -> Status:
    if not (version := await store.version(classifier.id)):
        raise InvalidInput(f"the store has no version of {classifier.id!r}")
    index = {label: number for number, label in enumerate(classifier.labels)}
    labels = await store.newest_labels(classifier.id, classifier.labels, get_args(Partition), WINDOW, asked_for=True)
    last_change = None
    for event in orjson.loads(await store.last_event(classifier.id, list(CHANGES))):
        last_change = LastChange(
            kind=CHANGES[event["type"]],
            from_version=event.get("from_version", event["version"]),
            to_version=event["version"],
            at=event["at"],
            summary=event["summary"],
            labels=event["labels"],
        )
    return build_status(
        definition,
        classifier,
        version=version.number,
        refits=version.refits,
        fingerprint=version.context.fingerprint,
        has_head=version.head is not None,
        recent=[
            (index[label.label], index[label.predicted], label.confidence, label.propensity)
            for label in labels
            if label.label and label.propensity and label.predicted in index
        ],
        review=ReviewState(definition.review, checkpoint.review.get(classifier.id)),
        last_change=last_change,
        awaiting_review=checkpoint.awaiting.get(classifier.id, 0),
        stale_since=version.stale_since,
        now=time.time(),
    )
