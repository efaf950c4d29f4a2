"""What Ray's head knows of nodes and actors. No question to it waits for ever."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import ray
import ray._private.state
from ray.exceptions import RayError

from ..domain.cluster import HEAD, ActorState, ActorStatus, NodeStatus
from ..domain.errors import Unavailable
from .base import HOME_LABEL, Selector, identity_of, instance_of, selects

T = TypeVar("T")
NAMESPACE = "cyclotron"
HEAD_SECONDS = 15
FRESH_SECONDS = 0.5
RESTART_SECONDS = 10
"""An actor that has found no process for this long is reported as dead, though Ray keeps trying."""

_nodes: tuple[float, Future[Any]] | None = None


def _begin(question: Callable[[], T]) -> Future[T]:
    """On a daemon thread, since a question to a head that has died blocks, and would keep the process from ending."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def ask() -> None:
        try:
            future.set_result(question())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return future


async def _answer(future: Future[T], seconds: float = HEAD_SECONDS) -> T:
    try:
        return future.result() if future.done() else await asyncio.wait_for(asyncio.wrap_future(future), seconds)
    except (TimeoutError, RayError):
        raise Unavailable("the cluster's head node does not answer; start it again, and connect again") from None


async def ask_head(question: Callable[[], T]) -> T:
    await nodes()
    return await _answer(_begin(question))


async def nodes() -> list[NodeStatus]:
    """A node that has come back is listed once."""
    global _nodes
    now = time.monotonic()
    if _nodes is None or (_nodes[1].done() and now - _nodes[0] > FRESH_SECONDS):
        _nodes = now, _begin(ray.nodes)
    found = [_node(entry) for entry in await _answer(_nodes[1], _nodes[0] + HEAD_SECONDS - now)]
    alive = {node.name for node in found if node.alive}
    down = {node.name: node for node in found if node.labelled and node.name not in alive}
    return sorted([*(node for node in found if node.alive), *down.values()], key=lambda n: (not n.head, n.name))


def _node(entry: dict[str, Any]) -> NodeStatus:
    resources, label = entry["Resources"], entry["Labels"].get(HOME_LABEL)
    head = "node:__internal_head__" in resources
    return NodeStatus(
        name=label or (HEAD if head else entry["NodeID"][:8]),
        id=entry["NodeID"],
        alive=entry["Alive"],
        head=head,
        labelled=bool(label),
        cores=int(resources.get("CPU", 0)),
        memory_bytes=int(resources.get("memory", 0)),
    )


async def require_node(selector: Selector | None, name: str) -> None:
    alive = [node for node in await nodes() if node.alive]
    if selector and not any(selects(selector, node) for node in alive):
        node = selector.get(HOME_LABEL) or next(iter(selector.values()))[:8]
        raise Unavailable(f"the node {node!r}, which holds the files of {name}, is down; try again when it is back")


async def named(name: str) -> Any:
    def find() -> Any:
        with suppress(ValueError):
            return ray.get_actor(name, namespace=NAMESPACE)

    return await ask_head(find)


async def actors(deadline: float) -> list[ActorStatus]:
    """A dead actor is listed while others of its cyclotron live, as it would not be after an orderly close."""
    # The public state API needs the dashboard, which costs 300 MB.
    table = await ask_head(ray._private.state.actors)
    ours = [entry for entry in table.values() if entry["ActorClassName"] == "Host" and "/" in entry["Name"]]
    newest = {entry["Name"]: entry for entry in sorted(ours, key=lambda e: (e["State"] != "DEAD", e["Timestamp"]))}
    in_use = {instance_of(name) for name, entry in newest.items() if entry["State"] != "DEAD"}
    names = {node.id: node.name for node in await nodes()}

    async def report(name: str) -> dict[str, Any]:
        with suppress(TimeoutError, RayError, AttributeError):
            async with asyncio.timeout(deadline):
                figures: dict[str, Any] = await (await named(name)).report.remote()
                return figures
        return {"state": "stuck"}

    async def status(name: str, entry: dict[str, Any]) -> ActorStatus:
        known = identity_of(name) | {"restarts": entry["NumRestarts"]}
        if entry["State"] != "ALIVE":
            return ActorStatus(**known, state=_state_without_process(entry))
        return ActorStatus(
            **known, node=names.get(entry["Address"]["NodeID"]), **{"pid": entry["Pid"]} | await report(name)
        )

    return await asyncio.gather(*(status(name, newest[name]) for name in sorted(newest) if instance_of(name) in in_use))


def _state_without_process(entry: dict[str, Any]) -> ActorState:
    if entry["State"] == "RESTARTING":
        return "restarting" if time.time() - entry["Timestamp"] / 1000 < RESTART_SECONDS else "dead"
    return "dead" if entry["State"] == "DEAD" else "starting"
