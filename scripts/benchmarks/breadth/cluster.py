"""The commands and Python calls for hosted cyclotrons, on two nodes of this machine."""

import asyncio
import subprocess

from cyclotron_actors import Cluster, CyclotronDefinition
from cyclotron_actors.cli import main

from .task import CYCLOTRON, methods


def names():
    return [*methods(Cluster), "actors", *(f"cluster {name}" for name in main.commands["cluster"].commands)]


def measure(tasks, timer, _):
    first, timer.shape = tasks[0], tasks[0].shape
    for task in tasks:
        task.snapshot()
    with timer("cluster start"):
        address = first.command("cluster start --workspace head")
    try:
        with timer("cluster start --join"):
            first.command(f"cluster start --workspace second --name second --join {address}")
        keep = [*CYCLOTRON, "cluster", "keep", "--address", address]
        with timer("cluster keep"), subprocess.Popen(keep, stderr=subprocess.PIPE) as kept:
            kept.stderr.readline()
            kept.terminate()
        asyncio.run(hosted(tasks, timer, address))
    finally:
        timer.shape = first.shape
        with timer("cluster stop"):
            first.command(f"cluster stop --address {address}")
    return timer.seconds


async def hosted(tasks, timer, address):
    with timer("Cluster.connect"):
        cluster = await (opening := Cluster.connect(address)).__aenter__()
    await timer.call(cluster, "wait_for", "second")
    for task in timer.each(tasks):
        await calls(task, timer, cluster)
        lines = {"restore --name": "a run.zip", "status --name": "a", "cluster remove": "a --delete"}
        # The others only pass a call on, and the calls are timed on every shape.
        if task is tasks[0]:
            lines = {"cluster host": "config.toml", "cluster list": "", "cluster limit": "--max-requests 9999"} | lines
            lines |= {"snapshot --name": "breadth --out b.zip", "cluster move": "breadth second", "actors": ""}
        for name, rest in lines.items():
            with timer(name):
                await asyncio.to_thread(task.command, f"{name} {rest} --address {address}")
    await opening.__aexit__(None, None, None)


async def calls(task, timer, cluster):
    def call(method, *arguments, **options):
        return timer.call(cluster, method, *arguments, **options)

    await call("restore", "a", task.snapshot())
    await call("host", "a", CyclotronDefinition.load(task.folder / "config.toml"))
    cyclotron = await call("get", "a")
    with timer("decide (waking it)"):
        await cyclotron.decide(task.items[0])
    await call("set_limits", "a", max_requests=9999)
    await call("configure", idle_seconds=300)
    for method in ("list", "status", "account"):
        await call(method)
    await call("snapshot", "a", task.folder / "a.zip")
    await call("sleep", "a")
    await call("move", "a", "second")
    await call("remove", "a", delete=True)
    with timer("Cluster.open"):
        async with Cluster.open(task.folder / "hosted", runtime="inline"):
            pass
