import pytest
from click.testing import CliRunner

from cyclotron_actors import Cyclotron, Item
from cyclotron_actors.cli import main
from cyclotron_actors.domain.errors import InvalidInput
from cyclotron_actors.jobs.replay import replay
from cyclotron_actors.learning.head import Head
from cyclotron_actors.learning.text import text_features
from cyclotron_actors.server import assets, trace_export
from cyclotron_actors.server.trace_details import read_details
from cyclotron_actors.server.trace_outline import NONE, read_outline
from cyclotron_actors.store.store import Store
from tests.support.planted import planted_definition, planted_items
from tests.support.tasks import make_definition, make_items


@pytest.fixture
def static(tmp_path, monkeypatch):
    monkeypatch.setattr(assets, "STATIC", folder := tmp_path / "static")
    folder.mkdir()
    for name in ("app.js", "app.css"):
        (folder / name).touch()
    return folder


async def test_an_outline_read_in_parts_is_the_outline_read_whole(tmp_path):
    items = make_items(40, classifiers=2)
    await replay(make_definition(2), items, tmp_path, runtime="inline")
    async with Store.inspect(tmp_path) as store:
        whole, early = await read_outline(store, "billing"), await read_outline(store, "billing", through=50)
        late = await read_outline(store, "billing", after=early.through)
    assert [whole.names[label] for label in whole.labels.label] == [item.labels["billing"] for item in items]
    assert early.decisions.seq + late.decisions.seq == whole.decisions.seq
    assert early.labels.of + late.labels.of == whole.labels.of == list(range(1, 41))
    assert early.marks + late.marks == whole.marks
    assert {mark.classifier for mark in whole.marks} == {None, "billing"}


async def test_corrections_and_undoing_belong_to_the_decision_that_was_first_reviewed(tmp_path):
    item = Item(id="a", values={"text": "outage"})
    async with Cyclotron.open(tmp_path, make_definition(), runtime="inline") as cyclotron:
        first = await cyclotron.decide(item)
        await cyclotron.review(first.decision_id, "yes", explanation="down")
        second = await cyclotron.decide(item)
        await cyclotron.review(second.decision_id, "no")
        await cyclotron.undo_review(second.decision_id)
    async with Store.inspect(tmp_path) as store:
        labels = (await read_outline(store)).labels
    assert first.decision_id != second.decision_id
    assert (labels.of, labels.label, labels.explained) == ([1, 1, 1], [0, 1, NONE], [1, 0, 0])


async def test_every_exchange_holds_the_question_that_got_its_answer_and_weights_say_if_they_are_exact(tmp_path):
    items = planted_items(120)
    await replay(planted_definition(**{"learning.text_features": True}), items, tmp_path, runtime="inline")
    async with Store.inspect(tmp_path) as store:
        outline, versions = await read_outline(store), await store.versions("urgent")
        details = await read_details(store, outline.decisions.seq)
        head = Head.from_bytes(await store.head("urgent", versions[-1].head))
        [idea] = [m for m in outline.marks if m.type == "idea_proposed" and m.idea == versions[1].ideas["rubric"]]
        citations = (await read_details(store, [idea.seq])).events[idea.seq].citations
    whys, exact = [], []
    for item, detail in zip(items, details.events.values(), strict=True):
        result, why = detail.event.decision.results["urgent"], detail.exchange.classifiers["urgent"]
        key, answer = why.asked[0]
        assert detail.exchange.values == item.values
        assert details.questions[key].rubric == versions[result.version - 1].context.rubric
        assert answer == detail.event.raw.get("urgent", list(result.probabilities.values()))
        whys.append((bool(why.weights), why.later_refit is None))
        if whys[-1] == (True, True):
            exact.append(
                (head.predict([[each for _, each in why.asked]], text_features([item.values["text"]], None))[0], result)
            )
    assert (whys[0], whys[-1]) == ((False, True), (True, True))
    assert (True, False) in whys
    for again, result in exact:
        if result.version == versions[-1].number:
            assert list(again) == pytest.approx(list(result.probabilities.values()), abs=1e-6)
    explanations = {item.id: item.explanations.get("urgent") for item in items}
    assert citations
    assert all(cited.explanation == explanations[cited.item_id] for cited in citations)


@pytest.mark.parametrize(("limit", "value"), [("MAX_TRACE_CYCLES", 10), ("MAX_TRACE_MEGABYTES", 0)])
async def test_an_export_past_a_limit_offers_a_range_and_leaves_the_old_file(
    tmp_path, static, monkeypatch, limit, value
):
    await replay(make_definition(learning=False), make_items(30), tmp_path / "run", runtime="inline")
    (out := tmp_path / "out" / "trace.html").parent.mkdir()
    out.write_text("before")
    monkeypatch.setattr(trace_export, limit, value)
    with pytest.raises(InvalidInput, match=rf"at most {value} .* --from \d+ --to 30"):
        await trace_export.export_trace(tmp_path / "run", out)
    with pytest.raises(InvalidInput, match="cycles 1 to 30"):
        await trace_export.export_trace(tmp_path / "run", out, first=31)
    with pytest.raises(InvalidInput, match="no HTML file"):
        await trace_export.export_trace(tmp_path / "run", tmp_path / "run" / "store.sqlite3")
    assert [path.read_text() for path in out.parent.iterdir()] == ["before"]


def test_without_the_built_ui_the_command_says_how_to_get_it(tmp_path, static):
    with Cyclotron.open(tmp_path / "run", make_definition(), runtime="inline"):
        pass
    arguments = ["trace", "--store", str(tmp_path / "run"), "--out", str(tmp_path / "trace.html")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    (static / "app.js").unlink()
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert "scripts/build-ui" in result.output
