"""The commands that bring items into a workspace, and take labels and decisions out of a store."""

from __future__ import annotations

from pathlib import Path

import click

from ..domain.errors import InvalidInput
from .options import FILE, json_option, store_option, workspace_option
from .terminal import plain


@click.command("import")
@click.argument("item_list", metavar="LIST")
@click.argument("data", type=FILE)
@workspace_option
@click.option("--config", type=FILE, help="Read its classifiers' columns as labels, and add it to the catalog.")
@click.option("--arxiv", is_flag=True, help="The rows are arXiv metadata records.")
@click.option("--dataset", help="With --revision: DATA is a file of this data set on the model hub.")
@click.option("--revision", help="A commit, tag or branch. The commit that it resolves to is recorded.")
@json_option
def import_items(
    item_list: str,
    data: Path,
    workspace: Path,
    config: Path | None,
    arxiv: bool,
    dataset: str | None,
    revision: str | None,
    as_json: bool,
) -> None:
    """Add a data file to an item list of a workspace that is not being served. Importing it again changes nothing."""
    import asyncio
    from sqlite3 import Connection

    from ..catalog import definitions
    from ..catalog.arxiv import download
    from ..catalog.database import Catalog
    from ..catalog.importing import import_file
    from ..catalog.lists import Import
    from ..domain.definition import CyclotronDefinition

    if bool(dataset) != bool(revision):
        raise InvalidInput("--dataset and --revision go together; give both")
    definition = CyclotronDefinition.load(config) if config else None
    path, source = (
        download(dataset, data.as_posix(), revision, anonymous=False) if dataset and revision else (data, data.name)
    )

    def change(db: Connection) -> Import:
        if definition:
            definitions.save_cyclotron(db, definition)
        return import_file(db, item_list, path, source, definition.id if definition else None, arxiv)

    async def run() -> Import:
        async with Catalog.open(workspace) as catalog:
            return await catalog.write(change)

    done = asyncio.run(run())
    counts = f"{done.added:,} added, {done.revised:,} revised, {done.unchanged:,} unchanged; {done.labels:,} new labels"
    click.echo(done.model_dump_json() if as_json else plain(f"{item_list}: {counts}."))


@click.command()
@click.argument("what", type=click.Choice(["labels", "decisions"]))
@store_option
@click.option("--out", type=FILE, required=True, help="A .jsonl, .csv or .tsv file.")
def export(what: str, store: Path, out: Path) -> None:
    """Write a store's labelled items or its decisions, also while it is in use."""
    import asyncio

    from ..catalog.exports import export_store

    click.echo(plain(f"Wrote {asyncio.run(export_store(store, what, out)):,} rows to {out}."), err=True)
