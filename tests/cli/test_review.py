import asyncio
from contextlib import asynccontextmanager

import pytest
from click.testing import CliRunner
from textual.events import Key, Paste
from textual.widgets import Input

from cyclotron_actors import Cyclotron, Item
from cyclotron_actors.cli import main
from cyclotron_actors.cli.reviewer.app import Reviewer
from cyclotron_actors.cli.reviewer.desk import HELD, Desk
from cyclotron_actors.store.store import Store
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items, write_task

ITEMS = make_items(30)
SIZE = (120, 40)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def sitting(folder, definition, items=ITEMS, everything=False, working=True):
    async with Cyclotron.open(folder, definition, runtime="inline", max_requests=200) as cyclotron:
        await (desk := Desk(cyclotron, items, everything)).open()
        work = asyncio.create_task(desk.work() if working else asyncio.sleep(0))
        try:
            yield desk
        finally:
            work.cancel()


@asynccontextmanager
async def on_screen(folder, definition, items=ITEMS):
    async with (
        sitting(folder, definition, items, working=False) as desk,
        Reviewer(desk, len(items)).run_test(size=SIZE) as pilot,
    ):
        await until(lambda: all(card.decision for card in desk.queue))
        await pilot.pause()
        yield desk, pilot


def screen_text(pilot):
    return "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())


async def saved(desk):
    return [(item.id, item.labels, item.explanations) for item in await desk.cyclotron.labels()]


async def test_keys_label_explain_skip_and_undo(tmp_path):
    async with on_screen(tmp_path, make_definition()) as (desk, pilot):
        assert ITEMS[0].values["text"] in screen_text(pilot)
        assert f"Predicted: {desk.card.decision.label}, {desk.card.decision.confidence:.0%} sure" in screen_text(pilot)
        await pilot.press("e", "u", "s", "1", "enter", "1", "s", "2", "7", "u", "u", "u")
        assert (await saved(desk), desk.card.item.id, pilot.app.screen.query_one(Input).value) == (
            [],
            ITEMS[0].id,
            "us1",
        )
        await pilot.press("2", "s", "1")
        first, third = (ITEMS[0].id, {"urgent": "no"}, {"urgent": "us1"}), (ITEMS[2].id, {"urgent": "yes"}, {})
        assert await saved(desk) == [first, third]


async def test_keys_that_arrive_in_one_burst_act_in_order(tmp_path):
    async with on_screen(tmp_path, make_definition()) as (desk, pilot):
        for key in ("e", "s", "1", "q", "enter", "2", "1", "e", "u", "enter", "2"):
            pilot.app.post_message(Key(key, key if len(key) == 1 else None))
        await until(lambda: desk.labels == 3)
        await until(lambda: not desk.held)
        given = [(labels["urgent"], why.get("urgent")) for _, labels, why in await saved(desk)]
        assert given == [("no", "s1q"), ("yes", None), ("no", "u")]
        await pilot.press("e")
        pilot.app.post_message(Paste("two\nlines"))
        await pilot.press("enter", "1")
        await until(lambda: not desk.held)
        assert (await saved(desk))[-1][2] == {"urgent": "two lines"}


async def test_every_view_opens_and_item_text_stays_text(tmp_path):
    hostile = "[red]x[/red] [@click=app.quit]y[/] \x1b]0;title\x07 [/"
    definition = make_definition(classifiers__urgent__rubric=hostile, classifiers__urgent__labels=["yes", "[/b]\x1b"])
    async with on_screen(tmp_path, definition, [Item(id="[/i]\x1b", values={"[b]": hostile})]) as (desk, pilot):
        await desk.cyclotron.submit_idea(rubric=f"{hostile} again")
        shown = "[red]x[/red] [@click=app.quit]y[/] \\x1b]0;title\\x07 [/"
        views = {"escape": shown, "v": shown, "r": shown, "i": shown, "o": "No LLM", "slash": "[/b]\\x1b", "?": "Undo"}
        for key, expected in views.items():
            await pilot.press(key)
            await pilot.pause()
            assert expected in screen_text(pilot)
            assert not {"\x1b", "\x07"} & {*screen_text(pilot)}
            await pilot.press("escape")
        await pilot.press("2")
        assert "Saved [/b]\\x1b for [/i]\\x1b" in screen_text(pilot)
        assert "Nothing is left" in screen_text(pilot)


async def test_one_of_many_labels_is_found_by_name_and_a_stage_runs_on_demand(tmp_path):
    definition = make_definition(2, classifiers__urgent__labels=["yes", *(f"kind {n}" for n in range(30, 0, -1))])
    async with on_screen(tmp_path, definition) as (desk, pilot):
        await pilot.press("slash", "d", "space", "2", "7", "enter")
        await pilot.pause()
        await pilot.press("2")
        assert await saved(desk) == [(ITEMS[0].id, {"urgent": "kind 27", "billing": "no"}, {})]
        await pilot.press("l", "f", "i", "t", "enter")
        await until(lambda: any("stage is done" in note.message for note in pilot.app._notifications))
        assert [event.kind for event in await desk.cyclotron.trace_events(types=["job_started"])] == ["refit"]


async def test_a_new_sitting_carries_on_and_takes_skipped_items_last(tmp_path):
    async with sitting(tmp_path, make_definition(), ITEMS[:4]) as desk:
        await until(lambda: all(card.decision for card in desk.queue))
        await desk.give(None)
        await desk.give("yes")
    async with sitting(tmp_path, make_definition(), ITEMS[:4]) as desk:
        assert [card.number for card in desk.queue] == [3, 4, 1]
        await until(lambda: all(card.decision for card in desk.queue))
        assert (await desk.cyclotron.usage()).requests == 4


@pytest.mark.parametrize("everything", [False, True])
async def test_only_items_that_the_program_selects_are_shown_unless_all_are_wanted(tmp_path, everything):
    async with sitting(tmp_path, make_definition(learning=False), everything=everything, working=False) as desk:
        await desk.cyclotron.set_review_rate(0.1, set_by="test")
        work, selected = asyncio.create_task(desk.work()), []
        while desk.card:
            await until(lambda: all(card.decision for card in desk.queue))
            selected.append(desk.card.decision.review.selected)
            await desk.give("yes")
        work.cancel()
        assert (all(selected[1:]), len(selected) + desk.not_selected) == (not everything, len(ITEMS))


async def test_labels_given_in_an_outage_survive_a_snapshot_and_are_recorded_once_as_evidence(tmp_path):
    with simulated_server() as server:
        definition = make_definition(url=server.url)
        server.faults(status=402)
        async with sitting(tmp_path / "a", definition) as desk:
            await until(lambda: desk.outage)
            for item in ITEMS[:7]:
                await desk.give(item.labels["urgent"], f"why {item.id}")
            await desk.undo()
            await desk.cyclotron.snapshot(tmp_path / "snapshot")
            assert (len(desk.held), await saved(desk)) == (6, [])
        Cyclotron.restore(tmp_path / "snapshot", tmp_path / "b")
        async with sitting(tmp_path / "b", definition) as desk:
            coordinator = desk.cyclotron.connection.coordinator
            held = await coordinator.read(Store.saved, HELD)
            await until(lambda: desk.outage)
            assert desk.card.number == 7
            server.faults(heal=True)
            desk.retry()
            await until(lambda: not desk.held)
            expected = [(i.id, {"urgent": i.labels["urgent"]}, {"urgent": f"why {i.id}"}) for i in ITEMS[:6]]
            assert await saved(desk) == expected
            assert (await desk.cyclotron.status()).alignment.labels > 0
            await coordinator.keep(HELD, held)  # As a crash would leave it.
        async with sitting(tmp_path / "b", definition) as desk:
            assert (desk.held, len(await desk.cyclotron.trace_events(types=["review"]))) == ([], 6)


async def test_a_slow_or_rejected_item_holds_up_no_label(tmp_path):
    with simulated_server() as server:
        server.faults(status=422, state_contains="ticket0x0")
        server.faults(delay_ms=500, state_contains="ticket0x1")
        async with sitting(tmp_path, make_definition(url=server.url), ITEMS[:3]) as desk:
            await desk.give("yes")
            assert desk.card.decision is None
            await desk.give("no")
            await until(lambda: len(desk.held) == 1)
            assert (desk.held[0].held["urgent"].label, desk.outage) == ("yes", None)
            assert await saved(desk) == [(ITEMS[1].id, {"urgent": "no"}, {})]
            await desk.undo()
            assert await saved(desk) == []


def test_without_a_terminal_the_command_says_so_and_makes_no_store(tmp_path):
    files = write_task(tmp_path, make_definition(), ITEMS)
    result = CliRunner().invoke(main, ["review", *files, "--store", str(tmp_path / "store")])
    assert (result.exit_code, "needs a terminal" in result.stderr, (tmp_path / "store").exists()) == (2, True, False)
