import json
from pathlib import Path

import pytest

from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.status import LastChange, Status
from cyclotron_actors.learning.review import ReviewState, route
from cyclotron_actors.learning.status import build_status

URGENT = {"id": "urgent", "question": "Urgent?", "labels": ["yes", "no"], "positive_label": "yes"}
DEFINITION = CyclotronDefinition(id="support", classifiers=[URGENT])


def status_of(recent, **changes):
    arguments = {"version": 1, "refits": 0, "fingerprint": "abc", "has_head": False, "last_change": None}
    arguments |= {"review": ReviewState(DEFINITION.review), "awaiting_review": 0, "stale_since": None, "now": 1.8e9}
    return build_status(DEFINITION, DEFINITION.classifier(), recent=recent, **arguments | changes)


def test_the_published_schema_is_the_models():
    published = Path(__file__).parents[2] / "docs" / "status.schema.json"
    assert json.loads(published.read_text()) == Status.model_json_schema(mode="serialization")


def test_json_has_the_names_that_widgets_read_and_round_trips():
    review = ReviewState(DEFINITION.review)
    review.override(0.5, "ops", 1.9e9, 1.8e9)
    route([review], [0.9], 0.1, 1.8e9), route([review], [0.9], 0.9, 1.8e9), review.record(0.9, True, 0.5, 1)
    change = LastChange(kind="promoted", from_version=1, to_version=2, at=1.8e9, summary="A rubric.")
    status = status_of([(0, 0, 0.9, 0.5)], review=review, last_change=change, stale_since=1.8e9)
    data = json.loads(status.model_dump_json())
    assert (data.pop("schema"), data.pop("asOf")) == ("cyclotron-status/v1", "2027-01-15T08:00:00Z")
    assert {name: " ".join(part) for name, part in data.items()} == {
        "cyclotron": "id classifier version refits fingerprint serving",
        "alignment": "window labels accuracy precision recall positiveLabel measuredOn unreviewed",
        "calibration": "saysSure isRight gapPoints curve",
        "reviewRate": "state rate reason auditFloor confidenceThreshold override nextCheckAfterDecisions nextStep "
        "expectedReviewsPerWeek",
        "lastChange": "kind fromVersion toVersion at summary labels",
        "pending": "decisionsAwaitingReview staleSince",
    }
    assert list(data["reviewRate"]["override"]) == ["rate", "expiresAt", "setBy", "setAt"]
    assert data["alignment"]["unreviewed"]["decisions"] == 1
    assert Status.model_validate_json(status.model_dump_json()) == status


def test_without_reviews_nothing_is_claimed():
    status = status_of([])
    assert (status.alignment.accuracy, status.calibration.gap_points, status.calibration.curve) == (None, None, ())
    assert (status.review_rate.state, status.review_rate.next_check_after_decisions) == ("onboarding", 100)


def test_it_says_what_serves():
    assert "raw answer" in status_of([]).cyclotron.serving
    assert "head" in status_of([], has_head=True).cyclotron.serving


def test_figures_are_weighted_by_propensity():
    status = status_of([(0, 0, 0.95, 0.25), (1, 0, 0.55, 1.0)])
    assert (status.alignment.accuracy, status.alignment.precision, status.alignment.recall) == (0.8, 0.8, 1)
    assert (status.calibration.says_sure, status.calibration.gap_points) == pytest.approx((0.87, 7))
    assert [(band.bin, band.count, band.accuracy) for band in status.calibration.curve] == [(0.5, 1, 0), (0.9, 1, 1)]


def test_decisions_without_confidence_count_for_accuracy_and_not_for_calibration():
    status = status_of([(0, 1, None, 1.0), (0, 0, 0.9, 1.0)])
    assert (status.alignment.accuracy, status.calibration.is_right) == (0.5, 1)
    assert status_of([(0, 1, None, 1.0)]).calibration.says_sure is None


def test_only_the_last_200_reviews_count():
    status = status_of([(0, 1, 1.0, 1.0)] * 50 + [(0, 0, 1.0, 0.07)] * 200)
    assert (status.alignment.labels, status.alignment.accuracy) == (200, 1)
