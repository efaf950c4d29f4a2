"""Hosting from this process. The same registry on a real cluster is in tests/runtime/test_two_nodes.py."""

import asyncio
import shutil

import pytest

from cyclotron_actors import CeilingReached, Cluster, Conflict, InvalidInput, StorageError, Unavailable
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items

ITEMS = make_items(60, classifiers=1)
DEFINITION = make_definition()


@pytest.fixture
async def cluster(tmp_path):
    async with Cluster.open(tmp_path, runtime="inline") as opened:
        yield opened


async def states(cluster):
    return {hosted.name: hosted.state for hosted in await cluster.list()}


async def hosted(cluster, name="a", definition=DEFINITION, **options):
    await cluster.host(name, definition, **options)
    return await cluster.get(name)


async def teach(cyclotron, items):
    for item, decision in zip(items, await cyclotron.decide_many(items), strict=True):
        await cyclotron.review(decision.decision_id, item.labels)


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("runtime", ["inline", "ray"])
async def test_a_hosted_cyclotron_sleeps_when_idle_and_wakes_whole(tmp_path, runtime):
    async with Cluster.open(tmp_path, runtime=runtime) as cluster:
        cyclotron = await hosted(cluster)
        assert await states(cluster) == {"a": "asleep"}
        first = await cyclotron.decide(ITEMS[0])
        await teach(cyclotron, ITEMS[1:4])
        own = {actor.role: actor for actor in (await cluster.status(30)).actors if actor.cyclotron == "a"}
        assert {role: actor.state for role, actor in own.items()} == {"coordinator": "running", "wheel": "running"}
        assert own["coordinator"].decisions == 4
        await cluster.configure(idle_seconds=0.2)

        async def released():
            return not [actor for actor in (await cluster.status(30)).actors if actor.cyclotron == "a"]

        await until(released)
        assert await states(cluster) == {"a": "asleep"}
        assert await cyclotron.decide(ITEMS[0]) == first
        assert len(await cyclotron.labels()) == 3


async def test_hosting_outlives_the_registry_and_reading_wakes_none(tmp_path):
    async with Cluster.open(tmp_path / "before", runtime="inline") as cluster:
        await teach(await hosted(cluster, max_requests=50), ITEMS[:5])
    (tmp_path / "before").rename(tmp_path / "after")
    async with Cluster.open(tmp_path / "after", runtime="inline") as cluster:
        cyclotron = await cluster.get("a")
        assert (await cyclotron.status()).alignment.labels == len(await cyclotron.labels()) == 5
        [listed] = (await cluster.status()).cyclotrons
        assert (listed.state, listed.usage.requests, listed.budget_left.max_requests) == ("asleep", 5, 45)


async def test_no_call_is_lost_or_doubled_by_going_to_sleep(cluster):
    handles = [await hosted(cluster), await cluster.get("a"), await cluster.get("a")]

    async def use(cyclotron, items):
        for item in items:
            await teach(cyclotron, [item])

    work = asyncio.gather(*(use(handle, ITEMS[index::3]) for index, handle in enumerate(handles)))
    while not work.done():
        await asyncio.sleep(0.01)
        await cluster.sleep("a")
    await work
    kinds = [event.type for event in await handles[0].subscribe()]
    assert kinds.count("decision") == kinds.count("review") == len(ITEMS)


async def test_past_max_awake_the_longest_idle_go_to_sleep(cluster):
    await cluster.configure(max_awake=2)
    for name in "abc":
        await (await hosted(cluster, name)).decide(ITEMS[0])

    async def one_sleeps():
        return "asleep" in (await states(cluster)).values()

    await until(one_sleeps)
    assert await states(cluster) == {"a": "asleep", "b": "awake", "c": "awake"}


async def test_hosting_again_changes_the_definition_and_keeps_the_labels(cluster):
    cyclotron, name = await hosted(cluster, max_requests=70), DEFINITION.classifiers[0].id
    await teach(cyclotron, ITEMS[:5])
    changed = await cluster.host("a", DEFINITION.with_settings({f"classifiers.{name}.rubric": "Read closely."}))
    assert changed.limits.max_requests == 70
    assert (await cyclotron.decide(ITEMS[5])).results[name].version == 2
    with pytest.raises(InvalidInput, match="seed"):
        await cluster.host("a", DEFINITION.with_settings({"seed": 9}), max_requests=1)
    assert (await cyclotron.decide(ITEMS[6])).results[name].version == 2
    await cluster.host("a", make_definition(2))
    with pytest.raises(Conflict, match="get it again"):
        await cyclotron.decide(ITEMS[7])
    assert len(await (await cluster.get("a")).labels()) == 5


async def test_a_live_model_needs_a_standing_limit_and_every_limit_holds(cluster):
    with simulated_server() as server:
        live = make_definition(url=server.url, learning=False)
        with pytest.raises(InvalidInput, match="standing limit"):
            await cluster.host("a", live)
        own = await hosted(cluster, "a", live, max_requests=10)
        with pytest.raises(InvalidInput, match="standing limit"):
            await cluster.set_limits("a")
        await cluster.set_limits(max_requests=25)
        free = await hosted(cluster, "b", live)
        with pytest.raises(InvalidInput, match="b: "):
            await cluster.set_limits()
        granted = await cluster.get("a", max_requests=3)
        for handle, hits, whose in ((granted, 3, "3 requests is"), (own, 10, "cyclotron a"), (free, 25, "workspace")):
            with pytest.raises(CeilingReached, match=whose):
                await handle.decide_many(ITEMS)
            assert server.stats()["hits"] == hits


async def test_no_key_reaches_the_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMONE_API_KEY", key := "sk-this-must-stay-in-the-environment")
    with simulated_server() as server:
        async with Cluster.open(tmp_path, runtime="inline") as cluster:
            cyclotron = await hosted(cluster, "a", make_definition(url=server.url), max_requests=5)
            await cyclotron.decide({"id": "1", "values": {"text": f"my key is {key}"}})
            assert key not in (await cluster.status()).model_dump_json()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and key.encode() in file.read_bytes()]


@pytest.mark.parametrize("limit", [{"model.concurrency": 4}, {"model.requests_per_second": 40}])
async def test_a_large_replay_does_not_starve_a_live_decision(cluster, limit):
    with simulated_server(latency_ms=40, instant=True) as server:
        definition = make_definition(url=server.url, learning=False, **limit)
        await cluster.set_limits(max_requests=1000)
        bulk, live = await hosted(cluster, "bulk", definition), await hosted(cluster, "live", definition)
        await live.decide(ITEMS[0])
        replay = asyncio.create_task(bulk.replay(make_items(800, seed=1, classifiers=1)))

        async def under_way():
            return server.stats()["hits"] > 12

        await until(under_way)
        overtaken = []
        for item in ITEMS[1:6]:
            before = server.stats()["hits"]
            await live.decide(item)
            overtaken.append(server.stats()["hits"] - before)
        assert not replay.done()
        replay.cancel()
        await asyncio.wait([replay])
        assert sorted(overtaken)[2] <= 20
        assert server.stats()["peak_concurrency"] <= limit.get("model.concurrency", 16)


async def test_a_snapshot_is_hosted_under_another_name_with_its_spending(cluster, tmp_path):
    await teach(original := await hosted(cluster), ITEMS[:5])
    await cluster.snapshot("a", archive := tmp_path / "a.zip")
    with pytest.raises(Conflict, match="hosted already"):
        await cluster.restore("a", archive)
    await cluster.restore("b", archive)
    copy = await cluster.get("b")
    assert (await copy.labels(), await copy.usage()) == (await original.labels(), await original.usage())
    assert not list((tmp_path / "parcels").iterdir())


async def test_removing_keeps_the_store_unless_told_to_delete_it(cluster):
    await teach(cyclotron := await hosted(cluster), ITEMS[:2])
    await cluster.remove("a")
    with pytest.raises(InvalidInput, match="no cyclotron named 'a'"):
        await cyclotron.decide(ITEMS[0])
    assert len(await (await hosted(cluster)).labels()) == 2
    await cluster.remove("a", delete=True)
    assert await (await hosted(cluster)).labels() == []


async def test_a_missing_store_is_an_error_and_not_a_fresh_start(cluster, tmp_path):
    await (cyclotron := await hosted(cluster)).decide(ITEMS[0])
    await cluster.sleep("a")
    shutil.rmtree(tmp_path / "stores")
    with pytest.raises(StorageError, match="missing from its home node"):
        await cyclotron.decide(ITEMS[0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("../a", {}, "letters, digits"),
        ("A", {}, "holds the store of 'a'"),
        ("b", {"home": "haed"}, "did you mean 'head'"),
        ("b", {"max_request": 1}, "did you mean 'max_requests'"),
        ("a", {"directory": "elsewhere"}, "move it"),
    ],
)
async def test_a_mistake_in_hosting_names_its_fix(cluster, name, options, message):
    await cluster.host("a", DEFINITION)
    with pytest.raises(InvalidInput, match=message):
        await cluster.host(name, DEFINITION, **options)
    assert list(await states(cluster)) == ["a"]


class FirstLabel:
    identity = "first-label"

    def classify_many(self, state, questions):
        return {name: question.labels[0] for name, question in questions.items()}


def test_a_blocking_driver_hosts_its_own_model_until_a_restart(tmp_path):
    with Cluster.open(tmp_path, runtime="inline") as cluster:
        cluster.host("a", DEFINITION, FirstLabel())
        [result] = cluster.get("a").decide(ITEMS[0]).results.values()
        assert result.label == DEFINITION.classifiers[0].labels[0]
    with Cluster.open(tmp_path, runtime="inline") as cluster, pytest.raises(Unavailable, match="host it again"):
        cluster.get("a").decide(ITEMS[1])
