"""Every GraphQL query, mutation and subscription, and every download, from a real `cyclotron serve`."""

import asyncio
import json
import os
from contextlib import ExitStack

from cyclotron_actors import CyclotronDefinition
from cyclotron_actors.server.schema import schema
from tests.support.api import CARD, Api, server_process

from .task import RUBRIC

COMMIT = "0" * 40
ITEM = "id values labels { classifier label explanation }"
EXTRA = {"id": "extra", "question": "Is it an invoice?", "labels": ["yes", "no"]}


def names():
    def resolved(kind):
        return [field.name for field in schema.get_type_by_name(kind).fields if field.base_resolver]

    camel = schema.config.name_converter.apply_naming_config
    roots = [camel(name) for kind in ("Query", "Mutation", "Subscription") for name in resolved(kind)]
    return roots + [f"run.{camel(name)}" for name in resolved("Run")]


def measure(tasks, timer, runtime):
    """One server has all the shapes, each under its own names."""
    timer.shape = tasks[0].shape
    # A pinned file that is in the hub's local cache is not fetched.
    os.environ |= {"HF_HUB_CACHE": str(hub := tasks[0].folder / "hub"), "HF_HUB_OFFLINE": "1"}
    (files := hub / "datasets--local--arxiv" / "snapshots" / COMMIT).mkdir(parents=True)

    async def run(link):
        async with Api(link["url"], link["token"]) as api:
            for task in timer.each(tasks):
                session = Session(api, task, timer)
                await session.catalog(files)
                await session.replay(task is tasks[0])
                await session.read(await session.compare())
                await session.label()

    with ExitStack() as stack:
        with timer("serve"):
            _, link = stack.enter_context(server_process(tasks[0].folder / "served", "--runtime", runtime))
        asyncio.run(run(link))
    return timer.seconds


class Session:
    def __init__(self, api, task, timer):
        self.api, self.task, self.timer, self.name = api, task, timer, task.folder.name

    async def get(self, field, selection="", /, **arguments):
        with self.timer(field):
            return await self.api.get(field, selection, **arguments)

    async def do(self, field, selection="", /, **arguments):
        with self.timer(field):
            return await self.api.do(field, selection, **arguments)

    async def catalog(self, hub):
        get, do, name, data = self.get, self.do, self.name, (self.task.folder / "data.jsonl").read_bytes()
        definition = CyclotronDefinition.load(self.task.folder / "config.toml").model_dump(mode="json") | {"id": name}
        await get("checkDefinition", definition=definition)
        await do("saveCyclotron", "id", definition=definition)
        await do(
            "saveClassifier", "id", classifier=definition["classifiers"][0] | {"rubric": RUBRIC}, cyclotrons=[name]
        )
        await do("revertCyclotron", "id", id=name)
        await do("activateCyclotron", "id", id=name, revision=1)
        await get("diff", "path before after", id=name, before=1, after=2)
        await get("cyclotrons", "active { definition }")
        await get("cyclotron", "revisions { definition } activations { at }", id=name)
        await get("cyclotronRevision", "classifiers { definition usedBy }", id=name, revision=1)
        await get("classifiers", "definition usedBy")
        with self.timer("/uploads"):
            upload = await self.api.upload("data.jsonl", data)
        await do("importItems", "added", itemList=name, cyclotron=name, upload=upload)
        rows = [*map(json.loads, data.splitlines())]
        papers = [
            {"id": r["id"], "title": "A", "abstract": r["values"]["text"], "update_date": "2024-01-01"} for r in rows
        ]
        (hub / f"{name}.jsonl").write_text("\n".join(map(json.dumps, papers)))
        source = {"dataset": "local/arxiv", "filename": f"{name}.jsonl", "revision": COMMIT}
        await do("importArxiv", "added", itemList=f"arxiv-{name}", **source)
        await do("labelItem", "labels { id }", itemList=name, item="1-0", classifier="c0", label="kind0")
        await get("itemLists", "id size imports { added }")
        await get("itemList", f"items {{ {ITEM} }}", id=name)
        with self.timer("/exports items.csv"):
            await self.api.download(f"lists/{name}/items.csv")

    async def replay(self, to_the_end):
        do, name = self.do, self.name
        run = (await do("createReplay", "id", name=name, itemList=name, cyclotron=name))["id"]
        await do("stepReplay", "id", run=run)
        await do("playReplay", "id", run=run)
        await do("pauseReplay", "id", run=run)
        if to_the_end:
            with self.timer("playReplay (to the end)"):
                await self.api.do("playReplay", "id", run=run)
                assert (await self.api.until("run", run, ["FINISHED", "PAUSED"]))["state"] == "FINISHED"

    async def compare(self):
        """Returns the run that holds the replayed data."""
        get, api = self.get, self.api
        upload = await api.upload("run.zip", self.task.snapshot().read_bytes())
        run = (await self.do("importSnapshot", "id", name="recorded", upload=upload))["id"]
        approved = {"first": run, **await get("preflight", "fingerprint", first=run)}
        with self.timer("createComparison (to the end)"):
            comparison = (await api.do("createComparison", "id", **approved))["id"]
            assert (await api.until("comparison", comparison, ["FINISHED", "STOPPED"]))["state"] == "FINISHED"
        await get("comparison", "report usage", id=comparison)
        await get("comparisons", "state usage")
        # Without its report, it is a comparison that stopped just short of the end.
        next(self.task.folder.parent.glob(f"*/served/comparisons/{comparison}/comparison.json")).unlink()
        with self.timer("resumeComparison (to the end)"):
            await api.do("resumeComparison", "id", id=comparison)
            await api.until("comparison", comparison, ["FINISHED"])
        return run

    async def read(self, run):
        get, api = self.get, self.api
        found = await get("run", 'progress { events } events(types: ["definition", "decision"]) { events }', id=run)
        events = found["events"]["events"]
        for field in (
            *("state", "usage", "status", "statuses", "activity", "outline", "itemList { size }", "problem { code }"),
            *(f'{name}(classifier: "c0")' for name in ("versions", "ideas", "featureBank")),
            *("progress { done }", "editions { definition revision }", "events { events }"),
            *(f"queue {{ {CARD} }}", f"reviewed {{ {CARD} }}"),
            f'blob(hash: "{events[0]["definition"]}")',
            f"details(seqs: [{events[-1]['seq']}])",
            f'card(decision: "{events[-1]["decision"]["decision_id"]}") {{ {CARD} }}',
        ):
            with self.timer(f"run.{field.replace('(', ' ').split()[0]}"):
                await api.get("run", field, id=run)
        await get("runs", "name state usage progress { done }")
        await get("workspace", "live status")
        await get(
            "itemList", f'item(id: "1-0") {{ revisions {{ {ITEM} }} runs {{ card {{ {CARD} }} }} }}', id=self.name
        )
        with self.timer("events (the whole log)"):
            following = asyncio.create_task(api.follow(run, seen := []))
            while len(seen) < found["progress"]["events"] and not following.done():
                await asyncio.sleep(0.01)
            assert following.cancel(), following.result()
        for file in ("labels.csv", "decisions.csv", "trace.html", "snapshot.zip"):
            with self.timer(f"/exports {file}"):
                await api.download(f"runs/{run}/{file}")

    async def label(self):
        do, name = self.do, self.name
        run = {"run": (await do("createRun", "id", name=name, cyclotron=name, itemList=name))["id"]}
        await do("authorizeRun", "id", authority={"maxRequests": 9999}, **run)
        await do("nextItems", f"cards {{ {CARD} }}", **run)
        decided = await do("decide", "decision", items=self.task.items, **run)
        for row, outcome in zip(self.task.fresh[:30], decided, strict=False):
            labels = [{"classifier": classifier, "label": label} for classifier, label in row["labels"].items()]
            decision = outcome["decision"]["decision_id"]
            await do("review", f"card {{ {CARD} }}", decision=decision, labels=labels, **run)
        await do("undoReview", CARD, decision=decision, **run)
        await do("setReviewRate", "id", rate=0.5, setBy="breadth", **run)
        await do("runStage", "status", stage="rubric", classifier="c0", resume=True, **run)
        await do("submitIdea", classifier="c0", rubric=RUBRIC, **run)
        await do("restoreVersion", "id", version=1, classifier="c0", **run)
        await do("promoteQuestion", "id", classifier="c0", question="outage", **run)
        await do("extendRun", "id", classifier=EXTRA, **run)
        await do("retireClassifier", "id", classifier="extra", **run)
        await do("reviseRun", "id", revision=2, **run)
        await do("activateEdition", "id", edition=1, **run)
