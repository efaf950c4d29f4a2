"""`cyclotron actors`."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from .cluster import budget_words, connected
from .options import address_option, json_option
from .terminal import console, plain, table

if TYPE_CHECKING:
    from rich.console import Group

    from ..domain.cluster import ActorStatus, ClusterStatus

_SECONDS = click.FloatRange(0.1, 3600)


@click.command()
@address_option
@click.option("--watch", is_flag=True, help="Keep the table up to date, or with --json print an object per line.")
@click.option("--every", type=_SECONDS, default=2.0, help="Seconds between two looks, with --watch.")
@click.option("--deadline", type=_SECONDS, default=2.0, help="An actor that is silent for this many seconds is stuck.")
@json_option
def actors(address: str | None, watch: bool, every: float, deadline: float, as_json: bool) -> None:
    """Show every actor's state. Without --address: the cluster started here, or else the running command."""
    import os

    from rich.live import Live

    from ..runtime.local_nodes import only_address

    out = console()
    with connected(address or os.environ.get("RAY_ADDRESS") or only_address("head", "private")) as handle:

        def show() -> None:
            status = handle.status(deadline)
            click.echo(status.model_dump_json()) if as_json else out.print(_view(status))

        with suppress(KeyboardInterrupt):
            if watch and out.is_terminal and not as_json:
                with Live(console=out, auto_refresh=False) as live:
                    while True:
                        live.update(_view(handle.status(deadline)), refresh=True)
                        time.sleep(every)
            show()
            while watch:
                time.sleep(every)
                show()


def _view(status: ClusterStatus) -> Group:
    from collections import Counter

    from rich.console import Group

    nodes = "; ".join(
        f"{node.name} ({f'{node.cores} cores, {node.memory_bytes / 2**30:.0f} GB' if node.alive else 'down'})"
        for node in status.nodes
    )
    lines = [f"Nodes: {nodes}."]
    if status.cyclotrons is None:
        lines.append("Hosted: unknown, as the registry or its ceiling did not answer.")
    elif counts := Counter(each.state for each in status.cyclotrons):
        lines.append(f"Hosted: {', '.join(f'{count:,} {state}' for state, count in sorted(counts.items()))}.")
    headers = ["actor", "node", "state", "doing", "restarts", "MB", "queue", "calls/s", "ms"]
    return Group(table(headers, map(_row, status.actors), left=4), *map(plain, lines))


def _row(actor: ActorStatus) -> list[str]:
    doing = [actor.stage]
    if actor.decisions is not None:
        doing.append(f"{actor.decisions:,} decided ({actor.decisions_per_second:,.0f}/s)")
    if actor.cache_hits is not None:
        doing.append(f"{actor.cache_hits:,} hits, {actor.cache_misses:,} misses")
    if actor.unsettled_attempts is not None:
        doing.append(f"{actor.unsettled_attempts:,} unsettled")
    if actor.budget_left and any(value is not None for _, value in actor.budget_left):
        doing.append(f"{budget_words(actor.budget_left)} left")
    figures = [actor.memory_bytes and actor.memory_bytes / 2**20, actor.queue, actor.calls_per_second, actor.latency_ms]
    label = " ".join(filter(None, [actor.role, actor.cyclotron, *actor.name.split("/")[2:]]))
    words = [label, actor.node or "", actor.state, "; ".join(filter(None, doing)), str(actor.restarts)]
    return words + ["" if figure is None else f"{figure:,.0f}" for figure in figures]
