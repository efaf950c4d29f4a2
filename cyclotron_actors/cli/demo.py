"""`cyclotron demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import FOLDER, json_option, runtime_option
from .replay import exit_after
from .summary import show_run
from .terminal import console, plain, progress_bars

if TYPE_CHECKING:
    from ..runtime import RuntimeName


@click.command()
@click.option("--out", type=FOLDER, help="Keep the store here. By default it is thrown away.")
@runtime_option
@json_option
def demo(out: Path | None, runtime: RuntimeName, as_json: bool) -> None:
    """Replay the bundled sample with no key, and show what was learned."""
    import asyncio
    import tempfile

    from ..domain.definition import CyclotronDefinition
    from ..jobs.replay import replay
    from ..sample import CONFIG, DATA

    click.echo("Replaying sample support messages. The first run downloads a small local model.", err=True)
    definition = CyclotronDefinition.load(CONFIG)
    with tempfile.TemporaryDirectory() as scratch:
        with progress_bars() as bars:
            report = asyncio.run(replay(definition, DATA, out or scratch, runtime=runtime, on_progress=bars))
        if as_json:
            click.echo(report.model_dump_json())
        else:
            show_run(report.runs[0], definition)
            asyncio.run(_show_learned(Path(out or scratch)))
            console().print(
                "\nThe sample is model-written and model-labelled: it shows how learning works, not how well.\n"
                "On your own data: cyclotron init DATA --out my.toml, then cyclotron replay my.toml DATA --out var/my"
            )
    exit_after(report)


async def _show_learned(directory: Path) -> None:
    from ..learning.head import summary_of
    from ..store.store import Store

    out = console()
    out.print("What was learned", style="bold")
    async with Store.inspect(directory) as store:
        for classifier in (await store.definition()).classifiers:
            version = (await store.versions(classifier.id))[-1]
            context, lines = version.context, []
            if version.head:
                summary = summary_of(await store.head(classifier.id, version.head))
                weights = ", ".join(f"{name} {weight:.2f}" for name, weight in summary["blocks"].items())
                lines.append(f"a head fitted on {summary['labels']} labels, weighing {weights}")
            if context.rubric != classifier.rubric:
                lines.append(f"rubric: {context.rubric}")
            lines += [
                f"{label}: {text}" for label, text in context.criteria.items() if text != classifier.criteria.get(label)
            ]
            lines += [f"supporting question: {question.instructions}" for question in context.supporting_questions]
            lines += [f"{len(context.examples)} examples"] * bool(context.examples)
            out.print(plain("\n  ".join([f"{classifier.id}: {classifier.question}", *lines])))
