"""Imports a data file into an item list, whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from ..datafiles import checked_items
from ..domain.errors import CyclotronError
from . import definitions, lists
from .arxiv import arxiv_items


def import_file(
    db: Connection, name: str, path: Path, source: str, cyclotron: str | None = None, arxiv: bool = False
) -> lists.Import:
    """`source` names the file in errors and in the list's history. The cyclotron tells labels from values."""
    pinned = definitions.cyclotron(db, cyclotron) if cyclotron else None
    items = arxiv_items(path) if arxiv else checked_items(path, pinned.definition if pinned else None)
    with known_as(path, source):
        return lists.import_items(db, name, items, source, pinned.members if pinned else None)


@contextmanager
def known_as(path: Path, source: str) -> Iterator[None]:
    """Errors name the file as its sender knows it."""
    try:
        yield
    except CyclotronError as error:
        raise type(error)(str(error).replace(str(path), source)) from None
