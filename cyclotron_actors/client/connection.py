"""What every part of a `Cyclotron` handle is built on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from ..actors.ceiling import RequestCeiling
from ..actors.coordinator import Coordinator
from ..actors.entries import Entry, entry_of
from ..domain.budget import Terms
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import Item, LabeledItem
from ..domain.validation import validate
from .secrets import redacted


@dataclass(frozen=True, slots=True)
class Connection:
    """A caller's way to one cyclotron, whether it opened it or a cluster hosts it."""

    directory: Path
    """On the store's home node."""
    definition: CyclotronDefinition
    coordinator: Coordinator
    ceiling: RequestCeiling
    account: str
    """The cyclotron's own account in the ledger."""
    terms: Terms
    secrets: list[SecretStr]

    def entry(self, item: Item | Mapping[str, Any], previous: str | None = None) -> Entry:
        """With the chain of the `previous` row, or "" for the first, the entry is a replay's."""
        if not isinstance(item, Item):
            item = validate(Item if previous is None else LabeledItem, item, "item")
        if self.secrets:
            private = {"values", "explanations"} & type(item).model_fields.keys()
            item = item.model_copy(update={name: redacted(getattr(item, name), self.secrets) for name in private})
        return entry_of(self.definition, item, previous)


def with_cache_options(terms: Terms, cache_only: bool | None, refresh: bool | None, retry_failed: bool | None) -> Terms:
    """None leaves an option as `terms` has it."""
    if cache_only and refresh:
        raise InvalidInput("cache_only forbids requests and refresh demands them; choose one")
    policy = terms.cache
    if cache_only or refresh:
        policy = "cache_only" if cache_only else "refresh"
    elif (cache_only if policy == "cache_only" else refresh) is False:
        policy = "reuse"
    return terms._replace(cache=policy, retry_failed=terms.retry_failed if retry_failed is None else retry_failed)


class Connected:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.definition = connection.definition
        self._coordinator = connection.coordinator
