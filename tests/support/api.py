"""A caller of `cyclotron serve`, and ways to start one.

async with served(tmp_path) as api:                  # in this process, inline
with server_process(tmp_path, "--runtime", "inline") as (process, link): ...   # link has "url", "token" and "link"
run = await api.start_run(make_definition(), make_items(20))
await api.do("activateCyclotron", "id", id="tickets", revision=1)        # a mutation, with a new request id
"""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager, contextmanager
from uuid import uuid4

import aiohttp

from cyclotron_actors.server.schema import schema
from cyclotron_actors.server.serving import serving
from tests.support.tasks import command

CARD = "position decision values awaiting labels { classifier label explanation reviewId }"


class Refused(Exception):
    def __init__(self, error):
        super().__init__(f"{error['extensions']['code']}: {error['message']}")


class Api:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.http = aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"})

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def graphql(self, query, **variables):
        async with self.http.post("/graphql", json={"query": query, "variables": variables}) as response:
            body = await response.json()
        if body.get("errors"):
            raise Refused(body["errors"][0])
        return body["data"]

    async def _field(self, kind, field, selection, arguments):
        known = getattr(schema._schema, f"{kind}_type").fields[field].args
        if "requestId" in known:
            arguments.setdefault("requestId", uuid4().hex)
        declared = ", ".join(f"${name}: {known[name].type}" for name in arguments)
        passed = ", ".join(f"{name}: ${name}" for name in arguments)
        head, call = (f"({declared})", f"({passed})") if arguments else ("", "")
        body = f"{{ {selection} }}" if selection else ""
        return (await self.graphql(f"{kind}{head} {{ {field}{call} {body} }}", **arguments))[field]

    async def get(self, field, selection="", /, **arguments):
        return await self._field("query", field, selection, arguments)

    async def do(self, field, selection="", /, **arguments):
        return await self._field("mutation", field, selection, arguments)

    async def upload(self, name, data):
        async with self.http.post("/uploads", params={"name": name}, data=data) as response:
            return (await response.json())["upload"]

    async def download(self, path):
        async with self.http.get(f"/exports/{path}", raise_for_status=True) as response:
            return await response.read()

    async def define(self, definition, items=(), item_list="items"):
        await self.do("saveCyclotron", "id", definition=definition.model_dump(mode="json"))
        rows = [item.model_dump(mode="json") for item in items]
        return rows and await self.do("importItems", "added", itemList=item_list, items=rows)

    async def start_run(self, definition, items, **arguments):
        await self.define(definition, items)
        fields = {"name": "run", "cyclotron": definition.id, "itemList": "items"} | arguments
        return (await self.do("createRun", "id", **fields))["id"]

    async def next_cards(self, run, count=1):
        page = await self.do("nextItems", f"cards {{ {CARD} }} problem {{ message }}", run=run, count=count)
        assert not page["problem"], page["problem"]
        return page["cards"]

    async def review(self, run, card, labels, **arguments):
        given = [
            {"classifier": name} | (label if isinstance(label, dict) else {"label": label})
            for name, label in labels.items()
        ]
        fields = {"run": run, "decision": card["decision"]["decision_id"], "labels": given} | arguments
        return (await self.do("review", f"card {{ {CARD} }}", **fields))["card"]

    async def label(self, run, items, count):
        """Answer the next `count` cards with the items' own labels, and return them as they were shown."""
        truth, shown = {item.id: item.labels for item in items}, []
        for _ in range(count):
            [card] = await self.next_cards(run)
            await self.review(run, card, {name: truth[card["decision"]["item_id"]][name] for name in card["awaiting"]})
            shown.append(card)
        return shown

    async def until(self, field, name, states, selection=""):
        """Wait until a run or comparison is in one of these states."""
        async with asyncio.timeout(90):
            while (found := await self.get(field, f"state {selection}", id=name))["state"] not in states:
                await asyncio.sleep(0.05)
        return found

    async def follow(self, run, events, token=None):
        """Subscribe from the last of `events`, and add to them until cancelled or cut off."""
        async with self.http.ws_connect("/graphql", protocols=["graphql-transport-ws"]) as socket:
            await socket.send_json({"type": "connection_init", "payload": {"token": token or self.token}})
            async for message in socket:
                body = message.json() if message.type is aiohttp.WSMsgType.TEXT else {"type": "closed"}
                if body["type"] == "connection_ack":
                    after = events[-1]["seq"] if events else 0
                    query = f'subscription {{ events(run: "{run}", after: {after}) {{ events }} }}'
                    await socket.send_json({"id": "1", "type": "subscribe", "payload": {"query": query}})
                elif body["type"] == "next":
                    events += body["payload"]["data"]["events"]["events"]
            return socket.close_code


@asynccontextmanager
async def served(directory, consent=None, **options):
    async with serving(directory, consent, runtime="inline", **options) as server, Api(server.url, server.token) as api:
        api.service = server.service
        yield api


@contextmanager
def server_process(directory, *options):
    arguments = command("serve", "--workspace", directory, "--port", 0, "--json", *options)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.terminate()
