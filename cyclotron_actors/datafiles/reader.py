"""Streams a data file as items."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import orjson
from pydantic import ValidationError

from ..domain.definition import CyclotronDefinition
from ..domain.items import LabeledItem
from ..domain.record import hash_bytes
from ..domain.validation import explain
from .cells import cell_value
from .columns import Columns, Parts
from .faults import Fault
from .formats import read_rows
from .seen import Seen


def read_items(path: str | os.PathLike[str], definition: CyclotronDefinition | None = None) -> Iterator[LabeledItem]:
    """The file's items in order, with labels in the definition's spelling. A bad row raises `InvalidInput`.

    Without a definition, every column of a table but `id` is a value, and nested labels are kept as written.
    """
    return (item for _, item in numbered_items(Path(path), definition, Columns(definition)))


def numbered_items(
    path: Path, definition: CyclotronDefinition | None, columns: Columns
) -> Generator[tuple[int, LabeledItem]]:
    """Each item with its line or row number."""
    number = None
    try:
        with closing(Seen()) as derived:
            for number, row in read_rows(path, definition):
                if parts := columns.split(row):
                    yield number, _item(parts, derived)
                number = None
    except Fault as fault:
        raise fault.located(path, number) from None
    except UnicodeDecodeError:
        fix = "save it as UTF-8 (in a spreadsheet: CSV UTF-8, or XLSX), without any column of binary data"
        raise Fault(f"this is not UTF-8 text; {fix}").located(path, number) from None


def _item(parts: Parts, derived: Seen) -> LabeledItem:
    given = parts.get("id")
    given = given.strip() if type(given) is str else cell_value(given)
    parts["id"] = given or "derived"
    try:
        item = LabeledItem.model_validate(parts)
    except ValidationError as error:
        raise Fault(explain(LabeledItem, error)[0]) from None
    if given:
        return item
    # Labels stay out of the id, so that labelling a file, or sorting it, changes none.
    content = hash_bytes(orjson.dumps(item.values, option=orjson.OPT_SORT_KEYS))
    count = derived.add(content)[2]
    return item.model_copy(update={"id": content if count == 1 else f"{content}-{count}"})
