import asyncio
import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from cyclotron_actors import Cyclotron, OptimizerAgent
from cyclotron_actors.jobs.replay import replay
from cyclotron_actors.server.trace_export import export_trace
from cyclotron_actors.store.status import read_status
from cyclotron_actors.store.store import Store
from tests.support.browser import MARKUP, button, opened_page, visit
from tests.support.planted import planted_definition, planted_items, reader
from tests.support.tasks import make_definition, make_items

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    items = planted_items(150)
    items[-1] = items[-1].model_copy(update={"values": {"text": MARKUP}, "explanations": {"urgent": MARKUP}})
    folder = tmp_path_factory.mktemp("run")
    asyncio.run(replay(planted_definition(), items, folder, optimizer=OptimizerAgent(reader), runtime="inline"))
    return folder


@pytest_asyncio.fixture(loop_scope="module")
async def offline(browser):
    async with opened_page(browser, offline=True) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert all(url.startswith("file:") for url in requests)


async def show(page, folder, out, *span):
    await export_trace(folder, out, *span)
    await page.goto(out.as_uri())
    return page.get_by_role("region", name="Inspector")


async def test_a_file_leads_offline_from_a_decision_to_its_version_evidence_and_exchange(run, offline, tmp_path):
    page, inspector = offline, await show(offline, run, tmp_path / "trace.html")
    await expect(inspector.get_by_text(MARKUP, exact=True)).to_have_count(2)
    assert await page.evaluate("window.injected") is None
    await expect(inspector.get_by_role("cell", name="main answer")).to_be_visible()
    await expect(inspector.locator(".citations")).to_contain_text("matters")
    await inspector.get_by_role("tab", name="Exchange").click()
    await expect(inspector).to_contain_text('"instructions": "Should we hurry?"')
    await inspector.get_by_role("tab", name="Why?").click()
    await inspector.get_by_role("button", name="It began in cycle").click()
    await expect(inspector.locator("ins").first).to_be_visible()
    await button(inspector, "The evidence behind it").click()
    await expect(inspector).to_contain_text(re.compile(r"it fixed \d+ and broke \d+"))
    await inspector.get_by_role("tab", name="Written from").click()
    await inspector.get_by_role("button", name="Optimizer exchange: rubric").first.click()
    await expect(inspector.get_by_role("heading", name="system")).to_be_visible()
    await inspector.get_by_role("tab", name="Reply").click()
    await expect(inspector).to_contain_text("finish_reason")


async def test_nothing_after_the_cursor_is_shown(run, offline, tmp_path):
    """The whole run with its cursor at a cycle reads as the run exported up to that cycle does."""
    page, seen = offline, []
    for name, span in (("whole", ()), ("early", (1, 12))):
        inspector = await show(page, run, tmp_path / f"{name}.html", *span)
        await page.get_by_label("Cursor", exact=True).fill("12")
        await expect(inspector).to_contain_text("cycle 12 ")
        panels = page.get_by_role("region", name="At the cursor")
        await expect(panels).to_contain_text("the same 12 reviews")
        texts = [await page.locator(".legend").inner_text(), await panels.inner_text()]
        await page.get_by_role("tab", name="Ideas").click()
        await expect(panels).to_contain_text("No idea had been proposed")
        await page.get_by_role("tab", name="Context").click()
        await expect(panels).to_contain_text("The context is empty")
        await expect(page.locator(".lanes .version")).to_have_count(0)
        seen.append([*texts, await inspector.inner_text()])
    assert seen[0] == seen[1]
    inspector = await show(page, run, tmp_path / "most.html", 1, 100)
    await expect(inspector).to_contain_text("That one came after the cursor.")


async def test_stepping_playing_filtering_zooming_and_panning_in_a_range(run, offline, tmp_path):
    page, inspector = offline, await show(offline, run, tmp_path / "trace.html", 51, 150)
    await expect(page.get_by_text("cycles 51 to 150, of 150 cycles")).to_be_visible()
    await button(page, "Play").click()
    await expect(inspector).to_contain_text("Nothing had been decided")
    await expect(inspector).to_contain_text(re.compile("cycle 5[1-9] "))
    await button(page, "Pause").click()
    await button(page, "To the start").click()
    await button(page, "Next event").click()
    await expect(inspector).to_contain_text("None at the cursor.")
    await page.get_by_label("Events").select_option("mistakes")
    await button(page, "Next event").click()
    await inspector.get_by_role("button", name="Decision").click()
    await expect(inspector.locator(".badge").first).to_have_text("wrong")

    await button(page, "To the end").click()
    lanes = page.locator(".lanes")
    await button(page, "Zoom in").click()
    await expect(lanes).to_have_accessible_name(re.compile(r"cycles 11\d to 15\d"))
    await lanes.drag_to(lanes, source_position={"x": 100, "y": 200}, target_position={"x": 500, "y": 200})
    await expect(lanes).to_have_accessible_name(re.compile(r"cycles (9|10)\d to 13\d"))
    await expect(page.get_by_text("Cycle 150 of 150")).to_be_visible()
    await button(page, "Fit all cycles").click()
    await expect(lanes).to_have_accessible_name(re.compile("cycles 5[01] to 15[01]"))


async def test_the_running_figures_are_those_of_the_status_under_sampling_corrections_and_undoing(offline, tmp_path):
    definition = make_definition(2, learning=False, classifiers__billing__positive_label=None)
    items = make_items(300, classifiers=2)
    items = [item.model_copy(update={"propensity": [1, 0.25, None, 0.5, 1][n % 5]}) for n, item in enumerate(items)]
    await replay(definition, items, tmp_path, runtime="inline")
    async with Cyclotron.open(tmp_path, definition, runtime="inline") as cyclotron:
        decided = await cyclotron.trace_events(types=["decision"])
        for event in decided[::17]:
            await cyclotron.review(event.decision.decision_id, {"urgent": "yes", "billing": "no"})
        for event in decided[::23]:
            await cyclotron.undo_review(event.decision.decision_id)
    await show(offline, tmp_path, tmp_path / "trace.html")
    for name in ("urgent", "billing"):
        async with Store.inspect(tmp_path) as store:
            alignment = (await read_status(store, name)).alignment
        await offline.get_by_label("Classifier").select_option(name)
        for figure in ("accuracy", "precision", "recall"):
            shown = f"{getattr(alignment, figure):.1%}"
            await expect(offline.locator(".legend")).to_contain_text(f"{figure.title()} {shown}")
            await expect(offline.get_by_role("row", name="Final").first).to_contain_text(shown)


async def test_a_replay_is_followed_as_it_plays_and_stays_where_it_is_paused(api, page):
    await api.define(make_definition(learning=False, model__latency_ms=100, model__concurrency=1), make_items(500))
    run = (await api.do("createReplay", "id", name="replay", itemList="items", cyclotron="tickets"))["id"]
    await visit(page, api, f"run={run}")
    await button(page, "Run the replay").click()
    await expect(page.get_by_text(re.compile(r"Cycle [1-9]\d* of"))).to_be_visible()
    await button(page, "Pause the replay").click()
    await expect(page.get_by_text("replay, paused")).to_be_visible()
    done = (await api.get("run", "progress { done }", id=run))["progress"]["done"]
    await button(page, "One item").click()
    await expect(page.get_by_text(f"Cycle {done + 1} of {done + 1}")).to_be_visible()
