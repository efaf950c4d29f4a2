import pytest

from cyclotron_actors import InvalidInput
from cyclotron_actors.catalog import definitions
from tests.support.tasks import make_definition


async def active(catalog):
    return {each.id: (each.revision, each.members) for each in await catalog.read(definitions.cyclotrons)}


async def test_revisions_are_kept_activated_and_reverted(catalog):
    first, second = make_definition(1), make_definition(2)
    assert [await catalog.write(definitions.save_cyclotron, each) for each in (first, first, second)] == [1, 1, 2]
    await catalog.write(definitions.offer_cyclotron, first)
    assert await active(catalog) == {"tickets": (2, {"urgent": 1, "billing": 1})}
    await catalog.write(definitions.revert, "tickets")
    assert (await catalog.read(definitions.cyclotron, "tickets")).definition == first
    assert [each.revision for each in await catalog.read(definitions.activations, "tickets")] == [1, 2, 1]
    with pytest.raises(InvalidInput, match="no revision 3"):
        await catalog.write(definitions.activate, "tickets", 3)
    with pytest.raises(InvalidInput, match="did you mean 'tickets'"):
        await catalog.read(definitions.cyclotron, "ticket")


async def test_editing_a_classifier_revises_those_that_share_it_and_not_a_namesake(catalog):
    namesake = make_definition(id="other", classifiers__urgent__question="Is it late?")
    for each in (namesake, make_definition(), make_definition(2, id="mail")):
        await catalog.write(definitions.save_cyclotron, each)
    edited = make_definition(classifiers__urgent__rubric="Outages.").classifier()
    assert await catalog.write(definitions.edit_classifier, edited, None) == 3
    assert await active(catalog) == {
        "mail": (2, {"urgent": 3, "billing": 1}),
        "other": (1, {"urgent": 1}),
        "tickets": (2, {"urgent": 3}),
    }
    assert (await catalog.read(definitions.cyclotron, "tickets", 1)).definition == make_definition()


def test_a_diff_names_members_order_and_settings():
    before = make_definition(3)
    after = make_definition(4, seed=7, classifiers__urgent__criteria={"yes": "now"}).without_classifier("legal")
    after = after.model_copy(update={"classifiers": after.classifiers[::-1]})
    assert {(change.path, change.kind) for change in definitions.diff(before, after)} == {
        ("classifiers.urgent.criteria.yes", "added"),
        ("classifiers.legal", "removed"),
        ("classifiers.praise", "added"),
        ("classifiers", "reordered"),
        ("seed", "changed"),
    }
    assert definitions.diff(after, after) == []
