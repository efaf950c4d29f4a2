"""A data file that has been checked whole, ready to be gone through any number of times."""

from __future__ import annotations

import os
import random
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..datafiles import checked_items, read_items
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem

KEPT_ROWS = 50_000
KEPT_FILE_BYTES = 50_000_000
"""Larger data is read again in place of being kept, so memory stays flat."""

Data = str | os.PathLike[str] | Iterable[LabeledItem]


class Rows:
    """`truth` has a row per item and a column per classifier: the label's index, or -1 where there is none."""

    def __init__(self, data: Data, definition: CyclotronDefinition, limit: int | None, keep: bool = False) -> None:
        self._definition = definition
        self._path = data if isinstance(data, str | os.PathLike) else None
        source = checked_items(data, definition, limit) if isinstance(data, str | os.PathLike) else islice(data, limit)
        indices = [(c.id, {label: index for index, label in enumerate(c.labels)}) for c in definition.classifiers]
        truth = array("h")
        kept: list[LabeledItem] = []
        most: int | None = None
        for item in source:
            if self._path is None:
                definition.state_of(item)
                named = {c.id: c.label_named(item.labels[c.id]) for c in definition.classifiers if c.id in item.labels}
                item = item.model_copy(update={"labels": named})
            elif most is None and not keep:
                most = KEPT_ROWS if os.path.getsize(self._path) < KEPT_FILE_BYTES else 0
            truth.extend([index.get(item.labels.get(name, ""), -1) for name, index in indices])
            if most is None or len(kept) < most:
                kept.append(item)
        self.truth: NDArray[np.int16] = np.array(truth, np.int16).reshape(-1, len(indices))
        self._kept = kept if len(kept) == len(self.truth) else None
        if not len(self):
            raise InvalidInput("there are no items")

    def __len__(self) -> int:
        return len(self.truth)

    def __iter__(self) -> Iterator[LabeledItem]:
        if self._kept is not None or self._path is None:
            return iter(self._kept or ())
        return islice(read_items(self._path, self._definition), len(self))

    def shuffled(self, seed: int, limit: int | None) -> Rows:
        items = list(self)
        random.Random(seed).shuffle(items)
        return Rows(items, self._definition, limit)
