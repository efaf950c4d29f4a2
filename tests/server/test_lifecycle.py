import asyncio
import json
import subprocess
from uuid import uuid4

import pytest

from cyclotron_actors.server.schema import SCHEMA_FILE, schema
from tests.support.api import Api, Refused, server_process
from tests.support.servers import simulated_server
from tests.support.tasks import command, make_definition, make_items, write_task

PAID = {"confirmLive": True, "maxRequests": 500}


def test_the_exported_schema_is_current():
    assert SCHEMA_FILE.read_text() == f"{schema.as_str()}\n", "run: python -m cyclotron_actors.server.schema"


@pytest.mark.timeout(600)
async def test_a_workspace_loses_and_doubles_nothing_when_its_server_on_ray_is_killed(tmp_path):
    items, events = make_items(40, classifiers=2), []
    with simulated_server() as provider:
        definition = make_definition(1, provider.url)
        config, data = write_task(tmp_path, definition, items)
        billing = make_definition(2).classifier("billing").model_dump(mode="json")
        options = (tmp_path / "workspace", config, "--confirm-live", "--max-requests", 500)
        sent = []

        async def send(api, field, selection, **arguments):
            arguments["requestId"] = uuid4().hex
            sent.append((field, selection, arguments, await api.do(field, selection, **arguments)))
            return sent[-1][-1]

        with server_process(*options) as (process, link):
            async with Api(link["url"], link["token"]) as api:
                upload = await api.upload("data.jsonl", (tmp_path / data).read_bytes())
                assert await send(api, "importItems", "added", itemList="items", upload=upload) == {"added": 40}
                await send(api, "saveCyclotron", "revision", definition=definition.model_dump(mode="json"))
                fields = {"name": "live", "cyclotron": "tickets", "itemList": "items", "authority": PAID}
                run = (await send(api, "createRun", "id", **fields))["id"]
                following = asyncio.create_task(api.follow(run, events))

                shown = await api.label(run, items, 30)
                first, second = (card["decision"]["decision_id"] for card in shown[:2])
                [given] = (await api.get("run", f'card(decision: "{first}") {{ labels {{ reviewId }} }}', id=run))[
                    "card"
                ]["labels"]
                wrong = "no" if items[0].labels["urgent"] == "yes" else "yes"
                correction = [{"classifier": "urgent", "label": wrong, "expectedReviewId": given["reviewId"]}]
                await send(api, "review", "review", run=run, decision=first, labels=correction)
                with pytest.raises(Refused, match="Conflict"):
                    await api.do("review", "review", run=run, decision=first, labels=correction)
                await send(api, "undoReview", "position", run=run, decision=second)
                assert (await api.label(run, items, 1))[0]["decision"] == shown[1]["decision"]

                await send(api, "extendRun", "id", run=run, classifier=billing)
                again = await api.label(run, items, 30)
                assert [(card["decision"]["item_id"], card["awaiting"]) for card in again] == [
                    (item.id, ["billing"]) for item in items[:30]
                ]
                assert (provider.stats()["hits"], provider.stats()["questions"]) == (60, 60)

                replay = (await send(api, "createReplay", "id", name="replay", source=run, authority=PAID))["id"]
                await send(api, "stepReplay", "id", run=replay, count=2)
                await send(api, "playReplay", "id", run=replay)
                await api.until("run", replay, ["FINISHED"])
                plan = await api.get("preflight", "fingerprint items", first=run, second=replay)
                fields = {"first": run, "second": replay, "fingerprint": plan["fingerprint"], "authority": PAID}
                comparison = (await send(api, "createComparison", "id", **fields))["id"]
                report = (await api.until("comparison", comparison, ["FINISHED"], "report"))["report"]
                assert report["items"] == plan["items"] > 0

                [card] = await api.next_cards(run)
                labels = [{"classifier": name, "label": label} for name, label in items[30].labels.items()]
                await send(api, "review", "review", run=run, decision=card["decision"]["decision_id"], labels=labels)
                process.kill()
                await following

        with server_process(*options) as (process, restarted):
            async with Api(restarted["url"], link["token"]) as api:
                following = asyncio.create_task(api.follow(run, events))
                for field, selection, arguments, result in sent:
                    assert await api.do(field, selection, **arguments) == result
                await api.label(run, items, 9)
                assert await api.do("nextItems", "done", run=run) == {"done": True}

                assert await api.get("runs", "name state") == [
                    {"name": "replay", "state": "FINISHED"},
                    {"name": "live", "state": "OPEN"},
                ]
                assert await api.get("comparisons", "report") == [{"report": report}]
                rows = [json.loads(line) for line in (await api.download(f"runs/{run}/labels.jsonl")).splitlines()]
                expected = {item.id: item.labels for item in items}
                expected[items[0].id] = items[0].labels | {"urgent": wrong}
                assert len(rows) == 40
                assert {row["id"]: row["labels"] for row in rows} == expected
                found = await api.get("run", "usage editions { summary } events { events }", id=run)
                assert [each["summary"] for each in found["editions"]] == ["the cyclotron was created", "added billing"]
                assert found["usage"]["requests"] == provider.stats()["hits"] == 70

                logged = found["events"]["events"]
                async with asyncio.timeout(10):
                    while len(events) < len(logged):
                        await asyncio.sleep(0.05)
                following.cancel()
                assert events[: len(logged)] == logged
                assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
                kinds = [event["type"] for event in events]
                assert [kinds.count(kind) for kind in ("decision", "review", "undo")] == [70, 72, 1]
        assert process.returncode == 0


@pytest.mark.long
async def test_a_server_joins_a_cluster_but_does_not_spend_past_its_standing_limits(tmp_path):
    def run(*arguments):
        return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120)

    address = run("cluster", "start", "--workspace", tmp_path / "cluster").stdout.strip()
    assert address
    try:
        with server_process(tmp_path / "served", "--address", address) as (_, link):
            async with Api(link["url"], link["token"]) as api:
                await api.label(await api.start_run(make_definition(), items := make_items(2)), items, 2)
                actors = json.loads(run("actors", "--address", address, "--json").stdout)["actors"]
        assert "coordinator" in {actor["role"] for actor in actors}
        assert list(tmp_path.glob("served/stores/*/store.sqlite3"))
        paid = ("--address", address, "--confirm-live", "--max-requests", 1)
        refused = run("serve", "--workspace", tmp_path / "served", "--port", 0, *paid)
        assert (refused.returncode, "standing limits" in refused.stderr) == (2, True)
    finally:
        run("cluster", "stop", "--address", address)
