import asyncio
import json
import random

import pytest
from click.testing import CliRunner

from cyclotron_actors import Capabilities, Cyclotron, CyclotronDefinition, InvalidInput, Ledger, replay, screen
from cyclotron_actors.cli import main
from cyclotron_actors.jobs.screen_ideas import read_submissions
from scripts.benchmarks import screen as benchmark
from tests.conftest import ROOT
from tests.support.servers import simulated_server
from tests.support.tasks import make_definition, make_items, write_task

ITEMS = make_items(240)
INLINE = {"runtime": "inline"}
VAGUE = {"classifiers__urgent__question": "Does it matter?"}
GOOD = {"name": "good", "classifier": "urgent", "rubric": "It mentions an outage."}
IDLE = [{"name": f"idle {n}", "classifier": "urgent", "rubric": f"It mentions unicorn{n}."} for n in range(15)]


async def test_sixteen_ideas_cost_one_request_per_item_and_a_ceiling_names_no_winner(tmp_path):
    items, ideas = make_items(1000), [*IDLE, GOOD]
    with simulated_server() as server:
        definition = make_definition(url=server.url, **VAGUE)
        paused = await screen(definition, items, ideas, tmp_path, max_requests=900, **INLINE)
        assert (paused.state, paused.winner, paused.winners, paused.requests) == ("paused", None, (), 900)
        assert [idea.verdict for idea in paused.ideas[:3]] == ["unfinished", "unfinished", "screened_out"]
        report = await screen(definition, items, ideas, tmp_path, max_requests=900, **INLINE)
        assert (report.state, report.winner, report.requests) == ("done", "good", 100)
        assert list(server.stats()["hits_per_state"].values()) == [1] * 1000
    best = report.ideas[0]
    assert (best.name, best.items, report.ideas[-1].items) == ("good", 1000, 166)
    assert 0 < best.interval[0] < best.gain < best.interval[1]
    assert len(best.fixed) > 10 * len(best.broke)
    ledger = Ledger.model_validate(json.loads((tmp_path / "ideas.json").read_text())["urgent"])
    assert [(e.id, tuple(e.fixed)) for e in ledger.ideas if e.verdict == "advanced"] == [(best.id, best.fixed)]


@pytest.mark.parametrize("seeds", [1, pytest.param(200, marks=[pytest.mark.long, pytest.mark.timeout(1800)])])
async def test_a_planted_idea_wins_and_equal_ideas_do_not(seeds):
    assert [await benchmark.winner(seed, 10) for seed in range(seeds)].count("planted") >= 0.95 * seeds
    assert [await benchmark.winner(seed, 0) for seed in range(seeds)].count(None) >= 0.95 * seeds


async def test_a_supporting_question_wins_through_its_head(tmp_path):
    ideas = [
        {"name": word, "supporting_questions": [{"name": word, "instructions": f"Does it mention {word}?"}]}
        for word in ("outage", "invoice", "thanks")
    ]
    report = await screen(make_definition(**VAGUE), ITEMS, ideas, tmp_path, **INLINE)
    assert (report.winner, report.requests) == ("outage", len(ITEMS))


async def test_ray_gives_the_same_ranking_as_inline(tmp_path):
    arguments = make_definition(**VAGUE), ITEMS[:100], [GOOD, *IDLE[:2]]
    on_ray, inline = await screen(*arguments, tmp_path / "ray"), await screen(*arguments, tmp_path / "in", **INLINE)
    assert (on_ray.winner, on_ray.ideas) == ("good", inline.ideas)


async def test_many_questions_gain_nothing_on_random_labels_even_if_items_repeat(tmp_path):
    coin = random.Random(0)
    items = [item.model_copy(update={"labels": {"urgent": coin.choice(["yes", "no"])}}) for item in ITEMS[:120]]
    items += [item.model_copy(update={"id": f"again {item.id}"}) for item in items]
    questions = [{"name": f"q{n}", "instructions": f"Does it mention word{n}?"} for n in range(32)]
    ideas = [{"name": "all", "supporting_questions": questions}]
    definition = make_definition(optimizer__max_supporting_questions=32)
    report = await screen(definition, items, ideas, tmp_path, **INLINE)
    assert (report.winner, report.items) == (None, 120)
    assert report.ideas[0].gain < 0.02


async def test_examples_and_items_that_a_reviewer_chose_are_no_evidence(tmp_path):
    items = [ITEMS[0].model_copy(update={"propensity": None}), *ITEMS[1:60]]
    ideas = [{"name": "shown", "example_ids": [ITEMS[1].id, ITEMS[2].id]}]
    report = await screen(make_definition(), items, ideas, tmp_path, **INLINE)
    assert report.items == report.ideas[0].items == report.requests == 57


async def test_ideas_for_several_classifiers_share_each_request(tmp_path):
    definition = make_definition(2, **VAGUE, classifiers__billing__question="Is it ours?")
    ideas = [GOOD, *IDLE[:5], {"name": "bills", "classifier": "billing", "rubric": "It mentions an invoice."}]
    report = await screen(definition, ITEMS, ideas, tmp_path, **INLINE)
    assert ({winner.name for winner in report.winners}, report.requests) == ({"good", "bills"}, len(ITEMS))


async def test_where_questions_affect_each_other_each_idea_is_asked_apart_beside_its_siblings(tmp_path):
    sizes = []

    class Joint:
        identity, capabilities = "joint", Capabilities(independent_questions=False, billable=False)

        async def classify_many(self, state, questions):
            sizes.append(len(questions))
            return {
                n: "yes" if "outage" in q.rubric and "outage" in state["text"] else "no" for n, q in questions.items()
            }

    report = await screen(make_definition(2), ITEMS, [GOOD, IDLE[0]], tmp_path, model=Joint(), **INLINE)
    assert (report.winner, sizes) == ("good", [2] * 3 * len(ITEMS))


async def test_a_refused_idea_or_item_does_not_fail_the_others(tmp_path):
    with simulated_server() as server:
        server.faults(status=422, request_contains="unicorn1")
        server.faults(status=422, state_contains="ticket0x239")
        definition = make_definition(url=server.url, **VAGUE)
        report = await screen(definition, ITEMS, [GOOD, *IDLE[:3]], tmp_path, max_requests=2000, **INLINE)
    assert (report.winner, report.failed, report.ideas[0].items) == ("good", 1, len(ITEMS) - 1)
    assert (report.ideas[-1].name, report.ideas[-1].items) == ("idle 1", 0)


@pytest.mark.parametrize(
    ("ideas", "message"),
    [
        ([], "at least 1"),
        ([GOOD, GOOD], "two ideas are named"),
        ([GOOD, GOOD | {"name": "twin"}], "the same as 'good'"),
        ([{"name": "a", "rubrik": "x"}], "did you mean 'rubric'"),
        ([GOOD | {"classifier": "urgnt"}], "did you mean 'urgent'"),
        ([{"name": "a"}], "changes nothing"),
        ([{"name": "a", "criteria": {"maybe": "x"}}], "'maybe' is not a label"),
        ([{"name": "a", "example_ids": ["absent"]}], "no labelled item 'absent'"),
    ],
)
async def test_a_mistake_in_the_ideas_is_named_before_anything_is_written(tmp_path, ideas, message):
    with pytest.raises(InvalidInput, match=message):
        await screen(make_definition(), ITEMS[:10], ideas, tmp_path / "out", **INLINE)
    assert not (tmp_path / "out").exists()


def test_the_command_pauses_resumes_and_submits_its_winner_to_a_store(tmp_path):
    definition, store = make_definition(**VAGUE), tmp_path / "store"
    asyncio.run(replay(definition, ITEMS[:30], store, **INLINE))
    (tmp_path / "ideas.toml").write_text('[[ideas]]\nname = "[b]\\u001b[2J"\nrubric = "It mentions an outage."')
    words = [*write_task(tmp_path, definition, ITEMS), "--ideas", tmp_path / "ideas.toml", "--out", tmp_path / "out"]

    def invoke(*more):
        return CliRunner().invoke(main, ["screen", *map(str, (*words, "--runtime", "inline", "--apply", store, *more))])

    async def submitted():
        async with Cyclotron.open(store, definition, background=False, **INLINE) as cyclotron:
            return [entry.id for entry in (await cyclotron.ideas()).ideas]

    assert json.loads(invoke("--dry-run", "--json").stdout)["requests"] == len(ITEMS)
    paused = invoke("--max-requests", 100, "--json")
    assert (paused.exit_code, json.loads(paused.stdout)["winner"], asyncio.run(submitted())) == (3, None, [])
    done = invoke()
    assert (done.exit_code, "The winner is [b]\\x1b[2J." in done.stdout) == (0, True)
    assert asyncio.run(submitted()) == [json.loads((tmp_path / "out" / "screen.json").read_text())["ideas"][0]["id"]]


def test_the_example_ideas_fit_their_config():
    definition = CyclotronDefinition.load(ROOT / "configs" / "review_nudging.toml")
    submissions, _ = read_submissions(ROOT / "configs" / "ideas" / "review_nudging.toml", definition)
    assert {each.classifier for each in submissions.values()} == {"screening"}
