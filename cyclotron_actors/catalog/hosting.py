"""Runs as hosted cyclotrons, which have actors only while they are in use."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

from ..client.cluster import Cluster
from ..client.cyclotron import Cyclotron
from ..domain.budget import Account, Usage
from ..runtime import RuntimeName, connect
from ..runtime.assembly import Commons, place_commons
from ..runtime.registry import WORKSPACE
from .consent import Consent
from .runs import Run


class Hosting:
    def __init__(self, directory: Path, cluster: Cluster, commons: Commons, consent: Consent) -> None:
        self._directory, self.cluster, self.commons, self._consent = directory, cluster, commons, consent
        self._handles: dict[str, tuple[object, Cyclotron]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, directory: Path, runtime: RuntimeName, consent: Consent) -> AsyncIterator[Self]:
        placer = await connect(runtime)
        # Placed under the same names, these are the registry's own cache and ceiling.
        async with (
            Cluster.open(directory, runtime=runtime) as cluster,
            place_commons(placer, directory, directory, placer.here) as commons,
        ):
            hosting = cls(directory, cluster, commons, consent)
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
