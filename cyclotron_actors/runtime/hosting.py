"""What a registry saves about its cyclotrons, and tells their drivers."""

from __future__ import annotations

from typing import NamedTuple

from pydantic import PositiveFloat, PositiveInt

from ..actors.resident import Resident
from ..domain.definition import CyclotronDefinition, Name
from ..domain.record import Record


class Settings(Record):
    idle_seconds: PositiveFloat = 300
    max_awake: PositiveInt | None = None
    """Past this, those that have been idle longest go to sleep early. Busy ones never do."""


class Named(Record):
    name: Name


class Hosting(Named):
    """One hosted cyclotron, as it is saved. Its limits are in the ledger, and its keys on its nodes."""

    definition: CyclotronDefinition
    home: str | None = None
    directory: str | None = None
    background: bool = True
    has_objects: bool = False
    """Whether it was given a model or optimizer object. Those live in memory only."""
    has_store: bool = False

    @property
    def account(self) -> str:
        return f"cyclotron:{self.name}"

    @property
    def place(self) -> tuple[str, str]:
        assert self.home and self.directory
        return self.home, self.directory


class Address(NamedTuple):
    """Where a driver sends its calls, until they fail."""

    name: str
    coordinator: Resident
    definition: CyclotronDefinition
