import json
import random
from collections import Counter

import pytest

from cyclotron_actors import Cyclotron, CyclotronDefinition, InvalidInput, LabeledItem, replay
from cyclotron_actors.actors import replaying
from cyclotron_actors.client import streaming
from cyclotron_actors.providers.encoder import Encoder
from cyclotron_actors.sample import CONFIG, DATA
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items


@pytest.fixture
def server():
    with simulated_server() as running:
        yield running


async def run(definition, items, out, **options):
    report = await replay(definition, items, out, **{"runtime": "inline", "max_requests": 100_000} | options)
    return report.runs[0]


async def test_the_server_is_asked_once_per_item_and_only_for_new_questions(server, tmp_path):
    items, cache = make_items(200), tmp_path / "cache"
    first = await run(make_definition(3, server.url), items, tmp_path / "a", cache=cache)
    assert (server.stats()["hits"], server.stats()["questions"]) == (200, 600)
    second = await run(make_definition(3, server.url), items, tmp_path / "b", cache=cache)
    assert server.stats()["hits"] == 200
    assert second.digest == first.digest
    await run(make_definition(4, server.url), items, tmp_path / "c", cache=cache)
    assert (server.stats()["hits"], server.stats()["questions"]) == (400, 800)


async def test_the_digest_does_not_depend_on_concurrency_runtime_or_pauses(tmp_path):
    items = make_items(250)
    settings = {"learning__text_features": True, "optimizer__transport": "builtin", "model__latency_ms": 1}
    whole = await run(make_definition(2, model__concurrency=64, **settings), items, tmp_path / "whole")
    assert whole.classifiers["urgent"].has_head
    serial = await run(make_definition(2, model__concurrency=1, **settings), items, tmp_path / "serial")
    on_ray = await run(make_definition(2, **settings), items, tmp_path / "ray", runtime="ray")
    generator, definition = random.Random(0), make_definition(2, **settings)
    await run(definition, items, tmp_path / "paused", limit=31)
    while (paused := await run(definition, items, tmp_path / "paused", max_requests=generator.randint(1, 90))).reason:
        assert paused.state == "paused"
    assert {serial.digest, on_ray.digest, paused.digest} == {whole.digest}
    assert paused.usage.requests == whole.usage.requests


async def test_a_replay_with_the_review_program_repeats_and_reviews_less(tmp_path):
    items, definition = make_items(1200), make_definition()
    whole = await run(definition, items, tmp_path / "whole", review="program")
    await run(definition, items, tmp_path / "halves", review="program", limit=555)
    halves = await run(definition, items, tmp_path / "halves", review="program")
    assert (halves.digest, halves.reviews) == (whole.digest, whole.reviews)
    assert whole.reviews < 900
    async with Cyclotron.open(tmp_path / "whole", definition, runtime="inline", background=False) as cyclotron:
        assert len(await cyclotron.labels()) == whole.reviews


async def test_without_lag_each_refit_serves_the_next_item(tmp_path):
    definition = make_definition(learning__max_lag=0)
    await run(definition, make_items(60), tmp_path)
    async with Cyclotron.open(tmp_path, definition, runtime="inline", background=False) as cyclotron:
        started = {event.position for event in await cyclotron.trace_events(types=["job_started"])}
        refits = {event.position for event in await cyclotron.trace_events(types=["refit"])}
    assert refits
    assert refits <= started


async def test_holdout_labels_change_nothing_that_is_learned(tmp_path):
    items, definition = make_items(200), make_definition(optimizer__transport="builtin")
    first = await run(definition, items, tmp_path / "a")
    lines = [json.loads(line) for line in (tmp_path / "a" / "decisions.jsonl").read_text().splitlines()]
    assert [line["item_id"] for line in lines] == [item.id for item in items]
    assert 25 < Counter(line["partition"] for line in lines)["holdout"] < 55
    flipped = [
        item.model_copy(update={"labels": {"urgent": "no" if item.labels["urgent"] == "yes" else "yes"}})
        if line["partition"] == "holdout"
        else item
        for item, line in zip(items, lines, strict=True)
    ]
    assert (await run(definition, flipped, tmp_path / "b")).digest == first.digest


async def test_a_text_keeps_its_partition_when_it_returns_late(tmp_path):
    items = make_items(1000)
    again = [LabeledItem(id=f"again-{i.id}", values={"text": f" {i.values['text'].upper()}"}) for i in items[:200]]
    await run(make_definition(learning=False), items + again, tmp_path)
    partitions = [json.loads(line)["partition"] for line in (tmp_path / "decisions.jsonl").read_text().splitlines()]
    assert partitions[1000:] == partitions[:200]


@pytest.mark.parametrize("change", ["data", "config"])
async def test_resuming_with_something_else_is_refused_and_changes_nothing(tmp_path, change):
    items, definition = make_items(40), make_definition()
    first = await run(definition, items, tmp_path)
    with pytest.raises(InvalidInput, match="another folder"):
        if change == "data":
            await run(definition, items[::-1], tmp_path)
        else:
            await run(make_definition(classifiers__urgent__rubric="Be strict."), items, tmp_path)
    again = await run(definition, items, tmp_path)
    assert (again.digest, again.classifiers) == (first.digest, first.classifiers)


async def test_adjacent_equal_rows_are_asked_once(server, tmp_path):
    rows = [item.model_copy(update={"id": f"{item.id}-{copy}"}) for item in make_items(50) for copy in range(10)]
    report = await run(make_definition(url=server.url, learning=False), rows, tmp_path)
    assert (report.items, server.stats()["hits"]) == (500, 50)


async def test_a_blocked_item_fails_alone_and_is_not_retried(server, tmp_path):
    server.faults(status=403, body="<html>blocked</html>", state_contains="ticket0x33")
    report = await run(make_definition(url=server.url), make_items(40), tmp_path, retry_failed=True)
    assert "item-0-33" in report.failures
    assert (report.state, report.items + report.failed, server.stats()["hits"]) == ("done", 40, 40)


async def test_a_config_that_the_provider_always_rejects_stops_early_and_loses_no_item(server, tmp_path):
    server.faults(status=422, body={"detail": "bad question"})
    definition = make_definition(url=server.url, learning=False, model__concurrency=2)
    report = await run(definition, make_items(3000), tmp_path)
    assert (report.state, report.failed) == ("stopped", 0)
    assert "bad question" in report.reason
    assert server.stats()["hits"] < 500
    server.faults(heal=True)
    assert (await run(definition, make_items(50), tmp_path)).items == 50


@pytest.mark.parametrize(
    "fault", [{"status": 402}, {"status": 429, "body": {"error": {"code": "insufficient_quota"}}}], ids=["402", "429"]
)
async def test_spent_credit_stops_the_run_which_resumes_to_the_same_digest(server, tmp_path, fault):
    items, definition = make_items(200), make_definition(url=server.url, model__concurrency=4)
    server.faults(from_hit=100, **fault)
    stopped = await run(definition, items, tmp_path / "a")
    assert stopped.state == "stopped"
    assert "credit" in stopped.reason
    assert server.stats()["hits"] < 110
    server.faults(heal=True)
    resumed = await run(definition, items, tmp_path / "a")
    assert server.stats()["answered"] == 200
    assert resumed.digest == (await run(definition, items, tmp_path / "b")).digest


async def test_an_outage_stops_early_and_every_hit_is_in_the_ledger(server, tmp_path):
    items, definition = make_items(500), make_definition(url=server.url, model__concurrency=4)
    server.faults(status=500)
    stopped = await run(definition, items, tmp_path / "a")
    assert (stopped.state, stopped.items) == ("stopped", 0)
    assert stopped.usage.requests == server.stats()["hits"] < 20
    server.faults(heal=True)
    unauthorized = await run(definition, items, tmp_path / "a")
    assert "retry-failed" in unauthorized.reason
    resumed = await run(definition, items, tmp_path / "a", retry_failed=True)
    assert resumed.usage.requests == server.stats()["hits"]
    assert server.stats()["answered"] == 500
    assert resumed.digest == (await run(definition, items, tmp_path / "b")).digest


async def test_refusals_are_retried_and_counted(server, tmp_path):
    server.faults(status=429, count=3, from_hit=10, headers={"retry-after-ms": "20"})
    report = await run(make_definition(url=server.url, learning=False), make_items(60), tmp_path)
    assert (report.state, report.usage.requests, server.stats()["hits"]) == ("done", 63, 63)


async def test_a_dollar_ceiling_is_never_passed(server, tmp_path):
    definition = make_definition(url=server.url, learning=False, model__input_price=100)
    report = await run(definition, make_items(300), tmp_path, max_dollars=1.0)
    assert report.state == "paused"
    assert 0.5 < report.usage.dollars <= 1.0


async def test_the_concurrency_limit_holds_across_runs(tmp_path):
    with simulated_server(latency_ms=10) as server:
        definition = make_definition(url=server.url, learning=False, model__concurrency=6)
        report = await replay(
            definition, make_items(150), tmp_path, seeds=3, shuffle=True, runtime="inline", max_requests=999
        )
        assert (report.requests, server.stats()["hits"]) == (150, 150)
        assert 2 <= server.stats()["peak_concurrency"] <= 6


async def test_a_moved_alias_is_reported_and_the_head_is_fitted_anew(server, tmp_path):
    items, definition = make_items(200), make_definition(url=server.url)
    await run(definition, items, tmp_path, limit=100)
    server.faults(version="simulated-2")
    assert (await run(definition, items, tmp_path)).state == "done"
    async with Cyclotron.open(tmp_path, definition, runtime="inline", background=False, max_requests=0) as cyclotron:
        events = list(await cyclotron.trace_events(types=["model_changed", "decision"]))
    [change] = [index for index, event in enumerate(events) if event.type == "model_changed"]
    assert events[change].after == "simulated-2"
    assert events[change - 1].raw
    assert not events[change + 1].raw
    assert events[-1].raw


async def test_the_local_model_learns_the_sample(tmp_path):
    from cyclotron_actors import CyclotronDefinition

    report = await run(CyclotronDefinition.load(CONFIG), DATA, tmp_path)
    late = report.classifiers["urgent"].curve[-1]
    assert late.accuracy > max(late.raw_accuracy, late.majority_accuracy)


async def test_a_warm_cache_spares_the_local_model_the_items_embeddings_too(tmp_path, monkeypatch):
    definition = CyclotronDefinition.load(CONFIG).with_settings({"optimizer.transport": "none"})
    first = await run(definition, DATA, tmp_path / "a", cache=tmp_path, limit=120)
    encoded, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: encoded.extend(texts) or embed(self, texts))
    second = await run(definition, DATA, tmp_path / "b", cache=tmp_path, limit=120)
    assert second.digest == first.digest and encoded == []


async def test_long_items_do_not_pile_up_in_the_coordinator(tmp_path, monkeypatch):
    monkeypatch.setattr(replaying, "AHEAD_BYTES", 2_000)
    monkeypatch.setattr(streaming, "MAX_CHUNK_BYTES", 500)
    held, feed = [], replaying.Replaying.feed
    monkeypatch.setattr(
        replaying.Replaying,
        "feed",
        lambda self, start, rows: held.append(start - self._cursor.rows) or feed(self, start, rows),
    )
    report = await run(make_definition(1, model__latency_ms=5), make_items(300), tmp_path)
    assert report.items == 300 and max(held) < 60
