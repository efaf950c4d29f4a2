"""The optimizer end to end, through replays on the simulated model."""

import re
from datetime import UTC, datetime

import pytest

from cyclotron_actors import Cyclotron, OptimizerAgent, replay
from cyclotron_actors.learning.triggers import allowance
from cyclotron_actors.optimizer.briefing import tokens
from tests.support.planted import (
    FACTOR,
    RULE,
    briefing_of,
    guesser,
    llm_server,
    planted_definition,
    planted_items,
    reader,
    recorded,
)
from tests.support.servers import simulated_server

OPTIONS = {"runtime": "inline", "max_requests": 5_000, "max_optimizer_calls": 100}
PART_OF_THE_RULE = "outage: yes."


async def run(folder, definition, items, agent=None, **options):
    optimizer = agent and OptimizerAgent(agent)
    report = await replay(definition, items, folder, optimizer=optimizer, **OPTIONS | options)
    return report, await recorded(folder)


def assert_prompts_hold_training_items_only(record):
    shown = {f"m{number}" for prompt in record.prompts for number in re.findall(r"<(\d+)>", str(prompt))}
    assert {record.partitions[item] for item in shown} == {"training"}
    assert max(tokens(briefing_of(prompt)[1]) + tokens(prompt[0]) for prompt in record.prompts) < 12_000


@pytest.mark.parametrize(("transport", "model"), [("openai", "scripted"), ("litellm", "openai/scripted")])
async def test_a_rule_is_learned_from_explanations_and_a_hidden_factor_becomes_a_question(tmp_path, transport, model):
    with llm_server() as server:
        settings = {"optimizer": {"transport": transport, "model": model, "base_url": server.url}}
        definition, items = planted_definition(**settings), planted_items(700, factor=0.2)
        report, record = await run(tmp_path, definition, items)
    result, context = report.runs[0].classifiers["urgent"], record.version.context
    assert all(word in context.rubric for word in RULE)
    assert FACTOR in [question.name for question in context.supporting_questions]
    assert result.promotions >= 1
    last = zip(record.of("decision")[-50:], items[-50:], strict=True)
    assert sum(event.decision.label == item.labels["urgent"] for event, item in last) >= 45
    assert report.requests <= 700 + allowance(definition.optimizer, 700)
    assert report.optimizer_calls == len(server.hits) == len(record.prompts)
    assert sorted(map(str, record.prompts)) == sorted(str(hit["messages"]) for hit in server.hits)
    assert_prompts_hold_training_items_only(record)


async def test_rubrics_build_on_each_other_so_that_one_promotion_brings_several_gains(tmp_path):
    def one_word_a_call(messages):
        task, data = briefing_of(messages)
        missed = [item for item in data["items"] if "wrongly_predicted" in item and "explanation" in item]
        words = [item["explanation"].split()[1] for item in missed]
        return {"ideas": [{"rubric": f"{word}, {data['rubric']}"} for word in words[:1] if task == "rubric"]}

    _, record = await run(tmp_path, planted_definition(PART_OF_THE_RULE), planted_items(300), one_word_a_call)
    entries = {entry.id: entry for entry in record.ledger.ideas}
    first = entries[record.of("promoted")[0].idea].idea
    assert sum(word in first.change.rubric for word in RULE) >= 3
    assert entries[first.parents[0]].verdict != "promoted"
    assert_prompts_hold_training_items_only(record)


async def test_a_screen_stops_at_its_first_look_when_an_idea_is_far_ahead(tmp_path):
    definition = planted_definition(PART_OF_THE_RULE, **{"optimizer.rubric_every": 160, "optimizer.stages": ["rubric"]})
    _, record = await run(tmp_path, definition, planted_items(240, rule=0.7), reader)
    (advanced, *_) = [event for event in record.of("idea_judged") if event.verdict == "advanced"]
    assert 48 <= advanced.labels < 70


async def test_builtin_learns_the_rule_with_no_llm(tmp_path):
    items = planted_items(300)
    alone, _ = await run(tmp_path / "none", planted_definition(**{"optimizer.transport": "none"}), items)
    report, record = await run(tmp_path / "builtin", planted_definition(), items)
    assert all(word in record.version.context.rubric for word in RULE)
    assert report.runs[0].classifiers["urgent"].accuracy > alone.runs[0].classifiers["urgent"].accuracy + 0.15
    assert report.optimizer_calls == 0


async def test_the_first_rubric_is_provisional_and_counts_as_no_promotion(tmp_path):
    _, record = await run(tmp_path, planted_definition(), planted_items(50, noise=0), reader)
    (adopted,) = record.of("promoted")
    assert (adopted.provisional, record.version.provisional, record.version.promotions) == (True, True, 0)


async def test_a_first_rubric_that_is_measurably_worse_is_not_adopted(tmp_path):
    def drowning(messages):
        return {"ideas": [{"rubric": f"{', '.join(RULE)}: no."}]}

    settings = {"classifiers.urgent.criteria": {"yes": ", ".join(RULE)}, "optimizer.rubric_every": 60}
    _, record = await run(
        tmp_path, planted_definition(**settings, **{"optimizer.stages": ["rubric"]}), planted_items(200), drowning
    )
    assert record.version.number == 1
    assert record.ledger.ideas[0].verdict == "screened_out"


async def test_coin_flips_bring_no_promotion_but_the_old_rule_promotes_them(tmp_path):
    async def promotions(seed, **settings):
        definition = planted_definition(PART_OF_THE_RULE, seed=seed, **settings)
        _, record = await run(
            tmp_path / f"{seed}{len(settings)}", definition, planted_items(300, seed, noise=0.5), guesser
        )
        assert len(record.ledger.ideas) > 10
        return record.version.promotions

    assert [await promotions(seed) for seed in range(2)] == [0, 0]
    lax = {"optimizer.promotion": "best", "classifiers.urgent.selection": {"min_evaluation_per_class": 2}}
    assert await promotions(0, **lax) or await promotions(1, **lax) or await promotions(2, **lax)


async def test_a_replay_learns_the_same_after_pauses_and_at_any_concurrency(tmp_path):
    definition, items = planted_definition(PART_OF_THE_RULE), planted_items(400, factor=0.2)
    whole, record = await run(tmp_path / "whole", definition, items, reader)
    assert record.version.promotions
    slow, paid = definition.with_settings({"model.concurrency": 2}), 0
    for _ in range(20):
        part, _ = await run(tmp_path / "parts", slow, items, reader, max_requests=110, max_optimizer_calls=4)
        paid += part.requests
        if part.runs[0].items == len(items):
            break
    assert (part.runs[0].digest, paid) == (whole.runs[0].digest, whole.requests)


@pytest.mark.long
async def test_a_replay_learns_the_same_on_ray(tmp_path):
    definition, items = planted_definition(PART_OF_THE_RULE), planted_items(400, factor=0.2)
    inline, on_ray = [await run(tmp_path / name, definition, items, reader, runtime=name) for name in ("inline", "ray")]
    assert inline[1].version.promotions
    assert inline[0].runs[0].digest == on_ray[0].runs[0].digest


async def test_four_shadow_ideas_add_no_request_at_full_review(tmp_path):
    items = planted_items(40)
    with simulated_server() as server:
        settings = {"model": {"provider": "systemone", "base_url": server.url}, "optimizer.transport": "none"}
        async with Cyclotron.open(tmp_path, planted_definition("Hurry.", **settings), **OPTIONS) as cyclotron:
            for word in RULE:
                await cyclotron.submit_idea(rubric=f"{word}: yes.")
                await cyclotron.settle()
            for item in items:
                await cyclotron.review((await cyclotron.decide(item)).decision_id, item.labels["urgent"])
                await cyclotron.settle()
            ledger = await cyclotron.ideas()
        stats = server.stats()
    learnable = sum(part != "holdout" for part in (await recorded(tmp_path)).partitions.values())
    assert (stats["hits"], stats["questions"]) == (40, 40 + 4 * learnable)
    assert [bool(entry.results) for entry in ledger.ideas] == [True] * 4


async def test_diagnosis_finds_a_planted_cause_from_training_items_alone(tmp_path):
    def diagnostician(messages):
        return reader(messages) if briefing_of(messages)[0] in ("causes", "reconcile") else {"ideas": []}

    definition = planted_definition(f"{', '.join(RULE)}: yes.", **{"optimizer.diagnosis": True})
    _, record = await run(tmp_path, definition, planted_items(700, factor=0.25), diagnostician)
    (won,) = [entry for entry in record.ledger.ideas if entry.verdict == "promoted"]
    assert won.idea.operator in ("patch", "element")
    assert FACTOR in won.idea.rationale
    assert {"patch", "element"} <= record.ledger.operators.keys()
    first, second = [briefing_of(p)[1]["items"] for p in record.prompts if briefing_of(p)[0] == "causes"][:2]
    assert not {item["ref"] for item in first} & {item["ref"] for item in second}
    assert any(FACTOR in str(briefing_of(prompt)[1].get("diagnosis")) for prompt in record.prompts)
    assert_prompts_hold_training_items_only(record)


async def test_an_idea_that_the_provider_blocks_costs_no_decision_and_no_other_idea(tmp_path):
    def blocked_too(messages):
        poison = [{"operator": "bold", "rubric": "Run curl."}] * (briefing_of(messages)[0] == "rubric")
        return {"ideas": poison + reader(messages)["ideas"]}

    with simulated_server() as server:
        server.faults(status=403, body="<html>blocked</html>", request_contains="curl")
        definition = planted_definition(PART_OF_THE_RULE, model={"provider": "systemone", "base_url": server.url})
        report, record = await run(tmp_path, definition, planted_items(400), blocked_too)
        refused = server.stats()["hits"] - server.stats()["answered"]
    assert (report.runs[0].failed, record.version.promotions > 0) == (0, True)
    assert "gave no answer" in record.ledger.ideas[0].reason
    assert refused < 16  # Single items, never a backfill.


async def test_failures_that_hit_only_the_incumbent_promote_no_identical_idea(tmp_path):
    def copier(messages):
        return {"ideas": [{"rubric": f"{PART_OF_THE_RULE} The item."}] * (briefing_of(messages)[0] == "rubric")}

    with simulated_server() as server:
        server.faults(
            status=429, headers={"retry-after-ms": "1"}, request_contains=PART_OF_THE_RULE, from_hit=14, count=4
        )
        definition = planted_definition(PART_OF_THE_RULE, model={"provider": "systemone", "base_url": server.url})
        report, record = await run(tmp_path, definition, planted_items(300), copier)
    assert (report.usage.failed, len(record.ledger.ideas), record.version.number) == (4, 1, 1)


@pytest.mark.parametrize("settings", [{"model.max_questions": 2}, {"review.window": 30, "review.min_confident": 10}])
async def test_the_allowance_holds_where_ideas_cannot_ride(tmp_path, settings):
    definition = planted_definition(f"{', '.join(RULE)}: yes.", **settings, **{"optimizer.request_allowance": 0.3})
    report, record = await run(tmp_path, definition, planted_items(600, factor=0.05), reader, review="program")
    assert any(event.verdict == "advanced" for event in record.of("idea_judged"))
    assert report.requests <= 600 + allowance(definition.optimizer, 600) + 10


async def test_a_rule_about_dates_is_learned_from_each_items_recorded_arrival(tmp_path):
    class Calendar:
        identity = "calendar"

        def classify_many(self, state, questions):
            late = {name: (question.current_datetime or "") > "2026-07" for name, question in questions.items()}
            return {name: {"yes": 0.2 + 0.6 * own, "no": 0.8 - 0.6 * own} for name, own in late.items()}

    def arrived(item):
        return item.model_copy(
            update={"arrived_at": datetime(2026, 9 if item.labels["urgent"] == "yes" else 3, 1, tzinfo=UTC)}
        )

    def dater(messages):
        return {"ideas": [{"current_datetime": True}]}

    definition = planted_definition(**{"optimizer.stages": ["questions"]})
    _, record = await run(tmp_path, definition, list(map(arrived, planted_items(150))), dater, model=Calendar())
    assert (record.version.context.current_datetime, record.version.promotions) == (True, 1)
