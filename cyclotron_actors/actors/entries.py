"""An item as the coordinator takes it: validated and hashed by the caller, so that it crosses as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from ..domain.definition import CyclotronDefinition
from ..domain.items import Item, LabeledItem, Values, text_key
from ..domain.record import hash_bytes, hash_json


class Entry(NamedTuple):
    id: str
    content: str
    """All of its values as JSON."""
    key: str
    state: Values
    state_key: str
    text_key: str
    arrived_at: str | None
    labels: Mapping[str, str] = {}
    explanations: Mapping[str, str] = {}
    propensity: float | None = None
    chain: str = ""
    """In a replay, a hash of this row and all before it."""

    @property
    def identity(self) -> tuple[str, str]:
        return self.id, self.key


def entry_of(definition: CyclotronDefinition, item: Item, previous: str | None = None) -> Entry:
    """With the `previous` row's chain, the entry is a replay's, and carries the item's labels."""
    state = definition.state_of(item)
    content = orjson.dumps(dict(sorted(item.values.items())) if definition.fields else state)
    key = hash_bytes(content)
    arrived_at = item.arrived_at.isoformat(timespec="seconds") if item.arrived_at else None
    state_key = hash_json(state) if definition.fields else key
    plain = (item.id, content.decode(), key, state, state_key, text_key(state), arrived_at)
    if previous is None or not isinstance(item, LabeledItem):
        return Entry(*plain)
    labels = {c.id: c.label_named(item.labels[c.id]) for c in definition.classifiers if item.labels.get(c.id)}
    given = (labels, item.explanations, item.propensity)
    return Entry(*plain, *given, hash_json([previous, item.id, key, *given]))
