"""Measures `screen`: how often it names the right winner, and how much it gains by asking ideas together.

python -m scripts.benchmarks.screen winners --seeds 200
python -m scripts.benchmarks.screen speed
"""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

import click
import numpy as np

from cyclotron_actors import Capabilities, CyclotronDefinition, LabeledItem, Question, screen
from cyclotron_actors.providers.simulated_server import SimulatedServer

from .gate import sides

LABELS = ("no", "yes")
IDEAS = [{"name": name, "rubric": name} for name in (*(f"equal {number}" for number in range(1, 16)), "planted")]


def definition(seed: int = 0, **model: Any) -> CyclotronDefinition:
    classifier = {"id": "relevant", "question": "Is it relevant?", "labels": LABELS}
    return CyclotronDefinition(
        id="screen", seed=seed, model=model or {"provider": "simulated"}, classifiers=[classifier]
    )


class Planted:
    """A model that is right 75% of the time under any rubric of `IDEAS` or none, and `points` more under "planted"."""

    capabilities = Capabilities(billable=False, concurrency=256)

    def __init__(self, seed: int, points: float, items: int = 1000) -> None:
        self.identity = f"planted {seed} {points}"
        answers, truth = sides(np.random.default_rng(seed), [0.75] * len(IDEAS) + [0.75 + points / 100], items)
        self._answers = dict(zip(["", *(idea["rubric"] for idea in IDEAS)], np.array(answers).tolist(), strict=True))
        self.items = [
            LabeledItem(id=str(row), values={"row": row}, labels={"relevant": LABELS[label]})
            for row, label in enumerate(truth)
        ]

    async def classify_many(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Any:
        row = state["row"]
        return {name: dict(zip(LABELS, self._answers[q.rubric][row], strict=True)) for name, q in questions.items()}


async def winner(seed: int, points: float) -> str | None:
    model = Planted(seed, points)
    with tempfile.TemporaryDirectory() as out:
        return (await screen(definition(seed), model.items, IDEAS, out, model=model, runtime="inline")).winner


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--seeds", default=200)
def winners(seeds: int) -> None:
    """Screens of 16 ideas on 1,000 items, with and without one that is 10 points better."""
    for points in (10, 0):
        named = Counter(asyncio.run(winner(seed, points)) for seed in range(seeds))
        planted, nobody = named["planted"], named[None]
        click.echo(f"+{points} points: planted won {planted}, another {seeds - planted - nobody}, none {nobody}")


@main.command()
@click.option("--runtime", default="ray")
@click.option("--concurrency", default=32)
def speed(runtime: Any, concurrency: int) -> None:
    """16 ideas on 1,000 items at 100 ms: in one screen, and in 16 screens of one idea that share a cache."""

    async def timed(groups: list[list[dict[str, str]]], count: int = 1000) -> tuple[float, int]:
        items = Planted(0, 0, count).items
        async with SimulatedServer(latency_ms=100) as server:
            config = definition(provider="systemone", base_url=server.url, name="simulated", concurrency=concurrency)
            with tempfile.TemporaryDirectory() as out:
                started = time.perf_counter()
                for ideas in groups:
                    await screen(config, items, ideas, out, runtime=runtime, max_requests=count)
                return time.perf_counter() - started, server.stats()["hits"]

    async def measure() -> None:
        await timed([IDEAS], 100)  # Starts the runtime and its workers.
        together, apart = await timed([IDEAS]), await timed([[idea] for idea in IDEAS])
        for name, (seconds, requests) in (("together", together), ("one after another", apart)):
            click.echo(f"{name}: {seconds:.1f} s, {requests:,} requests at the server")
        click.echo(f"{apart[0] / together[0]:.1f} times faster")

    asyncio.run(measure())


if __name__ == "__main__":
    main()
