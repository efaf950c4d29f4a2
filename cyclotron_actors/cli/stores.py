"""The commands that work on a store's files alone, without starting any actor."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import FILE, json_option, store_option
from .summary import status_lines

if TYPE_CHECKING:
    from ..domain.status import Status


@click.command()
@store_option
@click.option("--classifier", help="Show only this one.")
@json_option
def status(store: Path, classifier: str | None, as_json: bool) -> None:
    """Show a cyclotron's versions, alignment and review rate.

    The JSON is the cyclotron-status/v1 snapshot of the named or first classifier. Where there are several and none
    is named, it also has "classifiers", with the snapshot of each by id.
    """
    import asyncio
    import json

    from ..store.status import read_status, read_statuses
    from ..store.store import Store

    async def read() -> list[Status]:
        async with Store.inspect(store) as opened:
            return [await read_status(opened, classifier)] if classifier else await read_statuses(opened)

    statuses = asyncio.run(read())
    if as_json:
        each = {status.cyclotron.classifier: status.model_dump(mode="json") for status in statuses}
        click.echo(
            json.dumps(next(iter(each.values())) | ({} if classifier or len(each) == 1 else {"classifiers": each}))
        )
    else:
        click.echo("\n\n".join("\n".join(status_lines(status)) for status in statuses))


@click.command()
@store_option
@click.option("--out", type=FILE, required=True, help="The archive to write.")
def snapshot(store: Path, out: Path) -> None:
    """Write a store as one archive, also while it is in use. It holds items and explanations: keep it private."""
    import asyncio

    from ..store.snapshot import write_snapshot
    from ..store.store import Store

    async def check() -> None:
        async with Store.inspect(store) as opened:
            await opened.definition()

    asyncio.run(check())
    write_snapshot(store, out)
    click.echo(f"Wrote {out}.", err=True)


@click.command()
@click.argument("archive", type=FILE)
@store_option
def restore(archive: Path, store: Path) -> None:
    """Unpack a snapshot into a folder that holds no store."""
    from ..client.lease import holding
    from ..store.snapshot import restore_snapshot

    with holding(None, store):
        restore_snapshot(archive, store)
    click.echo(f"Restored {store}.", err=True)
