"""The outline of a trace: all that the timeline draws for one classifier. Decisions and labels travel as columns."""

from __future__ import annotations

import asyncio
from bisect import bisect
from typing import Any

import orjson

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.events import Event, parse_events
from ..domain.questions import Answer, Context
from ..domain.record import Record
from ..store.store import EVENT_JSON, LATEST, Store

NONE = -1
PARTITIONS = ("training", "development", "holdout")

# These two give one flat list of six values a row: a list for each row would take Python three times as long.
_DECISIONS = """
    SELECT seq || ',' || position || ',' ||
           trim(json_extract(body, ?4 || '.label', ?4 || '.confidence', ?5, '$.partition'), '[]') AS body
    FROM events WHERE seq > ?1 AND seq <= ?2 AND type = 'decision' AND position >= ?3
    AND json_type(events.body, ?4) IS NOT NULL ORDER BY seq"""
# A correction or an undo binds to the decision of that item which was first reviewed, and that may be an earlier one.
_SAME_ITEM = """
    SELECT l.position FROM decisions d CROSS JOIN decisions o ON o.item_id = d.item_id AND o.item = d.item
    CROSS JOIN labels l INDEXED BY labels_by_position ON l.position = o.position AND l.classifier = ?4
    WHERE d.position = CAST(json_extract(e.body, '{path}') AS INTEGER) - 1"""
_LABELS = f"""
    SELECT trim(json_array(seq, position, decided + 1, label, coalesce(propensity, 0), explained), '[]') AS body FROM (
        SELECT e.seq, e.position, l.position AS decided, l.label, l.propensity, l.explanation > '' IS 1 AS explained
        FROM events e CROSS JOIN labels l INDEXED BY labels_by_position
        ON l.classifier = ?4 AND l.review_id = json_extract(e.body, '$.review.review_id') AND l.position = CASE
            WHEN json_array_length(e.body, '$.review.corrects') THEN ({_SAME_ITEM.format(path="$.review.decision_id")}
                AND l.review_id = json_extract(e.body, '$.review.review_id'))
            ELSE CAST(json_extract(e.body, '$.review.decision_id') AS INTEGER) - 1 END
        WHERE e.seq > ?1 AND e.seq <= ?2 AND e.type = 'review'
        UNION ALL
        SELECT seq, position, ({_SAME_ITEM.format(path="$.decision_id")}
            AND l.retired AND o.event < e.seq ORDER BY l.seq DESC), NULL, NULL, 0
        FROM events e INDEXED BY rare_events
        WHERE type NOT IN ('decision', 'review') AND type = 'undo' AND seq > ?1 AND seq <= ?2
        AND ?4 IN (SELECT value FROM json_each(e.body, '$.classifiers'))
    ) WHERE decided + 1 >= ?3 ORDER BY seq"""
_MARKS = f"""
    SELECT {EVENT_JSON} AS body FROM events WHERE seq IN (
        SELECT seq FROM events INDEXED BY rare_events
        WHERE type NOT IN ('decision', 'review') AND seq > ?1 AND seq <= ?2 AND coalesce(classifier, ?3) = ?3)
    AND (type NOT LIKE 'cycle%' OR json_extract(events.body, '$.error') IS NOT NULL) ORDER BY seq"""


class DecisionColumns(Record):
    """Labels are indices into `names`, and confidences are in thousandths. What is absent is -1."""

    seq: list[int]
    position: list[int]
    label: list[int]
    confidence: list[int]
    raw_label: list[int]
    raw_confidence: list[int]
    partition: list[int]
    """Training, development or holdout."""


class LabelColumns(Record):
    """Each row replaces the label of the decision at position `of`. An undo or a skip replaces it with -1."""

    seq: list[int]
    position: list[int]
    of: list[int]
    label: list[int]
    propensity: list[float]
    """0 where a reviewer chose the item."""
    explained: list[int]


class Outline(Record):
    """The events after one `seq`, up to and including `through`."""

    through: int
    cyclotron: str
    classifiers: tuple[str, ...]
    classifier: ClassifierDefinition
    first_context: Context
    names: tuple[str, ...]
    """The classifier's labels, then those that only earlier definitions had."""
    decisions: DecisionColumns
    labels: LabelColumns
    marks: list[Event]
    """Its other events, and those of the whole cyclotron."""


class Editions:
    """The definitions that a store has had."""

    def __init__(self, seqs: list[int], definitions: list[CyclotronDefinition]) -> None:
        self._seqs, self.definitions = seqs, definitions

    @classmethod
    async def read(cls, store: Store) -> Editions:
        events = orjson.loads(await store.events(0, LATEST, ["definition"]))
        definitions = [CyclotronDefinition.model_validate_json(await store.blob(e["definition"])) for e in events]
        return cls([event["seq"] for event in events], definitions)

    def index(self, seq: int) -> int:
        return bisect(self._seqs, seq) - 1


async def read_outline(
    store: Store, name: str | None = None, after: int = 0, through: int = LATEST, first: int = 1
) -> Outline:
    """`first` leaves out the decisions before that position, and their labels."""
    definition, editions = await store.definition(), await Editions.read(store)
    classifier = definition.classifier(name or definition.classifiers[0].id)
    name, through = classifier.id, min(through, (await store.checkpoint()).events)
    orders = [next((c.labels for c in old.classifiers if c.id == name), ()) for old in editions.definitions]
    names = tuple(dict.fromkeys([*classifier.labels, *(label for order in orders for label in order)]))
    index = {label: number for number, label in enumerate(names)}
    span, query = (after, through, first), store.database.json
    paths = (f'$.decision.results."{name}"', f'$.raw."{name}"')
    # SQLite reads the labels on its own thread while the decisions are worked through here.
    decided, labelled = (
        asyncio.create_task(query(*each)) for each in ((_DECISIONS, *span, *paths), (_LABELS, *span, name))
    )

    seqs, positions, said, confidences, answers, partitions = _columns(await decided)
    final, sure = [index[label] for label in said], [*map(_thousandths, confidences)]
    raw_labels, raw_sure = final.copy(), sure.copy()
    for row, answer in enumerate(answers):
        if answer is not None:
            chosen, raw_sure[row] = _choice(answer)
            raw_labels[row] = index[orders[editions.index(seqs[row])][chosen]]
    decisions = DecisionColumns(
        seq=seqs,
        position=positions,
        label=final,
        confidence=sure,
        raw_label=raw_labels,
        raw_confidence=raw_sure,
        partition=[*map(PARTITIONS.index, partitions)],
    )
    labels = dict(zip(LabelColumns.model_fields, _columns(await labelled), strict=True))
    labels["label"] = [index.get(label, NONE) for label in labels["label"]]
    version = await store.version(name, 1)
    return Outline(
        through=through,
        cyclotron=definition.id,
        classifiers=[each.id for each in definition.classifiers],
        classifier=classifier,
        first_context=version.context if version else classifier.context,
        names=names,
        decisions=decisions,
        labels=labels,
        marks=parse_events(await store.database.json_text(_MARKS, after, through, name)),
    )


def _thousandths(share: float | None) -> int:
    return NONE if share is None else int(share * 1000)


def _choice(answer: Answer) -> tuple[int, int]:
    return (answer, NONE) if isinstance(answer, int) else (answer.index(most := max(answer)), _thousandths(most))


def _columns(flat: list[Any]) -> list[list[Any]]:
    return [flat[column::6] for column in range(6)]
