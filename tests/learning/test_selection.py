import pytest

from cyclotron_actors.domain.definition import ClassifierDefinition
from cyclotron_actors.learning.selection import Comparison, Scored, Selection


def selection(positive_label=None, **policy):
    given = {"id": "c", "question": "?", "labels": ["yes", "no"], "positive_label": positive_label}
    return Selection(ClassifierDefinition(**given, selection=policy))


def comparison(counts):
    return Comparison().extended(Scored(*cell, 1.0, 0.4, 0.3) for cell, count in counts.items() for _ in range(count))


# The incumbent never says yes. The idea finds 8 of the 10, with 10 false alarms.
EAGER = comparison({(0, 1, 0): 8, (0, 1, 1): 2, (1, 1, 0): 10, (1, 1, 1): 80})
RECALL = {"primary": "recall", "positive_class": "yes", "secondary": "accuracy"}


@pytest.mark.parametrize(
    ("policy", "better"),
    [
        ({}, False),
        ({"positive_label": "yes"}, True),
        ({"evaluation_weighting": "equal_class"}, True),
        ({"primary": "f1", "aggregation": "macro"}, True),
        ({"primary": "brier"}, True),
        (RECALL, False),
        (RECALL | {"max_secondary_regression": 0.02}, True),
        (RECALL | {"max_secondary_regression": 0.02, "minimum_secondary": 0.89}, False),
    ],
)
def test_the_policy_decides_what_is_better(policy, better):
    assert selection(**policy).judge(EAGER)[0] is better


def test_a_tie_keeps_the_incumbent_unless_the_secondary_breaks_it():
    tie = comparison({(0, 0, 0): 5, (1, 1, 1): 5})
    assert not selection().judge(tie)[0]
    assert selection(secondary="brier").judge(tie)[0]


def test_the_coverage_floor_names_the_scarce_class():
    assert selection().shortfall(EAGER, 10) is None
    assert selection().shortfall(EAGER, 20) == "'yes' has 10 of the 20 labels needed"


@pytest.mark.parametrize(
    "policy", [{"positive_class": "yse"}, {"minimum_secondary": 0.5}, RECALL | {"aggregation": "macro"}]
)
def test_a_contradictory_policy_is_refused(policy):
    with pytest.raises(ValueError, match="selection"):
        selection(**policy)
