import asyncio
import sqlite3
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from cyclotron_actors import (
    AttemptFailed,
    CacheMiss,
    CeilingReached,
    Conflict,
    Cyclotron,
    InvalidInput,
    Item,
    ProviderDown,
    ReviewProgram,
    StorageError,
    StoreLocked,
)
from cyclotron_actors.store.store import Store
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items

ITEM = Item(id="t1", values={"text": "an outage again"})


@pytest.fixture
def server():
    with simulated_server() as running:
        yield running


def opened(directory, definition=None, **options):
    return Cyclotron.open(directory, definition or make_definition(), **{"runtime": "inline"} | options)


async def teach(cyclotron, items):
    decisions = await cyclotron.decide_many(items)
    for decision, item in zip(decisions, items, strict=True):
        await cyclotron.review(decision.decision_id, {name: item.labels[name] for name in decision.results})
    await cyclotron.settle()
    return decisions


@pytest.mark.parametrize("runtime", ["inline", "ray"])
def test_the_blocking_handle_works_inside_a_running_loop(tmp_path, runtime):
    async def notebook_cell():
        with opened(tmp_path, runtime=runtime) as cyclotron:
            decision = cyclotron.decide(ITEM)
            cyclotron.review(decision.decision_id, " YES ", explanation="Outages are urgent")
            with pytest.raises(InvalidInput, match=r"^there is no decision"):
                cyclotron.review("9-abc", "yes")
            return cyclotron.status(), cyclotron.labels()

    status, [labelled] = asyncio.run(notebook_cell())
    assert status.alignment.labels == 1
    assert (labelled.labels, labelled.explanations) == ({"urgent": "yes"}, {"urgent": "Outages are urgent"})


async def test_a_decision_stands_through_refits_until_it_is_reviewed(tmp_path):
    async with opened(tmp_path) as cyclotron:
        first = await cyclotron.decide(ITEM)
        await teach(cyclotron, make_items(60))
        assert (await cyclotron.status()).cyclotron.refits
        assert await cyclotron.decide(ITEM) == first
        await cyclotron.review(first.decision_id, "yes")
        later = await cyclotron.decide(ITEM)
        assert (later.decision_id != first.decision_id, later.review.selected) == (True, False)
        assert await cyclotron.decide(ITEM) == later
        assert (await cyclotron.decide(Item(id="t1", values={"text": "edited"}))).review.selected


async def test_concurrent_calls_about_one_item_share_a_decision_and_a_request(server, tmp_path):
    async with opened(tmp_path, make_definition(url=server.url), max_requests=9) as cyclotron:
        twin = Item(id="t2", values={"text": np.str_("an outage again"), "note": float("nan")})
        batch, single, other = await asyncio.gather(
            cyclotron.decide_many([ITEM, ITEM]), cyclotron.decide(ITEM), cyclotron.decide(twin)
        )
    assert batch == [single, single]
    assert other.decision_id != single.decision_id
    assert server.stats()["hits"] == 1


async def test_a_review_id_is_recorded_once_and_cannot_be_reused(tmp_path):
    async with opened(tmp_path) as cyclotron:
        decision = await cyclotron.decide(ITEM)
        first = await cyclotron.review(decision.decision_id, "yes", review_id="r1")
        await cyclotron.review(decision.decision_id, "no", review_id="r2", expected_review_id="r1")
        assert await cyclotron.review(decision.decision_id, "yes", review_id="r1") == first
        with pytest.raises(Conflict, match="already used"):
            await cyclotron.review(decision.decision_id, "no", review_id="r1")
        with pytest.raises(Conflict, match="has changed"):
            await cyclotron.review(decision.decision_id, "yes", expected_review_id="r1")
        assert [item.labels for item in await cyclotron.labels()] == [{"urgent": "no"}]
        assert [event.type for event in await cyclotron.subscribe()] == ["definition", "decision", "review", "review"]


async def test_a_bad_review_names_the_fix_and_records_nothing(tmp_path):
    async with opened(tmp_path, make_definition(2)) as cyclotron:
        decision = await cyclotron.decide(ITEM)
        with pytest.raises(InvalidInput, match="name one of: urgent, billing"):
            await cyclotron.review(decision.decision_id, "yes")
        with pytest.raises(InvalidInput, match="did you mean 'yes'"):
            await cyclotron.review(decision.decision_id, {"billing": "no", "urgent": "yess"})
        assert await cyclotron.labels() == []
        assert await cyclotron.awaiting_review() == [decision]


async def test_a_review_that_nobody_asked_for_trains_but_is_no_evidence(tmp_path):
    async with opened(tmp_path, review_program=ReviewProgram(confidence_threshold=0, audit_share=0.01)) as cyclotron:
        await cyclotron.set_review_rate(0, set_by="ops", expires_at=datetime.now(UTC) + timedelta(hours=1))
        decision = next(d for d in await cyclotron.decide_many(make_items(5)) if not d.review.selected)
        assert (await cyclotron.review(decision.decision_id, "yes")).selected_by == "reviewer"
        status = await cyclotron.status()
        assert (status.alignment.labels, status.review_rate.state) == (0, "manual")
        assert [item.propensity for item in await cyclotron.labels()] == [None]


async def test_a_correction_has_left_the_head_when_it_returns(tmp_path):
    async with opened(tmp_path) as cyclotron:
        await teach(cyclotron, make_items(60))
        events = await cyclotron.trace_events(types=["decision"])
        learned = [event.decision for event in events if event.partition != "holdout"]
        await cyclotron.undo_review(learned[0].decision_id)
        assert (await cyclotron.status()).last_change.labels == len(learned) - 1


async def test_cache_options(server, tmp_path):
    async with opened(tmp_path, make_definition(url=server.url), max_requests=9) as cyclotron:
        with pytest.raises(CacheMiss):
            await cyclotron.decide(ITEM, cache_only=True)
        server.faults(status=500, count=1)
        for options in ({}, {}, {"refresh": True}):
            with pytest.raises(AttemptFailed):
                await cyclotron.decide(ITEM, **options)
        assert server.stats()["hits"] == 1
        first = await cyclotron.decide(ITEM, retry_failed=True)
        refreshed = await cyclotron.decide(ITEM, refresh=True)
        assert (refreshed.decision_id != first.decision_id, server.stats()["hits"]) == (True, 3)
        assert len(await cyclotron.answer_history(first.decision_id)) == 2
        usage = await cyclotron.usage()
    assert (usage.requests, usage.failed, usage.answered) == (3, 1, 2)
    assert usage.input_tokens > 0
    assert usage.mean_latency > 0


async def test_a_ceiling_counts_per_open_and_labels_are_saved_past_it(server, tmp_path):
    definition, items = make_definition(url=server.url), make_items(10)
    with pytest.raises(InvalidInput, match="max_requests"):
        async with opened(tmp_path, definition):
            pass
    for hits in (4, 8):
        async with opened(tmp_path, definition, max_requests=4) as cyclotron:
            with pytest.raises(CeilingReached):
                await cyclotron.decide_many(items)
            await cyclotron.review((await cyclotron.decide(items[0])).decision_id, "yes")
        assert server.stats()["hits"] == hits


async def test_a_second_writer_is_refused_also_through_its_own_lease(tmp_path):
    class Held:
        def acquire(self):
            return False

    async with opened(tmp_path / "a"):
        with pytest.raises(StoreLocked):
            async with opened(tmp_path / "a"):
                pass
    with pytest.raises(StoreLocked):
        async with opened(tmp_path / "b", lease=Held()):
            pass
    assert not (tmp_path / "b").exists()


async def test_an_observer_sees_every_event_once_even_if_it_raises(tmp_path):
    seen = []

    def observer(event):
        seen.append(event.seq)
        raise RuntimeError

    async with opened(tmp_path, observer=observer) as cyclotron:
        await teach(cyclotron, make_items(20))
        waiting = asyncio.create_task(cyclotron.subscribe((await cyclotron.trace_events()).cursor, wait=30))
        decision = await cyclotron.decide(ITEM)
        [event] = await waiting
    assert event.decision == decision
    assert seen == list(range(2, event.seq + 1))


async def test_a_snapshot_restores_whole_and_holds_only_its_own_answers(server, tmp_path):
    definition, options = make_definition(url=server.url), {"cache": tmp_path / "cache", "max_requests": 99}
    async with opened(tmp_path / "other", definition, **options) as other:
        await other.decide(Item(id="x", values={"text": "somebody else's"}))
    async with opened(tmp_path / "a", definition, **options) as cyclotron:
        await teach(cyclotron, make_items(40))
        decision, labels, usage = await cyclotron.decide(ITEM), await cyclotron.labels(), await cyclotron.usage()
        await cyclotron.snapshot(tmp_path / "snapshot.zip")
    Cyclotron.restore(tmp_path / "snapshot.zip", tmp_path / "b")
    with pytest.raises(InvalidInput, match="already holds"):
        Cyclotron.restore(tmp_path / "snapshot.zip", tmp_path / "b")
    async with opened(tmp_path / "b", definition, cache_only=True) as restored:
        assert (await restored.decide(ITEM), await restored.labels(), await restored.usage()) == (
            decision,
            labels,
            usage,
        )
        assert (await restored.decide(ITEM.model_copy(update={"id": "twin"}))).results == decision.results
        with pytest.raises(CacheMiss):
            await restored.decide(Item(id="x", values={"text": "somebody else's"}))


async def test_labels_prime_a_new_store_once(tmp_path):
    async with opened(tmp_path / "a") as cyclotron:
        await teach(cyclotron, make_items(50))
        labels = await cyclotron.labels()
    async with opened(tmp_path / "b") as primed:
        await primed.replay(labels[:30])
        await primed.replay(labels)
        assert await primed.labels() == labels
        assert "head" in (await primed.status()).cyclotron.serving
        corrected = labels[0].model_copy(
            update={"labels": {"urgent": "no" if labels[0].labels["urgent"] == "yes" else "yes"}}
        )
        await primed.replay([corrected])
        assert await primed.labels() == [corrected, *labels[1:]]


async def test_an_earlier_version_can_be_restored(tmp_path):
    async with opened(tmp_path) as cyclotron:
        await teach(cyclotron, make_items(40))
    async with opened(tmp_path, make_definition(classifiers__urgent__rubric="Invoices count.")) as cyclotron:
        assert (await cyclotron.decide(ITEM)).version == 2
        await cyclotron.restore_version(1)
        first, _, third = await cyclotron.versions()
        assert (third.context, (await cyclotron.decide(ITEM)).version) == (first.context, 3)
        assert third.head
        assert (await cyclotron.status()).pending.decisions_awaiting_review == 1


class LabelsOnly:
    identity = "labels-only"

    def classify_many(self, state, questions):
        return dict.fromkeys(questions, "yes" if "outage" in state["text"] else "no")


async def test_probabilities_are_never_invented_for_a_model_that_gives_labels(tmp_path):
    async with Cyclotron.open(tmp_path, make_definition(), LabelsOnly(), runtime="inline") as cyclotron:
        result = (await cyclotron.decide(ITEM)).results["urgent"]
        assert (result.label, result.confidence, result.probabilities) == ("yes", None, None)
        await teach(cyclotron, make_items(60))
        assert 0.5 < (await cyclotron.decide(Item(id="later", values={"text": "outage"}))).confidence < 1


async def test_keys_and_redacted_texts_reach_no_file(server, tmp_path, monkeypatch):
    key, private = "sk-planted-0123456789abcdef", "4111-1111-1111"
    monkeypatch.setenv("SYSTEMONE_API_KEY", key)
    server.faults(status=400, body={"detail": f"bad request with {key}"}, state_contains="ticket0x3")
    async with opened(tmp_path, make_definition(url=server.url), max_requests=99, redact=[private]) as cyclotron:
        assert await cyclotron.replay(make_items(6, classifiers=1)) == 1
        decision = await cyclotron.decide(Item(id="t", values={"text": f"outage {key}", "card": [private]}))
        await cyclotron.review(decision.decision_id, "yes", f"they pasted {key} and {private}")
        await cyclotron.snapshot(tmp_path / "snapshot.zip")
    contents = [path.read_bytes() for path in tmp_path.iterdir()]
    contents.append(zipfile.ZipFile(tmp_path / "snapshot.zip").read("store.sqlite3"))
    assert b"they pasted" in contents[-1]
    assert not any(secret.encode() in content for content in contents for secret in (key, private))


async def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    async def limit_pages(store: Store, pages):
        await store.database.rows(f"PRAGMA max_page_count = {pages}")

    async with opened(tmp_path) as cyclotron:
        await teach(cyclotron, make_items(30))
        await cyclotron.connection.coordinator.read(limit_pages, 1)
        with pytest.raises(StorageError, match="disk is full"):
            await cyclotron.decide_many(make_items(300, seed=1))
        await cyclotron.connection.coordinator.read(limit_pages, 10**6)
        await teach(cyclotron, make_items(300, seed=1)[:10])
        events = await cyclotron.trace_events()
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert (len(await cyclotron.labels()), (await cyclotron.usage()).requests) == (40, 330)


@pytest.mark.parametrize("name", ["store.sqlite3", "cache.sqlite3", "ledger.sqlite3"])
async def test_a_damaged_file_is_named_and_harms_no_other(tmp_path, name):
    async with opened(tmp_path) as cyclotron:
        await teach(cyclotron, make_items(5))
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(damaged := b"x" * 5000 + whole[5000:])
    with pytest.raises(StorageError, match=f"{name}.*damaged"):
        async with opened(tmp_path):
            pass
    assert (tmp_path / name).read_bytes() == damaged
    (tmp_path / name).write_bytes(whole)
    async with opened(tmp_path) as cyclotron:
        assert len(await cyclotron.labels()) == 5


async def test_a_store_from_a_newer_release_is_refused(tmp_path):
    async with opened(tmp_path):
        pass
    sqlite3.connect(tmp_path / "store.sqlite3").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(StorageError, match="newer release"):
        async with opened(tmp_path):
            pass


async def test_a_version_from_before_a_change_of_labels_is_restored_without_its_head(tmp_path):
    async with opened(tmp_path) as cyclotron:
        await teach(cyclotron, make_items(40))
    wider = make_definition(classifiers__urgent__labels=["maybe", "no", "yes"])
    async with opened(tmp_path, wider, background=False) as cyclotron:
        await cyclotron.restore_version(1)
        decision = await cyclotron.decide(ITEM)
    assert (decision.label, list(decision.results["urgent"].probabilities)) == ("yes", ["maybe", "no", "yes"])


async def test_a_server_that_never_answers_stops_the_work_after_a_few_attempts(tmp_path):
    with simulated_server() as gone:
        url = gone.url
    async with opened(tmp_path, make_definition(url=url, model__concurrency=4), max_requests=500) as cyclotron:
        with pytest.raises(ProviderDown, match="is it running"):
            await cyclotron.decide_many(make_items(300))
        assert (await cyclotron.usage()).requests < 20
