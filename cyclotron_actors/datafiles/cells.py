"""How names, cells and labels are read, so that they do not depend on which program saved the file."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ..domain.definition import ClassifierDefinition
from ..domain.errors import InvalidInput

EXPLANATION = "_explanation"
"""After a classifier's id, names the column of its explanations."""
TRUTHS = (("yes", "no"), ("true", "false"), ("1", "0"))
"""A classifier whose labels are one of these pairs takes the others too."""

_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_MISSING = frozenset({"nan", "na", "<na>", "#n/a", "null"})


def value_name(name: str) -> str:
    """A column's name as an item holds it: `Ticket Text` is `ticket_text`."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing or punctuation."""
    return re.sub(r"[\W_]", "", value_name(name)) or name.strip()


def nearest(name: str, keys: Iterable[str]) -> str | None:
    """The key that `name` may be a slip for."""
    return next(iter(get_close_matches(name_key(name[:200]), list(keys), n=1, cutoff=0.8)), None)


def cell_value(cell: object) -> Any:
    """A cell as text, as a CSV file would hold it, or None if it is empty. Lists and objects stay as they are."""
    if isinstance(cell, str):
        return cell if cell and not cell.isspace() else None
    if cell is None or isinstance(cell, list | dict):
        return cell
    if isinstance(cell, bytes):
        return cell_value(cell.decode())
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float | Decimal):
        if not math.isfinite(cell):
            return None
        # Spreadsheets, and dataframes with a gap in the column, hold whole numbers as floats.
        return str(int(cell) if cell == int(cell) else float(cell))
    return str(cell)


def guard_formula(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. Text that looks guarded gets one too, so it reverses."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def label_key(text: str) -> str:
    """Equal for spellings of one label: `Not urgent` and `not_urgent`, or `1.0` and `1`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", value_name(text))


def is_missing(text: str) -> bool:
    """Whether this is how a dataframe or database prints an empty cell."""
    return label_key(text) in _MISSING


def label_reader(classifier: ClassifierDefinition) -> Callable[[object], str | None]:
    """A function from a cell to the label in the definition's spelling, or to None for no label."""
    keys = [label_key(label) for label in classifier.labels]
    spellings = {key: label for key, label in zip(keys, classifier.labels, strict=True) if keys.count(key) == 1}
    for yes, no in TRUTHS:
        if set(keys) == {yes, no} == set(spellings):
            spellings = {word: spellings[own] for pair in TRUTHS for word, own in zip(pair, (yes, no), strict=True)}

    @lru_cache(maxsize=1024)
    def read_text(text: str) -> str | None:
        try:
            return spellings.get(label_key(text)) or classifier.label_named(text)
        except InvalidInput:
            if is_missing(text) or not text.strip():
                return None
            raise

    def read(cell: object) -> str | None:
        if type(cell) is not str and (cell := cell_value(cell)) is None:
            return None
        if not isinstance(cell, str):
            raise InvalidInput("this is not a single label; give one label, or use a classifier for each")
        return read_text(cell)

    return read
