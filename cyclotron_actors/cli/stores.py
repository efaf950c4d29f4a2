"""The commands that work on a store's files, here or on a cluster, and wake no cyclotron."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .cluster import connected, limit_options
from .options import FILE, FOLDER, address_option, json_option
from .summary import status_lines

if TYPE_CHECKING:
    from ..domain.status import Status


def _store_or_name(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets a `store`, or else None, and then the `name` of a hosted cyclotron."""

    @click.option("--store", type=FOLDER, help="The cyclotron's folder.")
    @click.option("--name", help="A hosted cyclotron, in place of --store.")
    @address_option
    @wraps(command)
    def checked(**given: Any) -> None:
        if (given["store"] is None) == (given["name"] is None):
            raise click.UsageError("give either --store DIR, or --name NAME for a hosted cyclotron")
        command(**given)

    return checked


@click.command()
@_store_or_name
@click.option("--classifier", help="Show only this one.")
@json_option
def status(store: Path | None, name: str, address: str | None, classifier: str | None, as_json: bool) -> None:
    """Show a cyclotron's versions, alignment and review rate.

    The JSON is the cyclotron-status/v1 snapshot of the named or first classifier. Where there are several and none
    is named, it also has "classifiers", with the snapshot of each by id.
    """
    import asyncio
    import json

    from ..store.status import read_status, read_statuses
    from ..store.store import Store

    async def read(store: Path) -> list[Status]:
        async with Store.inspect(store) as opened:
            return [await read_status(opened, classifier)] if classifier else await read_statuses(opened)

    if store:
        statuses = asyncio.run(read(store))
    else:
        with connected(address) as cluster:
            hosted = cluster.get(name)
            ids = [classifier] if classifier else [each.id for each in hosted.definition.classifiers]
            statuses = [*map(hosted.status, ids)]
    if as_json:
        each = {status.cyclotron.classifier: status.model_dump(mode="json") for status in statuses}
        click.echo(
            json.dumps(next(iter(each.values())) | ({} if classifier or len(each) == 1 else {"classifiers": each}))
        )
    else:
        click.echo("\n\n".join("\n".join(status_lines(status)) for status in statuses))


@click.command()
@_store_or_name
@click.option("--out", type=FILE, required=True, help="The archive to write.")
def snapshot(store: Path | None, name: str, address: str | None, out: Path) -> None:
    """Write a store as one archive, also while it is in use. It holds items and explanations: keep it private."""
    import asyncio

    from ..store.snapshot import write_snapshot
    from ..store.store import Store

    async def check(store: Path) -> None:
        async with Store.inspect(store) as opened:
            await opened.definition()

    if store:
        asyncio.run(check(store))
        write_snapshot(store, out)
    else:
        with connected(address) as cluster:
            cluster.snapshot(name, out)
    click.echo(f"Wrote {out}.", err=True)


@click.command()
@click.argument("archive", type=FILE)
@_store_or_name
@click.option("--home", metavar="NODE", help="With --name, the node for its store. By default, the head.")
@limit_options
def restore(archive: Path, store: Path | None, name: str, address: str | None, **hosting: Any) -> None:
    """Unpack a snapshot into a folder that holds no store, or host it under a new name."""
    from ..client.lease import holding
    from ..store.snapshot import restore_snapshot

    if not store:
        with connected(address) as cluster:
            cluster.restore(name, archive, **hosting)
    elif any(value is not None for value in hosting.values()):
        raise click.UsageError("a home and standing limits are for a hosted cyclotron; give --name in place of --store")
    else:
        with holding(None, store):
            restore_snapshot(archive, store)
    click.echo(f"Restored {store or name}.", err=True)
