import csv
import io
import json

import aiohttp
import pytest

from cyclotron_actors import LabeledItem, Limits, read_items
from cyclotron_actors.catalog.consent import Consent
from cyclotron_actors.server import app, assets
from tests.support.api import Refused, served
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items

QUERY = {"query": "{ runs { id } }"}
PAID = {"confirmLive": True, "maxRequests": 10}


async def status_of(api, method, path, **options):
    async with aiohttp.ClientSession(api.url) as stranger, stranger.request(method, path, **options) as response:
        return response.status


async def test_a_request_needs_the_token_a_known_host_and_no_other_origin(api):
    own = {"Authorization": f"Bearer {api.token}"}
    for headers, status in [
        (own, 200),
        (own | {"Origin": api.url}, 200),
        ({}, 401),
        ({"Authorization": f"Bearer {api.token[:-1]}"}, 401),
        ({"Cookie": f"token={api.token}"}, 401),
        (own | {"Origin": "http://elsewhere.example"}, 403),
        (own | {"Origin": "http://127.0.0.1:1"}, 403),
        (own | {"Origin": "null"}, 403),
        (own | {"Host": "elsewhere.example"}, 421),
    ]:
        assert await status_of(api, "POST", "/graphql", json=QUERY, headers=headers) == status, headers
    assert await status_of(api, "POST", "/uploads?name=a.csv", data=b"id") == 401
    assert await status_of(api, "GET", "/exports/lists/items/items.csv") == 401
    assert (api.service.directory / "token").stat().st_mode & 0o077 == 0


async def test_a_subscription_needs_the_token_and_no_other_origin(api):
    run, events = await api.start_run(make_definition(), make_items(1)), []
    assert (await api.follow(run, events, token="not the token"), events) == (4403, [])
    with pytest.raises(aiohttp.WSServerHandshakeError):
        await api.http.ws_connect("/graphql", protocols=["graphql-transport-ws"], origin="http://elsewhere.example")
    async with api.http.ws_connect("/graphql", protocols=["graphql-transport-ws"]) as socket:
        await socket.send_json({"id": "1", "type": "subscribe", "payload": QUERY})
        assert (await socket.receive()).data == 4401


async def test_a_subscription_to_an_unknown_run_gets_the_errors_code(api):
    async with api.http.ws_connect("/graphql", protocols=["graphql-transport-ws"]) as socket:
        await socket.send_json({"type": "connection_init", "payload": {"token": api.token}})
        await socket.receive()
        query = 'subscription { events(run: "unknown") { cursor } }'
        await socket.send_json({"id": "1", "type": "subscribe", "payload": {"query": query}})
        assert (await socket.receive_json())["payload"]["errors"][0]["extensions"] == {"code": "InvalidInput"}


async def test_oversized_and_malformed_requests_are_refused(api, monkeypatch):
    deep = "{ __schema { types { " + "ofType { " * 3000 + "name" + " }" * 3003
    aliases = "{ " + " ".join(f"a{number}: runs {{ id }}" for number in range(50)) + " }"
    for query in (deep, aliases, "{ nothing }"):
        with pytest.raises(Refused, match="InvalidQuery"):
            await api.graphql(query)
    with pytest.raises(Refused, match="limit must be from 1 to 200"):
        await api.define(make_definition(), make_items(1))
        await api.get("itemList", "items(limit: 100000) { id }", id="items")
    monkeypatch.setattr(app, "MAX_BODY_BYTES", 10_000)
    monkeypatch.setattr(app, "MAX_UPLOAD_BYTES", 20_000)
    for path, body, status in [
        ("/graphql", json.dumps(QUERY) + " " * 10_000, 413),
        ("/uploads?name=a.csv", "x" * 20_000, 200),
        ("/uploads?name=a.csv", "x" * 20_001, 413),
        ("/graphql", json.dumps(QUERY | {"variables": {"half": "\ud800"}}), 400),
        ("/graphql", "[" * 5000, 400),
    ]:
        async with api.http.post(path, data=body, headers={"Content-Type": "application/json"}) as response:
            assert response.status == status


async def test_a_caller_names_no_file_of_the_server(api, tmp_path):
    (private := tmp_path / "private.jsonl").write_text('{"text": "private"}')
    upload = await api.upload("../../planted.jsonl", b'{"text": "sent"}')
    assert not list(tmp_path.rglob("planted*"))
    for name in (str(private), "../../private.jsonl", f"{'0' * 24}/../../../private.jsonl"):
        with pytest.raises(Refused, match="no such upload"):
            await api.do("importItems", "added", itemList="items", upload=name)
    with pytest.raises(Refused, match="use only letters"):
        await api.do("importItems", "added", itemList="../items", upload=upload)
    with pytest.raises(Refused, match="is not a file's name"):
        await api.do("importArxiv", "added", itemList="a", dataset="a/b", filename="../../x.jsonl", revision="main")
    with pytest.raises(Refused, match=r"^InvalidInput: bad.jsonl, line 1: "):
        await api.do("importItems", "added", itemList="items", upload=await api.upload("bad.jsonl", b"{"))
    with pytest.raises(Refused, match="the upload is not a"):
        await api.do("importSnapshot", "id", name="recorded", upload=upload)
    with pytest.raises(aiohttp.ClientResponseError, match="400"):
        await api.download("runs/unknown/labels.csv")
    assert await api.get("itemLists", "id") == []


async def test_paid_work_needs_the_consent_of_both_the_operator_and_the_caller(tmp_path):
    with simulated_server() as provider, simulated_server() as other:
        allowed = make_definition(1, provider.url)
        async with served(tmp_path, Consent(configs=[allowed])) as api:
            with pytest.raises(Refused, match=r"NotAllowed.*--confirm-live"):
                await api.start_run(allowed, make_items(5), authority=PAID)
        async with served(tmp_path, Consent(True, Limits(max_requests=3), [allowed])) as api:
            for authority in (None, {"confirmLive": True}, {"maxRequests": 10}):
                with pytest.raises(Refused, match=r"NotAllowed.*confirmLive, and maxRequests"):
                    await api.start_run(allowed, [], authority=authority)
            run = await api.start_run(allowed, [], authority=PAID)
            for settings in [
                {"model.base_url": other.url},
                {"model.provider": "jev"},
                {"model.input_price": 0},
                {"model": {"provider": "local", "name": str(tmp_path)}},
                {"model": {"provider": "chat", "name": f"hosted/{other.url}"}},
                {"optimizer": {"transport": "openai", "base_url": other.url}},
            ]:
                with pytest.raises(Refused, match=r"NotAllowed.*not among those"):
                    await api.start_run(allowed.with_settings(settings), [], authority=PAID)
                with pytest.raises(Refused, match=r"NotAllowed.*not among those"):
                    await api.do("reviseRun", "id", run=run)
            with pytest.raises(Refused, match=r"NotAllowed.*--max-optimizer-calls"):
                optimized = allowed.with_settings({"optimizer.transport": "openai"})
                await api.start_run(optimized, [], authority=PAID | {"maxOptimizerCalls": 5})
            await api.get("run", "statuses queue { position } ideas usage editions { number }", id=run)
            assert provider.stats()["hits"] == 0

            page = await api.do("nextItems", "problem { code }", run=run, count=5)
            assert page["problem"] == {"code": "CeilingReached"}
            assert (provider.stats()["hits"], other.stats()["hits"]) == (3, 0)
            assert len(list((tmp_path / "stores").iterdir())) == 1


async def test_item_text_stays_text_in_exports(api, tmp_path):
    text = '=HYPERLINK("x") <script>alert(1)</script> \x1b[31m'
    run = await api.start_run(definition := make_definition(), [LabeledItem(id="=1+1", values={"text": text})])
    [card] = await api.next_cards(run)
    await api.review(run, card, {"urgent": {"label": "yes", "explanation": "@SUM(A1)"}})
    for path in (f"runs/{run}/labels", f"runs/{run}/decisions", "lists/items/items"):
        table = await api.download(f"{path}.csv")
        cells = [cell for row in csv.reader(io.StringIO(table.decode("utf-8-sig"))) for cell in row]
        assert "'=1+1" in cells
        assert not [cell for cell in cells if cell.startswith(("=", "@"))]
    for suffix in ("csv", "tsv", "jsonl"):
        (file := tmp_path / f"labels.{suffix}").write_bytes(await api.download(f"runs/{run}/labels.{suffix}"))
        [item] = read_items(file, definition)
        assert (item.id, item.values, item.explanations) == ("=1+1", {"text": text}, {"urgent": "@SUM(A1)"})


async def test_the_servers_keys_enter_no_record_of_the_catalog(api, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", key := "ts-0123456789abcdef")
    item = LabeledItem(id="a", values={"text": key}, labels={"urgent": "yes"}, explanations={"urgent": key})
    await api.define(make_definition(classifiers__urgent__rubric=key), [item])
    await api.do(
        "labelItem", "__typename", itemList="items", item="a", classifier="urgent", label="no", explanation=key
    )
    assert not [
        path for path in api.service.directory.rglob("*") if path.is_file() and key.encode() in path.read_bytes()
    ]


async def test_without_a_built_ui_the_page_says_how_to_get_it(api, tmp_path, monkeypatch):
    monkeypatch.setattr(assets, "STATIC", tmp_path)
    async with api.http.get("/") as response:
        assert "scripts/build-ui" in await response.text()
    for name in ("app.js", "index.html"):
        (tmp_path / name).write_text(name)
    async with api.http.get("/") as response:
        assert await response.text() == "index.html"
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
