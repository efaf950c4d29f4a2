"""A store's editions: the definitions that it has been opened with, and the labels that a new one lacks."""

from __future__ import annotations

from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.events import DefinitionChanged, parse_events
from ..domain.items import Item
from ..domain.record import Record
from ..domain.validation import suggest, validate
from ..store.database import to_json
from ..store.store import LATEST, Store
from .connection import Connected

COMPLETE_SQL = """NOT EXISTS (SELECT 1 FROM json_each(?1) c WHERE c.value NOT IN (
                    SELECT key FROM json_each((SELECT body FROM events WHERE seq = d.event), '$.decision.results')))"""
"""Whether the decision `d` has a result for each classifier in the first parameter."""


class Edition(Record):
    """Opening the store with `definition` activates it again, with the contexts that were learned under it."""

    number: int
    definition: CyclotronDefinition
    summary: str
    at: float
    position: int
    """How many decisions were made before it."""


class Editions(Connected):
    async def editions(self) -> list[Edition]:
        """Oldest first, so the active one is last."""
        return await self._coordinator.read(read_editions)

    async def missing_labels(self, *, limit: int = 100) -> list[Item]:
        """Items that were reviewed, or sent to review, before a classifier was added. Decide them again."""
        names = [classifier.id for classifier in self.definition.classifiers]
        return [item for _, item in await self._coordinator.read(read_outdated, names, -1, limit)]

    async def promote_question(
        self, question: str, *, classifier: str | None = None, id: str | None = None, positive_label: str | None = None
    ) -> CyclotronDefinition:
        """A definition in which this supporting question is also a classifier. Open the store with it to extend it."""
        source = self.definition.classifier(classifier).id
        promoted = await self._coordinator.read(read_promoted, source, question, id, positive_label)
        return extended(self.definition, promoted)


def extended(definition: CyclotronDefinition, classifier: ClassifierDefinition) -> CyclotronDefinition:
    if any(each.id == classifier.id for each in definition.classifiers):
        raise InvalidInput(f"{definition.id!r} already has a classifier {classifier.id!r}; give the new one another id")
    return definition.with_classifier(classifier)


async def read_editions(store: Store) -> list[Edition]:
    return [
        Edition(
            number=event.edition,
            definition=CyclotronDefinition.model_validate_json(await store.blob(event.definition)),
            summary=event.summary,
            at=event.at,
            position=event.position,
        )
        for event in parse_events(await store.events(0, LATEST, ["definition"]))
        if isinstance(event, DefinitionChanged)
    ]


async def read_outdated(store: Store, classifiers: list[str], after: int, limit: int) -> list[tuple[int, Item]]:
    """The items that `missing_labels` gives, each with the position of its latest decision."""
    sql = f"""SELECT json_array(d.position, d.item_id, json(i.content), d.arrived_at) AS body
              FROM decisions d CROSS JOIN items i ON i.id = d.item
              WHERE d.position > ?2 AND d.position < (
                SELECT max(position) FROM events INDEXED BY rare_events
                WHERE type NOT IN ('decision', 'review') AND type = 'definition')
              AND d.position = (SELECT max(position) FROM decisions WHERE item_id = d.item_id)
              AND (d.awaiting IS NOT NULL OR EXISTS (
                SELECT 1 FROM decisions o CROSS JOIN labels l INDEXED BY labels_by_position ON l.position = o.position
                WHERE o.item_id = d.item_id AND o.item = d.item AND l.retired IS NULL AND l.label IS NOT NULL))
              AND NOT ({COMPLETE_SQL}) ORDER BY d.position LIMIT ?3"""
    rows = await store.database.json(sql, to_json(classifiers), after, limit)
    return [(at, Item(id=item_id, values=values, arrived_at=arrived)) for at, item_id, values, arrived in rows]


async def read_promoted(
    store: Store, classifier: str, question: str, name: str | None, positive_label: str | None
) -> ClassifierDefinition:
    """It asks exactly what the supporting question asks, so the answers that were paid for serve it too."""
    version = await store.version(classifier)
    known = {each.name: each for each in version.context.supporting_questions} if version else {}
    if question not in known:
        fix = suggest(question, list(known)) if known else "it has none yet"
        raise InvalidInput(f"{classifier!r} has no supporting question {question[:100]!r}; {fix}")
    found = known[question]
    fields = {"id": name or "_".join(question.split()), "question": found.instructions, "labels": found.labels}
    return validate(
        ClassifierDefinition, fields | {"criteria": found.criteria, "positive_label": positive_label}, question
    )
