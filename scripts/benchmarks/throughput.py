"""Replay on Ray, with every decision durable, beside a bare aiohttp loop against the same loopback server."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp

from cyclotron_actors import replay

from . import harness

CONCURRENCY = 64


async def bare(url, count):
    """The least that any client can do: send each item's questions, and parse the reply."""
    criteria = {"yes": None, "no": None}
    questions = {
        t: {"type": "choice", "instructions": f"Does it mention {t}?", "criteria": criteria} for t in harness.TOPICS
    }
    states = iter([row["values"] for row in harness.rows(count)])

    async def worker(session):
        for state in states:
            async with session.post(
                f"{url}/v1/systemone", json={"model": "m", "state": state, "questions": questions}
            ) as reply:
                (await reply.json())["answers"]

    async with aiohttp.ClientSession() as session:
        started = time.perf_counter()
        await asyncio.gather(*(worker(session) for _ in range(CONCURRENCY)))
        return count / (time.perf_counter() - started)


async def ours(url, data, cache=None, learning=False):
    with tempfile.TemporaryDirectory() as out:
        report = await replay(
            harness.definition(url, learning, CONCURRENCY), data, out, cache=cache, max_requests=10**7
        )
    assert report.runs[0].state == "done", report.runs[0].reason
    return report.runs[0].items / report.seconds


async def main(folder, items, rounds, refits):
    for latency, count in ((0, items), (100, items // 4)):
        data, rates = harness.write_rows(folder / "data.jsonl", count), []
        with harness.server(latency) as url:
            for number in range(1 if latency else rounds):
                cache = folder / f"cache-{latency}-{number}"
                rates.append((await bare(url, count), await ours(url, data, cache), await ours(url, data, cache)))
        loop, cold, warm = map(statistics.median, zip(*rates, strict=True))
        print(
            f"{latency} ms, {count:,} items: bare loop {loop:,.0f}/s, replay {cold:,.0f}/s ({cold / loop:.0%}), "
            f"on a warm cache {warm:,.0f}/s ({warm / cold:.1f} times that)"
        )
    if refits:
        with harness.server(100) as url:
            rate = await ours(url, harness.write_rows(folder / "data.jsonl", items), learning=True)
        print(f"100 ms, {items:,} items, head refits on: {rate:,.0f}/s ({rate / (CONCURRENCY * 10):.0%} of the limit)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-refits", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), given.items, given.rounds, not given.no_refits))
