"""A real cluster on loopback, with a folder per node. Run by test_two_nodes.py, in order."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

import aiohttp
import psutil
import pytest

from cyclotron_actors import Cluster, InvalidInput, Unavailable, replay
from cyclotron_actors.runtime.keeper import start_node, stop_node
from cyclotron_actors.runtime.local_nodes import running_nodes
from tests.conftest import ROOT
from tests.support.servers import simulated_server
from tests.support.tasks import command, make_definition, make_items, run_command, write_task

pytestmark = pytest.mark.timeout(600)
ITEMS = make_items(40, classifiers=1)


def output_of(*arguments):
    done = run_command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def script(name, *arguments):
    done = subprocess.run([sys.executable, ROOT / "scripts" / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Nodes:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.metrics_port = free.getsockname()[1] if find_spec("prometheus_client") else 0
        options = ["--workspace", folder / "head", "--cores", 1, "--metrics-port", self.metrics_port]
        self.address = output_of("cluster", "start", *options).strip()

    def processes(self, name):
        keepers = [node.process for node in running_nodes(self.address) if node.name == name]
        return [process for keeper in keepers for process in (keeper, *keeper.children(recursive=True))]

    def kill(self, name):
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    async def bring_up(self, cluster):
        if not self.processes("b"):
            await asyncio.to_thread(start_node, self.folder / "b", "b", join=self.address, cores=1)
        await cluster.wait_for("b")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    started = Nodes(tmp_path_factory.mktemp("nodes"))
    yield started
    for node in running_nodes(started.address):
        stop_node(node)


@pytest.fixture
async def cluster(nodes):
    async with Cluster.connect(nodes.address) as connected:
        await nodes.bring_up(connected)
        yield connected


async def until(condition):
    async with asyncio.timeout(200):
        while not (found := await condition()):
            await asyncio.sleep(0.1)
    return found


async def actor(cluster, role, cyclotron=None, deadline=30):
    return next(a for a in (await cluster.status(deadline)).actors if (a.role, a.cyclotron) == (role, cyclotron))


def has_fitted(process):
    with suppress(psutil.Error):
        return any("/scipy/" in part.path for part in process.memory_maps())


async def test_wheels_and_fits_run_on_both_nodes_and_losing_the_other_changes_no_decision(cluster, nodes, tmp_path):
    items = make_items(500)
    with simulated_server() as server:
        definition, options = make_definition(4, server.url), {"max_requests": 1000}
        expected = await replay(definition, items, tmp_path / "inline", runtime="inline", **options)
        # The last answers come slowly, so that the replay is still under way when the node dies.
        server.faults(from_hit=750, delay_ms=2000)
        decided = [0]
        options |= {"address": nodes.address, "on_progress": lambda _, done, __: decided.append(done)}
        running = asyncio.create_task(replay(definition, items, tmp_path / "run", **options))

        async def under_way():
            return running.done() or decided[-1] > 200

        await until(under_way)
        actors = [each for each in (await cluster.status(30)).actors if each.cyclotron == "tickets"]
        assert {each.node for each in actors if each.role == "wheel"} == {"head", "b"}
        assert [(each.node, each.stage[:6]) for each in actors if each.role == "coordinator"] == [("head", "replay")]
        assert all(any(map(has_fitted, nodes.processes(name))) for name in ("head", "b"))
        nodes.kill("b")
        assert not running.done()
        server.faults(heal=True)
        report = await running
    assert (report.runs[0].state, report.runs[0].digest, report.requests) == ("done", expected.runs[0].digest, 500)


async def test_a_dead_home_gives_a_clear_error_and_its_cyclotrons_come_back_whole(cluster, nodes):
    for name in ("awake", "asleep"):
        await cluster.host(name, make_definition(), home="b")
    cyclotron = await cluster.get("awake")
    await cyclotron.replay(ITEMS[:30])
    before = await cyclotron.decide(ITEMS[30]), await cyclotron.labels(), await cyclotron.versions()
    assert (nodes.folder / "b/stores/awake/store.sqlite3").exists()
    nodes.kill("b")
    for handle in (cyclotron, await cluster.get("asleep")):
        with pytest.raises(Unavailable, match=r"the home node of '\w+', 'b', is down"):
            await asyncio.wait_for(handle.decide(ITEMS[31]), 60)
    status = await cluster.status(30)
    assert {each.state for each in status.cyclotrons} == {"unreachable"}
    assert {node.name: node.alive for node in status.nodes} == {"head": True, "b": False}
    await nodes.bring_up(cluster)
    assert (await cyclotron.decide(ITEMS[30]), await cyclotron.labels(), await cyclotron.versions()) == before
    assert (await cluster.move("awake", "head")).home == "head"
    assert [path.parts[-3] for path in nodes.folder.glob("*/stores/awake")] == ["head"]
    assert (await cyclotron.decide(ITEMS[30]), await cyclotron.labels(), await cyclotron.versions()) == before
    with pytest.raises(InvalidInput, match="no node named 'c'"):
        await cluster.move("awake", "c")


async def test_stuck_restarted_and_dead_actors_are_reported_and_the_registry_may_crash(cluster):
    import ray

    await cluster.host("watched", make_definition(), max_requests=10)
    decision = await (cyclotron := await cluster.get("watched")).decide(make_items(1, seed=7)[0])
    coordinator = await actor(cluster, "coordinator", "watched")
    assert (coordinator.decisions, coordinator.budget_left.max_requests, coordinator.queue) == (1, 9, 0)
    assert coordinator.memory_bytes > 2**20 and coordinator.latency_ms > 0
    os.kill(coordinator.pid, signal.SIGSTOP)
    assert (await actor(cluster, "coordinator", "watched", deadline=1)).state == "stuck"
    os.kill(coordinator.pid, signal.SIGKILL)
    assert await cyclotron.decide(make_items(1, seed=7)[0]) == decision
    assert (await actor(cluster, "coordinator", "watched")).restarts == 1
    ray.kill(ray.get_actor((await actor(cluster, "wheel", "watched")).name, namespace="cyclotron"))

    async def wheel_is_dead():
        return (await actor(cluster, "wheel", "watched")).state == "dead"

    await until(wheel_is_dead)
    os.kill((await actor(cluster, "registry")).pid, signal.SIGKILL)
    await cyclotron.review(decision.decision_id, "yes")
    assert (await actor(cluster, "registry")).restarts == 1
    assert len(await cyclotron.labels()) == 1
    await cluster.remove("watched", delete=True)


@pytest.mark.skipif(not find_spec("prometheus_client"), reason="needs the metrics extra")
async def test_the_figures_reach_prometheus(nodes):
    async with Cluster.connect(nodes.address) as cluster, aiohttp.ClientSession() as session:
        await cluster.host("measured", make_definition(), max_requests=10)
        await (await cluster.get("measured")).decide_many(make_items(3, seed=8))
        token = {"Authorization": f"Bearer {running_nodes(nodes.address)[0].token}"}

        async def reported():
            async with session.get(f"http://127.0.0.1:{nodes.metrics_port}/metrics", headers=token) as response:
                found = re.findall(
                    r'ray_cyclotron_(\w+){.*cyclotron="measured".*role="coordinator".*} (\S+)', await response.text()
                )
            return {"decisions": "3.0", "requests_left": "7.0", "queue": "0.0"}.items() <= dict(found).items()

        await until(reported)
        await cluster.remove("measured")


async def test_eight_replays_of_three_drivers_keep_to_one_ceiling_also_when_it_is_killed(cluster, nodes, tmp_path):
    await cluster.set_limits(max_requests=(await cluster.account()).usage.requests + 1000)
    with simulated_server(latency_ms=20, instant=True) as server:
        # The first to start must leave some for the last.
        server.faults(delay_ms=1500)
        task = write_task(tmp_path, make_definition(url=server.url, learning=False), make_items(400))
        options = ["--address", nodes.address, "--confirm-live", "--max-requests", 5000, "--parallel", 3, "--json"]
        drivers = [
            subprocess.Popen(
                command(
                    "replay",
                    *task,
                    "--out",
                    tmp_path / rubrics,
                    "--vary",
                    f"classifiers.urgent.rubric={rubrics}",
                    *options,
                ),
                stdout=subprocess.PIPE,
            )
            for rubrics in ("a,b,c", "d,e,f", "g,h")
        ]

        async def all_racing():
            return sum(each.stage == "replay" for each in (await cluster.status()).actors) == 8

        async def half_spent():
            return server.stats()["hits"] > 500

        await until(all_racing)
        ceiling = await actor(cluster, "ceiling")
        server.faults(heal=True)
        await until(half_spent)
        os.kill(ceiling.pid, signal.SIGKILL)
        assert server.stats()["hits"] < 1000
        reports = [json.loads((await asyncio.to_thread(driver.communicate))[0]) for driver in drivers]
        assert server.stats()["hits"] == sum(report["requests"] for report in reports) == 1000
    assert [driver.returncode for driver in drivers] == [3] * 3
    assert [run["state"] for report in reports for run in report["runs"]] == ["paused"] * 8
    await cluster.set_limits()


async def test_the_driver_scripts_and_commands_share_the_cluster(cluster, nodes, tmp_path):
    definition = make_definition(classifiers__urgent__question="Does it matter?")
    config, data = write_task(tmp_path, definition, make_items(150, seed=5))
    (ideas := tmp_path / "ideas.toml").write_text('[[ideas]]\nname = "good"\nrubric = "It mentions an outage."')
    address = ["--address", nodes.address]
    assert "red is hosted on b; it has made 150" in script(
        "host_cyclotrons.py", config, "red", "--labels", data, "--home", "b"
    )
    homes = ["--home", "head", "--home", "b"]
    ranked = script("parallel_replays.py", config, data, "--out", tmp_path / "runs", "--seeds", "2", *homes, *address)
    assert "over 2 seeds\n0 requests" in ranked
    screened = script(
        "screen_ideas.py", config, data, ideas, "--out", tmp_path / "screen", "--submit-to", "red", *address
    )
    assert "Submitted good to red" in screened
    await cluster.sleep("red")
    assert json.loads(output_of("status", "--name", "red", "--json"))["alignment"]["labels"] == 150
    output_of("snapshot", "--name", "red", "--out", tmp_path / "red.zip")
    output_of("restore", tmp_path / "red.zip", "--name", "blue", "--max-requests", 7)
    assert "7 requests" in output_of("cluster", "host", config, "--name", "blue")
    listed = {each["name"]: each for each in json.loads(output_of("cluster", "list", "--json"))["cyclotrons"]}
    assert [(listed[name]["home"], listed[name]["state"]) for name in ("red", "blue")] == [
        ("b", "asleep"),
        ("head", "asleep"),
    ]
    assert "All is well" in script("query_status.py", "--deadline", "30")
    with subprocess.Popen(command("actors", "--watch", "--json", "--every", 0.1), stdout=subprocess.PIPE) as watching:
        looks = [json.loads(watching.stdout.readline()) for _ in range(2)]
        watching.terminate()
    assert looks[0]["as_of"] < looks[1]["as_of"]
    assert {"registry", "cache", "ceiling"} <= {each["role"] for each in looks[1]["actors"]}


async def test_it_listens_on_loopback_keeps_its_token_private_and_stops_only_its_own_processes(cluster, nodes):
    import ray

    family = nodes.processes("head") + nodes.processes("b")
    listening = set()
    for process in family:
        with suppress(psutil.Error):
            listening |= {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
    token = running_nodes(nodes.address)[0].token.encode()
    assert not [file for file in nodes.folder.rglob("*") if file.is_file() and token in file.read_bytes()]
    ray.shutdown()
    assert "already runs" in run_command("cluster", "start", "--workspace", nodes.folder / "head").stderr
    with subprocess.Popen([sys.executable, "-c", "input()", "raylet"], stdin=subprocess.PIPE) as bystander:
        output_of("cluster", "stop")
        assert bystander.poll() is None
        bystander.kill()
    await asyncio.sleep(0.5)
    assert [each for each in family if each.is_running() and each.status() != psutil.STATUS_ZOMBIE] == []
    assert "no cluster is running here" in run_command("actors").stderr
    assert run_command("actors", "--address", nodes.address).returncode == 1
