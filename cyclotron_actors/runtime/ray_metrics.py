"""An actor's figures as Ray gauges. Ray serves them to Prometheus where `ray[default]` is installed."""

from __future__ import annotations

import asyncio
import time
from functools import cache
from typing import Any

import ray
from ray.util.metrics import Gauge

from .base import Lifetime, identity_of

EVERY_SECONDS = 5
_TAGS = ("actor", "role", "cyclotron")


@cache
def _gauge(figure: str, *more_tags: str) -> Gauge:
    return Gauge(f"cyclotron_{figure}", f"As `{figure}` in `cyclotron actors --json`.", (*_TAGS, *more_tags))


def gauges_of(report: dict[str, Any]) -> dict[str, float]:
    left = {f"{name.removeprefix('max_')}_left": value for name, value in report.get("budget_left") or ()}
    return {name: value for name, value in (report | left).items() if isinstance(value, int | float) and name != "pid"}


async def publish(name: str, lifetime: Lifetime) -> None:
    """The readings also keep the actor's rates recent for whoever asks next."""
    who, stages = identity_of(name), set()
    tags = dict(zip(_TAGS, (name, who["role"], who["cyclotron"] or ""), strict=True))
    restarted = {"restarted": int(ray.get_runtime_context().was_current_actor_reconstructed)}
    while True:
        await asyncio.sleep(EVERY_SECONDS)
        report = await lifetime.report()
        # An actor that is stuck or dead sets none, so this one stands still or disappears.
        for figure, value in (gauges_of(report) | restarted | {"reported_at": time.time()}).items():
            _gauge(figure).set(value, tags)
        stages |= (running := set((report.get("stage") or "").split(", ")) - {""})
        for stage in stages:
            _gauge("stage", "stage").set(int(stage in running), tags | {"stage": stage})
