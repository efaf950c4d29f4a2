import pytest

from cyclotron_actors import Cyclotron, InvalidInput
from cyclotron_actors.domain.questions import Example
from cyclotron_actors.domain.versions import Version
from tests.support.tasks import make_definition, make_items


def opened(folder, definition):
    return Cyclotron.open(folder, definition, runtime="inline")


async def test_an_extension_keeps_what_was_learned_and_lists_the_labels_that_it_lacks(tmp_path):
    items = make_items(40, classifiers=1)
    async with opened(tmp_path, make_definition(1)) as cyclotron:
        await cyclotron.replay(items)
        learned = await cyclotron.versions("urgent")
        assert await cyclotron.missing_labels() == []
    async with opened(tmp_path, make_definition(2)) as cyclotron:
        assert await cyclotron.versions("urgent") == learned
        missing = await cyclotron.missing_labels()
        assert [item.id for item in missing] == [item.id for item in items]
        await cyclotron.review((await cyclotron.decide(missing[0])).decision_id, {"billing": "yes"})
        assert await cyclotron.missing_labels() == missing[1:]
        labels = [item.labels for item in await cyclotron.labels()]
        assert labels == [items[0].labels | {"billing": "yes"}, *(item.labels for item in items[1:])]


async def test_a_promoted_question_is_answered_from_what_was_paid_for(tmp_path):
    question = {"name": "down", "instructions": "Is something down?", "criteria": {"yes": "an outage"}}
    definition = make_definition(learning=False, classifiers__urgent__supporting_questions=[question])
    async with opened(tmp_path, definition) as cyclotron:
        await cyclotron.replay(make_items(5, classifiers=1))
        with pytest.raises(InvalidInput, match="did you mean 'down'"):
            await cyclotron.promote_question("dowm")
        promoted = await cyclotron.promote_question("down", positive_label="yes")
    async with opened(tmp_path, promoted) as cyclotron:
        decisions = await cyclotron.decide_many(await cyclotron.missing_labels())
        assert [list(decision.results) for decision in decisions] == [["urgent", "down"]] * 5
        assert (await cyclotron.usage()).requests == 5


async def test_a_retired_classifier_leaves_the_queue_and_returns_with_its_labels(tmp_path):
    both, [labelled, half] = make_definition(2, learning=False), make_items(2, classifiers=2)
    async with opened(tmp_path, both) as cyclotron:
        await cyclotron.replay([labelled])
        await cyclotron.review((await cyclotron.decide(half)).decision_id, {"urgent": "no"})
    async with opened(tmp_path, both.without_classifier("billing")) as cyclotron:
        assert await cyclotron.awaiting_review() == []
        first = (await cyclotron.editions())[0]
    async with opened(tmp_path, first.definition) as cyclotron:
        assert (await cyclotron.status("billing")).alignment.labels == 1
        assert [(each.number, each.definition == both) for each in await cyclotron.editions()] == [
            (1, True),
            (2, False),
            (3, True),
        ]


async def test_an_earlier_edition_gets_back_its_learned_context_without_corrected_examples(tmp_path):
    definition, items = make_definition(), make_items(2, classifiers=1)
    examples = tuple(Example(item_id=item.id, values=item.values, label=item.labels["urgent"]) for item in items)
    learned = definition.classifier().context.model_copy(update={"rubric": "Learned.", "examples": examples})
    async with opened(tmp_path, definition) as cyclotron:
        await cyclotron.replay(items)
        await cyclotron.connection.coordinator.apply("learn", "urgent", ("restore", (Version(context=learned),)))
    async with opened(tmp_path, make_definition(classifiers__urgent__rubric="Edited.")) as cyclotron:
        assert (await cyclotron.versions())[-1].context.rubric == "Edited."
        await cyclotron.undo_review((await cyclotron.decide(items[0])).decision_id)
    async with opened(tmp_path, definition) as cyclotron:
        context = (await cyclotron.versions())[-1].context
        assert (context.rubric, context.examples) == ("Learned.", examples[1:])
