"""`cyclotron decide`."""

from __future__ import annotations

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..domain.errors import RequestRejected
from .exits import FAILED, leave
from .options import FILE, Shared, shared_options, store_option
from .summary import show_dry_run
from .terminal import plain, progress_bars

if TYPE_CHECKING:
    from ..client.workspace import WorkspaceOptions
    from ..domain.definition import CyclotronDefinition
    from ..jobs.rows import Rows


@click.command()
@click.argument("config", type=FILE)
@click.argument("data", type=FILE)
@store_option
@click.option("--limit", type=click.IntRange(min=1), help="Stop after this many items.")
@shared_options
def decide(config: Path, data: Path, store: Path, limit: int | None, shared: Shared) -> None:
    """Print a decision per item as JSON Lines, in input order. Labels in the data are not used."""
    import asyncio

    from ..domain.definition import CyclotronDefinition
    from ..jobs.rows import Rows

    definition = CyclotronDefinition.load(config)
    rows = Rows(data, definition, limit)
    if shared.dry_run:
        show_dry_run([(definition, rows, store)], store, shared)
    elif failed := asyncio.run(_decide(definition, rows, store, shared.authorized([definition], learns=False))):
        leave(FAILED, f"{failed:,} items failed and have no decision.")


async def _decide(definition: CyclotronDefinition, rows: Rows, store: Path, options: WorkspaceOptions) -> int:
    """Returns how many items the provider rejected."""
    from ..client.cyclotron import Cyclotron
    from ..client.streaming import CHUNK

    items, done, failed = iter(rows), 0, 0
    async with Cyclotron.open(store, definition, background=False, **options) as cyclotron:
        with progress_bars() as bars:
            while chunk := list(islice(items, CHUNK)):
                lines = []
                try:
                    for item, result in zip(
                        chunk, await cyclotron.decide_many(chunk, return_exceptions=True), strict=True
                    ):
                        if isinstance(result, RequestRejected):
                            click.echo(plain(f"item {item.id} failed: {result}"), err=True)
                            failed += 1
                        elif isinstance(result, Exception):
                            raise result
                        else:
                            lines.append(f"{result.model_dump_json()}\n")
                finally:
                    click.echo("".join(lines).encode(), nl=False)
                bars(definition.id, done := done + len(chunk), len(rows))
    return failed
