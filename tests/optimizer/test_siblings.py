import pytest

from cyclotron_actors import Cyclotron, OptimizerAgent, replay
from cyclotron_actors.providers.base import Capabilities
from cyclotron_actors.providers.simulated import SimulatedProvider
from tests.support.planted import RULE, planted_definition, planted_items, reader, recorded

WHOLE_RULE = f"{', '.join(RULE)}: yes."


class Distractible:
    """Its questions affect each other: a rubric that names a breach reverses the answers beside it."""

    identity = "distractible"
    capabilities = Capabilities(independent_questions=False, billable=False)

    async def classify_many(self, state, questions):
        asked = list(questions.values())
        answers = (await SimulatedProvider().ask(state, asked)).answers
        if "breach" in asked[0].rubric:
            answers[1:] = [answer[::-1] for answer in answers[1:]]
        return {
            name: dict(zip(["yes", "no"], answer, strict=True)) for name, answer in zip(questions, answers, strict=True)
        }


def with_twin(definition, items):
    twin = definition.classifiers[0].model_copy(update={"id": "twin", "question": "Now?", "rubric": WHOLE_RULE})
    both = [item.model_copy(update={"labels": item.labels | {"twin": item.labels["urgent"]}}) for item in items]
    return definition.model_copy(update={"classifiers": (*definition.classifiers, twin)}), both


@pytest.mark.parametrize(("action", "verdict"), [("refuse", "retired"), ("record", "promoted")])
async def test_a_change_that_harms_a_sibling_is_measured_and_the_policy_decides(tmp_path, action, verdict):
    settings = {"sibling_policy.action": action, "optimizer.stages": [], "optimizer.promotion": "best"}
    settings |= {"classifiers.urgent.selection": {"min_evaluation_per_class": 3}}
    definition, items = with_twin(planted_definition("outage: yes.", **settings), planted_items(150))
    async with Cyclotron.open(tmp_path, definition, Distractible(), runtime="inline") as cyclotron:
        await cyclotron.replay(items)
        await cyclotron.submit_idea(classifier="urgent", rubric=WHOLE_RULE)
        await cyclotron.settle()
        judged = (await cyclotron.ideas("urgent")).ideas[0].verdicts[-1]
    (effect,) = judged.siblings
    assert (judged.verdict, effect.classifier, effect.status) == (verdict, "twin", "regressed")
    assert effect.before > 0.8 > 0.2 > effect.after


async def test_without_independent_questions_only_development_items_are_evidence_within_the_allowance(tmp_path):
    definition, agent = planted_definition("outage: yes."), OptimizerAgent(reader)
    report = await replay(
        definition, planted_items(1200), tmp_path, model=Distractible(), optimizer=agent, runtime="inline"
    )
    record = await recorded(tmp_path)
    scored = [result for entry in record.ledger.ideas for result in entry.results if result.phase == "evidence"]
    assert {record.partitions[result.item_id] for result in scored} == {"development"}
    assert record.version.promotions
    assert report.requests <= 1.8 * 1200


async def test_a_siblings_question_is_offered_and_costs_no_request(tmp_path):
    shared = {"name": "breach", "instructions": "Is it a breach?"}
    definition, items = with_twin(planted_definition("outage: yes.", **{"optimizer.stages": []}), planted_items(150))
    definition = definition.with_settings({"classifiers.twin.supporting_questions": [shared]})

    def copier(messages):
        return {"ideas": [{"question": shared}] * ("Is it a breach?" in messages[1]["content"])}

    async with Cyclotron.open(tmp_path, definition, optimizer=OptimizerAgent(copier), runtime="inline") as cyclotron:
        await cyclotron.replay(items)
        result = await cyclotron.step("questions", classifier="urgent")
        (banked,) = await cyclotron.feature_bank("urgent")
    assert (banked.gains[0] > 0, result.requests) == (True, 0)
