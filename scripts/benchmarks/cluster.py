"""Parallel replays, hosting, a long replay, and how far one cache and one ceiling go. Each part starts its own Ray."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count, pairwise
from pathlib import Path

import psutil

from cyclotron_actors import Cluster, CyclotronDefinition, Workspace, replay

from . import harness

ROOT = Path(__file__).parents[2]


def megabytes(root):
    """Proportional set size, so what the processes share counts once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


@contextmanager
def watching_memory(every):
    """Yields a list that fills with (time, megabytes) for this process and all below it."""
    samples, stop = [], threading.Event()

    def watch():
        while not stop.wait(every):
            samples.append((time.perf_counter(), megabytes(psutil.Process())))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def simulated(classifiers, **settings):
    definition = harness.definition("http://127.0.0.1:9", learning=True).with_settings(
        {"model": {"provider": "simulated"}} | settings
    )
    return definition.model_copy(update={"classifiers": definition.classifiers[:classifiers]})


def timed_replay(folder, name, definition, data, cores=None, **options):
    """In a process of its own, from its start to its end. Returns the wall seconds and the report."""
    job = json.dumps([definition.model_dump(mode="json"), str(data), str(folder / name), options])
    confine = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", __spec__.name, "--one-replay", job], preexec_fn=confine)
    return time.perf_counter() - started, json.loads(printed)


async def seeds(folder, scale, classifiers):
    """The runs in turn are equal but for their seed, so two are timed and their mean stands for all eight."""
    data = harness.write_rows(folder / "data.jsonl", items := int(2000 * scale))
    with harness.server(latency_ms=100) as url:
        definition, limit = harness.definition(url, learning=True, concurrency=16), {"max_requests": 10**6}
        definition = definition.model_copy(update={"classifiers": definition.classifiers[:classifiers]})
        wall, report = timed_replay(folder, "all", definition, data, seeds=8, **limit)
        alone = [timed_replay(folder, f"{n}", definition.with_settings({"seed": n}), data, **limit) for n in range(2)]
    in_turn, inner = (8 * statistics.mean(each) for each in ([w for w, _ in alone], [r["seconds"] for _, r in alone]))
    print(f"8 seeds of {items:,} items: {report['requests']:,} requests")
    print(f"whole commands: {wall:.1f} s against {in_turn:.1f} s in turn, {in_turn / wall:.1f} times sooner")
    print(f"without start-up: {report['seconds']:.1f} s against {inner:.1f} s, {inner / report['seconds']:.1f} times")


async def cores(folder, scale):
    data = harness.write_rows(folder / "data.jsonl", items := int(4000 * scale))
    (slow, one), (fast, two) = (timed_replay(folder, f"{n}", simulated(1), data, cores=n, seeds=4) for n in (1, 2))
    print(
        f"4 seeds of {items:,} simulated items: {slow:.1f} s on one core, {fast:.1f} s on two, {slow / fast:.2f} times"
    )
    print(f"without start-up: {one['seconds'] / two['seconds']:.2f} times")


async def hosting(folder, scale):
    from cyclotron_actors.runtime.keeper import start_node, stop_node
    from cyclotron_actors.runtime.ray_start import stop_ray

    rows = (row | {"labels": {t: row["labels"][t] for t in harness.TOPICS[:2]}} for row in harness.rows(10**6))
    node = start_node(folder, "head")
    try:
        async with Cluster.connect(node.address) as cluster:

            async def first_decision(name):
                started, row = time.perf_counter(), next(rows)
                await (await cluster.get(name)).decide({"id": row["id"], "values": row["values"]})
                return time.perf_counter() - started

            started, names = time.perf_counter(), [f"team-{number}" for number in range(max(10, int(1000 * scale)))]
            for name in names:
                await cluster.host(name, simulated(2))
            print(f"hosting {len(names):,} took {time.perf_counter() - started:.1f} s")
            in_a_row = [await first_decision(name) for name in names[:10]]
            print(f"ten wakes in a row, each to its first decision: at most {max(in_a_row):.2f} s")
            for name in names[:10]:
                await (await cluster.get(name)).replay([next(rows) for _ in range(40)])
            apart = []
            for name in names[:3]:
                await cluster.sleep(name)
                await asyncio.sleep(3)
                apart.append(await first_decision(name))
            print(f"wakes 3 s apart, with fitted heads: at most {max(apart):.2f} s")
            await asyncio.sleep(3)
            times = []
            for _ in range(5):
                started, status = time.perf_counter(), await cluster.status()
                times.append(time.perf_counter() - started)
            awake = sum(each.state == "awake" for each in await cluster.list())
            print(f"status of {len(names):,} and {len(status.actors)} actors: at most {max(times):.2f} s")
            print(f"{awake} awake afterwards, and the node takes {megabytes(node.process):,.0f} MB")
    finally:
        stop_ray()
        stop_node(node)


async def long(folder, scale, text_features):
    """Without text features unless asked, since their refits alone take about a millisecond per item."""
    data, marks = harness.write_rows(folder / "data.jsonl", total := int(1_000_000 * scale)), []

    def on_progress(_, done, __):
        while done >= len(marks) * total / 10 and done:
            marks.append(time.perf_counter())

    with watching_memory(every=2) as samples:
        definition = simulated(1, **{"learning.text_features": text_features})
        report = await replay(definition, data, folder / "run", on_progress=on_progress)
    print(f"{report.runs[0].items:,} items, {report.runs[0].state}, in {report.seconds:.0f} s. By tenths:")
    spans = list(pairwise(marks))
    print("items/s", *(f"{total / 10 / (end - start):,.0f}" for start, end in spans))
    print(
        "most MB", *(f"{max((mb for at, mb in samples if start < at <= end), default=0):,.0f}" for start, end in spans)
    )


async def wide(folder, scale, data):
    definition = CyclotronDefinition.load(ROOT / "configs/nlupp_banking_all.toml")
    definition = definition.with_settings({"model": {"provider": "simulated"}})
    with watching_memory(every=2) as samples:
        started = time.perf_counter()
        report = await replay(definition, data / "nlupp_banking.jsonl.gz", folder, limit=int(300 * scale))
    [run] = report.runs
    heads = sum(each.has_head for each in run.classifiers.values())
    print(
        f"{len(run.classifiers)} classifiers, {heads} heads: {run.items} items {run.state}, {report.requests} requests"
    )
    print(f"{time.perf_counter() - started:.0f} s in all, at most {max(mb for _, mb in samples):,.0f} MB")


async def commons(folder, scale):
    """Eight owners buy made-up answers. Each actor is one thread, so its CPU time per request is its limit."""
    from cyclotron_actors.actors.ceiling import Exchange
    from cyclotron_actors.domain.budget import Limits

    numbers = count()
    async with Workspace(folder) as workspace:
        shared = await workspace.commons()
        await shared.start()
        await shared.ceiling.set_limits("workspace", Limits(max_requests=10**9))
        processes = {actor.role: psutil.Process(actor.pid) for actor in await shared.runtime.actors(30)}

        async def buy(owner, size, rounds):
            settled = []
            for _ in range(rounds):
                keys = [f"{hash(str(next(numbers))) % 2**60:030x}" for _ in range(size)]
                await shared.cache.claim(owner, [(key, ("a", "b"), (), "", "reuse") for key in keys])
                wanted = [(key, key, ("a", "b"), 0.0, ("workspace", owner), 1, False) for key in keys]
                call = Exchange(owner, "requests", "model", 4096, None, 1, size, 0, 0, settled, wanted)
                assert (await shared.ceiling.exchange(call))[1] == ["granted"] * size
                answers = {"a": [0.25, 0.75], "b": [0.5, 0.5]}
                await shared.cache.put(owner, [(key, json.dumps([key, "", answers])) for key in keys], keys)
                settled = [(key, "answered", 0.1, 100, 0, 0.0) for key in keys]

        for size, rounds in ((1, 200), (16, 100), (256, 20)):
            before, rounds = (
                {role: sum(p.cpu_times()[:2]) for role, p in processes.items()},
                max(2, int(rounds * scale)),
            )
            await asyncio.gather(*(buy(f"owner-{number}", size, rounds) for number in range(8)))
            rates = {role: 8 * size * rounds / (sum(p.cpu_times()[:2]) - before[role]) for role, p in processes.items()}
            print(
                f"batches of {size}:",
                ", ".join(f"{role} {rate:,.0f} requests a CPU second" for role, rate in rates.items()),
            )


PARTS = {part.__name__: part for part in (seeds, cores, hosting, long, wide, commons)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS, nargs="?")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    parser.add_argument("--data", type=Path, help="the folder of public sets, for `wide`")
    parser.add_argument("--text-features", action="store_true", help="for `long`")
    parser.add_argument("--classifiers", type=int, choices=(1, 2, 3), default=1, help="for `seeds`")
    parser.add_argument("--one-replay", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_replay:
        config, data, out, options = arguments.one_replay
        print(asyncio.run(replay(CyclotronDefinition(**config), data, out, **options)).model_dump_json())
    elif not arguments.part or (arguments.part == "wide" and not arguments.data):
        parser.error("name a part; `wide` also needs --data")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            more = {"wide": [arguments.data], "long": [arguments.text_features], "seeds": [arguments.classifiers]}
            asyncio.run(PARTS[arguments.part](Path(scratch), arguments.scale, *more.get(arguments.part, ())))
