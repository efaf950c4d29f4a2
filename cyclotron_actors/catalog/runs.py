"""What the catalog knows of a run: what it froze at its start, and what it may spend. The rest is in its store."""

from __future__ import annotations

from sqlite3 import Connection
from typing import Annotated, Any, Literal

from pydantic import Field

from ..domain.budget import Limits
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.record import Record
from .database import json_rows
from .lists import ItemList

RunKind = Literal["live", "replay", "recorded"]
Title = Annotated[str, Field(min_length=1, max_length=200)]


class Authority(Limits):
    """A caller's consent to paid work. The ceilings count all attempts of a run or comparison, over its whole life."""

    confirm_live: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(exclude={"confirm_live"}))


class Run(Record):
    id: str
    name: Title
    kind: RunKind
    at: float
    definition: CyclotronDefinition
    """Of its present edition."""
    revision: int | None = None
    """That definition's number in the catalog. A recorded run has none."""
    items: ItemList | None = None
    source: str | None = None
    """The run whose feedback it replays."""
    size: int = 0
    """How many items it has to go through."""
    authority: Authority = Authority()
    cursor: int = 0
    """How far the queue has come in `items`."""
    rejected: int = 0
    """Items of the queue that can never be decided."""
    last_rejection: str | None = None


def save(db: Connection, run: Run) -> str:
    sql = "INSERT INTO runs VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body"
    db.execute(sql, (run.id, run.model_dump_json()))
    return run.id


def update(db: Connection, name: str, /, **changes: Any) -> str:
    return save(db, run(db, name).model_copy(update=changes))


def run(db: Connection, name: str, *kinds: RunKind) -> Run:
    """With `kinds`, it must be one of them."""
    if not (rows := json_rows(db, "SELECT body FROM runs WHERE id = ?", name)):
        raise InvalidInput(f"there is no run {name[:100]!r}; use an id that `runs` lists")
    found = Run(**rows[0])
    if kinds and found.kind not in kinds:
        raise InvalidInput(f"{found.name!r} is a {found.kind} run, and this needs a {' or '.join(kinds)} run")
    return found


def runs(db: Connection) -> list[Run]:
    """Newest first."""
    return [Run(**row) for row in json_rows(db, "SELECT body FROM runs ORDER BY rowid DESC")]
