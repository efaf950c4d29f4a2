"""SIGKILL at random moments. The long forms make 200 kills in all."""

import asyncio
import itertools
import json
import random
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest

from cyclotron_actors import CeilingReached, Cyclotron, replay
from cyclotron_actors.actors.entries import entry_of
from cyclotron_actors.runtime.ray_start import ensure_ray
from tests.support.kills import ROLES, kill
from tests.support.servers import simulated_server
from tests.support.tasks import command, make_definition, make_items, write_task

pytestmark = pytest.mark.timeout(1500)


def sizes(quick, long):
    return pytest.mark.parametrize("kills", [quick, pytest.param(long, marks=pytest.mark.long)])


class Bill:
    """Notes the server's count for each state once its answer is on disk. It must never rise after that."""

    def __init__(self, server, directory, definition, items):
        self.server, self.cache, self.paid = server, directory / "cache.sqlite3", {}
        self.keys = {item.values["text"]: entry_of(definition, item).state_key for item in items}

    def hits(self):
        return {self.keys[json.loads(state)["text"]]: n for state, n in self.server.stats()["hits_per_state"].items()}

    def note(self):
        with closing(sqlite3.connect(self.cache)) as cache:
            stored = [state[-24:] for (state,) in cache.execute("SELECT state FROM replies")]
        hits = self.hits()
        self.paid = {key: hits[key] for key in stored} | self.paid

    def check(self):
        hits = self.hits()
        assert self.paid
        assert {key: hits[key] for key in self.paid} == self.paid


async def kill_in_turn(kills, generator, bill, progress):
    """Each kill waits for work to have moved on, so that it lands in the middle of some."""
    for role in itertools.islice(itertools.cycle(ROLES), kills):
        before = progress()
        while progress() == before:
            await asyncio.sleep(0.02)
        await asyncio.sleep(generator.uniform(0, 0.15))
        await kill(role, generator)
        bill.note()


@sizes(4, 80)
async def test_live_calls_survive_killed_actors(tmp_path, kills):
    items, acknowledged = make_items(400 * kills, classifiers=2), {}
    with simulated_server(latency_ms=5) as server:
        definition = make_definition(2, server.url)
        bill, queue = Bill(server, tmp_path, definition, items), iter(items)
        async with Cyclotron.open(tmp_path, definition, max_requests=len(items), retry_failed=True) as cyclotron:
            killer = asyncio.create_task(kill_in_turn(kills, random.Random(1), bill, lambda: len(acknowledged)))

            async def work():
                while not killer.done():
                    decision = await cyclotron.decide(item := next(queue))
                    await cyclotron.review(decision.decision_id, item.labels)
                    acknowledged[item.id] = (decision, item.labels)

            await asyncio.gather(killer, *(work() for _ in range(6)))
        async with Cyclotron.open(tmp_path, definition, runtime="inline", max_requests=0) as cyclotron:
            decided = [event.decision for event in await cyclotron.trace_events(types=["decision"], limit=10_000)]
            assert (
                len(decided) == len(await cyclotron.trace_events(types=["review"], limit=10_000)) == len(acknowledged)
            )
            labels = {item.id: item.labels for item in await cyclotron.labels()}
            assert {d.item_id: (d, labels[d.item_id]) for d in decided} == acknowledged
            assert server.stats()["hits"] <= (await cyclotron.usage()).requests
        bill.check()


@sizes(4, 80)
async def test_a_replay_with_killed_actors_ends_with_the_uninterrupted_digest(tmp_path, kills):
    items, done = make_items(150 * kills, classifiers=2), [0]
    with simulated_server(latency_ms=30) as server:
        definition = make_definition(2, server.url, model__concurrency=3, learning__max_lag=16)
        bill, options = Bill(server, tmp_path / "killed", definition, items), {"max_requests": 10**6}
        killer = asyncio.create_task(kill_in_turn(kills, random.Random(2), bill, lambda: done[-1]))
        report = await replay(
            definition,
            items,
            tmp_path / "killed",
            retry_failed=True,
            on_progress=lambda *p: done.append(p[1]),
            **options,
        )
        assert killer.done(), "the replay ended before the last kill"
        await killer
        bill.check()
        fast = definition.with_settings({"model.concurrency": 64})
        whole = await replay(fast, items, tmp_path / "whole", runtime="inline", **options)
    assert (report.runs[0].state, report.runs[0].digest) == ("done", whole.runs[0].digest)


async def test_a_killed_ceiling_still_holds(tmp_path):
    with simulated_server(latency_ms=20) as server:
        definition = make_definition(url=server.url, learning=False, model__concurrency=4)
        async with Cyclotron.open(tmp_path, definition, max_requests=150) as cyclotron:
            deciding = asyncio.create_task(cyclotron.decide_many(make_items(400)))
            while server.stats()["hits"] < 20:
                await asyncio.sleep(0.01)
            await kill("ceiling", random.Random(3))
            with pytest.raises(CeilingReached):
                await deciding
        assert 100 < server.stats()["hits"] <= 150


@sizes(2, 40)
async def test_a_killed_driver_resumes_to_the_uninterrupted_digest(tmp_path, kills):
    ensure_ray(None)
    import ray

    items, generator = make_items(100 * kills + 100, classifiers=1), random.Random(4)
    runtimes = itertools.cycle([("--address", ray.get_runtime_context().gcs_address), ("--runtime", "inline")])
    with simulated_server(latency_ms=20) as server:
        definition = make_definition(1, server.url, model__concurrency=3)
        task, bill = write_task(tmp_path, definition, items), Bill(server, tmp_path / "run", definition, items)
        again = command("replay", *task, "--out", tmp_path / "run", "--retry-failed", "--json", "--confirm-live")
        again += ["--max-requests", "100000"]
        for runtime in itertools.islice(runtimes, kills):
            target = server.stats()["hits"] + generator.randint(10, 90)
            with subprocess.Popen([*again, *runtime]) as driver:
                while server.stats()["hits"] < target:
                    assert driver.poll() is None
                    time.sleep(0.005)
                driver.kill()
            with suppress(sqlite3.OperationalError):
                bill.note()
        [resumed] = json.loads(subprocess.run([*again, "--runtime", "inline"], capture_output=True).stdout)["runs"]
        bill.check()
        assert server.stats()["hits"] <= resumed["usage"]["requests"]
        fast = definition.with_settings({"model.concurrency": 64})
        whole = await replay(fast, items, tmp_path / "whole", runtime="inline", max_requests=10**6)
    assert resumed["digest"] == whole.runs[0].digest
