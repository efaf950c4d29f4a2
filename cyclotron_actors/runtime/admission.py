"""How many cyclotrons a runtime can run at once."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ..domain.definition import CyclotronDefinition
from .assembly import wheel_processes
from .base import Runtime, selects

RUNS_PER_CORE = 4
"""A run that waits for its model uses little of a core."""
USABLE_MEMORY = 0.75
COORDINATOR_BYTES = 250 * 2**20
WHEEL_BYTES = 120 * 2**20
OPTIMIZER_BYTES = 250 * 2**20
FIT_BYTES = 400 * 2**20
"""For each core."""


async def runs_at_once(runtime: Runtime, definitions: Iterable[CyclotronDefinition], homes: Collection[str]) -> int:
    """As many as the cores and the free memory allow, in all and on the nodes that hold the stores. At least 1."""
    nodes = [node for node in await runtime.nodes() if node.alive]
    free = {node.id: node.memory_bytes * USABLE_MEMORY - node.cores * FIT_BYTES for node in nodes}
    for actor in await runtime.actors(1) if runtime.shared else ():
        for node in nodes:
            free[node.id] -= (actor.memory_bytes or 0) * (actor.node == node.name)
    at_home = [n for n in nodes if (n.name in homes if homes else selects(runtime.here or {}, n))]
    largest = max(
        COORDINATOR_BYTES
        + wheel_processes(each, runtime.cores) * WHEEL_BYTES
        + each.optimizer.uses_llm * OPTIMIZER_BYTES
        for each in definitions
    )
    allowed = (
        RUNS_PER_CORE * sum(node.cores for node in nodes),
        sum(max(0, left) for left in free.values()) // largest,
        sum(free[node.id] for node in at_home) // COORDINATOR_BYTES,
    )
    return max(1, int(min(allowed)))
