"""The calls of a `Cyclotron` that steer its learning."""

from __future__ import annotations

from uuid import uuid4

from ..domain.errors import InvalidInput
from ..store.store import Store
from .connection import Connected


class Learning(Connected):
    async def settle(self) -> None:
        """Wait until the learning that is under way has taken effect. Raises the reason if some of it has paused."""
        if stopped := await self._coordinator.settle():
            raise stopped[0]

    async def restore_version(self, number: int, classifier: str | None = None) -> None:
        """Make an earlier version's context serve again, as a new version with a head fitted on today's labels."""
        name = self.definition.classifier(classifier).id
        if not (version := await self._coordinator.read(Store.version, name, number)):
            raise InvalidInput(f"{name!r} has no version {number}")
        await self._coordinator.apply(uuid4().hex, name, ("restore", (version,)))
        await self._coordinator.settle(["refit"])
