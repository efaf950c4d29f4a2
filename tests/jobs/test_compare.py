import asyncio
import json
import sqlite3

import pytest
from click.testing import CliRunner

from cyclotron_actors import AttemptFailed, CeilingReached, Cyclotron, InvalidInput, Limits, Workspace, compare, replay
from cyclotron_actors.cli import main
from cyclotron_actors.domain.budget import Terms
from cyclotron_actors.jobs.compare import run_comparison
from cyclotron_actors.jobs.compare_preflight import Preflight, Source, preflight
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items

ITEMS = make_items(300)
INLINE = {"runtime": "inline"}
VAGUE = {"classifiers__urgent__question": "Does it matter?"}


async def run(folder, definition, items=ITEMS, **options):
    await replay(definition, items, folder, max_requests=1000, **INLINE, **options)
    return folder


def contents(folder):
    with sqlite3.connect(folder / "store.sqlite3") as connection:
        return list(connection.iterdump())


def partitions(folder):
    decisions = map(json.loads, (folder / "decisions.jsonl").read_text().splitlines())
    return {decision["item_id"]: decision["partition"] for decision in decisions}


async def with_new_rubric(folder, url):
    """A store whose serving context has answered no item yet."""
    settings = {"url": url, "learning": False, "model__concurrency": 1}
    await run(folder, make_definition(**settings), ITEMS[:40])
    edited = make_definition(**settings, classifiers__urgent__rubric="An outage is urgent.")
    async with Cyclotron.open(folder, edited, max_requests=0, **INLINE):
        return folder


@pytest.fixture(scope="module")
def clear(tmp_path_factory):
    return asyncio.run(run(tmp_path_factory.mktemp("runs") / "clear", make_definition()))


async def test_the_better_run_is_named_on_holdout_items_and_neither_store_changes(tmp_path, clear):
    vague = await run(tmp_path / "vague", make_definition(**VAGUE))
    before = contents(vague), contents(clear)
    report = await compare(vague, clear, **INLINE)
    result = report.classifiers["urgent"]
    holdout = {item for item, partition in partitions(clear).items() if partition == "holdout"}
    assert (result.better, result.metric, result.items, report.requests) == ("second", "f1", len(holdout), 0)
    assert result.verdict.startswith("clear is better")
    assert result.change == pytest.approx(result.second.final.f1 - result.first.final.f1)
    assert result.interval[0] < result.change <= result.interval[1]
    assert result.second.raw.brier != result.second.final.brier
    assert len(result.disagreements) == result.fixed + result.broke
    assert {each.item_id for each in result.disagreements} <= holdout
    assert (contents(vague), contents(clear)) == before
    assert (await compare(clear, vague, **INLINE)).classifiers["urgent"].better == "first"
    assert (await compare(clear, clear, **INLINE)).classifiers["urgent"].verdict.startswith("No difference")


async def test_one_run_is_compared_as_it_began_with_what_serves_now(tmp_path):
    definition = make_definition(**VAGUE, learning__text_features=True)
    result = (await compare(await run(tmp_path / "run", definition), **INLINE)).classifiers["urgent"]
    assert result.first.final == result.first.raw == result.second.raw
    assert (result.better, result.first.refits) == ("second", 0)
    async with Cyclotron.open(tmp_path / "run", definition, background=False, **INLINE) as cyclotron:
        served = await cyclotron.decide_many({"id": "new", "values": each.values} for each in result.disagreements)
    assert [(d.label, d.confidence) for d in served] == [(e.said[1], e.confidence[1]) for e in result.disagreements]


async def test_the_order_of_labels_does_not_matter(tmp_path, clear):
    turned = make_definition(classifiers__urgent__labels=["no", "yes"])
    report = await compare(clear, await run(tmp_path / "turned", turned), out=tmp_path / "out", **INLINE)
    result = report.classifiers["urgent"]
    assert result.better is None
    assert min(result.second.raw.accuracy, result.second.final.accuracy) > 0.9 > 4 * result.second.final.brier


async def test_only_items_that_both_protect_and_label_alike_are_selected(tmp_path):
    a = await run(tmp_path / "a", make_definition(learning=False))
    b = await run(tmp_path / "b", make_definition(learning=False, seed=1))
    ours, theirs = partitions(a), partitions(b)
    shared = [item for item in ITEMS if ours[item.id] == theirs[item.id] == "holdout"]
    async with Cyclotron.open(b, make_definition(learning=False, seed=1), **INLINE) as cyclotron:
        other = "no" if shared[0].labels["urgent"] == "yes" else "yes"
        await cyclotron.review((await cyclotron.decide(shared[0])).decision_id, other)
    frozen = await preflight(Source.folder(a, "a"), Source.folder(b, "b"))
    assert {case.item.id for case in frozen.cases} == {item.id for item in shared[1:]}
    assert frozen.excluded["labelled differently"] == 1


async def test_an_item_that_was_learned_from_under_other_fields_is_left_out(tmp_path):
    items = [item.model_copy(update={"values": item.values | {"note": item.id}}) for item in ITEMS[:100]]
    await run(tmp_path, make_definition(learning=False), items)
    async with Cyclotron.open(tmp_path, make_definition(learning=False, fields=["text"]), **INLINE) as cyclotron:
        for decision in (event.decision for event in await cyclotron.trace_events(types=["decision"])):
            await cyclotron.undo_review(decision.decision_id)
        await cyclotron.set_review_rate(1, set_by="test")
        edited = [item.model_copy(update={"id": f"again {item.id}"}) for item in items]
        for item, decision in zip(items, await cyclotron.decide_many(edited), strict=True):
            await cyclotron.review(decision.decision_id, item.labels["urgent"])
    frozen = await preflight(Source.folder(tmp_path, "a", first=True), Source.folder(tmp_path, "b"))
    assert {partitions(tmp_path)[case.item.values["note"]] for case in frozen.cases} == {"holdout"}
    assert frozen.excluded["learned from"] > len(frozen.cases)


async def test_a_limit_takes_the_newest_of_each_label_and_weights_restore_the_mix(tmp_path):
    side = Source.folder(await run(tmp_path, make_definition(learning=False)), "a")
    whole, part = await preflight(side, side), await preflight(side, side, limit=10)
    assert part.counts == {"urgent": {"yes": 5, "no": 5}}
    assert [case.item.id for case in part.cases] == [case.item.id for case in whole.cases[:10]]
    weight = sum(case.weights["urgent"] for case in part.cases if case.labels["urgent"] == "yes")
    assert weight == pytest.approx(whole.counts["urgent"]["yes"])


async def test_runs_with_nothing_in_common_are_refused(tmp_path):
    a = await run(tmp_path / "a", make_definition(), ITEMS[:30])
    with pytest.raises(InvalidInput, match="share no labelled holdout item"):
        await compare(a, await run(tmp_path / "b", make_definition(), ITEMS[30:60]), **INLINE)
    with pytest.raises(InvalidInput, match="holds no store"):
        await compare(a, tmp_path / "absent", **INLINE)


async def test_a_failed_second_request_is_repeated_only_when_told_and_the_first_never(tmp_path):
    with simulated_server() as server:
        store = await with_new_rubric(tmp_path / "run", server.url)
        options, before = {"limit": 2, "max_requests": 5, **INLINE}, server.stats()["hits"]
        with pytest.raises(InvalidInput, match="max_requests"):
            await compare(store, **INLINE)
        server.faults(status=500, from_hit=before + 2, count=1)
        for _ in range(2):
            with pytest.raises(AttemptFailed):
                await compare(store, **options)
            assert server.stats()["hits"] == before + 2
        report = await compare(store, retry_failed=True, **options)
        assert (report.items, report.requests, server.stats()["hits"]) == (2, 1, before + 3)


async def test_a_paused_comparison_resumes_with_the_versions_that_it_froze(tmp_path):
    with simulated_server() as server:
        store = await with_new_rubric(tmp_path / "run", server.url)
        with pytest.raises(CeilingReached):
            await compare(store, max_requests=2, **INLINE)
        later = make_definition(url=server.url, learning=False, classifiers__urgent__rubric="Another.")
        async with Cyclotron.open(store, later, max_requests=0, **INLINE):
            report = await compare(store, max_requests=100, **INLINE)
        assert (report.classifiers["urgent"].second.version, report.requests) == (2, report.items - 2)
        assert (await compare(store, max_requests=100, **INLINE)).classifiers["urgent"].second.version == 3


async def test_a_server_runs_a_saved_preflight_under_its_own_ceiling(tmp_path):
    definition = make_definition(2, learning__text_features=True)
    async with Workspace(tmp_path, **INLINE) as workspace, workspace.open(tmp_path / "run", definition) as cyclotron:
        await cyclotron.replay(make_items(100, classifiers=2))
        read, commons = cyclotron.connection.coordinator.read, await workspace.commons()
        frozen = await preflight(Source("first", read, first=True), Source("last", read))
        unasked = [case.model_copy(update={"answers": (None, None)}) for case in frozen.cases]
        saved = Preflight.model_validate_json(frozen.model_copy(update={"cases": tuple(unasked)}).model_dump_json())
        assert (await saved.estimate()).requests == len(saved.cases)
        await commons.ceiling.set_limits("grant:approved", Limits(max_requests=len(saved.cases)))
        report = await run_comparison(saved, commons, Terms(("grant:approved",), cache="refresh"))
        assert report.classifiers == (await run_comparison(frozen, commons, Terms(cache="cache_only"))).classifiers
        assert (await commons.ceiling.accounts(["grant:approved"]))[0].usage.requests == len(saved.cases)


def test_the_command_previews_for_free_needs_consent_and_keeps_text_as_text(tmp_path):
    items = [item.model_copy(update={"id": f"\x1b[2J[red]{item.id}"}) for item in ITEMS[:100]]
    with simulated_server() as server:
        store = asyncio.run(with_new_rubric(tmp_path / "run", server.url))
        hits, invoke = server.stats()["hits"], lambda *words: CliRunner().invoke(main, ["compare", *map(str, words)])
        preview = json.loads(invoke(store, "--dry-run", "--json").stdout)
        assert "--confirm-live" in invoke(store).stderr
        assert server.stats()["hits"] == hits
        live = [store, "--runtime", "inline", "--confirm-live", "--json", "--max-requests"]
        assert invoke(*live, 1).exit_code == 3
        assert json.loads(invoke(*live, preview["requests"] - 1).stdout)["items"] == preview["items"]
    a = asyncio.run(run(tmp_path / "a", make_definition(**VAGUE), items))
    shown = invoke(a, asyncio.run(run(tmp_path / "b", make_definition(), items)), "--runtime", "inline").stdout
    assert "\\x1b[2J[red]" in shown
    assert "\x1b" not in shown
