"""A newcomer's way through every screen. With CYCLOTRON_SCREENSHOTS set to a folder, each is saved there."""

import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from cyclotron_actors import sample
from tests.support.browser import UI, button

SCREENSHOTS = os.environ.get("CYCLOTRON_SCREENSHOTS")
DESKTOP, TABLET = {"width": 1440, "height": 900}, {"width": 820, "height": 1180}
LOOKS = [("dark", TABLET), *([("light", TABLET), ("dark", DESKTOP)] if SCREENSHOTS else []), ("light", DESKTOP)]
SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .flatMap(({id, nodes}) => nodes.slice(0, 3).map(({html, failureSummary}) => [id, html, failureSummary]))"""


async def inspect(page, screen):
    await expect(page.get_by_text("Loading…")).to_have_count(0)
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((UI / "node_modules/axe-core/axe.min.js").read_text())
    for scheme, size in LOOKS:
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size(size)
        assert await page.evaluate(SERIOUS) == [], (screen, scheme)
        assert await page.evaluate("document.documentElement.scrollWidth") <= size["width"], screen
        if SCREENSHOTS:
            await page.screenshot(path=Path(SCREENSHOTS, f"{screen}-{scheme}-{size['width']}.png"))


async def open_page(page, name):
    await page.get_by_role("link", name=name, exact=True).click()


async def new_run(page, name, kind, requests=""):
    await open_page(page, "Runs")
    await button(page, "New run").click()
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Kind").select_option(kind)
    await page.get_by_label("Requests").fill(requests)
    if kind == "live":
        await inspect(page, "new-run")
    await button(page, "Create the run").click()
    await expect(page.get_by_role("heading", name=name)).to_be_visible()


@pytest.mark.asyncio(loop_scope="module")
async def test_from_an_empty_workspace_to_a_comparison_with_no_serious_fault_of_accessibility(api, page, tmp_path):
    await page.goto(api.url)
    await page.get_by_label("Link or token").fill(f"{api.url}/#token={api.token}")
    await inspect(page, "token")
    await button(page, "Open the workspace").click()

    await open_page(page, "Cyclotrons")
    await button(page, "New cyclotron").click()
    await page.get_by_role("tab", name="From a config file").click()
    (config := tmp_path / "support.toml").write_text(f'{sample.CONFIG.read_text()}\n[model]\nprovider = "simulated"')
    await page.get_by_label("Config file", exact=True).set_input_files(config)
    await button(page, "Save the config").click()
    await button(page, "Edit from here").click()
    await page.get_by_label("Labels").first.fill("yes")
    await button(page, "Save as a new revision").click()
    await expect(page.get_by_role("alert")).to_contain_text("labels")
    await page.get_by_label("Labels").first.fill("yes\nno")
    await page.get_by_label("Question").first.fill("Does this need a reply today?")
    await inspect(page, "edit")
    await button(page, "Save as a new revision").click()
    await expect(page.locator("ins").last).to_have_text("reply")
    await inspect(page, "cyclotron")
    await open_page(page, "Revision 1")
    await button(page, "Use this revision").click()
    await expect(button(page, "Use this revision")).to_be_hidden()
    await open_page(page, "Cyclotrons")
    await inspect(page, "cyclotrons")

    await open_page(page, "Items")
    await button(page, "Import items").click()
    await page.get_by_label("List", exact=True).fill("inbox")
    (data := tmp_path / "inbox.jsonl").write_text("\n".join(sample.DATA.read_text().splitlines()[:120]))
    await page.get_by_label("File").set_input_files(data)
    await inspect(page, "import")
    await button(page, "Import").click()
    await button(page, "Next page").click()
    await expect(page.get_by_text("26 to 50 of 120")).to_be_visible()
    await inspect(page, "items")

    await new_run(page, "Inbox replayed", "list", requests="5")
    await button(page, "One item").click()
    await expect(page.get_by_text("1 of 120 replayed")).to_be_visible()
    await button(page, "Run the replay").click()
    await expect(page.get_by_role("alert")).to_contain_text("ceiling")
    await open_page(page, "Overview")
    await inspect(page, "overview")
    await button(page, "Change the ceilings").click()
    await page.get_by_label("Requests").fill("2000")
    await button(page, "Save the ceilings").click()
    await button(page, "Run the replay").click()
    await expect(page.get_by_text("replay, finished")).to_be_visible(timeout=90_000)
    async with page.expect_download() as download:
        await button(page, "Labels").click()
    assert "t120" in Path(await (await download.value).path()).read_text()
    await open_page(page, "Trace")
    await expect(page.get_by_text("Cycle 120 of 120")).to_be_visible()
    await inspect(page, "trace")
    await page.get_by_role("tab", name="Ideas").click()
    await page.locator(".ideas button").first.click()
    await inspect(page, "ideas")

    await new_run(page, "Inbox triage", "live")
    await page.get_by_role("radio", name="yes").check()
    await page.keyboard.press("a")
    await page.keyboard.press("Enter")
    await expect(button(page, "Correct t001")).to_be_visible()
    await inspect(page, "label")
    await button(page, "Correct t001").click()
    await inspect(page, "correct")
    await page.keyboard.press("Escape")
    await open_page(page, "Runs")
    await inspect(page, "runs")
    await open_page(page, "Items")
    await open_page(page, "inbox")
    await open_page(page, "t001")
    await expect(page.get_by_role("dialog")).to_contain_text("Inbox triage")
    await inspect(page, "item")
    await page.keyboard.press("Escape")

    await open_page(page, "Comparisons")
    await button(page, "New comparison").click()
    await page.get_by_label("First run").select_option(label="Inbox replayed")
    await expect(page.get_by_text("protected items that they share")).to_be_visible()
    await inspect(page, "preflight")
    await button(page, "Approve and compare").click()
    await page.get_by_text("disagreement").first.click()
    [comparison] = await api.get("comparisons", "report")
    await expect(page.get_by_text(comparison["report"]["classifiers"]["urgent"]["verdict"]).first).to_be_visible()
    await inspect(page, "comparison")

    await open_page(page, "System")
    await expect(page.get_by_role("cell", name="coordinator").first).to_be_visible()
    await inspect(page, "system")
