"""`cyclotron review`."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..domain.errors import InvalidInput, MissingExtra
from .options import FILE, Shared, shared_options, store_option
from .summary import show_dry_run
from .terminal import plain

if TYPE_CHECKING:
    from ..client.workspace import WorkspaceOptions
    from ..domain.definition import CyclotronDefinition
    from ..jobs.rows import Rows


@click.command()
@click.argument("config", type=FILE)
@click.argument("data", type=FILE)
@store_option
@click.option("--all", "everything", is_flag=True, help="Also show the items that the review program does not ask for.")
@click.option("--limit", type=click.IntRange(min=1), help="Use only this many items.")
@shared_options
def review(config: Path, data: Path, store: Path, everything: bool, limit: int | None, shared: Shared) -> None:
    """Label items in the terminal while the cyclotron learns. Labels in the data are not used."""
    import asyncio
    import json

    from ..domain.definition import CyclotronDefinition
    from ..jobs.rows import Rows

    if not find_spec("textual"):
        raise MissingExtra.named("terminal", "the terminal reviewer")
    definition = CyclotronDefinition.load(config)
    rows = Rows(data, definition, limit)
    if shared.dry_run:
        show_dry_run([(definition, rows, store)], store, shared)
        return
    options = shared.authorized([definition])
    if not sys.stdin.isatty():
        raise InvalidInput("review needs a terminal; for labels that you have in a file, use `cyclotron replay`")
    click.echo("Starting…", err=True)
    labels, held, status = asyncio.run(_review(definition, rows, store, everything, options))
    words = f"{labels:,} labels are saved in {store}. The same command carries on from here."
    waiting = f" {held:,} labelled items have no decision yet, and teach once they do." if held else ""
    click.echo(json.dumps({"labels": labels, "held": held}) if shared.as_json else plain(words + waiting))
    sys.exit(status)


async def _review(
    definition: CyclotronDefinition, rows: Rows, store: Path, everything: bool, options: WorkspaceOptions
) -> tuple[int, int, int]:
    """Returns the labels given, the items whose labels are held, and the exit status."""
    from ..client.cyclotron import Cyclotron
    from .reviewer.app import Reviewer
    from .reviewer.desk import Desk

    async with Cyclotron.open(store, definition, **options) as cyclotron:
        await (desk := Desk(cyclotron, rows, everything)).open()
        await (app := Reviewer(desk, len(rows))).run_async()
    return desk.labels, len(desk.held), app.return_code or 0
