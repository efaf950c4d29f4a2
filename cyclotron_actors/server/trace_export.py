"""Writes a trace as one HTML file, which needs no server and can reach none."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections.abc import AsyncIterator, Callable
from hashlib import sha256
from pathlib import Path

from ..domain.errors import InvalidInput
from ..domain.files import whole_file
from ..domain.limits import MAX_TRACE_CYCLES, MAX_TRACE_MEGABYTES
from ..domain.record import Record
from ..store.store import Store
from .assets import built_ui
from .trace_details import DetailReader
from .trace_outline import read_outline

CHUNK = 500
_BLOB_FIELDS = ("blob", "context", "definition", "prompt", "reply")
_PAGE = b"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'sha256-%b'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<title>Cyclotron trace</title><style>%b</style><script type="module">%b</script></head><body><div id="root"></div>
"""


class Recording(Record):
    """What an exported file holds."""

    cyclotron: str
    classifiers: tuple[str, ...]
    first: int
    last: int
    cycles: int
    """In the whole store."""
    chunk: int
    """The details of event `seq` are in the part `details:{seq // chunk}`."""


async def export_trace(
    directory: Path,
    out: Path,
    first: int | None = None,
    last: int | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> Recording:
    """Cycles count from 1. A file that is already at `out` is replaced only by a complete one."""
    assets = built_ui()
    if out.exists() and out.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"{out} exists and is no HTML file; give --out a name that ends in .html")
    async with Store.inspect(directory) as store:
        # One read transaction, so that a run which is still going gives one consistent moment.
        await store.database.rows("BEGIN")
        recording, script = await _recording(store, first, last), (assets / "app.js").read_bytes()
        first, last = recording.first, recording.last
        with whole_file(out) as partial, partial.open("wb") as file:
            file.write(_PAGE % (b64encode(sha256(script).digest()), (assets / "app.css").read_bytes(), script))
            async for name, data, position in _parts(store, recording):
                # Base64 cannot close a script element, whatever an item says.
                packed = b64encode(gzip.compress(data, 4, mtime=0))
                file.write(b'<script type="text/plain" id="%b">%b</script>\n' % (name.encode(), packed))
                if on_progress:
                    on_progress(max(position - first + 1, 0), last - first + 1)
                if file.tell() > MAX_TRACE_MEGABYTES * 1_000_000:
                    raise _too_large(f"{MAX_TRACE_MEGABYTES} MB", last, max((position - first) * 4 // 5, 1))
    return recording


async def _recording(store: Store, first: int | None, last: int | None) -> Recording:
    definition, cycles = await store.definition(), (await store.checkpoint()).position
    first, last = first or 1, min(last or cycles, cycles)
    if first > max(last, 1):
        raise InvalidInput(f"the store has cycles 1 to {cycles}, and none from {first} to {last}")
    if last - first >= MAX_TRACE_CYCLES:
        raise _too_large(f"{MAX_TRACE_CYCLES:,} cycles", last, MAX_TRACE_CYCLES)
    names = [classifier.id for classifier in definition.classifiers]
    return Recording(cyclotron=definition.id, classifiers=names, first=first, last=last, cycles=cycles, chunk=CHUNK)


async def _parts(store: Store, recording: Recording) -> AsyncIterator[tuple[str, bytes, int]]:
    """Each part's name and JSON, and the cycle reached. Learning from before the range stays, for it explains it."""
    sql = "SELECT coalesce((SELECT event - 1 FROM decisions WHERE position = ?), (SELECT max(seq) FROM events))"
    [(before,)] = await store.database.rows(sql, recording.first - 1)
    [(through,)] = await store.database.rows(sql, recording.last)
    yield "recording", recording.model_dump_json().encode(), 0
    blobs: set[str] = set()
    ideas: set[int] = set()
    for number, name in enumerate(recording.classifiers):
        outline = await read_outline(store, name, through=through, first=recording.first)
        blobs |= {blob for mark in outline.marks for key in _BLOB_FIELDS if (blob := getattr(mark, key, None))}
        ideas |= {mark.seq for mark in outline.marks if mark.type == "idea_proposed"}
        yield f"outline:{number}", outline.model_dump_json().encode(), 0
    for blob in sorted(blobs):
        yield f"blob:{blob}", await store.blob(blob), 0
    reader = DetailReader(store)
    for chunk in range(through // CHUNK + 1):
        seqs = range(chunk * CHUNK, min((chunk + 1) * CHUNK, through + 1))
        if wanted := [seq for seq in seqs if seq > before or seq in ideas]:
            details = await reader.read(wanted)
            reached = max((detail.event.position for detail in details.events.values()), default=0)
            yield f"details:{chunk}", details.model_dump_json().encode(), reached


def _too_large(limit: str, last: int, fits: int) -> InvalidInput:
    return InvalidInput(
        f"an exported trace holds at most {limit}; export a range, such as --from {last - fits + 1} --to {last}"
    )
