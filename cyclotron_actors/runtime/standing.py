"""Finds the registry that a Ray cluster keeps on its head node, starting it if the node has a folder for it."""

from __future__ import annotations

from .assembly import STANDING
from .base import Runtime, Spec, selector_of
from .registry import Registry


async def standing_registry(runtime: Runtime) -> Registry | None:
    """None if the cluster hosts nothing."""
    head = selector_of(next(node for node in await runtime.nodes() if node.head))
    name = f"registry/{STANDING}"
    if await runtime.exists(name):
        return runtime.find(name, Registry, head)
    if not (folder := await runtime.run_on(head, "cyclotron_actors.actors.steward:node_folder")):
        return None
    registry = runtime.handle(Spec(name, Registry, (folder, "ray", True), head, detached=True))
    await registry.start()
    return registry
