"""Runs fits as tasks, so that no actor imports the code that fits."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext
from weakref import WeakValueDictionary

from ..learning.training import TrainingSet
from .wiring import RunTask

SHARED_ROWS = 400
"""From this many rows, most of a fit is work that does not depend on the labels."""


class Fitter:
    """Large fits on the same texts take turns. The runtime then reuses a process, which remembers their common part."""

    def __init__(self, run_task: RunTask) -> None:
        self._run_task = run_task
        self._turns: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()

    async def fit(self, training: TrainingSet) -> bytes | None:
        shares = training.texts is not None and len(training.labels) >= SHARED_ROWS
        async with self._turns.setdefault(tuple(training.groups), asyncio.Lock()) if shares else nullcontext():
            head: bytes | None = await self._run_task("cyclotron_actors.learning.fitting:fit_head", training)
        return head
