"""`compare`: two frozen sides on the same protected items. Nothing is fitted, promoted or written to a store."""

from __future__ import annotations

import asyncio
import os
from itertools import count
from pathlib import Path
from typing import Unpack

from ..client.workspace import Workspace, WorkspaceOptions
from ..domain.budget import Terms
from ..domain.errors import RequestRejected
from ..domain.files import whole_file
from ..domain.items import text_of
from ..domain.record import hash_json
from ..learning.head import Head
from ..learning.text import text_features
from ..runtime.assembly import Commons
from .compare_preflight import DEFAULT_ITEMS, Models, Preflight, Source, preflight
from .compare_report import ComparisonReport, Said, report, said_by
from .run import OnProgress
from .survey import Survey

REPORT_FILE = "comparison.json"
Folder = str | os.PathLike[str]


async def run_comparison(
    frozen: Preflight, commons: Commons, terms: Terms, *, models: Models = (), on_progress: OnProgress | None = None
) -> ComparisonReport:
    """Under a workspace that the caller holds. After a `Paused` error, the same call pays only for the rest."""
    lineups, cases = [side.lineup(models) for side in frozen.sides], frozen.cases
    answers = [[case.answers[index] for case in cases] for index in (0, 1)]
    done, total = count(1), sum(len(rows) for _, rows in frozen.lacking())

    def tick() -> None:
        if on_progress:
            on_progress("comparing", min(next(done), total), total)

    async with Survey(commons, terms, f"compare/{frozen.fingerprint}", tick) as survey:
        for sides, rows in frozen.lacking():
            found = await survey.answers([lineups[index] for index in sides], [cases[row].item for row in rows])
            for index, column in zip(sides, found, strict=True):
                for row, answer in zip(rows, column, strict=True):
                    answers[index][row] = answer
        kept = [(case, a, b) for case, a, b in zip(cases, *answers, strict=True) if a and b]
        if not kept:
            raise RequestRejected("the provider rejected every item of the comparison")
        said: list[dict[str, tuple[Said, Said]]] = []
        for index, (side, lineup) in enumerate(zip(frozen.sides, lineups, strict=True)):
            heads = {name: Head.from_bytes(side.heads[name]) for name in frozen.classifiers if name in side.heads}
            texts = [text_of(side.definition.state_of(case.item)) for case, _, _ in kept]
            embeddings = await survey.embed(lineup, texts) if any(h.uses_embeddings for h in heads.values()) else None
            text = text_features(texts if any(head.uses_ngrams for head in heads.values()) else None, embeddings)
            said.append({})
            for name in frozen.classifiers:
                own = [pair[index][name] for _, *pair in kept]
                labels, order = (each.definition.classifier(name).labels for each in (side, frozen.sides[0]))
                said[index][name] = said_by(own, heads.get(name), text, labels, order)
    notes = [
        f"{side.name} learned from the model {side.model}, but {other} answered now, so its head may be out of date."
        for side in frozen.sides
        for other in sorted(survey.models.get(side.provider, set()) - {side.model})
        if side.heads
    ]
    return await asyncio.to_thread(report, frozen, [case for case, _, _ in kept], said[0], said[1], notes)


async def prepare(
    first: Folder, second: Folder | None, out: Folder | None, limit: int, models: Models = ()
) -> tuple[Preflight, Path]:
    """The preflight and the file that keeps it. One that was left unfinished there is taken up as it was frozen."""
    a, b = Path(first).resolve(), Path(second or first).resolve()
    if second is None:
        sources = Source.folder(a, "first", first=True), Source.folder(a, "last")
    else:
        names = (a.name, b.name) if a.name != b.name else (str(first), str(second))
        sources = Source.folder(a, names[0]), Source.folder(b, names[1])
    folder = Path(out) if out else a.parent / f"{a.name}-vs-{b.name if second else 'start'}"
    path = folder / f"preflight-{hash_json([str(a), second and str(b), limit])[:8]}.json"
    if path.exists():
        return Preflight.model_validate_json(path.read_bytes()), path
    return await preflight(*sources, limit=limit, models=models), path


async def finish(
    frozen: Preflight, path: Path, models: Models, on_progress: OnProgress | None, options: WorkspaceOptions
) -> ComparisonReport:
    """Run what `prepare` gave, in a workspace of its own beside that file."""
    if not (asked := {side for sides, _ in frozen.lacking() for side in sides}):
        # The stores hold every answer, and starting Ray would take longer than all the rest.
        options = options | {"runtime": "inline", "address": None}
    async with Workspace(path.parent, **options) as workspace:
        terms = await workspace.terms(frozen.sides[side].lineup(models).provider for side in asked)
        write_whole(path, frozen.model_dump_json())
        result = await run_comparison(frozen, await workspace.commons(), terms, models=models, on_progress=on_progress)
        result = result.model_copy(update={"requests": (await workspace.usage()).requests})
        write_whole(path.with_name(REPORT_FILE), result.model_dump_json(indent=2))
        path.unlink()
    return result


async def compare(
    first: Folder,
    second: Folder | None = None,
    *,
    out: Folder | None = None,
    limit: int = DEFAULT_ITEMS,
    models: Models = (),
    on_progress: OnProgress | None = None,
    **options: Unpack[WorkspaceOptions],
) -> ComparisonReport:
    """Compare what serves in two stores, or one store as it began with what serves in it now.

    `out`, by default a folder beside the first store, keeps the answers and the report. The same call again resumes.
    `models` are the model objects that the runs were decided by, if any.
    """
    return await finish(*await prepare(first, second, out, limit, models), models, on_progress, options)


def write_whole(path: Path, text: str) -> None:
    """A crash leaves the old file or the new one."""
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8")
