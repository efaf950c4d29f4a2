from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from cyclotron_actors import CyclotronDefinition, LabeledItem
from cyclotron_actors.server.serving import serving
from tests.support.api import CARD, Api
from tests.support.browser import MARKUP, button, opened_page, visit
from tests.support.tasks import make_definition, make_items

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def start(page, api, items=None, definition=None):
    run = await api.start_run(definition or make_definition(2), items or make_items(8, classifiers=2))
    await visit(page, api, f"run={run}")
    await expect(page.locator("[data-item]")).to_be_visible()
    return run


async def showing(page, number):
    await expect(page.locator("[data-item]")).to_have_text(f"item-0-{number}")
    await expect(page.get_by_role("radio").first).to_be_enabled()


async def saving(page, text):
    await expect(page.get_by_role("status", name="Saving")).to_contain_text(text)


async def press(page, *keys):
    for key in keys:
        await page.keyboard.press(key)


async def labels(api, run):
    cards = (await api.get("run", f"reviewed {{ {CARD} }}", id=run))["reviewed"]
    return {
        card["decision"]["item_id"]: {
            each["classifier"]: (each["label"], each["explanation"]) for each in card["labels"]
        }
        for card in cards
    }


async def reviews(api, run):
    return (await api.get("run", 'events(types: ["review"]) { events }', id=run))["events"]["events"]


async def test_the_keyboard_labels_explains_skips_undoes_and_corrects(api, page):
    run = await start(page, api)
    assert api.token not in page.url
    await press(page, "Enter", "1", "e")
    await page.keyboard.type("sue 2 users")
    await press(page, "Escape", "2", "Enter")
    await showing(page, 1)
    await press(page, "s")
    await saving(page, "Skipped item-0-1")
    assert await labels(api, run) == {
        "item-0-0": {"urgent": ("yes", "sue 2 users"), "billing": ("no", None)},
        "item-0-1": {"urgent": (None, None), "billing": (None, None)},
    }

    await press(page, "u")
    await showing(page, 1)
    await press(page, "u")
    await showing(page, 0)
    assert await labels(api, run) == {}
    await expect(page.get_by_label("Explanation for urgent")).to_have_value("sue 2 users")
    await press(page, "Enter")
    await saving(page, "Saved item-0-0")

    await button(page, "Correct item-0-0").click()
    await page.get_by_role("dialog").get_by_role("radio", name="yes").last.check()
    await page.get_by_role("dialog").get_by_label("Explanation for urgent").clear()
    await page.get_by_role("button", name="Save the correction").click()
    await expect(page.get_by_text("billing: yes")).to_be_visible()
    assert await labels(api, run) == {"item-0-0": {"urgent": ("yes", None), "billing": ("yes", None)}}
    assert (await reviews(api, run))[-1]["review"]["corrects"] == ["urgent", "billing"]


async def test_a_draft_and_the_chosen_classifier_survive_a_reload(api, page):
    run = await start(page, api)
    await page.get_by_label("Classifier", exact=True).select_option("billing")
    await page.get_by_role("radio", name="no").first.check()
    await page.get_by_label("Explanation for billing").fill("half a thought")
    await page.reload()
    await expect(page.get_by_label("Explanation for billing")).to_have_value("half a thought")
    await expect(page.get_by_role("radio", name="no").first).to_be_checked()
    assert await reviews(api, run) == []
    await page.get_by_role("link", name="Why?").click()
    await expect(page.get_by_label("Classifier", exact=True)).to_have_value("billing")
    await expect(page.get_by_role("region", name="Inspector")).to_contain_text("item-0-0")


async def test_a_lost_acknowledgement_never_doubles_a_label_even_across_a_reload(api, page):
    run, lost = await start(page, api), []

    async def lose_the_reply(route):
        if "review(" not in route.request.post_data:
            return await route.continue_()
        lost.append((await route.fetch()).status)
        return await route.abort()

    await page.route("**/graphql", lose_the_reply)
    await press(page, "a", "Enter")
    await saving(page, "1 review not saved yet")
    await showing(page, 1)
    await page.reload()
    await saving(page, "1 review not saved yet")
    await page.unroute_all(behavior="wait")
    await saving(page, "Saved item-0-0")
    assert lost[0] == 200
    assert len(await reviews(api, run)) == 1


async def test_a_correction_of_a_label_that_has_changed_is_held_back(api, page):
    run = await start(page, api)
    [card] = await api.next_cards(run)
    given = (await api.review(run, card, {"urgent": "yes", "billing": "yes"}))["labels"][0]
    await button(page, "Correct item-0-0").click()
    await page.get_by_role("dialog").get_by_label("Explanation for urgent").fill("mine")
    await api.review(run, card, {"urgent": {"label": "no", "expectedReviewId": given["reviewId"]}})
    await expect(page.get_by_role("alert")).to_contain_text("labels have changed")
    await expect(page.get_by_role("button", name="Save the correction")).to_be_disabled()


async def test_someone_elses_label_outlives_a_later_review_and_its_undoing(api, page):
    run = await start(page, api)
    [card] = await api.next_cards(run)
    await page.route("**/graphql", lambda route: route.abort())
    theirs = (await api.review(run, card, {"urgent": "yes", "billing": "yes"}))["labels"]
    await press(page, "2", "2", "Enter")
    await showing(page, 1)
    await press(page, "u")
    await saving(page, "2 reviews not saved yet")
    await page.unroute("**/graphql")
    await saving(page, "item-0-0 was not saved: another review has already labelled it 'yes'")
    assert (await api.get("run", f"reviewed {{ {CARD} }}", id=run))["reviewed"][0]["labels"] == theirs


async def test_a_key_meant_for_an_item_that_someone_else_took_labels_no_other(api, page):
    run = await start(page, api)
    [card] = await api.next_cards(run)
    await api.review(run, card, {"urgent": "yes", "billing": "yes"})
    await expect(page.get_by_text("This item was reviewed elsewhere.")).to_be_visible()
    await press(page, "2", "2", "Enter")
    await button(page, "Next item").click()
    await showing(page, 1)
    assert len(await reviews(api, run)) == 1


async def test_labels_given_while_the_server_is_down_arrive_when_it_is_back(tmp_path, page):
    async with serving(tmp_path, runtime="inline") as server, Api(server.url, server.token) as api:
        run = await start(page, api)
    await expect(page.get_by_text("Reconnecting…")).to_be_visible()
    await press(page, "1", "1", "Enter")
    await showing(page, 1)
    await saving(page, "not saved yet")
    async with serving(tmp_path, port=urlsplit(api.url).port, runtime="inline"), Api(api.url, api.token) as api:
        await saving(page, "Saved item-0-0")
        await expect(page.get_by_text("Reconnecting…")).to_be_hidden()
        await page.get_by_role("link", name="Trace").click()
        await api.label(run, make_items(8), 7)
        await expect(page.get_by_text("Cycle 8 of 8")).to_be_visible()
        assert len(await reviews(api, run)) == 8


async def test_learning_is_shown_apart_from_saving(api, page):
    items = make_items(16, classifiers=1)
    await start(page, api, items, make_definition())
    await expect(page.get_by_text("Nothing has been learned yet")).to_be_visible()
    for number, item in enumerate(items):
        await showing(page, number)
        await press(page, "1" if item.labels["urgent"] == "yes" else "2", "Enter")
    await expect(page.get_by_text("Nothing is waiting for review")).to_be_visible()
    await saving(page, "Saved item-0-15")
    await page.get_by_role("link", name="Head refitted").first.click()
    await expect(page.get_by_role("region", name="Inspector")).to_contain_text("The head was fitted on")


async def test_touch_finds_one_of_many_labels_and_markup_stays_text(api, browser):
    classifier = {"id": "constructor", "question": MARKUP, "labels": [f"topic {number}" for number in range(40)]}
    definition = CyclotronDefinition(id="many", model={"provider": "simulated"}, classifiers=[classifier])
    async with opened_page(browser, has_touch=True, is_mobile=True, viewport={"width": 820, "height": 1180}) as page:
        run = await start(page, api, [LabeledItem(id="a", values={"text": MARKUP})], definition)
        await expect(page.get_by_role("article")).to_contain_text(MARKUP)
        await page.get_by_role("searchbox").fill("37")
        await page.get_by_role("radio", name="topic 37").tap()
        await button(page, "Save").tap()
        await saving(page, "Saved a")
        assert await labels(api, run) == {"a": {"constructor": ("topic 37", None)}}
        assert await page.evaluate("window.injected") is None
