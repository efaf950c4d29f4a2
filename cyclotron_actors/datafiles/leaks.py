"""Notices, from its cells, a column of labels under another name than its classifier's."""

from __future__ import annotations

from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem
from .cells import name_key, nearest
from .columns import ONLY_FIELDS, Columns
from .faults import Fault

_ENOUGH_AGREEMENTS = 20
"""A yes/no column matches unrelated, balanced labels this many times in one file of a million."""


class StrayLabels:
    """Follows each column for as long as all its cells are a classifier's labels and none contradicts the row's."""

    def __init__(self, definition: CyclotronDefinition, columns: Columns) -> None:
        self._definition = definition
        self._columns = columns
        self._met = 0
        self._agreements: dict[tuple[str, str], int] = {}
        self._labels: dict[tuple[str, str], set[str]] = {}

    def watch(self, item: LabeledItem) -> None:
        if self._met < len(self._columns.value_names):
            self._suspect_new_columns()
        for suspect in list(self._agreements):
            column, classifier = suspect
            try:
                label = self._columns.label_readers[classifier](item.values.get(column))
            except InvalidInput:
                del self._agreements[suspect]
                continue
            if label is not None:
                self._labels.setdefault(suspect, set()).add(label)
                if item.labels.get(classifier) == label:
                    self._agreements[suspect] += 1
                elif classifier in item.labels:
                    del self._agreements[suspect]

    def refuse_any(self) -> None:
        for (column, classifier), agreements in self._agreements.items():
            labels = self._labels.get((column, classifier), ())
            if labels and classifier not in self._columns.label_names:
                fix = f"rename it to {classifier!r}"
            elif len(labels) > 1 and agreements >= _ENOUGH_AGREEMENTS:
                fix = "remove this copy"
            else:
                continue
            harm = (
                f"would be ignored; {fix}" if self._definition.fields else f"the model would see; {fix}, {ONLY_FIELDS}"
            )
            raise Fault(f"this holds labels of {classifier!r}, which {harm}", column=column)

    def _suspect_new_columns(self) -> None:
        fields = self._definition.fields
        for column, in_table in list(self._columns.value_names.items())[self._met :]:
            for classifier in self._columns.label_readers if in_table and column not in (fields or ()) else ():
                # Outside `fields` nothing leaks, but a mistyped name still loses the labels.
                lost = classifier not in self._columns.label_names and nearest(column, [name_key(classifier)])
                if lost or not fields:
                    self._agreements[column, classifier] = 0
        self._met = len(self._columns.value_names)
