"""Runs as hosted cyclotrons, which have actors only while they are in use."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..client.cluster import Cluster
from ..client.cyclotron import Cyclotron
from ..domain.budget import WORKSPACE, Account, Usage
from ..domain.errors import InvalidInput
from ..runtime import RuntimeName, connect
from ..runtime.assembly import Commons, place_commons
from ..runtime.base import Runtime, selects
from ..runtime.standing import standing_registry
from .consent import Consent
from .runs import Run


class Placement(NamedTuple):
    """Where a workspace's actors run, and where its answers are kept if not in its own folder."""

    runtime: RuntimeName = "ray"
    address: str | None = None
    cache: Path | None = None


class Hosting:
    def __init__(self, directory: Path, cache: Path, cluster: Cluster, commons: Commons, consent: Consent) -> None:
        self._directory, self.cache, self._consent = directory, cache, consent
        self.cluster, self.commons = cluster, commons
        self._handles: dict[str, tuple[object, Cyclotron]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, directory: Path, consent: Consent, placement: Placement) -> AsyncIterator[Self]:
        placer, cache = await connect(placement.runtime, placement.address), (placement.cache or directory).resolve()
        if placement.address:
            await _check_cluster(placer, consent)
        # Placed under the same names, these are the registry's own cache and ceiling.
        async with (
            Cluster.open(directory, runtime=placement.runtime, cache=cache) as cluster,
            place_commons(placer, directory, cache, placer.here) as commons,
        ):
            hosting = cls(directory, cache, cluster, commons, consent)
            spent = (await hosting.account(WORKSPACE)).usage
            allowed: Any = {
                name: most + getattr(spent, name.removeprefix("max_"))
                for name, most in consent.limits
                if most is not None
            }
            await cluster.set_limits(None, **allowed)
            yield hosting

    def directory(self, run: str) -> Path:
        return self._directory / "stores" / run

    async def handle(self, run: Run) -> Cyclotron:
        """On return, the run's store exists, and has the run's definition and ceilings."""
        terms = (run.definition, run.authority)
        if run.id not in self._handles or self._handles[run.id][0] != terms:
            self._consent.check(*terms)
            limits: Any = dict(run.authority.limits)
            await self.cluster.host(run.id, run.definition, directory=f"stores/{run.id}", **limits)
            await (cyclotron := await self.cluster.get(run.id)).status()
            self._handles[run.id] = (terms, cyclotron)
        return self._handles[run.id][1]

    async def account(self, name: str) -> Account:
        return (await self.commons.ceiling.accounts([name]))[0]

    async def usage(self, run: str) -> Usage:
        return (await self.account(f"cyclotron:{run}")).usage


async def _check_cluster(runtime: Runtime, consent: Consent) -> None:
    if not any(node.head and selects(runtime.here or {}, node) for node in await runtime.nodes()):
        raise InvalidInput("the server reads its runs' stores from the head node's disk; start it on that node")
    if consent.live and await standing_registry(runtime):
        raise InvalidInput(
            "this cluster hosts cyclotrons, and its standing limits would not count what the server spends; "
            "leave out --address or --confirm-live"
        )
