"""Wheels that share a process. One costs about 60 MB and most of a second, which 48 classifiers should not pay."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..actors.wheel import Wheel
from .base import Handle


class WheelGroup:
    def __init__(self, arguments: Mapping[str, tuple[Any, ...]]) -> None:
        self._wheels = {classifier: Wheel(*own) for classifier, own in arguments.items()}

    async def describe(self) -> dict[str, Any]:
        stages = {(await wheel.describe())["stage"] for wheel in self._wheels.values()}
        return {"stage": ", ".join(sorted(stages - {None})) or None}

    async def turn(self, classifier: str, method: str, arguments: tuple[object, ...]) -> Any:
        return None if method == "start" else await getattr(self._wheels[classifier], method)(*arguments)


class Member(Handle):
    """One wheel of a group."""

    def __init__(self, group: WheelGroup, classifier: str) -> None:
        self._group, self._classifier = group, classifier

    async def _call(self, method: str, arguments: tuple[object, ...]) -> Any:
        return await self._group.turn(self._classifier, method, arguments)
