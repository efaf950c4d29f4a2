"""What each name in a row stands for: the id, a label, an explanation or a value."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.limits import MAX_COLUMNS
from .cells import EXPLANATION, cell_value, label_reader, name_key, nearest, value_name
from .faults import Fault

Parts = dict[str, Any]
"""The arguments of a `LabeledItem`."""
Plan = dict[str, list[tuple[str, str]]]
"""For each part of an item, its columns and the names that they get there."""

ONLY_FIELDS = "or list what the model may see under `fields` in the config"

_OBJECTS = ("values", "labels", "explanations")
_NESTED = {name_key(name): name for name in ("id", *_OBJECTS, "arrived_at", "propensity")}


class Columns:
    """Splits the rows of one file into the parts of an item. Each distinct set of names is worked out once."""

    def __init__(self, definition: CyclotronDefinition | None) -> None:
        self._definition = definition
        classifiers = definition.classifiers if definition else ()
        self.label_readers = {classifier.id: label_reader(classifier) for classifier in classifiers}
        self._fields = _index((definition and definition.fields) or ())
        self._ids = _index(self.label_readers)
        self._explained = _index(self.label_readers, EXPLANATION)
        self._plan = lru_cache(256)(self._plan_table)
        self._rename = lru_cache(256)(self._plan_object)
        self.value_names: dict[str, bool] = {}
        """Every value met so far, even an empty one, and whether it was a table's column."""
        self.label_names: set[str] = set()
        """The classifiers that have had a column in a table."""

    def split(self, row: dict[str, Any]) -> Parts | None:
        """None for a row that holds nothing."""
        has_objects = type(row.get("values")) is dict or dict in map(type, row.values())
        top = self._renamed("row", row) if has_objects else {}
        if type(top.get("values")) is dict:
            return self._split_nested(top)
        for part in _OBJECTS[1:]:
            if type(top.get(part)) is dict:
                raise Fault('these would be read as a value; put the item\'s values in a "values" object', column=part)
        return self._split_flat(row)

    def _split_nested(self, parts: Parts) -> Parts:
        values = self._renamed("values", parts["values"])
        # A table cannot tell empty text from none, and the same item must get the same key in either form.
        for name, value in values.items():
            if type(value) is str and (not value or value.isspace()):
                values[name] = None
        parts["values"] = values
        for part, read in (("labels", self._labels), ("explanations", _texts)):
            if type(given := parts.pop(part, None)) is dict:
                parts[part] = read(self._renamed(part, given))
            elif given and cell_value(given):
                raise Fault('this must be an object by classifier, as in {"urgent": …}', column=part)
        return parts

    def _split_flat(self, row: dict[str, Any]) -> Parts | None:
        plan = self._plan(tuple(row))
        values = {name: value for column, name in plan["values"] if (value := cell_value(row[column])) is not None}
        labels = self._labels({name: row[column] for column, name in plan["labels"]})
        explanations = _texts({name: row[column] for column, name in plan["explanations"]})
        parts = {"values": values, "labels": labels, "explanations": explanations}
        for column, _ in plan["id"]:
            parts["id"] = cell_value(row[column])
        return parts if any(parts.values()) else None

    def _labels(self, cells: dict[str, Any]) -> dict[str, str]:
        if self._definition is None:
            return _texts(cells)
        labels = {}
        for name, cell in cells.items():
            try:
                if (label := self.label_readers[name](cell)) is not None:
                    labels[name] = label
            except InvalidInput as error:
                raise Fault(str(error), column=name) from None
        return labels

    def _renamed(self, part: str, given: dict[str, Any]) -> dict[str, Any]:
        names = self._rename(part, tuple(given))
        return given if names is None else {name: given[written] for name, written in names.items()}

    def _plan_object(self, part: str, written: tuple[str, ...]) -> dict[str, str] | None:
        """The keys to keep from an object of the nested form, by their proper names. None if all are right."""
        known = {"row": _NESTED, "values": self._fields}.get(part, self._ids)
        keeps_all = part == "values" or (part != "row" and self._definition is None)
        names: dict[str, str] = {}
        for key in written:
            if name := _find(known, key) or (keeps_all and key):
                _claim(names, name, key)
        if part == "row" and "values" in names:
            absent = [name for name in _NESTED.values() if name not in names]
            for key in set(written) - set(names.values()):
                if meant := nearest(key, absent):
                    raise Fault(f"unknown key; did you mean {meant!r}?", column=key)
        if part == "values":
            for key in () if self._fields else written:
                if _find(self._ids, key) or _find(self._explained, key):
                    raise Fault(f'the model would see this; move it out of "values", {ONLY_FIELDS}', column=key)
            self._note_values(names, in_table=False)
        return None if tuple(names) == tuple(names.values()) == written else names

    def _plan_table(self, columns: tuple[str, ...]) -> Plan:
        found: dict[str, dict[str, str]] = {"id": {}, "values": {}, "labels": {}, "explanations": {}}
        for column in columns:
            label, explanation = _find(self._ids, column), _find(self._explained, column)
            field = _find(self._fields, column)
            if name := label or explanation:
                if field:
                    fix = "take it out of `fields` in the config, or rename the classifier"
                    raise Fault(f"the model must not see labels or explanations; {fix}", column=column)
                _claim(found["labels" if label else "explanations"], name, column)
            elif name_key(column) == "id":
                _claim(found["id"], "id", column)
            elif column.strip():
                _claim(found["values"], field or value_name(column), column)
        if self._definition and not self._fields:
            for column in found["values"].values():
                self._refuse_mistyped(column, found)
        self.label_names.update(found["labels"])
        self._note_values(found["values"], in_table=True)
        return {part: [(column, name) for name, column in names.items()] for part, names in found.items()}

    def _refuse_mistyped(self, column: str, found: dict[str, dict[str, str]]) -> None:
        """A column that the model would see must not look like a label or an explanation."""
        absent = {key: name for key, name in self._ids.items() if name not in found["labels"]}
        absent |= {
            key: name + EXPLANATION for key, name in self._explained.items() if name not in found["explanations"]
        }
        key = name_key(column)
        slip = nearest(key, absent)
        if slip or EXPLANATION[1:] in key:
            meant = absent[slip] if slip else next(iter(self._ids.values())) + EXPLANATION
            cause = f"the model would see this column, but it looks like {meant!r}"
            raise Fault(f"{cause}; rename it, {ONLY_FIELDS}", column=column)

    def _note_values(self, names: Iterable[str], in_table: bool) -> None:
        self.value_names |= dict.fromkeys(names, in_table)
        if len(self.value_names) > MAX_COLUMNS:
            raise Fault(f"the values have more than the limit of {MAX_COLUMNS:,} different names; nest or remove some")


def _claim(names: dict[str, str], name: str, written: str) -> None:
    if names.setdefault(name, written) != written:
        raise Fault(f"this and {names[name]!r} both mean {name!r}; rename or remove one", column=written)


def _index(names: Iterable[str], ending: str = "") -> dict[str, str]:
    """Names by their key, and as they are spelled, which tells apart two that share a key."""
    return {spell(name + ending): name for spell in (name_key, str) for name in names}


def _find(index: dict[str, str], written: str) -> str | None:
    return index.get(written) or index.get(name_key(written))


def _texts(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: text for name, cell in cells.items() if (text := cell_value(cell)) is not None}
