"""Mistakes in a data file, and where they are."""

from __future__ import annotations

from pathlib import Path

from ..domain.errors import InvalidInput


def unit_of(path: Path) -> str:
    return "row" if path.suffix.lower() in (".xlsx", ".parquet") else "line"


class Fault(Exception):
    """A cause and its fix, with as much of the place as is known where it is found."""

    def __init__(self, message: str, number: int | None = None, column: str | None = None) -> None:
        super().__init__(message)
        self.number = number
        self.column = column

    def located(self, path: Path, number: int | None = None) -> InvalidInput:
        place = [str(path)]
        if number := self.number or number:
            place.append(f"{unit_of(path)} {number}")
        if self.column:
            place.append(f"column {self.column[:100]!r}")
        return InvalidInput(f"{', '.join(place)}: {self}")
