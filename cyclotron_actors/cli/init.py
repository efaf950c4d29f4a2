"""`cyclotron init`."""

from __future__ import annotations

from pathlib import Path

import click

from ..domain.errors import InvalidInput
from .options import FILE


@click.command()
@click.argument("data", type=FILE)
@click.option("--out", type=FILE, help="Write this file, which must be new, in place of standard output.")
def init(data: Path, out: Path | None) -> None:
    """Write a starting config from a data file."""
    from ..datafiles import draft_config

    config = draft_config(data)
    if out is None:
        click.echo(config, nl=False)
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(config)
    except OSError as error:
        raise InvalidInput(f"{out}: {error.strerror}; choose another --out") from None
    click.echo(
        f"Wrote {out}. Put the questions in your own words, then: cyclotron replay {out} {data} --out DIR", err=True
    )
