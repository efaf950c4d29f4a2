"""What each name in a row stands for: the id, a label, an explanation or a value."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.limits import MAX_COLUMNS
from .cells import EXPLANATION, cell_value, label_reader, name_key, value_name
from .faults import Fault

Parts = dict[str, Any]
"""The arguments of a `LabeledItem`."""
Plan = dict[str, list[tuple[str, str]]]
"""For each part of an item, its columns and the names that they get there."""

_OBJECTS = ("values", "labels", "explanations")
_NESTED = {name_key(name): name for name in ("id", *_OBJECTS, "arrived_at", "propensity")}


class Columns:
    """Splits the rows of one file into the parts of an item. Each distinct set of names is worked out once."""

    def __init__(self, definition: CyclotronDefinition | None) -> None:
        self._definition = definition
        classifiers = definition.classifiers if definition else ()
        self._fields = {name_key(name): name for name in (definition and definition.fields) or ()}
        self._ids = {name_key(classifier.id): classifier.id for classifier in classifiers}
        self._explained = {name_key(name + EXPLANATION): name for name in self._ids.values()}
        self.label_readers = {classifier.id: label_reader(classifier) for classifier in classifiers}
        self._plan = lru_cache(256)(self._plan_table)
        self._rename = lru_cache(256)(self._plan_object)
        self.value_names: dict[str, bool] = {}
        """Every value met so far, even an empty one, and whether it was a table's column."""

    def split(self, row: dict[str, Any]) -> Parts | None:
        """None for a row that holds nothing."""
        top = self._renamed("row", row) if dict in map(type, row.values()) else {}
        if type(top.get("values")) is dict:
            return self._split_nested(top)
        for part in _OBJECTS[1:]:
            if type(top.get(part)) is dict:
                raise Fault('these would be read as a value; put the item\'s values in a "values" object', column=part)
        return self._split_flat(row)

    def _split_nested(self, parts: Parts) -> Parts:
        values = self._renamed("values", parts["values"])
        # A table cannot tell empty text from none, and the same item must get the same key in either form.
        parts["values"] = {name: v for name, v in values.items() if type(v) is not str or (v and not v.isspace())}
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
            if name := known.get(name_key(key), key if keeps_all else None):
                _claim(names, name, key)
        if part == "row" and "values" in names:
            absent = [name for name in _NESTED.values() if name not in names]
            for key in set(written) - set(names.values()):
                if meant := _nearest(name_key(key), absent):
                    raise Fault(f"unknown key; did you mean {meant!r}?", column=key)
        if part == "values":
            self._note_values(names, in_table=False)
        return None if tuple(names) == tuple(names.values()) == written else names

    def _plan_table(self, columns: tuple[str, ...]) -> Plan:
        found: dict[str, dict[str, str]] = {"id": {}, "values": {}, "labels": {}, "explanations": {}}
        for column in columns:
            key = name_key(column)
            if key in self._ids or key in self._explained:
                if key in self._fields:
                    fix = "take it out of `fields` in the config, or rename the classifier"
                    raise Fault(f"the model must not see labels or explanations; {fix}", column=column)
                part, name = ("labels", self._ids[key]) if key in self._ids else ("explanations", self._explained[key])
                _claim(found[part], name, column)
            elif key == "id":
                _claim(found["id"], key, column)
            else:
                _claim(found["values"], self._fields.get(key) or value_name(column), column)
        for name, column in found["values"].items():
            if self._definition and name_key(name) not in self._fields:
                self._refuse_mistyped(column, found)
        self._note_values(found["values"], in_table=True)
        return {part: [(column, name) for name, column in names.items()] for part, names in found.items()}

    def _refuse_mistyped(self, column: str, found: dict[str, dict[str, str]]) -> None:
        """A column that the model would see must not look like a label or an explanation."""
        if self._fields:
            return
        absent = {key: name for key, name in self._ids.items() if name not in found["labels"]}
        absent |= {
            key: name + EXPLANATION for key, name in self._explained.items() if name not in found["explanations"]
        }
        key = name_key(column)
        nearest = _nearest(key, absent)
        if nearest or EXPLANATION[1:] in key:
            meant = absent[nearest] if nearest else next(iter(self._ids.values())) + EXPLANATION
            raise Fault(
                f"the model would see this column, but it looks like {meant!r}; "
                "rename it, or list what the model may see under `fields` in the config",
                column=column,
            )

    def _note_values(self, names: Iterable[str], in_table: bool) -> None:
        self.value_names |= dict.fromkeys(names, in_table)
        if len(self.value_names) > MAX_COLUMNS:
            raise Fault(f"the values have more than the limit of {MAX_COLUMNS:,} different names; nest or remove some")


def _claim(names: dict[str, str], name: str, written: str) -> None:
    if names.setdefault(name, written) != written:
        raise Fault(f"this and {names[name]!r} both mean {name!r}; rename or remove one", column=written)


def _nearest(key: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(key[:200], list(known), n=1, cutoff=0.8)), None)


def _texts(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: text for name, cell in cells.items() if (text := cell_value(cell)) is not None}
