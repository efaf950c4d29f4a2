"""The Python calls that need no cluster. Ray is started before the first."""

import asyncio
import inspect
from contextlib import AsyncExitStack

import cyclotron_actors as api
from cyclotron_actors import Cyclotron, CyclotronDefinition, Workspace
from cyclotron_actors.runtime import connect

from .task import RUBRIC, methods


def names():
    return [*methods(Cyclotron), *(name for name in api.__all__ if inspect.isfunction(getattr(api, name)))]


def measure(tasks, timer, runtime):
    async def run():
        names()  # Imports all of it.
        await connect(runtime)
        for task in timer.each(tasks):
            await jobs(task, timer, runtime, task is tasks[0])
            await handle(task, timer, runtime)

    asyncio.run(run())
    return timer.seconds


async def jobs(task, timer, runtime, from_the_start):
    folder, data = task.folder, task.folder / "data.jsonl"
    with timer("CyclotronDefinition.load"):
        definition = CyclotronDefinition.load(folder / "config.toml")
    with timer("read_items"):
        list(api.read_items(data, definition))
    if from_the_start:
        with timer("replay"):
            await api.replay(definition, data, folder / "py-new", runtime=runtime)
    snapshot = task.snapshot()
    with timer("Cyclotron.restore"):
        Cyclotron.restore(snapshot, folder / "py")
    with timer("replay (resumed at its end)"):
        await api.replay(definition, data, folder / "py", runtime=runtime)
    with timer("screen"):
        await api.screen(definition, data, folder / "ideas.toml", folder / "py-screened", runtime=runtime)
    with timer("compare"):
        await api.compare(folder / "py", runtime=runtime)


async def handle(task, timer, runtime):
    folder, definition = task.folder, CyclotronDefinition.load(task.folder / "config.toml")
    async with AsyncExitStack() as stack:
        with timer("Cyclotron.open"):
            cyclotron = await stack.enter_async_context(Cyclotron.open(folder / "py", definition, runtime=runtime))

        def call(method, *arguments, **options):
            return timer.call(cyclotron, method, *arguments, **options)

        await cyclotron.settle()
        first = await call("decide", task.items[0])
        await call("decide_many", task.items[1:80])
        await call("review", first.decision_id, task.fresh[0]["labels"])
        await call("settle")
        with timer("Cyclotron.review (a correction)"):
            other = "kind1" if task.fresh[0]["labels"]["c0"] == "kind0" else "kind0"
            await cyclotron.review(first.decision_id, other, classifier="c0")
        await call("undo_review", first.decision_id)
        await call("replay", task.fresh[80:])
        for method in ("status", "subscribe", "labels", "usage", "awaiting_review", "editions", "missing_labels"):
            await call(method)
        for method in ("versions", "ideas", "feature_bank"):
            await call(method, "c0")
        await call("answer_history", first.decision_id)
        await call("blob", next(e.definition for e in await call("trace_events") if e.type == "definition"))
        await call("set_review_rate", 0.5, set_by="breadth")
        await call("set_optimizer_context", [RUBRIC], evaluation_context_exposed=False, classifier="c0")
        await call("preview_optimizer_request", "rubric", "c0")
        await call("promote_question", "outage", classifier="c0")
        with timer("Cyclotron.cycle"):
            async with cyclotron.cycle() as cycle:
                await cycle.check_trigger("rubric", due=False, reason="not now")
        for stage in ("rubric", "examples", "questions", "classifier"):
            await call("step", stage, classifier="c0")
        await call("submit_idea", classifier="c0", rubric=RUBRIC)
        await call("restore_version", 1, "c0")
        await call("snapshot", folder / "py.zip")
        with timer("Cyclotron.open (closing)"):
            await stack.aclose()
        with timer("Workspace.open"):
            workspace = await stack.enter_async_context(Workspace(folder / "py-workspace", runtime=runtime))
            await stack.enter_async_context(workspace.open(workspace.directory / "new", definition))
        await timer.call(workspace, "usage")
