import asyncio
import threading

import pytest

from cyclotron_actors import Completion, Cyclotron, InvalidInput, OptimizerAgent
from cyclotron_actors.domain.questions import Spend
from tests.support.planted import FACTOR, RULE, briefing_of, planted_definition, planted_items, reader, recorded

WHOLE_RULE = f"{', '.join(RULE)}: yes."
BY_HAND = {"optimizer.stages": [], "review.rates": [1.0]}


def opened(folder, agent=None, rubric="outage: yes.", **settings):
    definition = planted_definition(rubric, **BY_HAND | settings)
    return Cyclotron.open(folder, definition, optimizer=agent and OptimizerAgent(agent), runtime="inline")


async def label(cyclotron, items):
    decisions = {}
    for item in items:
        decisions[item.id] = (await cyclotron.decide(item)).decision_id
        await cyclotron.review(decisions[item.id], item.labels["urgent"], item.explanations.get("urgent"))
        await cyclotron.settle()
    return decisions


def finished(result):
    return [event.status for event in result.events if event.type == "stage_finished"]


async def test_a_step_pauses_at_its_budget_and_resumes_only_when_told_even_after_reopening(tmp_path):
    async with opened(tmp_path, reader) as cyclotron:
        await cyclotron.replay(planted_items(80))
        preview = await cyclotron.preview_optimizer_request("rubric")
        none, some = [await cyclotron.step("rubric", request_budget=n, resume=bool(n)) for n in (0, 10)]
        assert [(r.status, r.requests) for r in (none, some)] == [("paused", 0), ("paused", 10)]
    async with opened(tmp_path, reader) as cyclotron:
        with pytest.raises(InvalidInput, match="resume=True"):
            await cyclotron.step("rubric")
        await cyclotron.decide(planted_items(81)[-1])
        await asyncio.sleep(0.2)
        assert (await cyclotron.usage()).requests == 91
        rest = await cyclotron.step("rubric", resume=True)
        usage = await cyclotron.usage()
    assert (rest.status, finished(rest), usage.optimizer_calls) == ("completed", ["proposed"], 1)
    assert usage.requests == 91 + rest.requests
    assert (await recorded(tmp_path)).prompts == [preview]


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([Completion(None), Completion('{"ideas": [{"rub', "length")], "failed"),
        ([Completion('{"ideas": []}')], "nothing"),
        ([Completion('{"ideas": [{"weights": [1]}]}'), Completion('{"ideas": [{"rubric": "New."}]}')], "proposed"),
    ],
)
async def test_a_bad_reply_is_paid_for_asked_again_once_and_not_taken_for_no_improvement(tmp_path, replies, status):
    def agent(messages):
        reply = replies[len(messages) > 2]
        return Completion(reply.content, reply.finish_reason, spend=Spend(100, 10, 0.5))

    async with opened(tmp_path, agent) as cyclotron:
        await cyclotron.replay(planted_items(20))
        result, usage = await cyclotron.step("rubric"), await cyclotron.usage()
    assert finished(result) == [status]
    assert (usage.optimizer_calls, usage.dollars) == (len(replies), 0.5 * len(replies))


async def test_a_question_with_one_option_costs_no_request(tmp_path):
    def agent(messages):
        return {"ideas": [{"question": {"name": "q", "instructions": "Is it?", "labels": ["yes"]}}]}

    async with opened(tmp_path, agent) as cyclotron:
        await cyclotron.replay(planted_items(20))
        result = await cyclotron.step("questions")
    assert (finished(result), result.requests) == (["failed"], 0)


async def test_decisions_and_reviews_go_on_while_stages_wait_side_by_side_on_the_llm(tmp_path):
    waiting, release = threading.Semaphore(0), threading.Event()

    def slow(messages):
        waiting.release()
        release.wait(20)
        return {"ideas": []}

    items = planted_items(60)
    together = {"optimizer.stages": ["rubric", "questions"], "optimizer.questions_every": 32}
    async with opened(tmp_path, slow, **together) as cyclotron:
        for item in items:
            await cyclotron.review((await cyclotron.decide(item)).decision_id, item.labels["urgent"])
        assert all([await asyncio.to_thread(waiting.acquire, timeout=20) for _ in range(2)])
        assert not await cyclotron.trace_events(types=["stage_finished"])
        assert await cyclotron.trace_events(types=["refit"])
        release.set()
        await cyclotron.settle()
        assert len(await cyclotron.trace_events(types=["stage_finished"])) >= 2


async def test_a_persons_idea_is_promoted_on_later_labels_only_and_a_rivals_evidence_restarts(tmp_path):
    items = planted_items(260, factor=0.1)
    async with opened(tmp_path) as cyclotron:
        await cyclotron.replay(items[:100])
        rival = await cyclotron.submit_idea(supporting_questions=[{"name": "vip", "instructions": f"{FACTOR}?"}])
        mine = await cyclotron.submit_idea(name="the whole rule", rubric=WHOLE_RULE)
        await cyclotron.settle()
        await label(cyclotron, items[100:])
        ledger, version = await cyclotron.ideas(), (await cyclotron.versions())[1]
    entries = {entry.id: entry for entry in ledger.ideas}
    assert (version.context.rubric, version.promotions, entries[mine].verdict) == (WHOLE_RULE, 1, "promoted")
    assert min(int(result.item_id[1:]) for result in entries[mine].results if result.phase == "evidence") >= 100
    assert len(entries[mine].fixed) > len(entries[mine].broke)
    assert any("incumbent has changed" in judged.reason for judged in entries[rival].verdicts)
    assert ledger.operators["person"].proposed == 2
    assert ledger.stubborn


async def test_an_idea_that_cannot_be_tried_is_refused_at_once(tmp_path):
    async with opened(tmp_path) as cyclotron:
        await cyclotron.replay(planted_items(30))
        protected = next(item for item, part in (await recorded(tmp_path)).partitions.items() if part != "training")
        for idea, fault in [
            ({}, "changes nothing"),
            ({"rubric": "New.", "current_datetime": True}, "changes one of"),
            ({"criteria": {"yse": "so"}}, "did you mean 'yes'"),
            ({"example_ids": [protected]}, "training partition"),
        ]:
            with pytest.raises(InvalidInput, match=fault):
                await cyclotron.submit_idea(**idea)
        assert not (await cyclotron.ideas()).ideas


async def test_a_correction_drops_its_example_marks_its_rubric_stale_and_keeps_the_rest(tmp_path):
    def agent(messages):
        task, data = briefing_of(messages)
        explained = {item["explanation"].split()[1]: item["ref"] for item in data["items"] if "explanation" in item}
        if task == "rubric":
            return {"ideas": [{"rubric": "outage: yes.", "cites": [explained["outage"]]}]}
        return {"ideas": [{"examples": list(explained.values())}]}

    lax = {"optimizer.promotion": "best", "classifiers.urgent.selection": {"min_evaluation_per_class": 2}}
    async with opened(tmp_path, agent, "", **lax) as cyclotron:
        decisions = await label(cyclotron, planted_items(120, noise=0))
        await cyclotron.step("rubric")
        await cyclotron.step("examples")
        before = (await cyclotron.versions())[-1]
        (cited,) = before.cites["rubric"]
        example = next(example.item_id for example in before.context.examples if example.item_id != cited)
        await cyclotron.undo_review(decisions[example])
        dropped = (await cyclotron.versions())[-1]
        await cyclotron.review(decisions[cited], "no")
        status, fits = await cyclotron.status(), await cyclotron.trace_events(types=["refit"])
        assert status.pending.stale_since is not None
        await cyclotron.step("rubric")
        assert (await cyclotron.status()).pending.stale_since is None
    assert [e.item_id for e in dropped.context.examples] == [
        e.item_id for e in before.context.examples if e.item_id != example
    ]
    assert (dropped.context.rubric, dropped.stale_since) == ("outage: yes.", None)
    learnable = sum(part != "holdout" for part in (await recorded(tmp_path)).partitions.values())
    assert fits[-1].labels == learnable - 1


async def test_a_correction_recomputes_the_evidence(tmp_path):
    async def evidence(cyclotron):
        await cyclotron.settle()

        async def look(definition, job, services):
            return job.portfolio.trials[0].evidence

        return await cyclotron.connection.coordinator.look("urgent", "round", look)

    items = planted_items(100, noise=0)
    async with opened(tmp_path) as cyclotron:
        await cyclotron.replay(items[:70])
        await cyclotron.submit_idea(rubric=WHOLE_RULE)
        await cyclotron.settle()
        decisions = await label(cyclotron, items[70:])
        (entry,) = (await cyclotron.ideas()).ideas
        helped = max((result for result in entry.results if result.phase == "evidence"), key=lambda r: r.gain)
        seen = []
        for given in (helped.incumbent, helped.label, helped.incumbent, helped.label):
            await cyclotron.review(decisions[helped.item_id], given)
            await cyclotron.undo_review(decisions["m70" if helped.item_id != "m70" else "m71"])
            await cyclotron.review(decisions["m70" if helped.item_id != "m70" else "m71"], "no")
            seen.append(await evidence(cyclotron))
    assert seen[0].log_e_value < seen[1].log_e_value
    assert (seen[0], seen[1]) == (seen[2], seen[3])


async def test_the_feature_bank_keeps_losers_and_a_group_is_tried_with_its_ablations(tmp_path):
    def agent(messages):
        wordings = {"vip": FACTOR, "echo": f"{FACTOR} tier", "late": "breach", "idle": "weather"}
        return {
            "ideas": [{"question": {"name": name, "instructions": f"{words}?"}} for name, words in wordings.items()]
        }

    async with opened(tmp_path, agent, **{"optimizer.alpha": 1e-9}) as cyclotron:
        await cyclotron.replay(planted_items(200, factor=0.2))
        await cyclotron.step("questions")
        bank = {banked.question.name: banked for banked in await cyclotron.feature_bank()}
        assert sorted(bank[name].verdict for name in ("vip", "echo")) == ["advanced", "screened_out"]
        assert (bank["idle"].verdict, bank["idle"].deployed) == ("screened_out", False)
        assert bank["vip"].gains[0] > bank["idle"].gains[0]
        group = [bank["vip"].id, bank["late"].id]
        with pytest.raises(InvalidInput, match="need 3 trials"):
            await cyclotron.step("classifier", feature_groups=[group], max_group_configurations=2)
        result = await cyclotron.step("classifier", feature_groups=[group])
        ledger = await cyclotron.ideas()
    assert any("adds nothing to a stronger question" in entry.reason for entry in ledger.ideas)
    whole, *ablations = ledger.ideas[-3:]
    assert (whole.idea.parents, result.status) == (tuple(group), "completed")
    assert all(whole.verdicts[-1].gain > ablation.verdicts[-1].gain for ablation in ablations)
    # Whoever chose the group may have seen the development labels so far.
    assert (whole.verdict, {result.phase for result in whole.results}) == ("advanced", {"screen"})


async def test_a_bold_rubric_that_is_not_new_is_screened_out_unasked(tmp_path):
    rubric = "An outage or a breach can never wait until the next working day: yes."

    async with opened(tmp_path, lambda _: {"ideas": [{"operator": "bold", "rubric": f"{rubric} Ever."}]}, rubric) as c:
        await c.replay(planted_items(20))
        assert (await c.step("rubric")).requests == 0
        assert "must differ" in (await c.ideas()).ideas[0].reason


async def test_guidance_reaches_the_prompt_and_its_exposure_mark_is_permanent(tmp_path):
    async with opened(tmp_path) as cyclotron:
        await cyclotron.set_optimizer_context(["Money comes first."], evaluation_context_exposed=True)
        assert briefing_of(await cyclotron.preview_optimizer_request("rubric"))[1]["guidance"] == ["Money comes first."]
        await cyclotron.set_optimizer_context([], evaluation_context_exposed=False)
        assert (await cyclotron.ideas()).evaluation_context_exposed
        with pytest.raises(InvalidInput):
            await cyclotron.set_optimizer_context("not a list", evaluation_context_exposed=False)


def test_a_cycle_brackets_its_work_even_when_that_fails(tmp_path):
    (item,) = planted_items(1)
    with opened(tmp_path) as cyclotron:
        with pytest.raises(ZeroDivisionError), cyclotron.cycle(item) as cycle:
            cyclotron.decide(item)
            assert not cycle.check_trigger("rubric", due=False, reason="too early")
            raise ZeroDivisionError
        events = list(cyclotron.trace_events())[1:]
    assert [event.type for event in events] == ["cycle_started", "decision", "triggers_checked", "cycle_ended"]
    assert (events[0].item_id, events[-1].error) == ("m0", "ZeroDivisionError")


@pytest.mark.parametrize("seed", [0, 1])
async def test_errors_that_reviewers_report_on_their_own_are_no_evidence_for_an_equal_idea(tmp_path, seed):
    settings = {"model.noise": 1.5, "review.confidence_threshold": 0, "review.rates": [0.2], "seed": seed}
    async with opened(tmp_path, None, WHOLE_RULE, **settings) as cyclotron:
        await cyclotron.submit_idea(rubric=f"{WHOLE_RULE} The item.")
        items, sample = planted_items(500, seed), set()
        for start in range(0, len(items), 100):
            await cyclotron.settle()
            batch = items[start : start + 100]
            for item, decision in zip(batch, await cyclotron.decide_many(batch), strict=True):
                sample |= {item.id} if decision.review.selected else set()
                if decision.review.selected or decision.label != item.labels["urgent"]:
                    await cyclotron.review(decision.decision_id, item.labels["urgent"])
        (entry,) = (await cyclotron.ideas()).ideas
    assert entry.verdict != "promoted"
    assert set() < {result.item_id for result in entry.results} <= sample
