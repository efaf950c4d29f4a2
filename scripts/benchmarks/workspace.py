"""Imports a large list into a real server, replays it, and times pages of items and events, and labeling.

python -m scripts.benchmarks.workspace [--items 100000] [--runtime inline]
"""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from uuid import uuid4

import aiohttp
import psutil

from cyclotron_actors import sample
from cyclotron_actors.datafiles import read_items, write_rows

TEXT_LENGTH = 1000
SAMPLES = 20
CONFIG = """
id = "bench"
model = { provider = "simulated" }
learning = { enabled = false }
classifiers = [{ id = "urgent", question = "Is something down?", labels = ["yes", "no"] }]
"""


def rows(count):
    prose = " ".join(item.values["text"] for item in read_items(sample.DATA))
    generator = random.Random(0)
    for number in range(count):
        start = generator.randrange(len(prose) - TEXT_LENGTH)
        values = {"title": f"Ticket {number}", "text": prose[start : start + TEXT_LENGTH]}
        yield {
            "id": f"{generator.getrandbits(64):x}",
            "values": values,
            "labels": {"urgent": generator.choice(["yes", "no"])},
        }


async def measure(link, server, data, count):
    async def ask(query):
        async with http.post("/graphql", json={"query": query.replace("ONCE", f'requestId: "{uuid4()}"')}) as response:
            body = await response.json()
        assert "errors" not in body, body["errors"]
        return next(iter(body["data"].values()))

    async def timed(name, calls):
        walls, before = [], sum(server.cpu_times()[:2])
        for call in calls:
            start = time.perf_counter()
            await call
            walls.append(1000 * (time.perf_counter() - start))
        cpu = 1000 * (sum(server.cpu_times()[:2]) - before) / len(walls)
        print(f"{name:40} {cpu:9,.1f} {statistics.median(walls):11,.1f} {max(walls):11,.1f}", flush=True)

    async def import_file():
        with data.open("rb") as file:
            async with http.post("/uploads?name=items.jsonl", data=file) as response:
                upload = (await response.json())["upload"]
        await ask(
            f'mutation {{ importItems(ONCE, itemList: "a", cyclotron: "bench", upload: "{upload}") {{ added }} }}'
        )

    async def label(run):
        page = await ask(f'mutation {{ nextItems(run: "{run}") {{ cards {{ decision values awaiting }} }} }}')
        decision = page["cards"][0]["decision"]["decision_id"]
        given = f'decision: "{decision}", labels: [{{classifier: "urgent", label: "no"}}]'
        await ask(f'mutation {{ review(ONCE, run: "{run}", {given}) {{ review }} }}')

    async def play(run, until):
        await ask(f'mutation {{ playReplay(ONCE, run: "{run}") {{ id }} }}')
        while True:
            found = await ask(f'{{ run(id: "{run}") {{ state progress {{ done events }} }} }}')
            if found["state"] != "PLAYING" or found["progress"]["done"] >= until:
                return found
            await asyncio.sleep(0.2)

    def places(last):
        return [last * step // (SAMPLES - 1) for step in range(SAMPLES)]

    headers = {"Authorization": f"Bearer {link['token']}"}
    async with aiohttp.ClientSession(link["url"], headers=headers, timeout=aiohttp.ClientTimeout()) as http:
        print(f"{f'{count:,} items; milliseconds':40} server CPU wall, median  wall, most")
        await timed("upload and import", [import_file()])
        await timed("the same again", [import_file()])
        fields = "id revision values labels { classifier label explanation }"
        for limit in (50, 200):
            pages = (
                f'{{ itemList(id: "a") {{ items(start: {at}, limit: {limit}) {{ {fields} }} }} }}'
                for at in places(count - limit)
            )
            await timed(f"a page of {limit} items", map(ask, pages))

        start = 'ONCE, name: "a", itemList: "a", cyclotron: "bench"'
        replay = (await ask(f"mutation {{ createReplay({start}) {{ id }} }}"))["id"]
        await play(replay, count * 0.8)
        await ask(f'mutation {{ pauseReplay(ONCE, run: "{replay}") {{ id }} }}')
        step = f'mutation {{ stepReplay(ONCE, run: "{replay}") {{ id }} }}'
        await timed("a step, late in a replay", (ask(step) for _ in range(SAMPLES)))
        found = await play(replay, count + 1)
        assert found["state"] == "FINISHED"
        for name, options in {
            "a page of 1,000 events": "limit: 1000",
            "a page of 2,000 events": "limit: 2000",
            "2,000 reviews": 'limit: 2000, types: ["review"]',
            "events of a type that never occurs": 'types: ["undo"]',
        }.items():
            last = found["progress"]["events"] - 4000
            pages = (
                f'{{ run(id: "{replay}") {{ events(after: {at}, {options}) {{ events }} }} }}' for at in places(last)
            )
            await timed(name, map(ask, pages))

        run = (await ask(f"mutation {{ createRun({start}) {{ id }} }}"))["id"]
        await label(run)
        await timed("the next item, and saving its label", (label(run) for _ in range(SAMPLES)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--runtime", choices=["inline", "ray"], default="inline", help="CPU leaves out Ray's actors.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_rows(data := Path(folder, "items.jsonl"), rows(options.items))
        (config := Path(folder, "bench.toml")).write_text(CONFIG)
        command = [sys.executable, "-m", "cyclotron_actors", "serve", config, "--workspace", Path(folder, "workspace")]
        command += ["--port", "0", "--json", "--runtime", options.runtime]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                asyncio.run(
                    measure(json.loads(server.stdout.readline()), psutil.Process(server.pid), data, options.items)
                )
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
