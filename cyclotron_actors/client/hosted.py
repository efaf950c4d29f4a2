"""The way from a `Cyclotron` handle to a hosted coordinator, which may be asleep, or replaced at any time."""

from __future__ import annotations

import asyncio
from typing import Any

from ..actors.resident import Asleep
from ..domain.definition import CyclotronDefinition
from ..domain.errors import Conflict, Unavailable
from ..runtime.base import Handle
from ..runtime.hosting import Address
from ..runtime.registry import Registry

ATTEMPTS = 3


class Waking(Handle):
    """Every call to a coordinator can be sent again, so one that meets a closed coordinator goes to the next."""

    def __init__(self, registry: Registry, name: str, definition: CyclotronDefinition) -> None:
        self._registry, self._name, self._shape = registry, name, definition.shape
        self._address: Address | None = None
        self._failed: str | None = None
        self._waking = asyncio.Lock()

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        failures = 0
        while True:
            if not self._address and method == "read":
                return await self._registry.read(self._name, *arguments)  # type: ignore[arg-type]
            address = self._address or await self._wake()
            try:
                return await address.coordinator.visit(method, arguments)
            except Unavailable as error:
                if self._address is address:
                    self._address, self._failed = None, address.name
                if (failures := failures + (not isinstance(error, Asleep))) == ATTEMPTS:
                    raise

    async def _wake(self) -> Address:
        async with self._waking:
            if not self._address:
                address = await self._registry.wake(self._name, self._failed)
                if address.definition.shape != self._shape:
                    raise Conflict(f"{self._name!r} now has other fields, classifiers or labels; get it again")
                self._address = address
            return self._address
