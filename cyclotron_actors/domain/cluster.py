"""What a cluster reports of itself: its nodes, its actors and the cyclotrons that it hosts."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from .budget import Account, Limits, Usage
from .record import Record

HEAD = "head"
"""The name of a head node that was given none."""

ActorState = Literal["starting", "running", "stuck", "restarting", "dead"]


class NodeStatus(Record):
    name: str
    """Its home label. A node without one is "head", or else goes by its id and can hold no store."""
    id: str
    alive: bool
    head: bool
    labelled: bool
    cores: int
    memory_bytes: int
    """What Ray may use of it."""


class ActorStatus(Record):
    """A figure is None where the role has none, or the actor did not answer."""

    name: str
    role: str
    """coordinator, wheel, optimizer, model, cache, ceiling, registry or steward."""
    cyclotron: str | None = None
    node: str | None = None
    pid: int | None = None
    state: ActorState
    """Stuck: its process lives, but did not answer within the deadline."""
    restarts: int = 0
    memory_bytes: int | None = None
    """Resident, so libraries that the actors share count in each."""
    queue: int | None = None
    """Calls that have arrived and not yet returned."""
    stage: str | None = None
    calls: int | None = None
    calls_per_second: float | None = None
    """Over about the last ten seconds, as are `latency_ms` and `decisions_per_second`."""
    latency_ms: float | None = None
    store: str | None = None
    decisions: int | None = None
    decisions_per_second: float | None = None
    open_requests: int | None = None
    cache_hits: int | None = None
    cache_misses: int | None = None
    unsettled_attempts: int | None = None
    hosted: int | None = None
    awake: int | None = None
    budget_left: Limits | None = None
    """Under the tightest of its ceilings."""


class HostedStatus(Record):
    name: str
    home: str
    directory: str
    """On the home node, inside its folder unless absolute."""
    classifiers: tuple[str, ...]
    state: Literal["asleep", "awake", "unreachable"]
    """Unreachable: its home node is down."""
    limits: Limits
    """Its own standing limits, over its whole life."""
    usage: Usage
    budget_left: Limits
    """Under its own limits and the workspace's."""


class ClusterStatus(Record):
    as_of: datetime
    nodes: tuple[NodeStatus, ...]
    actors: tuple[ActorStatus, ...]
    cyclotrons: tuple[HostedStatus, ...] | None
    """None, as is `workspace`, if the registry or its ceiling did not answer."""
    workspace: Account | None
    """The standing limits on all that the cluster does, and what it has spent. None also if it hosts nothing."""
