"""Item lists: immutable revisions of items, and their labels with history."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import Any

import orjson

from ..client.secrets import redacted
from ..datafiles.columns import Columns
from ..datafiles.faults import Fault
from ..domain.definition import CyclotronDefinition, Name
from ..domain.errors import Conflict, InvalidInput
from ..domain.items import Id, LabeledItem, Text, Values
from ..domain.keys import known_secrets
from ..domain.record import Record, hash_bytes
from ..domain.validation import suggest, validate
from ..store.database import insert, to_json
from . import definitions
from .database import json_rows

BATCH = 1024

_ITEM = """json_object('seq', i.seq, 'position', i.position, 'id', i.id, 'revision', i.revision, 'at', i.at,
                       'arrived_at', i.arrived_at, 'values', json(i.content)) AS body"""
_LABEL = """json_object('id', l.seq, 'item', l.item, 'item_revision', i.revision, 'classifier', classifier,
                        'classifier_revision', classifier_revision, 'label', label, 'explanation', explanation,
                        'propensity', propensity, 'reviewer', reviewer, 'imported', imported, 'at', l.at) AS body"""


class ItemList(Record):
    """A list as it stood at one moment. Reading through it gives the same items and labels ever after."""

    id: Name
    size: int = 0
    last_item: int = 0
    last_label: int = 0


class Import(Record):
    """What one import changed."""

    source: str
    at: float
    added: int
    revised: int
    unchanged: int
    labels: int


class ListLabel(Record):
    """A label that is stored with an item. Saving it teaches no run; a replay of the list uses it."""

    id: int = 0
    item: int = 0
    item_revision: int = 0
    classifier: str
    classifier_revision: int | None = None
    label: str | None
    """None withdraws the label before."""
    explanation: Text | None = None
    propensity: float | None = None
    reviewer: Id | None = None
    imported: bool = False
    at: float = 0


class ListItem(Record):
    """One revision of an item."""

    seq: int
    position: int
    id: str
    revision: int
    at: float
    arrived_at: str | None
    values: Values
    labels: tuple[ListLabel, ...] = ()
    """Those that stand."""

    @property
    def row(self) -> dict[str, Any]:
        """The nested form of a data file. It is evidence only as far as its least likely label is."""
        chances = [label.propensity or 0 for label in self.labels]
        return {
            "id": self.id,
            "values": self.values,
            "labels": {label.classifier: label.label for label in self.labels},
            "explanations": {label.classifier: label.explanation for label in self.labels if label.explanation},
            "arrived_at": self.arrived_at,
            "propensity": min(chances, default=1.0) or None,
        }


def item_lists(db: Connection) -> list[ItemList]:
    sql = """SELECT id, size, (SELECT ifnull(max(seq), 0) FROM items), (SELECT ifnull(max(seq), 0) FROM labels)
             FROM lists ORDER BY id"""
    return [ItemList(**dict(zip(ItemList.model_fields, row, strict=True))) for row in db.execute(sql)]


def item_list(db: Connection, name: str) -> ItemList:
    known = {each.id: each for each in item_lists(db)}
    if name not in known:
        raise definitions.unknown("item list", name, list(known))
    return known[name]


def imports(db: Connection, name: str) -> list[Import]:
    return [Import(**row) for row in json_rows(db, "SELECT body FROM imports WHERE list = ? ORDER BY seq", name)]


def page(db: Connection, frozen: ItemList, start: int, count: int) -> list[ListItem]:
    sql = f"""SELECT {_ITEM} FROM items i WHERE seq IN (
                SELECT max(seq) FROM items WHERE list = ? AND position >= ? AND position < ? AND +seq <= ?
                GROUP BY position) ORDER BY position"""
    return _labeled(db, json_rows(db, sql, frozen.id, start, start + count, frozen.last_item), frozen)


def revisions(db: Connection, name: str, item_id: str) -> list[ListItem]:
    """Oldest first."""
    frozen = item_list(db, name)
    if not (
        rows := json_rows(db, f"SELECT {_ITEM} FROM items i WHERE list = ? AND id = ? ORDER BY seq", name, item_id)
    ):
        raise InvalidInput(f"the list {name!r} has no item {item_id[:100]!r}")
    return _labeled(db, rows, frozen)


def label_history(db: Connection, items: Iterable[int]) -> list[ListLabel]:
    sql = f"""SELECT {_LABEL} FROM labels l JOIN items i ON i.seq = l.item
              WHERE l.item IN (SELECT value FROM json_each(?)) ORDER BY l.seq"""
    return [ListLabel(**row) for row in json_rows(db, sql, to_json(list(items)))]


def _labeled(db: Connection, rows: list[dict[str, Any]], frozen: ItemList) -> list[ListItem]:
    newest: dict[int, dict[str, ListLabel]] = {row["seq"]: {} for row in rows}
    for label in label_history(db, newest):
        if label.id <= frozen.last_label:
            newest[label.item][label.classifier] = label
    return [ListItem(**row, labels=tuple(each for each in newest[row["seq"]].values() if each.label)) for row in rows]


def set_label(db: Connection, name: str, item_id: str, given: ListLabel, expected: int | None) -> None:
    """With `expected`, only if that is the id of the label that stands, or 0 where none does."""
    item = revisions(db, name, item_id)[-1]
    classifier = definitions.classifier(db, given.classifier, given.classifier_revision)
    standing = next((label.id for label in item.labels if label.classifier == given.classifier), 0)
    if expected not in (None, standing):
        raise Conflict(f"the label for {given.classifier!r} has changed meanwhile; read it again")
    label = None if given.label is None else classifier.definition.label_named(given.label)
    explanation, reviewer = given.explanation or None, given.reviewer
    row = (None, item.seq, classifier.id, classifier.revision, label, explanation, None, reviewer, False, time.time())
    insert(db, "labels", [row])


def import_items(
    db: Connection, name: str, items: Iterable[LabeledItem], source: str, members: dict[str, int] | None = None
) -> Import:
    """Add what is new and revise what has changed. `members` has the revisions that the labels were checked against.

    A label is compared with the last imported one, so importing a file again undoes no correction.
    """
    validate(ItemList, {"id": name}, "item list")
    db.execute("INSERT OR IGNORE INTO lists VALUES (?, 0)", (name,))
    before, now, secrets = item_list(db, name), time.time(), known_secrets(())
    size, seq, read, labelled = before.size, before.last_item, 0, 0
    for batch in _batches(items):
        sql = """SELECT json_array(i.id, json_array(max(seq), position, revision, i.key)) AS body FROM items i
                 WHERE list = ? AND id IN (SELECT value FROM json_each(?)) GROUP BY i.id"""
        known = dict(json_rows(db, sql, name, to_json([item.id for item in batch])))
        sql = """SELECT json_array(item, classifier, label, explanation, propensity) AS body FROM labels
                 WHERE imported AND item IN (SELECT value FROM json_each(?)) ORDER BY seq"""
        said = {tuple(row[:2]): row[2:] for row in json_rows(db, sql, to_json([old[0] for old in known.values()]))}
        new_items, new_labels = [], []
        for item in batch:
            values, explanations = redacted([item.values, item.explanations], secrets)
            key = hash_bytes(orjson.dumps(values, option=orjson.OPT_SORT_KEYS))
            own, position, revision, old_key = known.get(item.id) or (0, size, 0, None)
            if key != old_key:
                own, size = (seq := seq + 1), size + (not revision)
                known[item.id] = (own, position, revision + 1, key)
                arrived_at = item.arrived_at and item.arrived_at.isoformat()
                new_items.append((own, name, position, item.id, revision + 1, key, now, arrived_at, to_json(values)))
            for classifier, label in item.labels.items():
                if said.get((own, classifier)) != (saying := [label, explanations.get(classifier), item.propensity]):
                    said[own, classifier] = saying
                    pinned = (members or {}).get(classifier)
                    new_labels.append((None, own, classifier, pinned, *saying, None, True, now))
        insert(db, "items", new_items)
        insert(db, "labels", new_labels)
        read, labelled = read + len(batch), labelled + len(new_labels)
    added, written = size - before.size, seq - before.last_item
    done = Import(
        source=source, at=now, added=added, revised=written - added, unchanged=read - written, labels=labelled
    )
    db.execute("UPDATE lists SET size = ? WHERE id = ?", (size, name))
    db.execute("INSERT INTO imports VALUES (NULL, ?, ?)", (name, done.model_dump_json()))
    return done


def _batches(items: Iterable[LabeledItem]) -> Iterator[list[LabeledItem]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, BATCH)), [])


def check_fit(db: Connection, frozen: ItemList, definition: CyclotronDefinition) -> None:
    """Refuse a list that lacks the definition's fields, or whose values would show the model a label."""
    sql = """SELECT DISTINCT json_quote(v.key) AS body FROM items i, json_each(i.content) v
             WHERE seq IN (SELECT max(seq) FROM items WHERE list = ? AND +seq <= ? GROUP BY position)"""
    names = json_rows(db, sql, frozen.id, frozen.last_item)
    for field in definition.fields or ():
        if field not in names:
            raise InvalidInput(f"the items of {frozen.id!r} have no value {field!r}; {suggest(field, names)}")
    try:
        Columns(definition).split({"values": dict.fromkeys(names, "any")})
        Columns(definition).split(dict.fromkeys(names, "any"))
    except Fault as fault:
        raise InvalidInput(
            f"the model would see the value {fault.column!r} of the list {frozen.id!r}, which looks like a label or an "
            "explanation; import the file again with this cyclotron, or list what the model may see under `fields`"
        ) from None
