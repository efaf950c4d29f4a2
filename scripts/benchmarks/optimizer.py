"""Measures the optimizer through real replays. From the repository's root:

    python -m scripts.benchmarks.optimizer {noise,copies,cost,waiting,builtin} [--seeds N] [--data FOLDER]

All but `builtin` use the simulated model and scripted optimizers, so they show mechanics and not quality.
"""

import argparse
import asyncio
import time
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from cyclotron_actors import Capabilities, Cyclotron, CyclotronDefinition, OptimizerAgent, read_items, replay
from cyclotron_actors.optimizer.briefing import tokens
from cyclotron_actors.providers.simulated import SimulatedProvider
from tests.support.planted import RULE, briefing_of, guesser, planted_definition, planted_items, reader, recorded

SETS = ("banking77", "clinc_routing", "esnli", "nlupp_banking", "review_nudging", "review_software")
WHOLE_RULE = f"{', '.join(RULE)}: yes."


async def run(definition, items, agent=None, **options):
    with TemporaryDirectory() as folder:
        optimizer = agent and OptimizerAgent(agent)
        report = await replay(definition, items, folder, optimizer=optimizer, runtime="inline", **options)
        return report, await recorded(folder, definition.classifiers[0].id)


async def noise(options):
    """Coin-flip labels, and an optimizer that never stops proposing."""
    runs = []
    for seed in range(options.seeds or 100):
        report, record = await run(planted_definition(seed=seed), planted_items(1000, seed, noise=0.5), guesser)
        trials = sum(event.verdict == "advanced" for event in record.of("idea_judged"))
        runs.append((record.version.promotions > 0, len(record.ledger.ideas), trials, report.requests / 1000))
    promoted, ideas, trials, requests = zip(*runs, strict=True)
    print(f"{sum(promoted)} of {len(runs)} runs hold a promotion; {sum(ideas)} ideas, {sum(trials)} trials")
    print(f"at most {max(requests):.2f} requests per item")


class Sharpening:
    """The simulated model, except that the rubric "Be sure." squares the odds that the whole rule gives."""

    identity = "sharpening"
    capabilities = Capabilities(billable=False)

    def __init__(self, settings):
        self.model = SimulatedProvider(settings)

    async def classify_many(self, state, questions):
        (yes, no), *_ = (await self.model.ask(state, [questions["q0"].but(rubric=WHOLE_RULE)])).answers
        odds = {name: (yes / no) ** (1 + (question.rubric == "Be sure.")) for name, question in questions.items()}
        return {name: {"yes": own / (1 + own), "no": 1 / (1 + own)} for name, own in odds.items()}


async def copies(options):
    """Ideas that are no better, submitted by hand so that no screen keeps them from the gate."""

    async def promoted(seed, sharpened):
        settings = {"optimizer.transport": "none", "model.noise": 1.5, "model.seed": seed, "seed": seed}
        definition = planted_definition(WHOLE_RULE, **settings, **{"review.confidence_threshold": 0})
        model = Sharpening(definition.model) if sharpened else None
        with TemporaryDirectory() as folder:
            async with Cyclotron.open(folder, definition, model, runtime="inline") as cyclotron:
                await cyclotron.submit_idea(rubric="Be sure." if sharpened else f"{WHOLE_RULE} The item.")
                await cyclotron.settle()
                if sharpened:
                    await cyclotron.replay(planted_items(1000, seed))
                else:
                    await report_every_error(cyclotron, planted_items(2000, seed))
                (entry,) = (await cyclotron.ideas()).ideas
        return entry.verdict == "promoted", len(entry.results)

    for name, sharpened in (("a sharpened copy", True), ("an equal idea, errors reported beside 10%", False)):
        wins, scored = zip(*[await promoted(seed, sharpened) for seed in range(options.seeds or 20)], strict=True)
        print(f"{name}: promoted in {sum(wins)} of {len(wins)} runs, after {fmean(scored):.0f} labels of evidence")


async def report_every_error(cyclotron, items):
    await cyclotron.set_review_rate(0.1, set_by="the benchmark")
    for start in range(0, len(items), 100):
        batch = items[start : start + 100]
        for item, decision in zip(batch, await cyclotron.decide_many(batch), strict=True):
            if decision.review.selected or decision.label != item.labels["urgent"]:
                await cyclotron.review(decision.decision_id, item.labels["urgent"])
        await cyclotron.settle()


async def cost(options):
    """Every stage and diagnosis on, with improvements to find."""
    print("items | review | optimizer | promotions | requests/item | tokens/item | calls | longest prompt")
    for count, review, agent in [(n, "all", a) for n in (1_200, 10_000) for a in (reader, None)] + [
        (10_000, "program", reader)
    ]:
        definition = planted_definition("outage: yes.", **{"optimizer.diagnosis": True})
        report, record = await run(definition, planted_items(count, factor=0.2), agent, review=review)
        longest = max((tokens(p[0]["content"]) + tokens(briefing_of(p)[1]) for p in record.prompts), default=0)
        figures = (
            f"{report.requests / count:.2f}",
            report.usage.input_tokens // count,
            report.optimizer_calls,
            longest,
        )
        print(count, review, "scripted" if agent else "builtin", record.version.promotions, *figures, sep=" | ")
    report, _ = await run(planted_definition("outage: yes.", **{"optimizer.transport": "none"}), planted_items(1_200))
    print(f"with no optimizer: {report.usage.input_tokens // 1_200} tokens per item")


def sleeper(messages):
    time.sleep(10)
    return {"ideas": []}


async def waiting(options):
    """On Ray: a decision and its review, before, while and after a stage waits 10 s for its LLM."""
    items = iter(planted_items(5_000))

    async def timed(cyclotron):
        times = []
        for item in islice(items, 40):
            began = time.perf_counter()
            await cyclotron.review((await cyclotron.decide(item)).decision_id, item.labels["urgent"])
            times.append(time.perf_counter() - began)
        return median(times) * 1000

    with TemporaryDirectory() as folder:
        definition = planted_definition(WHOLE_RULE, **{"optimizer.stages": []})
        async with Cyclotron.open(folder, definition, optimizer=OptimizerAgent(sleeper)) as cyclotron:
            await timed(cyclotron)
            before = await timed(cyclotron)
            step = asyncio.create_task(cyclotron.step("rubric"))
            await asyncio.sleep(3)
            during, overlapped = await timed(cyclotron), not step.done()
            await step
            after = await timed(cyclotron)
    print(f"median ms: {before:.1f} before, {during:.1f} while waiting (throughout: {overlapped}), {after:.1f} after")


async def builtin(options):
    """The local model on the first 1,000 items of each set, shuffled by seed. Points are means over classifiers."""
    print("set | none: accuracy, macro-F1 | builtin minus none: mean, and each seed's macro-F1 | requests/item")
    for name in ("support", *SETS):
        definition = CyclotronDefinition.load(f"configs/{name}.toml")
        path = "cyclotron_actors/sample/support.jsonl" if name == "support" else options.data / f"{name}.jsonl.gz"
        items, scores = list(islice(read_items(path, definition), 1000)), {"none": [], "builtin": []}
        for transport, seed in [(t, s) for t in scores for s in range(options.seeds or 3)]:
            settings = {"optimizer.transport": transport, "seed": seed, "learning.text_features": not options.no_text}
            report, _ = await run(definition.with_settings(settings), items, shuffle=True)
            own = report.runs[0].classifiers.values()
            scores[transport].append([100 * fmean(getattr(c, m) for c in own) for m in ("accuracy", "macro_f1")])
        base, ours = ([fmean(column) for column in zip(*rows, strict=True)] for rows in scores.values())
        each = ", ".join(f"{new[1] - old[1]:+.1f}" for old, new in zip(*scores.values(), strict=True))
        gains = f"{ours[0] - base[0]:+.1f}, {ours[1] - base[1]:+.1f} ({each})"
        print(
            name, f"{base[0]:.1f}, {base[1]:.1f}", gains, f"{report.requests / len(items):.2f}", sep=" | ", flush=True
        )


def main():
    parts = {part.__name__: part for part in (noise, copies, cost, waiting, builtin)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--data", type=Path, help="the folder of public sets, for `builtin`")
    parser.add_argument("--no-text", action="store_true", help="for `builtin`: heads read the answers alone")
    options = parser.parse_args()
    if options.part == "builtin" and not options.data:
        parser.error("builtin needs --data")
    asyncio.run(parts[options.part](options))


if __name__ == "__main__":
    main()
