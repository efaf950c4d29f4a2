"""Finds the header of a CSV file or a sheet, and turns the lines below it into named rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from ..domain.definition import CyclotronDefinition
from .cells import EXPLANATION, cell_value, name_key
from .faults import Fault

Row = tuple[int, dict[str, Any]]
"""A line or row number, and what stands there by column."""
Cells = tuple[int, Sequence[Any]]

HEAD_ROWS = 50
"""The header is looked for in this many rows."""


@dataclass(frozen=True)
class Header:
    number: int
    names: list[str]
    """Empty for a column without a name."""
    known: int
    """How many of the names the definition expects."""


def find_header(head: Sequence[Cells], definition: CyclotronDefinition | None) -> Header | None:
    """The row that names the expected columns, or else the first that is as wide as the table. Above it are titles."""
    fields = {name_key(name) for name in (definition and definition.fields) or ()}
    ids = [classifier.id for classifier in definition.classifiers] if definition else []
    expected = {"id", *fields, *(name_key(name + suffix) for name in ids for suffix in ("", EXPLANATION))}
    rows: list[Header] = []
    named = []
    after_gap = True
    for number, cells in head:
        names = _names(cells)
        found = expected.intersection(name_key(name) for name in names if len(name) < 200)
        if names:
            stands_out = after_gap or all(len(row.names) < len(names) for row in rows)
            rows.append(Header(number, names, len(found)))
            # One expected name alone could be a message that just says "urgent".
            if len(found) > 1 or found & fields or (found and stands_out):
                named.append(rows[-1])
        after_gap = not names
    if named:
        return max(named, key=lambda row: (row.known, sum(map(bool, row.names)) > 1))
    width = median_high([len(row.names) for row in rows] or [0])
    wide = (row for row in rows if len(row.names) >= width or sum(map(bool, row.names)) > 2)
    return next(wide, None)


def named_rows(lines: Iterable[Cells], header: Header) -> Iterator[Row]:
    names = header.names
    columns = [(index, name) for index, name in enumerate(names) if name]
    require_distinct(names, header.number)
    for number, cells in lines:
        if number <= header.number or all(cell_value(cell) is None for cell in cells):
            continue
        if len(cells) > len(columns) or len(columns) < len(names):
            _refuse_unnamed(number, cells, header)
        row = {name: cells[index] if index < len(cells) else None for index, name in columns}
        # Files that were joined end to end repeat their header.
        if len(row) == 1 or any(str(cell).lstrip("\ufeff").strip() != name for name, cell in row.items()):
            yield number, row


def require_distinct(names: list[str], number: int | None = None) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise Fault("two columns have this name; rename or remove one", number, name)


def _names(cells: Sequence[Any]) -> list[str]:
    names = [str(cell_value(cell) or "").strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _refuse_unnamed(number: int, cells: Sequence[Any], header: Header) -> None:
    for index, text in enumerate(_names(cells)):
        is_row_index = index == 0 and text.isdigit()
        if text and not is_row_index and not (index < len(header.names) and header.names[index]):
            shown = ", ".join(header.names)[:60]
            raise Fault(
                f"cell {index + 1} holds {text[:40]!r}, but the header ({shown}) has no name there; "
                "name the column, or put double quotes around text that contains the separator",
                number,
            )
