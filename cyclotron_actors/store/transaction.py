"""Everything that one command or batch writes, committed together or not at all."""

from __future__ import annotations

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..domain.event_base import BaseEvent
from ..domain.record import hash_bytes
from .checkpoint import Checkpoint
from .database import insert, to_json

REPLACED = {"checkpoints", "versions", "jobs", "heads", "blobs"}


class Transaction:
    """Advances the checkpoint's counters as it is built, so after a failed commit the checkpoint must be read again."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.now = round(time.time(), 3)
        self.begun = False
        """Set by whoever changes state in memory before adding any row, so that a failure undoes it."""
        self.rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._before: list[tuple[str, tuple[object, ...]]] = []
        self._after: list[tuple[str, tuple[object, ...]]] = []

    def log(self, event: BaseEvent) -> int:
        body = event.model_dump(mode="json", exclude=set(BaseEvent.model_fields))
        return self.log_plain(body.pop("type"), body, event.classifier, event.position)

    def log_plain(
        self, type_: str, body: Mapping[str, object], classifier: str | None = None, position: int = 0
    ) -> int:
        """For the hot path, where building the typed event would cost more than storing it."""
        checkpoint = self.checkpoint
        checkpoint.events += 1
        row = (checkpoint.events, type_, self.now, position or checkpoint.position, classifier, to_json(body))
        self.rows["events"].append(row)
        return checkpoint.events

    def keep_blob(self, data: bytes) -> str:
        self.rows["blobs"].append((name := hash_bytes(data), data))
        return name

    def keep_answers(self, item: int, position: int, model: str, answers: object) -> None:
        self.checkpoint.answers += 1
        self.rows["answers"].append((self.checkpoint.answers, item, position, model, to_json(answers)))

    def save(self, key: str, body: str) -> None:
        self.rows["checkpoints"].append((key, body))

    def touch(self) -> None:
        """Commit, although only the checkpoint has changed."""
        self.rows.setdefault("checkpoints", [])

    def forget_embeddings(self) -> None:
        self._before.append(("UPDATE items SET embedding = NULL", ()))

    def set_awaiting(self, position: int, before: Iterable[str], after: Iterable[str]) -> None:
        counts = self.checkpoint.awaiting
        for classifier in before:
            counts[classifier] -= 1
        for classifier in after:
            counts[classifier] = counts.get(classifier, 0) + 1
        self._after.append(
            ("UPDATE decisions SET awaiting = ? WHERE position = ?", (" ".join(after) or None, position))
        )

    def retire_label(self, classifier: str, seq: int) -> None:
        self.checkpoint.labels += 1
        sql = "UPDATE labels SET retired = ? WHERE classifier = ? AND seq = ?"
        self._after.append((sql, (self.checkpoint.labels, classifier, seq)))

    def end_job(self, classifier: str, kind: str) -> None:
        self._before.append(("DELETE FROM jobs WHERE classifier = ? AND kind = ?", (classifier, kind)))

    def prune_heads(self, classifier: str, in_use: Iterable[str]) -> None:
        """A head can take megabytes, so of those that no longer serve only each version's last is kept."""
        sql = """DELETE FROM heads WHERE classifier = ?1 AND hash NOT IN (SELECT value FROM json_each(?2))
                 AND hash NOT IN (
                     SELECT coalesce(json_extract(body, '$.head'), '') FROM versions WHERE classifier = ?1)"""
        self._after.append((sql, (classifier, to_json(list(in_use)))))

    def write(self, connection: sqlite3.Connection) -> None:
        for sql, parameters in self._before:
            connection.execute(sql, parameters)
        for table, rows in self.rows.items():
            insert(connection, table, rows, "REPLACE" if table in REPLACED else "INSERT")
        for sql, parameters in self._after:
            connection.execute(sql, parameters)
