"""`cyclotron cluster`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..domain.errors import CyclotronError, InvalidInput
from .options import COUNT, FILE, FOLDER, address_option, confirm_option, json_option
from .summary import spending
from .terminal import console, plain, table

if TYPE_CHECKING:
    from ..domain.budget import Limits
    from ..domain.cluster import HostedStatus

_SLEEP_SECONDS = 30


def limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--max-dollars", type=click.FloatRange(min=0), help="A standing limit on spending."),
        click.option("--max-optimizer-calls", type=COUNT, help="A standing limit on optimizer calls."),
        click.option("--max-requests", type=COUNT, help="A standing limit on decision requests, past ones included."),
    ):
        command = option(command)
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A blocking `Cluster`."""
    from ..client.cluster import Cluster

    with Cluster.connect(address) as handle:
        yield handle


def budget_words(left: Limits | None) -> str:
    if left is None:
        return ""
    forms = {"max_requests": "{:,} requests", "max_optimizer_calls": "{:,} calls", "max_dollars": "${:,.2f}"}
    return ", ".join(forms[name].format(value) for name, value in left if value is not None) or "no limit"


def show_hosted(hosted: Sequence[HostedStatus], as_json: bool = False) -> None:
    import json

    if as_json:
        return click.echo(json.dumps({"cyclotrons": [each.model_dump(mode="json") for each in hosted]}))
    rows = [
        (h.name, h.home, h.state, len(h.classifiers), f"{h.usage.requests:,}", budget_words(h.budget_left))
        for h in hosted
    ]
    headers = ["cyclotron", "home", "state", "classifiers", "requests", "budget left"]
    return console().print(table(headers, rows, left=3) if rows else "No cyclotron is hosted.")


@click.group()
def cluster() -> None:
    """Host cyclotrons that outlive their drivers. Without --address, this means the cluster started here."""


@cluster.command()
@click.option(
    "--workspace", type=FOLDER, default="var/cluster", show_default=True, help="Where this node keeps stores."
)
@click.option("--name", default="head", help="The node's name. Give a folder the same one every time.")
@click.option("--join", metavar="ADDRESS", help="Add a node to a cluster that was started on this machine.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--metrics-port", type=click.IntRange(0, 65535), default=0, help="For Prometheus; needs `metrics`.")
@click.option("--cores", type=click.IntRange(min=1), help="By default, all.")
@click.option(
    "--idle-seconds", type=click.FloatRange(min=0, min_open=True), help="Until a cyclotron sleeps. 300 at first."
)
@click.option("--max-awake", type=click.IntRange(min=1), help="Past this many, idle cyclotrons sleep early.")
@limit_options
@json_option
def start(
    workspace: Path,
    name: str,
    join: str | None,
    port: int,
    metrics_port: int,
    cores: int | None,
    idle_seconds: float | None,
    max_awake: int | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Start a node in the background, on loopback and with a token, and print its address.

    Its actors read keys from this environment, and from .env in this directory. Limits are for the whole cluster.
    """
    from ..runtime.keeper import start_node, stop_node

    node = start_node(workspace, name, join=join, port=port, metrics_port=metrics_port, cores=cores)
    try:
        with connected(node.address) as handle:
            handle.wait_for(name)
            handle.configure(idle_seconds=idle_seconds, max_awake=max_awake)
            if _given(limits):
                handle.set_limits(**dict(handle.account().limits) | _given(limits))
    except BaseException:
        stop_node(node)
        raise
    click.echo(plain(f"Started the node {name!r} on {node.workspace}. `cyclotron cluster stop` ends it."), err=True)
    click.echo(node.model_dump_json(include={"address", "name", "workspace", "pid"}) if as_json else node.address)


@cluster.command()
@address_option
@click.option("--name", help="Stop only this node.")
def stop(address: str | None, name: str | None) -> None:
    """Put the cyclotrons to sleep, and end the processes that `start` started. All that was stored stays."""
    import asyncio

    from ..client.cluster import Cluster
    from ..runtime.keeper import stop_node
    from ..runtime.local_nodes import only_address, running_nodes
    from ..runtime.ray_start import stop_ray

    nodes = [node for node in running_nodes(address or only_address("head", "worker")) if node.kind != "private"]
    if not any(node.kind == "head" and node.name == name for node in nodes):
        nodes = [node for node in nodes if name in (None, node.name)]
    if not nodes:
        raise InvalidInput("no such node from `cyclotron cluster start` is running here; check the address and name")

    async def put_to_sleep() -> None:
        async with asyncio.timeout(_SLEEP_SECONDS), Cluster.connect(nodes[0].address) as handle:
            ending = {node.name for node in nodes}
            awake = [each.name for each in await handle.list() if each.state == "awake" and each.home in ending]
            await asyncio.gather(*map(handle.sleep, awake), return_exceptions=True)

    # A broken cluster must still stop, and its stores survive that as they do a crash.
    with suppress(CyclotronError, TimeoutError):
        asyncio.run(put_to_sleep())
    stop_ray()
    for node in sorted(nodes, key=lambda node: node.kind == "head"):
        stop_node(node)
        click.echo(plain(f"Stopped the node {node.name!r}."), err=True)


@cluster.command()
@address_option
def keep(address: str | None) -> None:
    """On a Ray cluster of your own: start the registry, and stay connected so that Ray reuses its processes."""
    import threading

    with connected(address) as handle, suppress(KeyboardInterrupt):
        handle.account()
        click.echo(f"The registry is up, with {len(handle.list()):,} cyclotrons.", err=True)
        threading.Event().wait()


@cluster.command()
@click.argument("config", type=FILE)
@address_option
@click.option("--name", help="By default, the config's id.")
@click.option("--home", metavar="NODE", help="The node for its store. By default, the head.")
@click.option("--store", type=FOLDER, help="A path on that node, to take over a store. By default, stores/NAME.")
@confirm_option
@limit_options
@json_option
def host(
    config: Path,
    address: str | None,
    name: str | None,
    home: str | None,
    store: Path | None,
    confirm_live: bool,
    as_json: bool,
    **limits: Any,
) -> None:
    """Host a cyclotron, or give a hosted one a changed config."""
    from ..domain.definition import CyclotronDefinition
    from ..providers.factory import build_provider

    definition = CyclotronDefinition.load(config)
    pays = build_provider(definition.model).capabilities.live or (
        definition.learning.enabled and definition.optimizer.uses_llm
    )
    if pays and not confirm_live:
        raise InvalidInput(
            "this config reaches a model over HTTP, which may cost money; add --confirm-live, with limits"
        )
    with connected(address) as handle:
        directory = store and store.absolute()
        hosted = handle.host(name or definition.id, definition, home=home, directory=directory, **_given(limits))
    click.echo(hosted.model_dump_json()) if as_json else show_hosted([hosted])


@cluster.command("list")
@address_option
@json_option
def list_hosted(address: str | None, as_json: bool) -> None:
    """List the hosted cyclotrons. It wakes none."""
    with connected(address) as handle:
        show_hosted(handle.list(), as_json)


@cluster.command()
@click.argument("name", required=False)
@address_option
@limit_options
@click.option("--clear", is_flag=True, help="Drop the limits that are not given.")
def limit(name: str | None, address: str | None, clear: bool, **limits: Any) -> None:
    """Change the standing limits of a hosted cyclotron, or with no NAME of the whole cluster."""
    with connected(address) as handle:
        kept = {} if clear else dict(handle.account(name).limits)
        handle.set_limits(name, **kept | _given(limits))
        account = handle.account(name)
    click.echo(f"Limits: {budget_words(account.limits)}. Spent: {spending(account.usage)}.")


@cluster.command()
@click.argument("name")
@click.argument("node")
@address_option
def move(name: str, node: str, address: str | None) -> None:
    """Move a hosted cyclotron's store to another node."""
    with connected(address) as handle:
        show_hosted([handle.move(name, node)])


@cluster.command()
@click.argument("name")
@address_option
@click.option("--delete", is_flag=True, help="Delete its store too, with all its labels.")
def remove(name: str, address: str | None, delete: bool) -> None:
    """Stop hosting a cyclotron. Its store stays, and hosting the name again picks it up."""
    with connected(address) as handle:
        handle.remove(name, delete=delete)
    click.echo(plain(f"Removed {name}{' and deleted its store' * delete}."), err=True)
