"""`cyclotron trace`."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import click

from ..domain.limits import MAX_TRACE_CYCLES, MAX_TRACE_MEGABYTES
from .options import FILE, json_option, store_option
from .terminal import progress_bars


@click.command(epilog=f"A file holds at most {MAX_TRACE_CYCLES:,} cycles and {MAX_TRACE_MEGABYTES} MB.")
@store_option
@click.option("--out", type=FILE, required=True, help="The HTML file to write.")
@click.option("--from", "first", type=click.IntRange(min=1), help="The first cycle to include. Cycles count from 1.")
@click.option("--to", "last", type=click.IntRange(min=1), help="The last cycle to include.")
@json_option
def trace(store: Path, out: Path, first: int | None, last: int | None, as_json: bool) -> None:
    """Write the trace explorer as one offline HTML file. It holds items and explanations: keep it private."""
    import asyncio
    import json

    from ..server.trace_export import export_trace

    with progress_bars() as update:
        recording = asyncio.run(export_trace(store, out, first, last, partial(update, "cycles")))
    size = out.stat().st_size
    if as_json:
        click.echo(
            json.dumps({"file": str(out), "bytes": size, **recording.model_dump(include={"first", "last", "cycles"})})
        )
    else:
        span = (
            f"cycles {recording.first:,} to {recording.last:,} of {recording.cycles:,}"
            if recording.cycles
            else "no cycles yet"
        )
        click.echo(f"Wrote {out}: {span}, {size / 1e6:.1f} MB. Open it in a browser.", err=True)
