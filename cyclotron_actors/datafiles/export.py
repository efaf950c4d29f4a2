"""Writes rows that are safe to open in a spreadsheet and that `read_items` reads back."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from ..domain.errors import InvalidInput
from ..domain.files import whole_file
from .cells import EXPLANATION, guard_formula

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def write_rows(path: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]]) -> int:
    """Write JSON Lines, CSV or TSV, as the suffix says, and return the number of rows.

    In a table, a row of the nested form gets a column for each value, label and explanation. The file appears only
    when it is whole, so a failure leaves an earlier export as it was.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix != ".jsonl" and suffix not in _DELIMITERS:
        raise InvalidInput(f"{path}: the name does not tell the format; end it in .jsonl, .csv or .tsv")
    count = 0
    columns: dict[str, None] = {}
    with whole_file(path) as partial:
        # A table's header is known only after its last row, so every export is JSON Lines first.
        lines = partial.with_name("rows.jsonl") if suffix in _DELIMITERS else partial
        with lines.open("wb") as file:
            for row in rows:
                kept = _flat(row, path) if suffix in _DELIMITERS else dict(row)
                columns |= dict.fromkeys(kept)
                file.write(orjson.dumps(kept, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))
                count += 1
        if suffix in _DELIMITERS:
            _write_table(lines, partial, list(columns), _DELIMITERS[suffix])
    return count


def _flat(row: Mapping[str, Any], path: Path) -> dict[str, Any]:
    if not isinstance(row.get("values"), Mapping):
        return dict(row)
    cells = []
    for key, value in row.items():
        if key in ("values", "labels", "explanations"):
            ending = EXPLANATION if key == "explanations" else ""
            cells += [(name + ending, cell) for name, cell in (value or {}).items()]
        else:
            cells.append((key, value))
    names = [name for name, _ in cells]
    if len(set(names)) < len(names):
        raise InvalidInput(f"{path}: two columns would be named {max(names, key=names.count)!r}; export as .jsonl")
    return dict(cells)


def _write_table(source: Path, table: Path, columns: list[str], delimiter: str) -> None:
    # Excel needs the byte-order mark to read UTF-8. Quoting all text keeps its spaces and any other separator in it.
    with source.open("rb") as lines, table.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(guard_formula, columns))
        writer.writerows([_cell(row.get(name)) for name in columns] for row in map(orjson.loads, lines))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guard_formula(value)
    if isinstance(value, list | dict | bool):
        return orjson.dumps(value).decode()
    return value
