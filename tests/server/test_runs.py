import asyncio
import json

import pytest

from cyclotron_actors import LabeledItem, Limits
from cyclotron_actors.catalog.consent import Consent
from tests.support.api import CARD, Refused, served
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items

PAID = {"confirmLive": True, "maxRequests": 1000}
BILLING = make_definition(2).classifier("billing").model_dump(mode="json")


@pytest.fixture
async def paid(tmp_path):
    """A caller, and the HTTP provider that its server allows."""
    with simulated_server() as provider:
        consent = Consent(True, Limits(max_requests=1000), [make_definition(1, provider.url)])
        async with served(tmp_path, consent) as caller:
            yield caller, provider


def item_ids(cards):
    return [card["decision"]["item_id"] for card in cards]


async def replay_of(api, definition, items, **arguments):
    await api.define(definition, items)
    fields = {"name": "replay", "itemList": "items", "cyclotron": definition.id} | arguments
    return (await api.do("createReplay", "id", **fields))["id"]


async def test_a_run_keeps_the_items_and_definition_that_it_began_with(api):
    items = make_items(3)
    run = await api.start_run(make_definition(learning=False), items[:2])
    await api.define(make_definition(2), [items[0].model_copy(update={"values": {"text": "edited"}}), items[2]])
    shown = await api.label(run, items, 2)
    assert [(card["values"], card["awaiting"]) for card in shown] == [(item.values, ["urgent"]) for item in items[:2]]
    assert await api.do("nextItems", "cards { position } done", run=run) == {"cards": [], "done": True}
    found = await api.get("itemList", f'item(id: "{items[0].id}") {{ runs {{ card {{ {CARD} }} }} }}', id="items")
    assert found["item"]["runs"][0]["card"]["labels"][0]["label"] == items[0].labels["urgent"]


async def test_a_list_whose_values_hold_the_labels_starts_no_run(api):
    await api.define(make_definition())
    upload = await api.upload("table.csv", b"id,text,urgent\n1,down,yes\n")
    await api.do("importItems", "added", itemList="items", upload=upload)
    with pytest.raises(Refused, match="would see the value 'urgent'"):
        await api.start_run(make_definition(), [])
    done = await api.do("importItems", "revised labels", itemList="items", upload=upload, cyclotron="tickets")
    assert done == {"revised": 1, "labels": 1}
    assert (await api.next_cards(await api.start_run(make_definition(), [])))[0]["values"] == {"text": "down"}


async def test_a_request_id_does_one_thing_once_even_when_sent_at_the_same_time(api):
    await api.define(make_definition(), items := make_items(2))
    fields = {"requestId": "one", "name": "run", "cyclotron": "tickets"}
    created = await asyncio.gather(*(api.do("createRun", "id", **fields) for _ in range(3)))
    assert await api.get("runs", "id") * 3 == created
    with pytest.raises(Refused, match="Conflict"):
        await api.do("createRun", "id", **fields | {"name": "other"})
    asked = {"requestId": "two", "run": created[0]["id"], "items": [items[0].model_dump(include={"id", "values"})]}
    [outcome] = await api.do("decide", "decision", **asked)
    await asyncio.gather(*(api.review(asked["run"], outcome, {"urgent": "yes"}, requestId="three") for _ in range(3)))
    assert await api.do("decide", "decision", **asked) == [outcome]
    found = await api.get("run", 'events(types: ["decision", "review"]) { events }', id=asked["run"])
    assert [event["type"] for event in found["events"]["events"]] == ["decision", "review"]


async def test_of_two_people_on_one_queue_the_second_replaces_a_label_only_by_correcting_it(api):
    run = await api.start_run(make_definition(learning=False), make_items(3))
    card, skipped, raced = await api.next_cards(run, 3)
    [first] = (await api.review(run, card, {"urgent": {"label": "yes", "explanation": "down"}}))["labels"]
    for label in ("no", None, {"label": "yes", "explanation": "other words"}):
        with pytest.raises(Refused, match="Conflict: another review has already labelled it 'yes' for 'urgent'"):
            await api.review(run, card, {"urgent": label})
    assert (await api.get("run", f"reviewed {{ {CARD} }}", id=run))["reviewed"][0]["labels"] == [first]
    corrected = await api.review(run, card, {"urgent": {"label": "no", "expectedReviewId": first["reviewId"]}})
    await api.review(run, skipped, {"urgent": None})
    labelled = await api.review(run, skipped, {"urgent": "no"})
    assert [each["labels"][0]["label"] for each in (corrected, labelled)] == ["no", "no"]
    both = [api.review(run, raced, {"urgent": label}) for label in ("yes", "no")]
    assert {type(each) for each in await asyncio.gather(*both, return_exceptions=True)} == {dict, Refused}


async def test_the_next_items_are_ready_and_labels_are_saved_while_the_provider_is_down(paid):
    api, provider = paid
    items = make_items(6)
    provider.faults(status=400, body="too long", state_contains="ticket0x1")
    run = await api.start_run(make_definition(1, provider.url, learning=False), items, authority=PAID)
    cards = await api.next_cards(run, 3)
    assert item_ids(cards) == [items[number].id for number in (0, 2, 3)]
    provider.faults(status=402)
    for card in cards:
        assert item_ids(await api.next_cards(run))[0] == card["decision"]["item_id"]
        assert (await api.review(run, card, {"urgent": "no"}))["labels"][0]["label"] == "no"
    page = await api.do("nextItems", "cards { position } done problem { code }", run=run, count=1)
    assert page == {"cards": [], "done": False, "problem": {"code": "ProviderDown"}}
    provider.faults(heal=True)
    assert item_ids(await api.next_cards(run)) == [items[4].id]
    assert await api.get("run", "progress { done rejected }", id=run) == {"progress": {"done": 5, "rejected": 1}}


async def test_a_run_pauses_at_its_ceiling_until_that_is_raised(paid):
    api, provider = paid
    items = make_items(4)
    definition = make_definition(1, provider.url, learning=False)
    run = await api.start_run(definition, items, authority=PAID | {"maxRequests": 2})
    await api.label(run, items, 2)
    assert await api.do("nextItems", "problem { code }", run=run) == {"problem": {"code": "CeilingReached"}}
    await api.do("authorizeRun", "id", run=run, authority=PAID)
    await api.label(run, items, 2)
    status = (await api.get("workspace", "status"))["status"]
    assert provider.stats()["hits"] == status["workspace"]["usage"]["requests"] == 4
    assert {"cache", "ceiling", "coordinator"} <= {actor["role"] for actor in status["actors"]}


async def test_after_an_extension_reviewed_items_come_first_and_an_undone_one_returns(api):
    items = make_items(6, classifiers=2)
    run = await api.start_run(make_definition(learning=False), items)
    first, *_ = await api.label(run, items, 2)
    skipped, prepared = await api.next_cards(run, 2)
    await api.review(run, skipped, {"urgent": None})
    await api.do("extendRun", "id", run=run, classifier=BILLING)
    with pytest.raises(Refused, match="already has a classifier"):
        await api.do("extendRun", "id", run=run, classifier=BILLING)
    shown = await api.label(run, items, 4)
    assert item_ids(shown) == [items[number].id for number in (0, 1, 3, 4)]
    assert [(card["awaiting"], len(card["labels"])) for card in shown[1:3]] == [
        (["billing"], 1),
        (["urgent", "billing"], 0),
    ]
    for card in (first, skipped):
        await api.do("undoReview", "position", run=run, decision=card["decision"]["decision_id"])
        [again] = await api.label(run, items, 1)
        assert (item_ids([again]), sorted(again["awaiting"])) == (item_ids([card]), ["billing", "urgent"])
    assert prepared["position"] not in [
        card["position"] for card in (await api.get("run", "reviewed { position }", id=run))["reviewed"]
    ]


async def test_editions_retire_promote_and_return(api):
    question = {"name": "is down", "instructions": "Is something down?"}
    definition = make_definition(2, learning=False, classifiers__urgent__supporting_questions=[question])
    run = await api.start_run(definition, items := make_items(3))
    await api.label(run, items, 2)
    await api.do("promoteQuestion", "id", run=run, classifier="urgent", question="is down", positiveLabel="yes")
    assert [card["awaiting"] for card in await api.next_cards(run, 2)] == [["is_down"]] * 2
    assert await api.get("classifiers", "promotedFrom", id="is_down") == [{"promotedFrom": f"{run}/urgent/is down"}]
    await api.do("retireClassifier", "id", run=run, classifier="billing")
    found = await api.do("activateEdition", "usage editions { summary revision }", run=run, edition=1)
    assert [(each["summary"], each["revision"]) for each in found["editions"][1:]] == [
        ("added is_down", 2),
        ("retired billing", 3),
        ("added billing; retired is_down; redefined billing", 1),
    ]
    assert found["usage"]["requests"] == 2
    assert item_ids(await api.next_cards(run)) == [items[2].id]
    assert await api.get("cyclotron", "active { revision }", id="tickets") == {"active": {"revision": 1}}


async def test_a_replay_that_is_stepped_and_paused_decides_as_one_that_is_not(paid):
    api, provider = paid
    definition, items = make_definition(1, provider.url, model__concurrency=2), make_items(60)
    stepped, whole = [await replay_of(api, definition, items, authority=PAID) for _ in range(2)]
    await api.do("labelItem", "__typename", itemList="items", item=items[0].id, classifier="urgent", label=None)
    for _ in range(2):
        found = await api.do("stepReplay", "state progress { done }", requestId="step", run=stepped)
        assert (found, provider.stats()["hits"]) == ({"state": "PAUSED", "progress": {"done": 1}}, 1)
    provider.faults(delay_ms=100)
    assert await api.do("playReplay", "state", requestId="play", run=stepped) == {"state": "PLAYING"}
    await asyncio.sleep(0.25)
    assert await api.do("pauseReplay", "state", run=stepped) == {"state": "PAUSED"}
    assert await api.do("playReplay", "state", requestId="play", run=stepped) == {"state": "PAUSED"}
    with pytest.raises(Refused, match="needs a live run"):
        await api.next_cards(stepped)
    provider.faults(heal=True)
    for run in (stepped, whole):
        await api.do("playReplay", "id", run=run)
        found = await api.until("run", run, ["FINISHED", "PAUSED"], "problem { message } progress { done }")
        assert found == {"state": "FINISHED", "problem": None, "progress": {"done": 60}}
    assert await api.download(f"runs/{stepped}/decisions.jsonl") == await api.download(f"runs/{whole}/decisions.jsonl")
    assert provider.stats()["hits"] == 60


async def test_a_comparison_resumes_without_repeating_and_retries_a_failure_only_when_told(paid):
    api, provider = paid
    definition = make_definition(1, provider.url, learning=False, model__concurrency=1)
    run = await api.start_run(definition, items := make_items(40), authority=PAID)
    await api.label(run, items, 40)
    await api.define(definition.with_settings({"classifiers.urgent.rubric": "An outage is urgent."}))
    await api.do("reviseRun", "id", run=run)
    plan = await api.get("preflight", "fingerprint items requests", first=run)
    needed, asked = plan["requests"], {"first": run, "fingerprint": plan["fingerprint"]}
    assert (provider.stats()["hits"], needed) == (40, plan["items"])
    assert needed > 2
    for fields, refusal in [
        (asked, "confirmLive"),
        (asked | {"authority": PAID | {"maxRequests": needed - 1}}, "raise maxRequests"),
        (asked | {"authority": PAID, "fingerprint": "older"}, "Conflict"),
    ]:
        with pytest.raises(Refused, match=refusal):
            await api.do("createComparison", "id", **fields)

    async def ended():
        return await api.until("comparison", name, ["STOPPED", "FINISHED"], "problem { code } usage report")

    provider.faults(status=500, from_hit=42, count=1)
    name = (await api.do("createComparison", "id", **asked, authority=PAID | {"maxRequests": needed}))["id"]
    assert (await ended())["problem"] == {"code": "AttemptFailed"}
    await api.do("resumeComparison", "id", id=name, authority=PAID)
    assert (await ended())["problem"] == {"code": "AttemptFailed"}
    assert max(provider.stats()["hits_per_state"].values()) == 2
    await api.do("resumeComparison", "id", id=name, authority=PAID | {"maxRequests": needed + 1}, retryFailed=True)
    found = await ended()
    assert (found["state"], found["report"]["items"]) == ("FINISHED", plan["items"])
    assert provider.stats()["hits"] - 40 == found["usage"]["requests"] == needed + 1


async def test_a_snapshot_comes_back_as_a_recorded_run_that_can_be_read_and_replayed(api):
    run = await api.start_run(make_definition(learning=False), items := make_items(3))
    await api.label(run, items, 3)
    upload = await api.upload("run.zip", await api.download(f"runs/{run}/snapshot.zip"))
    recorded = (await api.do("importSnapshot", "id", name="recorded", upload=upload))["id"]
    selection = "usage events { events } reviewed { decision }"
    assert await api.get("run", selection, id=recorded) == await api.get("run", selection, id=run)
    with pytest.raises(Refused, match="is a recorded run"):
        await api.next_cards(recorded)
    replay = await api.do("createReplay", "id", name="again", source=recorded)
    assert await api.do("stepReplay", "state", run=replay["id"], count=5) == {"state": "FINISHED"}


async def test_a_stage_runs_on_demand_and_its_ideas_and_blobs_can_be_read(api):
    run = await api.start_run(make_definition(optimizer={"stages": []}), items := make_items(16))
    await api.label(run, items, 16)
    assert (await api.do("runStage", "status", run=run, stage="rubric"))["status"] == "completed"
    idea = await api.do("submitIdea", run=run, rubric="An outage is urgent.")
    await api.do("setReviewRate", "id", run=run, rate=0.5, setBy="a test")
    found = await api.do(
        "restoreVersion", "ideas status featureBank events(limit: 1) { events more }", run=run, version=1
    )
    assert idea in [entry["id"] for entry in found["ideas"]["ideas"]]
    assert (found["status"]["reviewRate"]["state"], found["events"]["more"]) == ("manual", True)
    blob = await api.get("run", f"blob(hash: {json.dumps(found['events']['events'][0]['definition'])})", id=run)
    assert blob["blob"]["id"] == "tickets"


async def test_a_crash_before_the_catalog_has_noted_a_command_does_not_repeat_its_effect(api):
    run = await api.start_run(make_definition(optimizer={"stages": []}), items := make_items(16))
    await api.label(run, items, 16)
    cyclotron = await api.service.live(run)
    for field, selection, arguments in [
        ("runStage", "status", {"stage": "rubric"}),
        ("runStage", "status", {"stage": "classifier"}),
        ("submitIdea", "", {"rubric": "An outage is urgent."}),
        ("setReviewRate", "id", {"rate": 0.5, "setBy": "a test"}),
        ("restoreVersion", "id", {"version": 1}),
    ]:
        outcomes = []
        for _ in range(2):
            result = await api.do(field, selection, requestId=f"{field} {arguments}", run=run, **arguments)
            await cyclotron.settle()
            outcomes.append((result, len(await cyclotron.trace_events())))
            await api.service.catalog.write(lambda db: db.execute("DELETE FROM commands").rowcount)
        assert outcomes[0] == outcomes[1], field


async def test_servers_that_take_turns_with_one_cache_pay_once(tmp_path):
    requests = []
    for name in ("first", "second"):
        async with served(tmp_path / name, cache=tmp_path / "cache") as api:
            run = await api.start_run(make_definition(learning=False), make_items(3))
            assert len(await api.next_cards(run, 3)) == 3
            requests.append((await api.get("run", "usage", id=run))["usage"]["requests"])
    assert requests == [3, 0]


async def test_a_replay_needs_labels_that_fit_its_definition(api):
    for labels, refusal in [({}, "label some first"), ({"urgent": "maybe"}, "not a label of 'urgent'")]:
        with pytest.raises(Refused, match=refusal):
            await replay_of(api, make_definition(), [LabeledItem(id="a", values={"text": "a"}, labels=labels)])
    assert await api.get("runs", "id") == []
