"""Checks a whole data file, so that nothing is paid for before a bad row is found."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import orjson

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem
from ..domain.validation import suggest
from .columns import Columns
from .faults import Fault, unit_of
from .leaks import StrayLabels
from .reader import numbered_items
from .seen import Seen


@dataclass(frozen=True)
class FileSummary:
    rows: int
    labeled: dict[str, int]
    """Rows that have a label, for each classifier of the definition."""


def check_file(
    path: str | os.PathLike[str], definition: CyclotronDefinition | None, limit: int | None = None
) -> FileSummary:
    """Check the first `limit` items, or all. The first mistake raises `InvalidInput`."""
    rows = 0
    labeled = {classifier.id: 0 for classifier in definition.classifiers} if definition else {}
    for item in checked_items(path, definition, limit):
        rows += 1
        for name in item.labels:
            labeled[name] = labeled.get(name, 0) + 1
    return FileSummary(rows, labeled)


def checked_items(
    path: str | os.PathLike[str], definition: CyclotronDefinition | None, limit: int | None = None
) -> Iterator[LabeledItem]:
    """Yield each item as it is checked. Some mistakes show only at the end, so exhaust this before acting on any."""
    path = Path(path)
    columns = Columns(definition)
    strays = definition and StrayLabels(definition, columns)
    number = None
    try:
        with closing(Seen()) as ids, closing(numbered_items(path, definition, columns)) as items:
            for number, item in islice(items, limit):
                if definition and strays:
                    _require_state(item, definition, columns)
                    strays.watch(item)
                content = hash(orjson.dumps((item.values, item.labels), option=orjson.OPT_SORT_KEYS))
                first_content, first_number, _ = ids.add(item.id, content, number)
                if first_content != content:
                    cause = f"{item.id[:100]!r} has other values or labels at {unit_of(path)} {first_number}"
                    raise Fault(f"{cause}; give each item its own id, or remove one of the two", column="id")
                yield item
            if number is None and next(items, None) is None:
                raise Fault("there are no items in it; a table needs a header and at least one row below it")
            number = None
            if definition and strays:
                # In JSON Lines, a field may first appear past the limit.
                while not columns.value_names.keys() >= set(definition.fields or ()) and next(items, None):
                    pass
                _require_fields(definition, columns)
                strays.refuse_any()
    except Fault as fault:
        raise fault.located(path, number) from None


def _require_state(item: LabeledItem, definition: CyclotronDefinition, columns: Columns) -> None:
    try:
        definition.state_of(item)
    except InvalidInput as error:
        if columns.value_names.keys().isdisjoint(definition.fields or ()):
            _require_fields(definition, columns)
        raise Fault(f"{error}; fill in its text or remove it") from None


def _require_fields(definition: CyclotronDefinition, columns: Columns) -> None:
    for name in definition.fields or ():
        if name not in columns.value_names:
            fix = suggest(name, list(columns.value_names)) if columns.value_names else "add that column"
            raise Fault(f"`fields` in the config names {name!r}, which is no value in this file; {fix}")
