"""What the embedded API adds to a model's own time, what a decision costs as a store grows, and recovery from kills."""

import argparse
import asyncio
import os
import signal
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

from cyclotron_actors import Cyclotron, Item
from cyclotron_actors.providers.factory import build_provider

from . import harness

SAMPLES = 300


def items(count, seed):
    return (Item(id=row["id"], values=row["values"]) for row in harness.rows(count, seed))


async def milliseconds(call, argument):
    started = time.perf_counter()
    await call(argument)
    return (time.perf_counter() - started) * 1000


async def median(call, arguments):
    return statistics.median([await milliseconds(call, argument) for argument in arguments])


def opened(directory, definition, runtime):
    return Cyclotron.open(directory, definition, runtime=runtime, max_requests=10**7)


async def overhead(folder, url):
    definition = harness.definition(url, learning=True)
    provider = build_provider(definition.model)
    questions = [c.questions(c.context)[0] for c in definition.classifiers]
    model = await median(lambda item: provider.ask(item.values, questions), items(SAMPLES, 1))
    await provider.close()
    for runtime in ("inline", "ray"):
        async with opened(folder / runtime, definition, runtime) as cyclotron:
            raw = await median(cyclotron.decide, items(SAMPLES, 2))
            await cyclotron.replay(harness.rows(200, 3))
            headed = await median(cyclotron.decide, items(SAMPLES, 4))
            decisions = await cyclotron.decide_many(items(30, 5))
            review = await median(lambda d: cyclotron.review(d.decision_id, {"outage": "no"}), decisions)
            print(
                f"{runtime}: decide adds {raw - model:.1f} ms before there are heads and {headed - model:.1f} ms "
                f"with three; review takes {review:.1f} ms"
            )
            if runtime == "ray":
                await cyclotron.settle()
                await recovery(cyclotron)


async def recovery(cyclotron):
    import ray

    async def decide_and_review(item):
        await cyclotron.review((await cyclotron.decide(item)).decision_id, {"outage": "no"})

    fresh = items(100, 6)
    for role in ("coordinator", "wheel", "cache", "ceiling"):
        named = next(a for a in ray.util.list_named_actors(all_namespaces=True) if a["name"].startswith(f"{role}/"))
        times = []
        for _ in range(3):
            os.kill(await ray.get_actor(**named).__ray_call__.remote(lambda _: os.getpid()), signal.SIGKILL)
            times.append(await milliseconds(decide_and_review, next(fresh)))
        print(f"a killed {role} serves again after at most {max(times) / 1000:.1f} s")


async def growth(folder, url, size):
    definition = harness.definition(url, learning=False)
    for name, count in (("small", 1000), ("large", size)):
        async with opened(folder / name, definition, "inline") as cyclotron:
            source = items(count, 0)
            while chunk := list(islice(source, 5000)):
                await cyclotron.decide_many(chunk)
    disk = {path.name: path.stat().st_size / size for path in (folder / "large").glob("*.sqlite3")}
    content = statistics.mean(len(item.model_dump_json(include={"values"})) for item in items(100, 0))
    print(f"a decision takes {sum(disk.values()) - content:,.0f} bytes beside its item, cache and ledger included")
    started = time.perf_counter()
    async with opened(folder / "large", definition, "inline") as large:
        print(f"a store of {size:,} decisions opens in {time.perf_counter() - started:.2f} s")
        async with opened(folder / "small", definition, "inline") as small:
            pairs = [[await milliseconds(each.decide, item) for each in (small, large)] for item in items(SAMPLES, 7)]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    print(f"decision {size:,} takes {late / early:.2f} times as long as decision 1,000")


async def main(size):
    with tempfile.TemporaryDirectory() as scratch, harness.server() as url:
        await growth(Path(scratch), url, size)
        await overhead(Path(scratch), url)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().decisions))
