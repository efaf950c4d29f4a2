"""A cyclotron's store: the queries over its log and indexes. Only the coordinator commits."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput, StorageError
from ..domain.items import Partition, Values
from ..domain.questions import Answer
from ..domain.versions import Version
from .checkpoint import Checkpoint
from .database import Database, to_json
from .migrations import STORE
from .transaction import Transaction

STORE_FILE = "store.sqlite3"
LATEST = 2**62
EVENT_JSON = """printf('{"seq":%d,"type":"%s","at":%.3f,"position":%d,"classifier":%s,%s',
                   seq, type, at, position, json_quote(classifier), substr(body, 2))"""
_LABEL = """l.classifier, l.seq, l.position, l.label, l.predicted, l.confidence, l.version, l.partition,
            l.propensity, l.explanation, l.review_id"""


class StoredLabel(NamedTuple):
    """A row of `labels`. Labels are kept by name, so that they outlive a change of definition."""

    classifier: str
    seq: int
    position: int
    label: str | None
    predicted: str
    confidence: float | None
    version: int
    partition: Partition
    propensity: float | None
    explanation: str | None
    review_id: str


NEW_LABELS = f"labels ({', '.join(StoredLabel._fields)})"
"""The key of a transaction's `rows` that takes them as they are."""


class StoredDecision(NamedTuple):
    position: int
    item_id: str
    item: int
    item_key: str
    text_key: str
    partition: Partition
    arrived_at: str
    awaiting: str | None
    event: dict[str, Any]
    """The body of its `decision` event."""

    @property
    def identity(self) -> tuple[str, str]:
        return self.item_id, self.item_key


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    @classmethod
    async def own(cls, directory: Path) -> Self:
        return cls(await Database.own(directory / STORE_FILE, STORE))

    @classmethod
    @asynccontextmanager
    async def inspect(cls, directory: str | os.PathLike[str]) -> AsyncIterator[Self]:
        """Read a store without its lease and without actors, also while it is being written."""
        path = Path(directory) / STORE_FILE
        if not path.is_file():
            raise InvalidInput(f"{directory} holds no store; give the folder of a cyclotron or of one replayed run")
        database = await Database.inspect(path, STORE)
        try:
            yield cls(database)
        finally:
            await database.close()

    async def commit(self, transaction: Transaction) -> None:
        transaction.save("checkpoint", transaction.checkpoint.model_dump_json())
        await self.database.transact(transaction.write)

    async def saved(self, key: str) -> str:
        rows = await self.database.rows("SELECT body FROM checkpoints WHERE key = ?", key)
        return rows[0][0] if rows else ""

    async def checkpoint(self) -> Checkpoint:
        return Checkpoint.model_validate_json(await self.saved("checkpoint") or "{}")

    async def definition(self) -> CyclotronDefinition:
        if not (saved := await self.saved("definition")):
            raise InvalidInput(f"{self.database.path.parent} holds no cyclotron yet")
        return CyclotronDefinition.model_validate_json(saved)

    async def version(self, classifier: str, number: int = LATEST) -> Version | None:
        """The version with this number, with its last head; by default the active one."""
        sql = "SELECT body FROM versions WHERE classifier = ?1 AND ?2 IN (number, ?3) ORDER BY number DESC LIMIT 1"
        rows = await self.database.rows(sql, classifier, number, LATEST)
        return Version.model_validate_json(rows[0][0]) if rows else None

    async def versions(self, classifier: str) -> list[Version]:
        sql = "SELECT body FROM versions WHERE classifier = ? ORDER BY number"
        return [Version.model_validate(found) for found in await self.database.json(sql, classifier)]

    async def head(self, classifier: str, name: str) -> bytes:
        return await self._content("SELECT data FROM heads WHERE classifier = ? AND hash = ?", classifier, name)

    async def blob(self, name: str) -> bytes:
        return await self._content("SELECT data FROM blobs WHERE hash = ?", name)

    async def _content(self, sql: str, *key: str) -> bytes:
        if not (rows := await self.database.rows(sql, *key)):
            raise StorageError(f"{self.database.path} holds no content named {key[-1]!r}")
        return bytes(rows[0][0])

    async def jobs(self) -> list[tuple[int, int, str]]:
        return await self.database.rows("SELECT effect_at, answers, body FROM jobs")

    async def command(self, command_id: str) -> tuple[str, str] | None:
        """The fingerprint and result of a command that was already carried out."""
        rows = await self.database.rows("SELECT fingerprint, result FROM commands WHERE id = ?", command_id)
        return rows[0] if rows else None

    async def events(self, after: int, limit: int, types: Sequence[str] | None = None) -> bytes:
        """A JSON array of events, oldest first."""
        rare = "type NOT IN ('decision', 'review') AND" if types and not {"decision", "review"} & {*types} else ""
        chosen = f"{rare} type IN (SELECT value FROM json_each(?3))" if types else "?3 = 'null'"
        source = "events INDEXED BY rare_events" if rare else "events"
        sql = f"SELECT {EVENT_JSON} AS body FROM {source} WHERE seq > ?1 AND {chosen} ORDER BY seq LIMIT ?2"
        return await self.database.json_text(sql, after, limit, to_json(types or None))

    async def last_event(self, classifier: str, types: Sequence[str]) -> bytes:
        """A JSON array with the newest learning event of these types, if there is one."""
        sql = f"""SELECT {EVENT_JSON} AS body FROM events WHERE seq = (SELECT max((
                    SELECT max(seq) FROM events INDEXED BY rare_events
                    WHERE type NOT IN ('decision', 'review') AND type = t.value AND classifier = ?1))
                  FROM json_each(?2) t)"""
        return await self.database.json_text(sql, classifier, to_json(types))

    async def protected_texts(self, before: int) -> dict[str, Partition]:
        sql = "SELECT text_key, partition FROM decisions WHERE position < ? AND partition != 'training'"
        return dict(await self.database.rows(sql, before))

    async def item_numbers(self, keys: Sequence[str]) -> dict[str, int]:
        sql = "SELECT json_array(i.key, i.id) AS body FROM json_each(?) k CROSS JOIN items i ON i.key = k.value"
        return dict(await self.database.json(sql, to_json(keys)))

    async def answers(
        self, items: Sequence[int], model: str, position: int = LATEST, last: int = LATEST
    ) -> dict[int, dict[str, Answer]]:
        """What was known of each item when `position` decisions had been made and `last` was the newest answer."""
        sql = """SELECT '[' || item || ',' || body || ']' AS body FROM answers
                 WHERE item IN (SELECT value FROM json_each(?)) AND model = ? AND position < ? AND +id <= ?
                 ORDER BY item, id"""
        known: dict[int, dict[str, Answer]] = {}
        for item, answers in await self.database.json(sql, to_json(items), model, position, last) if items else ():
            known.setdefault(item, {}).update(answers)
        return known

    async def answer_history(self, item: int) -> list[dict[str, Any]]:
        sql = (
            "SELECT json_object('model', model, 'answers', json(body)) AS body FROM answers WHERE item = ? ORDER BY id"
        )
        return await self.database.json(sql, item)

    async def contents(self, items: Sequence[int]) -> dict[int, Values]:
        sql = (
            "SELECT '[' || id || ',' || content || ']' AS body FROM items WHERE id IN (SELECT value FROM json_each(?))"
        )
        return dict(await self.database.json(sql, to_json(items)))

    async def embeddings(self, items: Sequence[int]) -> dict[int, bytes]:
        return await self.database.blobs("SELECT id AS key, embedding AS data FROM items", items)

    async def decision(self, decision_id: str) -> StoredDecision:
        number = decision_id.partition("-")[0]
        found = await self.decisions_at([int(number) - 1]) if number.isdecimal() and len(number) < 18 else []
        if not found or found[0].event["decision"]["decision_id"] != decision_id:
            raise InvalidInput(f"there is no decision {decision_id[:100]!r} here; use a decision_id that decide gave")
        return found[0]

    async def decisions_at(self, positions: Sequence[int], with_event: bool = True) -> list[StoredDecision]:
        return await self._decisions("d.position IN (SELECT value FROM json_each(?))", to_json(positions), with_event)

    async def decisions_of(self, item_ids: Sequence[str]) -> list[StoredDecision]:
        return await self._decisions("d.item_id IN (SELECT value FROM json_each(?))", to_json(item_ids))

    async def decisions_awaiting(self, after: int, limit: int) -> list[StoredDecision]:
        sql = "SELECT position FROM decisions WHERE awaiting IS NOT NULL AND position > ? ORDER BY position LIMIT ?"
        return await self.decisions_at([position for (position,) in await self.database.rows(sql, after, limit)])

    async def _decisions(self, where: str, parameter: str, with_event: bool = True) -> list[StoredDecision]:
        event = "json((SELECT body FROM events WHERE seq = d.event))" if with_event else "json_object()"
        sql = f"""SELECT json_array(d.position, d.item_id, d.item, i.key, d.text_key, d.partition, d.arrived_at,
                                    d.awaiting, {event}) AS body
                  FROM decisions d CROSS JOIN items i ON i.id = d.item WHERE {where} ORDER BY d.position"""
        return [StoredDecision(*row) for row in await self.database.json(sql, parameter)]

    async def labels_at(self, positions: Sequence[int]) -> list[StoredLabel]:
        """The active labels and closures of these decisions."""
        sql = f"""SELECT json_array({_LABEL}) AS body FROM labels l INDEXED BY labels_by_position
                  WHERE position IN (SELECT value FROM json_each(?)) AND retired IS NULL ORDER BY seq"""
        return [StoredLabel(*row) for row in await self.database.json(sql, to_json(positions))] if positions else []

    async def newest_labels(
        self,
        classifier: str,
        labels: Sequence[str],
        partitions: Sequence[Partition],
        limit: int,
        *,
        after: int = 0,
        seen: int = LATEST,
        asked_for: bool = False,
    ) -> list[StoredLabel]:
        """Oldest first, as they stood when `seen` was the newest label."""
        sql = f"""SELECT json_array({_LABEL}) AS body FROM labels l
                  WHERE classifier = ?1 AND seq > ?2 AND seq <= ?3 AND (retired IS NULL OR retired > ?3)
                  AND label IN (SELECT value FROM json_each(?4)) AND partition IN (SELECT value FROM json_each(?5))
                  AND (propensity IS NOT NULL OR NOT ?6) ORDER BY seq DESC LIMIT ?7"""
        parameters = (classifier, after, seen, to_json(labels), to_json(partitions), asked_for, limit)
        return [StoredLabel(*row) for row in reversed(await self.database.json(sql, *parameters))]

    async def labeled_items(self, start: int, count: int) -> list[dict[str, Any]]:
        """The `LabeledItem` records whose first active label is at a decision from position `start`.

        An item's labels may be spread over several decisions, as when a classifier was added later.
        """
        sql = "d.item_id IN (SELECT item_id FROM decisions WHERE position IN (SELECT value FROM json_each(?)))"
        found = await self._decisions(sql, to_json(list(range(start, start + count))), with_event=False)
        decisions = {decision.position: decision for decision in found}
        groups: dict[tuple[str, int], list[StoredLabel]] = {}
        for label in sorted(await self.labels_at(list(decisions)), key=lambda label: label.position):
            if label.label is not None:
                groups.setdefault((decisions[label.position].item_id, decisions[label.position].item), []).append(label)
        groups = {key: labels for key, labels in groups.items() if start <= labels[0].position < start + count}
        contents = await self.contents([item for _, item in groups])
        return [
            {
                "id": item_id,
                "values": contents[item],
                "arrived_at": decisions[labels[0].position].arrived_at,
                "labels": {label.classifier: label.label for label in labels},
                "explanations": {label.classifier: label.explanation for label in labels if label.explanation},
                "propensity": min(label.propensity or 0 for label in labels) or None,
            }
            for (item_id, item), labels in groups.items()
        ]
